//! Calls one limit as fast as it can, and ends with the line `allowed=N denied=N`.
//!
//! ```sh
//! cargo run --release -p redis-rl-client --example load -- \
//!     --url redis://127.0.0.1:6379 --mode prefetch --key K --rule "FIXED 50000 1h" --seconds 4
//! ```

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use redis_rl_client::{Client, Error, Limit, Limiter, Mode, Outage};
use tokio::task::JoinSet;

/// Calls one limit as fast as it can
#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "redis://127.0.0.1:6379")]
    url: String,
    /// exact, prefetch or report
    #[arg(long, default_value_t)]
    mode: Mode,
    #[arg(long, default_value = "load")]
    key: String,
    /// A rule, or "POLICY name"
    #[arg(long, default_value = "FIXED 50000 1h")]
    rule: Limit,
    #[arg(long, default_value = "4", value_parser = seconds)]
    seconds: Duration,
    /// Calls under way at once
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    callers: u16,
    /// local, allow or deny
    #[arg(long, default_value_t)]
    outage: Outage,
    /// Processes that share the limit in an outage
    #[arg(long, default_value_t = 1)]
    instances: u32,
    /// Longer than a service's, because a few of these keep a machine busy
    #[arg(long, default_value_t = 1000)]
    deadline_ms: u64,
}

fn seconds(text: &str) -> Result<Duration, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Default)]
struct Counts {
    allowed: u64,
    denied: u64,
    degraded: u64,
}

async fn call(limiter: Limiter, key: String, length: Duration) -> Result<Counts, Error> {
    let (start, mut counts) = (Instant::now(), Counts::default());
    while start.elapsed() < length {
        let outcome = limiter.check(&key).await?;
        counts.allowed += u64::from(outcome.allowed());
        counts.denied += u64::from(!outcome.allowed());
        counts.degraded += u64::from(outcome.degraded);
    }
    Ok(counts)
}

async fn run(options: Options) -> Result<Counts, Error> {
    let client = Client::builder(options.url)
        .deadline(Duration::from_millis(options.deadline_ms))
        .instances(options.instances)
        .build()?;
    let limiter = client.limiter(options.rule).mode(options.mode);
    let limiter = limiter.on_outage(options.outage).build();
    let callers: JoinSet<_> = (0..options.callers)
        .map(|_| call(limiter.clone(), options.key.clone(), options.seconds))
        .collect();
    let mut total = Counts::default();
    for counts in callers.join_all().await {
        let counts = counts?;
        total.allowed += counts.allowed;
        total.denied += counts.denied;
        total.degraded += counts.degraded;
    }
    client.flush().await;
    Ok(total)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    match run(Options::parse()).await {
        Ok(total) => {
            if total.degraded > 0 {
                eprintln!("{} calls were decided without Redis", total.degraded);
            }
            println!("allowed={} denied={}", total.allowed, total.denied);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("load: {error}");
            ExitCode::FAILURE
        }
    }
}
