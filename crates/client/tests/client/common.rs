use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis_rl_client::{Charge, Client, Limiter, Mode, Outcome, Units};
use redis_rl_test_support::{PATIENCE, Server};

pub const MODES: [Mode; 3] = [Mode::Exact, Mode::Prefetch, Mode::Report];
/// For tests that wait it out. A busy machine still meets it.
pub const DEADLINE: Duration = Duration::from_millis(500);
/// How late a busy machine may wake a task.
pub const SLACK: Duration = Duration::from_millis(400);

/// A client that no busy machine pushes into an outage.
pub fn patient(url: &str) -> Client {
    Client::builder(url).deadline(PATIENCE / 6).build().unwrap()
}

/// A connected client with [`DEADLINE`].
pub async fn hasty(url: &str, instances: u32) -> Client {
    let client = Client::builder(url).deadline(DEADLINE).instances(instances);
    let client = client.build().unwrap();
    client.ready().await.unwrap();
    client
}

pub fn limiter(client: &Client, limit: &str, mode: Mode) -> Limiter {
    client.limiter(limit.parse().unwrap()).mode(mode).build()
}

pub fn exact(client: &Client, limit: &str) -> Limiter {
    limiter(client, limit, Mode::Exact)
}

/// How many of `calls` are allowed. None may be degraded.
pub async fn admitted(limiter: &Limiter, key: &str, calls: Units) -> Units {
    let mut allowed = 0;
    for _ in 0..calls {
        let outcome = limiter.check(key).await.unwrap();
        assert!(!outcome.degraded, "{limiter:?}");
        allowed += Units::from(outcome.allowed());
    }
    allowed
}

/// How many are allowed when four clients, with four callers each, make `calls` per caller on one key.
pub async fn admitted_by_four_processes(
    server: &Server,
    limit: &str,
    mode: Mode,
    calls: Units,
) -> Units {
    let processes = [0; 4].map(|_| limiter(&patient(&server.url()), limit, mode));
    let callers = processes.iter().cycle().take(16).cloned();
    let callers = callers.map(|it| tokio::spawn(async move { admitted(&it, "k", calls).await }));
    join_all(callers)
        .await
        .into_iter()
        .map(Result::unwrap)
        .sum()
}

/// Makes a charge, which must not outlast [`DEADLINE`].
pub async fn in_time(charge: Charge<'_>) -> Outcome {
    let start = Instant::now();
    let outcome = charge.check().await.unwrap();
    assert!(
        start.elapsed() < DEADLINE + SLACK,
        "{charge:?} took {:?}",
        start.elapsed()
    );
    outcome
}

/// How many of `calls` are allowed. Each must be degraded, and in time.
pub async fn admitted_offline(limiter: &Limiter, key: &str, calls: Units) -> Units {
    let mut allowed = 0;
    for _ in 0..calls {
        let outcome = in_time(limiter.charge(key)).await;
        assert!(outcome.degraded, "{limiter:?}");
        allowed += Units::from(outcome.allowed());
    }
    allowed
}

/// The usage that the server has for `key` under each rule of `limit`.
pub fn usages(server: &Server, key: &str, limit: &str) -> Vec<Units> {
    let reply = server
        .client()
        .run(&format!("RL.PEEK {key} {limit} DETAIL"));
    let words: Vec<_> = reply.split(' ').skip(8).collect();
    let number = |word: &str| word.parse::<Units>().unwrap_or_else(|_| panic!("{reply}"));
    words
        .chunks(8)
        .map(|row| number(row[1]) - number(row[2]))
        .collect()
}

pub fn usage(server: &Server, key: &str, limit: &str) -> Units {
    usages(server, key, limit)[0]
}

/// How many commands of the module the server has run, but for looks at its state.
pub fn commands(server: &Server) -> u64 {
    let stats = server.client().run("INFO commandstats").to_lowercase();
    let calls = |line: &str| {
        let (name, rest) = line.strip_prefix("cmdstat_rl.")?.split_once(":calls=")?;
        let calls = rest.split(',').next()?.parse::<u64>().ok();
        calls.filter(|_| name != "peek" && !name.starts_with("policy"))
    };
    stats.lines().filter_map(calls).sum()
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE / 3, "gave up waiting: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Waits until the client has noticed that its server is gone.
pub async fn noticed(client: &Client) {
    eventually("the outage is noticed", async || client.is_degraded()).await;
}

/// Waits until the client is back and has settled up.
pub async fn recovered(client: &Client) {
    eventually("the client is back", async || !client.is_degraded()).await;
    client.flush().await;
}

/// A server whose keys and policies outlast `kill`.
pub fn durable() -> Server {
    Server::builder()
        .config("appendonly yes\nappendfsync no")
        .start()
}
