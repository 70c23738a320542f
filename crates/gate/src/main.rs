//! The service that a gateway asks before it forwards a request. See docs/gateway.md.

#![forbid(unsafe_code)]

mod config;
mod gate;
mod key;
mod lifecycle;
mod limits;
mod listener;
mod metrics;
mod request;
mod scope;
mod warning;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use config::Config;

#[derive(Parser)]
#[command(version, about)]
struct Options {
    /// The configuration; SIGHUP reads it again
    #[arg(short, long, value_name = "FILE", default_value = "gate.toml")]
    config: PathBuf,
    /// Validate the configuration, say what it means, and exit
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rl-gate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> anyhow::Result<()> {
    let config = Config::load(&options.config)?;
    if options.check {
        return Ok(write!(io::stdout(), "{config}")?);
    }
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .init();
    tokio::runtime::Runtime::new()?.block_on(lifecycle::run(&options.config, config))
}
