//! Decisions a second and p99 latency of each mode, as a Markdown table.
//!
//! One thread makes the calls, and the server has another. Every call is allowed.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{Request, Response};
use redis_rl_client::{Client, Mode, RateLimitLayer};
use redis_rl_test_support::Server;
use tokio::task::{JoinSet, LocalSet};
use tower::{Layer, ServiceExt, service_fn};

const LIMIT: u64 = 1_000_000_000_000;
const KEYS: usize = 100_000;
const CALLERS: usize = 64;
const ROUNDS: usize = 3;
const RUN: Duration = Duration::from_millis(500);
/// A local decision takes little longer than reading the clock, so one call in this many is timed.
const SAMPLE: usize = 17;

#[derive(Clone, Copy)]
enum Way {
    /// `RL.FIXED` with the `redis` crate alone.
    Plain,
    Limiter(Mode),
    Layer(Mode),
}

#[derive(Clone, Copy)]
struct Contender {
    way: Way,
    keys: usize,
    callers: usize,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    per_second: f64,
    p99: Duration,
}

/// Goes through `keys` for one run. Returns the latency of the calls that it timed.
async fn caller(
    call: Rc<impl AsyncFn(usize)>,
    mut keys: impl Iterator<Item = usize>,
) -> Vec<Duration> {
    let (start, mut latencies) = (Instant::now(), Vec::new());
    while let (Some(key), sent) = (keys.next(), Instant::now())
        && sent - start < RUN
    {
        call(key).await;
        latencies.push(sent.elapsed());
        for key in keys.by_ref().take(SAMPLE - 1) {
            call(key).await;
        }
    }
    latencies
}

impl Contender {
    async fn drive(&self, call: impl AsyncFn(usize) + 'static) -> Reading {
        let (call, Self { keys, callers, .. }) = (Rc::new(call), *self);
        stream::iter(0..keys)
            .for_each_concurrent(callers, |key| call(key))
            .await;
        let (start, mut tasks) = (Instant::now(), JoinSet::new());
        for first in 0..callers {
            let own = (first % keys..keys).step_by(callers).cycle();
            tasks.spawn_local(caller(call.clone(), own));
        }
        let mut latencies = tasks.join_all().await.concat();
        let per_second = (latencies.len() * SAMPLE) as f64 / start.elapsed().as_secs_f64();
        latencies.sort_unstable();
        let p99 = latencies[latencies.len() * 99 / 100];
        Reading { per_second, p99 }
    }

    async fn measure(&self, server: &Server, client: &Client) -> Reading {
        server.client().check("FLUSHALL", "OK");
        let names: Vec<_> = (0..self.keys).map(|key| format!("user:{key:08}")).collect();
        let limiter = |mode| {
            let limit = format!("FIXED {LIMIT} 1h").parse().expect("a rule");
            client.limiter(limit).mode(mode).build()
        };
        let reading = match self.way {
            Way::Plain => {
                let plain = redis::Client::open(server.url()).expect("a URL");
                let connection = plain.get_multiplexed_async_connection().await;
                let connection = connection.expect("a connection");
                self.drive(async move |key| {
                    let cmd = redis::cmd("RL.FIXED")
                        .arg(&names[key])
                        .arg(LIMIT)
                        .arg("1h")
                        .take();
                    let reply = cmd.query_async::<Vec<i64>>(&mut connection.clone()).await;
                    assert_eq!(reply.expect("a reply")[0], 1);
                })
                .await
            }
            Way::Limiter(mode) => {
                let limiter = limiter(mode);
                self.drive(async move |key| {
                    let outcome = limiter.check(&names[key]).await.expect("a decision");
                    assert!(outcome.allowed() && !outcome.degraded);
                })
                .await
            }
            Way::Layer(mode) => {
                let layer = RateLimitLayer::new(limiter(mode), |_: &Parts| "user:00000000");
                let answer = |_| async { Ok::<_, Infallible>(Response::new(())) };
                let service = layer.layer(service_fn(answer));
                self.drive(async move |_| {
                    let response = service.clone().oneshot(Request::new(())).await;
                    assert!(response.is_ok_and(|response| response.status() == 200));
                })
                .await
            }
        };
        client.flush().await;
        reading
    }

    fn name(&self) -> String {
        match self.way {
            Way::Plain => "one round trip per call (`redis` crate)".into(),
            Way::Limiter(mode) => mode.to_string(),
            Way::Layer(mode) => format!("tower layer, {mode}"),
        }
    }
}

fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let server = Server::start();
    let client = Client::builder(server.url()).deadline(Duration::from_secs(10));
    let client = client.build().expect("a client");
    let contenders = [
        (Way::Plain, 1, 1),
        (Way::Limiter(Mode::Exact), 1, 1),
        (Way::Limiter(Mode::Exact), 1, CALLERS),
        (Way::Limiter(Mode::Prefetch), 1, CALLERS),
        (Way::Limiter(Mode::Report), 1, CALLERS),
        (Way::Limiter(Mode::Exact), KEYS, CALLERS),
        (Way::Limiter(Mode::Prefetch), KEYS, CALLERS),
        (Way::Limiter(Mode::Report), KEYS, CALLERS),
        (Way::Layer(Mode::Exact), 1, CALLERS),
        (Way::Layer(Mode::Prefetch), 1, CALLERS),
    ]
    .map(|(way, keys, callers)| Contender { way, keys, callers });

    let mut best = contenders.each_ref().map(|_| Reading::default());
    for _ in 0..ROUNDS {
        for (contender, best) in contenders.iter().zip(&mut best) {
            let reading = LocalSet::new()
                .run_until(contender.measure(&server, &client))
                .await;
            if reading.per_second > best.per_second {
                *best = reading;
            }
        }
    }

    println!("| | keys | callers | decisions a second | ratio | p99 (µs) |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (contender, reading) in contenders.iter().zip(best) {
        println!(
            "| {} | {} | {} | {} | {:.1}x | {:.1} |",
            contender.name(),
            thousands(contender.keys),
            contender.callers,
            thousands((reading.per_second / 100.0).round() as usize * 100),
            reading.per_second / best[0].per_second,
            reading.p99.as_secs_f64() * 1e6,
        );
    }
    println!(
        "\nOne client thread and one server on loopback, under a `FIXED` rule that allows every \
         call. The best of {ROUNDS} rounds is shown, and the ratio is to the first row."
    );
}
