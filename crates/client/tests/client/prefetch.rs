//! Quota taken in batches.

use std::time::{Duration, Instant};

use redis_rl_client::Mode::Prefetch;
use redis_rl_test_support::Server;

use crate::common::*;

const LARGE: &str = "FIXED 1000000 1h";

#[tokio::test]
async fn a_busy_key_is_decided_locally() {
    let server = Server::start();
    let limiter = limiter(&patient(&server.url()), LARGE, Prefetch);
    assert_eq!(admitted(&limiter, "k", 20_000).await, 20_000);
    assert!(commands(&server) < 200, "{}", commands(&server));
    assert!(usage(&server, "k", LARGE) >= 20_000);
}

#[tokio::test]
async fn a_quiet_key_takes_no_more_than_it_uses() {
    let server = Server::start();
    let limiter = limiter(&patient(&server.url()), LARGE, Prefetch);
    assert_eq!(admitted(&limiter, "k", 3).await, 3);
    assert_eq!(usage(&server, "k", LARGE), 3);

    admitted(&limiter, "k", 997).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    eventually("the rest is given back", async || {
        usage(&server, "k", LARGE) == 1000
    })
    .await;
    admitted(&limiter, "k", 2).await;
    assert_eq!(usage(&server, "k", LARGE), 1002);
}

#[tokio::test]
async fn unspent_quota_goes_back_by_itself() {
    let server = Server::start();
    let client = patient(&server.url());
    for limit in [LARGE, "SLIDE 1000000 1h"] {
        let (limiter, key) = (limiter(&client, limit, Prefetch), &limit[..5]);
        let mut spent = admitted(&limiter, key, 500).await;
        while usage(&server, key, limit) == spent {
            spent += admitted(&limiter, key, 1).await;
        }
        // A fetch that is under way lands first.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let back = async || usage(&server, key, limit) == spent;
        eventually("the rest is given back", back).await;
    }
}

#[tokio::test]
async fn a_dropped_limiter_gives_its_stock_back() {
    let server = Server::start();
    admitted(&limiter(&patient(&server.url()), LARGE, Prefetch), "k", 777).await;
    eventually("the rest is given back", async || {
        usage(&server, "k", LARGE) == 777
    })
    .await;
}

#[tokio::test]
async fn a_busy_process_leaves_quota_for_a_quiet_one() {
    let server = Server::start();
    let process = || limiter(&patient(&server.url()), "FIXED 2000 1h", Prefetch);
    let (busy, quiet) = (process(), process());
    for _ in 0..18 {
        assert_eq!(admitted(&busy, "k", 100).await, 100);
        assert_eq!(admitted(&quiet, "k", 5).await, 5);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn processes_together_admit_no_more_than_the_limit() {
    let server = Server::start();
    let total = admitted_by_four_processes(&server, "SLIDE 10000 1h", Prefetch, 2000).await;
    assert!((9500..=10_000).contains(&total), "{total}");
}

#[tokio::test]
async fn stock_lapses_with_its_window() {
    let server = Server::start();
    let limiter = limiter(&patient(&server.url()), "FIXED 1000 300ms", Prefetch);
    admitted(&limiter, "k", 70).await;
    tokio::time::sleep(Duration::from_millis(350)).await;
    let start = Instant::now();
    let allowed = admitted(&limiter, "k", 1100).await;
    let windows = 1 + start.elapsed().as_millis() as u64 / 300;
    assert!(allowed <= 1000 * windows, "{allowed} in {windows}");
}
