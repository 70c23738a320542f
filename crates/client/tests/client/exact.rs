//! One server decision per call, and what all modes have in common.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis_rl_client::{Millis, Mode, PolicyMode, Reason, Wait};
use redis_rl_test_support::Server;

use crate::common::*;

#[tokio::test]
async fn one_process_admits_just_the_limit_in_every_mode() {
    let server = Server::start();
    server
        .client()
        .check("RL.POLICY SET p FIXED 900 1h AND SLIDE 500 1h", "OK");
    let client = patient(&server.url());
    let limits = [
        "TOKEN 1 1d CAPACITY 500",
        "TOKEN 500 365d",
        "LEAKY 500 365d",
        "SLIDE 500 1h",
        "FIXED 500 1h",
        "FIXED 500 100y",
        "POLICY p",
    ];
    for mode in MODES {
        for (index, limit) in limits.into_iter().enumerate() {
            let (limiter, key) = (limiter(&client, limit, mode), format!("{mode}{index}"));
            assert_eq!(admitted(&limiter, &key, 600).await, 500, "{limiter:?}");
            client.flush().await;
            assert_eq!(usage(&server, &key, limit), 500, "{limiter:?}");
        }
    }
}

#[tokio::test]
async fn costs_are_charged_whole_in_every_mode() {
    let server = Server::start();
    let client = patient(&server.url());
    for mode in MODES {
        let (limiter, key) = (limiter(&client, "FIXED 5000 1h", mode), mode.to_string());
        let cost = async |cost| limiter.charge(&key).cost(cost).check().await.unwrap();
        for units in (0..700).map(|call| call % 14) {
            let outcome = cost(units).await;
            assert_eq!(
                (outcome.allowed(), outcome.decision.granted),
                (true, units),
                "{mode}"
            );
        }
        assert!(!cost(451).await.allowed(), "{mode}");
        assert_eq!(cost(5001).await.decision.wait, Wait::Never, "{mode}");
        client.flush().await;
        assert_eq!(usage(&server, &key, "FIXED 5000 1h"), 4550, "{mode}");
        assert!(cost(450).await.allowed(), "{mode}");
    }
}

#[tokio::test]
async fn an_outcome_is_the_servers_answer() {
    let server = Server::start();
    let limiter = exact(&patient(&server.url()), "TOKEN 2 1h CAPACITY 5");
    let first = limiter.check(b"any \xff\r\n bytes").await.unwrap();
    assert_eq!(first.decision.to_integers(), [1, 5, 4, 0, 1_800_000, 1]);
    assert_eq!(
        (first.rows[0].limit, first.rows[0].period),
        (2, Millis(3_600_000))
    );
    assert_eq!((first.reason, first.degraded), (Reason::Ok, false));
    let denial = limiter
        .charge(b"any \xff\r\n bytes")
        .cost(5)
        .check()
        .await
        .unwrap();
    assert_eq!(denial.reason, Reason::Limit);
    assert!(denial.retry_after().unwrap() > Duration::from_secs(1700));
}

#[tokio::test]
async fn concurrent_calls_share_one_connection_and_are_pipelined() {
    let server = Server::start();
    let mut admin = server.client();
    let client = patient(&server.url());
    client.ready().await.unwrap();
    let limiter = exact(&client, "FIXED 700 1h");
    let reads = admin.info_number("total_reads_processed");
    let outcomes = join_all((0..1000).map(|_| limiter.check("k"))).await;
    let allowed = outcomes.iter().filter(|it| it.as_ref().unwrap().allowed());
    assert_eq!(allowed.count(), 700);
    assert_eq!(admin.info_number("connected_clients"), 2);
    assert!(admin.info_number("total_reads_processed") - reads < 200);
}

#[tokio::test]
async fn waiting_ends_when_the_call_is_allowed_or_cannot_be_in_time() {
    let server = Server::start();
    let client = patient(&server.url());
    let paced = exact(&client, "SLIDE 1 100ms");
    let queued = exact(&client, "LEAKY 1 100ms CAPACITY 9");
    for (limiter, key) in [(paced, "paced"), (queued, "queued")] {
        let start = Instant::now();
        for _ in 0..4 {
            let outcome = limiter
                .charge(key)
                .until_allowed(Duration::MAX)
                .await
                .unwrap();
            assert!(outcome.allowed() && outcome.hold().is_zero());
        }
        assert!(start.elapsed() >= Duration::from_millis(300), "{key}");
    }

    let slow = exact(&client, "FIXED 1 1h");
    let (charges, within) = (
        [slow.charge("a"), slow.charge("b")],
        Duration::from_secs(3000),
    );
    assert!(
        client
            .until_allowed(&charges, within)
            .await
            .unwrap()
            .allowed()
    );
    assert!(
        !client
            .until_allowed(&charges, within)
            .await
            .unwrap()
            .allowed()
    );
}

