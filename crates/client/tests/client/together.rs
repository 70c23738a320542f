//! Several limits in one call.

use std::time::Duration;

use redis_rl_client::{Mode, Outage, Reason};
use redis_rl_test_support::Server;

use crate::common::*;

#[tokio::test]
async fn all_are_charged_or_none_in_any_mix_of_modes() {
    let server = Server::start();
    let client = patient(&server.url());
    let pairs = MODES
        .into_iter()
        .flat_map(|wide| MODES.map(|tight| (wide, tight)));
    for (index, (wide, tight)) in pairs.enumerate() {
        let wide = limiter(&client, "FIXED 10000 1h", wide);
        let tight = limiter(&client, "SLIDE 200 1h", tight);
        let (a, b) = (format!("a{index}"), format!("b{index}"));
        for call in 0..300 {
            let charges = [wide.charge(&a).cost(2), tight.charge(&b)];
            let outcome = client.check_all(&charges).await.unwrap();
            assert_eq!(
                (outcome.allowed(), outcome.binding),
                (call < 200, 1),
                "{charges:?}"
            );
            let granted: Vec<_> = outcome
                .rows
                .iter()
                .map(|row| row.decision.granted)
                .collect();
            assert!(if call < 200 {
                granted == [2, 1]
            } else {
                granted.iter().all(|&it| it == 0)
            });
        }
        client.flush().await;
        assert_eq!(
            usage(&server, &a, "FIXED 10000 1h"),
            400,
            "{wide:?} {tight:?}"
        );
        assert_eq!(
            usage(&server, &b, "SLIDE 200 1h"),
            200,
            "{wide:?} {tight:?}"
        );
    }
}

#[tokio::test]
async fn the_binding_charge_is_found_among_a_policys_rules() {
    let server = Server::start();
    server
        .client()
        .check("RL.POLICY SET p FIXED 90 1h AND FIXED 3 1d", "OK");
    let client = patient(&server.url());
    let (policy, queue) = (exact(&client, "POLICY p"), exact(&client, "LEAKY 10 10h"));
    let charges = [queue.charge("a"), policy.charge("b"), queue.charge("c")];
    assert!(client.check_all(&charges).await.unwrap().hold().is_zero());
    let second = client.check_all(&charges).await.unwrap();
    assert_eq!((second.binding, second.decision.remaining), (1, 1));
    assert!(second.hold() > Duration::from_secs(3500));
    let limits: Vec<_> = second.rows.iter().map(|row| row.limit).collect();
    assert_eq!(limits, [10, 90, 3, 10]);
}

#[tokio::test]
async fn a_call_that_repeats_its_id_is_charged_once() {
    let server = Server::start();
    let client = patient(&server.url());
    let limiter = limiter(&client, "FIXED 1000 1h", Mode::Report);
    for charges in [
        &[limiter.charge("a")][..],
        &[limiter.charge("b"), limiter.charge("c")],
    ] {
        for reason in [Reason::Ok, Reason::Repeat] {
            assert_eq!(
                client.check_once("order-1", charges).await.unwrap().reason,
                reason
            );
        }
    }
    assert_eq!(
        ["a", "b", "c"].map(|key| usage(&server, key, "FIXED 1000 1h")),
        [1; 3]
    );
}

#[tokio::test]
async fn all_or_none_holds_in_an_outage() {
    let mut server = Server::start();
    let client = hasty(&server.url(), 1).await;
    let (wide, tight) = (exact(&client, "FIXED 10 1h"), exact(&client, "FIXED 3 1h"));
    let shut = client
        .limiter("FIXED 9 1h".parse().unwrap())
        .on_outage(Outage::Deny)
        .build();
    server.kill();
    noticed(&client).await;
    let refused = client
        .check_all(&[wide.charge("a"), shut.charge("c")])
        .await
        .unwrap();
    assert_eq!(
        (refused.allowed(), refused.binding, refused.degraded),
        (false, 1, true)
    );
    for call in 0..6 {
        let outcome = client
            .check_all(&[wide.charge("a"), tight.charge("b")])
            .await
            .unwrap();
        assert_eq!((outcome.allowed(), outcome.degraded), (call < 3, true));
    }
    assert_eq!(admitted_offline(&wide, "a", 10).await, 7);
}

#[tokio::test]
async fn a_call_that_is_dropped_gives_back_what_it_held() {
    let server = Server::start();
    let client = patient(&server.url());
    let local = limiter(&client, "FIXED 1000 1h", Mode::Report);
    let remote = exact(&client, "FIXED 1000 1h");
    admitted(&local, "a", 1).await;
    server.freeze();
    let charges = [local.charge("a").cost(7), remote.charge("b")];
    let call = tokio::time::timeout(Duration::from_millis(50), client.check_all(&charges));
    assert!(call.await.is_err());
    server.thaw();
    assert_eq!(local.check("a").await.unwrap().decision.remaining, 998);
    client.flush().await;
    assert_eq!(usage(&server, "a", "FIXED 1000 1h"), 2);
}
