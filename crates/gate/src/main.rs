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

// The system's allocator took a fifth of the gate's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Options {
    /// The configuration; SIGHUP reads it again
    #[arg(short, long, value_name = "FILE", default_value = "gate.toml")]
    config: PathBuf,
    /// Validate the configuration (or FILE), say what it means, and exit
    #[arg(long, value_name = "FILE")]
    check: Option<Option<PathBuf>>,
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
    if let Some(file) = &options.check {
        let config = Config::load(file.as_ref().unwrap_or(&options.config))?;
        return Ok(write!(io::stdout(), "{config}")?);
    }
    let config = Config::load(&options.config)?;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .init();
    tokio::runtime::Runtime::new()?.block_on(lifecycle::run(&options.config, config))
}