#[tokio::test]
async fn a_kill_switch_and_a_new_limit_take_hold_within_a_second() {
    let server = Server::start();
    let client = patient(&server.url());
    let policies = client.policies();
    let scenario = async |mode: Mode| {
        let name = mode.to_string();
        let set = async |text: &str| policies.set(&name, &text.parse().unwrap()).await.unwrap();
        set("FIXED 100000000 1h").await;
        let limiter = limiter(&client, &format!("POLICY {name}"), mode);
        // Stock is full, or a denial fresh, when each change is made.
        let a_second_later = async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let outcome = limiter.check(&name).await.unwrap();
            admitted(&limiter, &name, 300).await;
            (outcome.allowed(), outcome.reason)
        };
        admitted(&limiter, &name, 300).await;
        policies.set_mode(&name, PolicyMode::Deny).await.unwrap();
        assert_eq!(a_second_later().await, (false, Reason::Mode), "{mode}");
        policies.set_mode(&name, PolicyMode::Enforce).await.unwrap();
        assert_eq!(a_second_later().await, (true, Reason::Ok), "{mode}");
        set("FIXED 10 1h").await;
        assert_eq!(a_second_later().await, (false, Reason::Limit), "{mode}");
        policies.set_mode(&name, PolicyMode::Shadow).await.unwrap();
        assert_eq!(a_second_later().await, (true, Reason::Shadow), "{mode}");
        policies.set_mode(&name, PolicyMode::Allow).await.unwrap();
        assert_eq!(a_second_later().await, (true, Reason::Mode), "{mode}");
    };
    join_all(MODES.map(scenario)).await;
}

#[tokio::test]
async fn a_ban_reaches_every_mode() {
    let server = Server::start();
    server
        .client()
        .check("RL.POLICY SET p FIXED 100000000 1h", "OK");
    let client = patient(&server.url());
    for mode in MODES {
        let (limiter, key) = (limiter(&client, "POLICY p", mode), mode.to_string());
        admitted(&limiter, &key, 100).await;
        for (length, reason) in [
            (Duration::from_secs(60), Reason::Banned),
            (Duration::ZERO, Reason::Ok),
        ] {
            client.policies().ban("p", &key, length).await.unwrap();
            let heeded = async || limiter.check(&key).await.unwrap().reason == reason;
            eventually("the ban is heeded", heeded).await;
        }
    }
}

#[tokio::test]
async fn batches_never_earn_a_penalty_or_skip_a_rules_own_cost() {
    let server = Server::start();
    server
        .client()
        .check("RL.POLICY SET strict FIXED 400 1h PENALTY 1h", "OK");
    server.client().check(
        "RL.POLICY SET own FIXED 400 1h COST 1 AND FIXED 9000 1d",
        "OK",
    );
    let client = patient(&server.url());
    for mode in MODES {
        for limit in ["POLICY strict", "POLICY own"] {
            let (limiter, key) = (limiter(&client, limit, mode), mode.to_string());
            assert_eq!(admitted(&limiter, &key, 300).await, 300);
            assert_eq!(usage(&server, &key, limit), 300, "{limiter:?}");
        }
    }
}

#[tokio::test]
async fn a_denial_is_remembered_but_in_exact_mode() {
    let server = Server::start();
    let client = patient(&server.url());
    for mode in MODES {
        let (limiter, key) = (limiter(&client, "FIXED 1 1h", mode), mode.to_string());
        let before = commands(&server);
        assert_eq!(admitted(&limiter, &key, 1000).await, 1);
        let sent = commands(&server) - before;
        assert!(
            if mode == Mode::Exact {
                sent == 1000
            } else {
                sent < 50
            },
            "{mode}: {sent}"
        );
    }
}

#[tokio::test]
async fn a_flood_of_keys_is_forgotten_and_its_charges_are_not() {
    let server = Server::start();
    let client = patient(&server.url());
    for mode in MODES {
        let limiter = client.limiter("FIXED 1000 1h".parse().unwrap()).mode(mode);
        let limiter = limiter.max_keys(64).build();
        let keys = || (0..300).map(|key| format!("{mode}{key}"));
        for key in keys() {
            assert_eq!(admitted(&limiter, &key, 6).await, 6);
            assert!(limiter.keys() <= 64);
        }
        client.flush().await;
        for key in keys() {
            assert_eq!(usage(&server, &key, "FIXED 1000 1h"), 6, "{key}");
        }
    }
}

#[tokio::test]
async fn dropping_everything_closes_the_connection() {
    let server = Server::builder().config("unixsocket own.sock").start();
    let mut admin = server.client();
    admin.check("RL.POLICY SET p FIXED 1000 1h", "OK");
    let client = patient(&format!("unix://{}/own.sock", server.dir().display()));
    for mode in MODES {
        assert_eq!(
            admitted(&limiter(&client, "POLICY p", mode), "k", 50).await,
            50
        );
    }
    drop(client);
    eventually("it is closed", async || {
        admin.info_number("connected_clients") == 1
    })
    .await;
    assert_eq!(usage(&server, "k", "POLICY p"), 150);
}
