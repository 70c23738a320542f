//! A connection that breaks while a command or its reply is on the way.

use redis_rl_client::{Mode, Reason};
use redis_rl_test_support::Server;

use crate::common::*;
use crate::relay::{Loss, Relay};

const LIMIT: &str = "FIXED 1000 1h";

#[tokio::test]
async fn a_call_without_an_id_is_not_sent_again() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let client = hasty(&relay.url, 1).await;
    let limiter = exact(&client, LIMIT);
    relay.lose(Loss::Reply, "RL.FIXED");
    assert_eq!(admitted_offline(&limiter, "k", 1).await, 1);
    assert_eq!(admitted(&limiter, "k", 4).await, 4);
    client.flush().await;
    assert_eq!(usage(&server, "k", LIMIT), 5);
}

#[tokio::test]
async fn a_call_with_an_id_is_sent_again_and_charged_once() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let client = patient(&relay.url);
    let limiter = exact(&client, LIMIT);
    for (loss, key) in [(Loss::Command, "a"), (Loss::Reply, "b")] {
        relay.lose(loss, "RL.FIXED");
        let estimate = client
            .estimate(&[limiter.charge(key).cost(40)])
            .await
            .unwrap();
        let outcome = estimate.outcome();
        assert_eq!(
            (outcome.reason, outcome.degraded, relay.has_struck()),
            (Reason::Ok, false, true)
        );
        assert_eq!(usage(&server, key, LIMIT), 40);
        relay.lose(loss, "SETTLE");
        estimate.settle(&[55]).await.unwrap();
        assert_eq!((usage(&server, key, LIMIT), relay.has_struck()), (55, true));
    }
}

#[tokio::test]
async fn a_lost_batch_or_report_leaves_the_count_right() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let client = patient(&relay.url);
    for (mode, word) in [
        (Mode::Prefetch, "PARTIAL"),
        (Mode::Report, "FORCE\r\n$2\r\nID"),
    ] {
        for loss in [Loss::Command, Loss::Reply] {
            let (limiter, key) = (
                limiter(&client, LIMIT, mode),
                format!("{mode}{}", loss as u8),
            );
            relay.lose(loss, word);
            assert_eq!(admitted(&limiter, &key, 300).await, 300);
            client.flush().await;
            assert!(relay.has_struck());
            assert_eq!(usage(&server, &key, LIMIT), 300, "{key}");
        }
    }
}

#[tokio::test]
async fn a_lost_repayment_is_charged_once() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let client = patient(&relay.url);
    for (loss, key) in [(Loss::Command, "a"), (Loss::Reply, "b")] {
        let limiter = exact(&client, LIMIT);
        server
            .client()
            .check("CONFIG SET min-replicas-to-write 1", "OK");
        assert_eq!(admitted_offline(&limiter, key, 20).await, 20);
        noticed(&client).await;
        relay.lose(loss, "PARTIAL");
        server
            .client()
            .check("CONFIG SET min-replicas-to-write 0", "OK");
        recovered(&client).await;
        assert_eq!((usage(&server, key, LIMIT), relay.has_struck()), (20, true));
    }
}
