//! A server that is killed or frozen, and its return.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redis_rl_client::{Client, Mode, Outage, Reason};
use redis_rl_test_support::Server;

use crate::common::*;

#[tokio::test]
async fn local_carries_on_with_its_share_and_is_charged_once_afterwards() {
    let mut server = durable();
    server
        .client()
        .check("RL.POLICY SET p FIXED 400 1d AND SLIDE 100 1h", "OK");
    let client = hasty(&server.url(), 4).await;
    let limits = [
        "TOKEN 100 365d",
        "LEAKY 100 365d",
        "SLIDE 100 1h",
        "FIXED 100 1h",
        "FIXED 100 100y",
        "POLICY p",
    ];
    let mut cases = Vec::new();
    for mode in MODES {
        for limit in limits {
            let (limiter, key) = (limiter(&client, limit, mode), cases.len().to_string());
            server
                .client()
                .run(&format!("RL.ALL {key} {limit} COST 39"));
            assert_eq!(admitted(&limiter, &key, 1).await, 1);
            cases.push((limiter, key, limit));
        }
    }
    server.kill();
    noticed(&client).await;
    for (limiter, key, _) in &cases {
        assert_eq!(
            admitted_offline(limiter, key, 30).await,
            (100 - 40) / 4,
            "{limiter:?}"
        );
        assert_eq!(
            admitted_offline(limiter, "unseen", 30).await,
            100 / 4,
            "{limiter:?}"
        );
    }
    server.restart();
    for (limiter, key, limit) in &cases {
        eventually("the debt is charged", async || {
            usage(&server, key, limit) > 40
        })
        .await;
        client.flush().await;
        assert_eq!(usage(&server, key, limit), 55, "{limiter:?}");
        assert_eq!(admitted(limiter, key, 60).await, 45, "{limiter:?}");
    }
}

#[tokio::test]
async fn a_frozen_server_costs_a_few_deadlines_and_no_double_charge() {
    let server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let limiter = exact(&client, "FIXED 50 1h");
    assert_eq!(admitted(&limiter, "k", 10).await, 10);
    server.freeze();
    let start = Instant::now();
    assert_eq!(admitted_offline(&limiter, "k", 30).await, 30);
    assert!(
        start.elapsed() < 4 * DEADLINE + SLACK,
        "{:?}",
        start.elapsed()
    );
    server.thaw();
    recovered(&client).await;
    // The server has run the calls that timed out, and has been told of the others.
    assert_eq!(usage(&server, "k", "FIXED 50 1h"), 40);
    assert_eq!(admitted(&limiter, "k", 30).await, 10);
}

#[tokio::test]
async fn the_local_modes_keep_the_limit_and_the_deadline_on_a_frozen_server() {
    for mode in [Mode::Prefetch, Mode::Report] {
        let server = Server::start();
        let client = hasty(&server.url(), 1).await;
        let limiter = limiter(&client, "FIXED 1000 1h", mode);
        let mut allowed = admitted(&limiter, "k", 100).await;
        server.freeze();
        for _ in 0..500 {
            allowed += u64::from(in_time(limiter.charge("k")).await.allowed());
        }
        assert_eq!(allowed, 600, "{mode}");
        server.thaw();
        recovered(&client).await;
        assert_eq!(usage(&server, "k", "FIXED 1000 1h"), 600, "{mode}");
        assert_eq!(admitted(&limiter, "k", 500).await, 400, "{mode}");
    }
}

#[tokio::test]
async fn allow_and_deny_do_as_they_say_and_recovery_charges_what_fits() {
    let mut server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let on = |outage| {
        client
            .limiter("TOKEN 10 10h".parse().unwrap())
            .on_outage(outage)
            .build()
    };
    let (open, shut) = (on(Outage::Allow), on(Outage::Deny));
    server.kill();
    noticed(&client).await;
    assert_eq!(admitted_offline(&open, "open", 500).await, 500);
    assert_eq!(admitted_offline(&shut, "shut", 5).await, 0);
    assert_eq!(shut.check("shut").await.unwrap().status(), 503);
    server.restart();
    server.client().run("RL.TOKEN open 10 10h COST 4");
    recovered(&client).await;
    let wait = open.check("open").await.unwrap().retry_after().unwrap();
    assert!(wait <= Duration::from_secs(3600), "{wait:?}");
    assert_eq!(admitted(&shut, "shut", 11).await, 10);
}

#[tokio::test]
async fn what_no_longer_counts_is_not_charged() {
    let mut server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let limiter = exact(&client, "SLIDE 5 300ms");
    server.kill();
    noticed(&client).await;
    assert_eq!(admitted_offline(&limiter, "k", 5).await, 5);
    tokio::time::sleep(Duration::from_millis(310)).await;
    server.restart();
    recovered(&client).await;
    assert_eq!(server.client().info_number("rl_slide_allowed"), 0);
}

#[tokio::test]
async fn debts_that_have_ended_make_room_for_new_ones() {
    let mut server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let limiter = client
        .limiter("SLIDE 5 2s".parse().unwrap())
        .max_keys(2)
        .build();
    server.kill();
    noticed(&client).await;
    for key in ["a", "b"] {
        admitted_offline(&limiter, key, 1).await;
    }
    tokio::time::sleep(Duration::from_secs(2)).await;
    client.flush().await;
    assert_eq!(admitted_offline(&limiter, "k", 3).await, 3);
    server.restart();
    recovered(&client).await;
    assert_eq!(usage(&server, "k", "SLIDE 5 2s"), 3);
}

