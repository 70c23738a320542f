//! Leases as guards.

use std::time::{Duration, Instant};

use redis_rl_client::{Lease, Limiter, Outage};
use redis_rl_test_support::{PATIENCE, Server};
use tokio::time::{sleep, timeout};

use crate::common::*;

const TTL: Duration = Duration::from_millis(1500);
const LIMIT: &str = "LEASE 2 1500ms";

async fn take(limiter: &Limiter) -> Option<Lease> {
    limiter.charge("k").lease().await.unwrap().ok()
}

#[tokio::test]
async fn a_lease_renews_itself_until_it_is_released_or_dropped() {
    let server = Server::start();
    let client = patient(&server.url());
    let limiter = exact(&client, LIMIT);
    let (first, second) = (take(&limiter).await.unwrap(), take(&limiter).await.unwrap());
    sleep(TTL + TTL / 2).await;
    assert!(take(&limiter).await.is_none());
    assert!(!first.is_lost() && !second.is_lost());
    first.release().await.unwrap();
    assert_eq!(usage(&server, "k", LIMIT), 1);
    drop(second);
    client.flush().await;
    assert_eq!(usage(&server, "k", LIMIT), 0);
}

#[tokio::test]
async fn a_lease_that_the_server_dropped_is_lost_and_not_taken_again() {
    let server = Server::start();
    server
        .client()
        .check(&format!("RL.POLICY SET p FIXED 9 1h AND {LIMIT}"), "OK");
    let client = patient(&server.url());
    for limit in [LIMIT, "POLICY p"] {
        let lease = take(&exact(&client, limit)).await.unwrap();
        server.client().check("DEL k", "1");
        timeout(PATIENCE, lease.lost()).await.unwrap();
        assert!(lease.is_lost());
        client.flush().await;
        assert_eq!(usages(&server, "k", limit).last(), Some(&0));
        server.client().run("DEL k");
    }
}

#[tokio::test]
async fn a_lease_that_cannot_be_renewed_is_lost_at_its_ttl() {
    let server = Server::start();
    let limiter = exact(&patient(&server.url()), LIMIT);
    let start = Instant::now();
    let lease = take(&limiter).await.unwrap();
    server.freeze();
    let frozen = Instant::now();
    lease.lost().await;
    assert!(start.elapsed() >= TTL && frozen.elapsed() < TTL + SLACK);
}

#[tokio::test]
async fn a_lease_outlasts_a_short_outage() {
    let mut server = durable();
    let client = hasty(&server.url(), 1).await;
    let lease = take(&exact(&client, "LEASE 1 3s")).await.unwrap();
    server.restart();
    sleep(Duration::from_millis(3100)).await;
    assert!(!lease.is_lost());
    assert_eq!(usage(&server, "k", "LEASE 1 3s"), 1);
}

#[tokio::test]
async fn waiters_are_served_in_order_and_hold_no_other_call_up() {
    let server = Server::start();
    let client = patient(&server.url());
    let limiter = exact(&client, "LEASE 1 1h");
    let mut holder = take(&limiter).await.unwrap();
    let impatient = limiter.charge("k").lease_within(Duration::from_millis(50));
    assert!(impatient.await.unwrap().is_err());
    let mut waiters = Vec::new();
    for count in 1..=3 {
        let limiter = limiter.clone();
        waiters.push(tokio::spawn(async move {
            limiter.charge("k").lease_within(PATIENCE).await
        }));
        eventually("it waits", async || {
            server.client().info_number("rl_waiters") == count
        })
        .await;
    }
    assert_eq!(admitted(&exact(&client, "FIXED 5 1h"), "other", 1).await, 1);
    waiters.remove(1).abort();
    for waiter in waiters {
        drop(holder);
        holder = waiter.await.unwrap().unwrap().unwrap();
    }
    holder.release().await.unwrap();
    assert_eq!(usage(&server, "k", "LEASE 1 1h"), 0);
}

#[tokio::test]
async fn an_outage_denies_leases_unless_the_user_says_otherwise() {
    let mut server = Server::start();
    let client = hasty(&server.url(), 2).await;
    server.kill();
    noticed(&client).await;
    let denial = exact(&client, LIMIT)
        .charge("k")
        .lease()
        .await
        .unwrap()
        .unwrap_err();
    assert!(denial.degraded);

    let local = client
        .limiter(LIMIT.parse().unwrap())
        .on_outage(Outage::Local)
        .build();
    drop(take(&local).await.unwrap());
    let lease = take(&local).await.unwrap();
    sleep(TTL + TTL / 4).await;
    assert!(take(&local).await.is_none());
    server.restart();
    eventually("the server holds it", async || {
        usage(&server, "k", LIMIT) == 1
    })
    .await;
    assert!(lease.outcome().degraded && !lease.is_lost());
    lease.release().await.unwrap();
    client.flush().await;
    assert_eq!(usage(&server, "k", LIMIT), 0);
}
