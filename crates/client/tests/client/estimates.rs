//! Estimating and settling.

use redis_rl_client::Mode;
use redis_rl_test_support::Server;

use crate::common::*;

const LIMITS: [(&str, &str); 3] = [
    ("rpm", "FIXED 50 1h"),
    ("tpm", "SLIDE 9000 1h"),
    ("open", "LEASE 2 1h"),
];

#[tokio::test]
async fn an_estimate_is_settled_cancelled_or_left_standing() {
    let server = Server::start();
    let client = patient(&server.url());
    let [rpm, tpm, open] = LIMITS.map(|(_, limit)| limiter(&client, limit, Mode::Prefetch));
    let charges = [
        rpm.charge("rpm"),
        tpm.charge("tpm").cost(4000),
        open.charge("open"),
    ];
    let estimate = async || client.estimate(&charges).await.unwrap();
    let used = || LIMITS.map(|(key, limit)| usage(&server, key, limit));

    let first = estimate().await;
    assert_eq!(used(), [1, 4000, 1]);
    first.settle(&[1, 350, 1]).await.unwrap();
    assert_eq!(used(), [1, 350, 0]);
    estimate().await.cancel().await.unwrap();
    assert_eq!(used(), [1, 350, 0]);
    assert!(estimate().await.settle(&[1]).await.is_err());
    client.flush().await;
    assert_eq!(used(), [2, 4350, 0]);
    estimate().await.settle(&[1, 4500, 1]).await.unwrap();
    let denied = estimate().await;
    assert_eq!(
        (denied.outcome().allowed(), denied.outcome().binding),
        (false, 1)
    );
    denied.settle(&[1, 1, 1]).await.unwrap();
    assert_eq!(used(), [3, 8850, 0]);
}

#[tokio::test]
async fn settling_outlasts_an_outage() {
    let mut server = durable();
    let client = hasty(&server.url(), 1).await;
    let tokens = exact(&client, "FIXED 9000 1h");
    let estimate = async || {
        client
            .estimate(&[tokens.charge("k").cost(4000)])
            .await
            .unwrap()
    };
    let before = estimate().await;
    server.kill();
    noticed(&client).await;
    before.settle(&[100]).await.unwrap();
    for actual in [20, 3] {
        let during = estimate().await;
        assert!(during.outcome().allowed() && during.outcome().degraded);
        during.settle(&[actual]).await.unwrap();
    }
    server.restart();
    recovered(&client).await;
    assert_eq!(usage(&server, "k", "FIXED 9000 1h"), 123);
}