#[tokio::test]
async fn a_window_ends_in_an_outage_when_the_server_said() {
    let mut server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let limiter = exact(&client, "FIXED 2 1h");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    server
        .client()
        .run(&format!("RL.FIXED k 2 1h AT {}", now - 3_000_000));
    assert_eq!(admitted(&limiter, "k", 1).await, 1);
    server.kill();
    let wait = limiter.check("k").await.unwrap().retry_after().unwrap();
    assert!((570..=600).contains(&wait.as_secs()), "{wait:?}");
}

#[tokio::test]
async fn a_policy_keeps_its_mode_bans_and_penalty() {
    let mut server = durable();
    let mut admin = server.client();
    for name in ["off", "on", "strict"] {
        admin.check(&format!("RL.POLICY SET {name} FIXED 3 1m PENALTY 1h"), "OK");
    }
    admin.check("RL.POLICY MODE off deny", "OK");
    admin.check("RL.POLICY MODE on allow", "OK");
    admin.check("RL.BAN banned strict 1h", "OK");
    let client = hasty(&server.url(), 1).await;
    let [off, on, strict] =
        ["off", "on", "strict"].map(|it| exact(&client, &format!("POLICY {it}")));
    for limiter in [&off, &on, &strict] {
        admitted(limiter, "banned", 1).await;
    }
    server.kill();
    noticed(&client).await;
    assert_eq!(admitted_offline(&off, "k", 9).await, 0);
    assert_eq!(admitted_offline(&on, "k", 9).await, 9);
    assert_eq!(admitted_offline(&strict, "k", 9).await, 3);
    for key in ["k", "banned"] {
        assert_eq!(strict.check(key).await.unwrap().reason, Reason::Banned);
    }
}

#[tokio::test]
async fn a_switch_that_a_reply_has_just_shown_holds_in_an_outage() {
    let mut server = Server::start();
    server.client().check("RL.POLICY SET p FIXED 9 1h", "OK");
    let limiter = exact(&hasty(&server.url(), 1).await, "POLICY p");
    assert_eq!(admitted(&limiter, "k", 1).await, 1);
    server.client().check("RL.POLICY MODE p deny", "OK");
    assert_eq!(admitted(&limiter, "k", 1).await, 0);
    server.kill();
    assert_eq!(admitted_offline(&limiter, "other", 3).await, 0);
}

#[tokio::test]
async fn recovery_earns_no_penalty_and_counts_a_rules_own_cost() {
    let mut server = durable();
    server
        .client()
        .check("RL.POLICY SET strict FIXED 5 1h PENALTY 1d", "OK");
    server.client().check(
        "RL.POLICY SET own FIXED 50 1h COST 1 AND FIXED 900 1d",
        "OK",
    );
    let client = hasty(&server.url(), 1).await;
    let (strict, own) = (
        exact(&client, "POLICY strict"),
        exact(&client, "POLICY own"),
    );
    admitted(&strict, "a", 1).await;
    admitted(&own, "b", 1).await;
    server.client().run("RL.CHECK a strict COST 4");
    server.kill();
    noticed(&client).await;
    assert_eq!(admitted_offline(&strict, "a", 3).await, 3);
    for cost in [10, 20, 41] {
        assert!(in_time(own.charge("b").cost(cost)).await.allowed());
    }
    server.restart();
    recovered(&client).await;
    server
        .client()
        .check("RL.PEEK a POLICY strict COST 0", "1 5 0 0 * 0 1 ok");
    assert_eq!(usages(&server, "b", "POLICY own"), [4, 72]);
}

#[tokio::test]
async fn a_client_starts_while_the_server_is_down() {
    let mut server = Server::start();
    server.kill();
    let client = Client::builder(server.url())
        .deadline(DEADLINE)
        .instances(10)
        .build()
        .unwrap();
    let unseen = || client.limiter("POLICY p".parse().unwrap());
    let assumed = unseen().assume("FIXED 30 1h".parse().unwrap()).build();
    assert_eq!(admitted_offline(&unseen().build(), "a", 9).await, 0);
    assert_eq!(admitted_offline(&assumed, "b", 9).await, 3);
    let small = exact(&client, "FIXED 5 1h");
    assert_eq!(admitted_offline(&small, "c", 9).await, 1);
    assert_eq!(
        admitted_offline(&exact(&client, "FIXED 0 1h"), "d", 9).await,
        0
    );
    server.restart();
    recovered(&client).await;
    assert_eq!(admitted(&small, "c", 9).await, 4);
}

#[tokio::test]
async fn a_server_that_takes_no_writes_is_an_outage() {
    let server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let limiter = exact(&client, "FIXED 20 1h");
    server
        .client()
        .check("CONFIG SET min-replicas-to-write 1", "OK");
    assert_eq!(admitted_offline(&limiter, "k", 8).await, 8);
    server
        .client()
        .check("CONFIG SET min-replicas-to-write 0", "OK");
    recovered(&client).await;
    assert_eq!(usage(&server, "k", "FIXED 20 1h"), 8);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn an_outage_is_traced_once_and_without_the_password() {
    let log = Log::default();
    let writer = log.clone();
    // For the whole process: other tests' threads would switch a local one's call sites off.
    tracing_subscriber::fmt()
        .with_writer(move || writer.clone())
        .init();
    let mut server = Server::builder().config("requirepass sesame").start();
    let client = hasty(&format!("redis://:sesame@localhost:{}", server.port()), 1).await;
    server.kill();
    admitted_offline(&exact(&client, "FIXED 5 1h"), "k", 20).await;
    noticed(&client).await;
    server.restart();
    recovered(&client).await;
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let own: Vec<_> = text
        .lines()
        .filter(|line| line.contains("localhost:"))
        .collect();
    assert!(
        matches!(own[..], [away, back] if away.contains("is away") && back.contains("is back"))
    );
    assert!(!text.contains("sesame"));
}
