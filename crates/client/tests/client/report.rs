//! Local decisions, reported in the background.

use redis_rl_client::Mode::Report;
use redis_rl_test_support::Server;

use crate::common::*;

#[tokio::test]
async fn calls_are_decided_locally_and_reported_by_themselves() {
    let server = Server::start();
    let limiter = limiter(&patient(&server.url()), "FIXED 1000000 1h", Report);
    assert_eq!(admitted(&limiter, "k", 5000).await, 5000);
    let reported = async || usage(&server, "k", "FIXED 1000000 1h") == 5000;
    eventually("all is reported", reported).await;
    assert!(commands(&server) < 100, "{}", commands(&server));
}

#[tokio::test]
async fn a_process_is_never_further_ahead_than_its_allowance() {
    let server = Server::start();
    let client = patient(&server.url());
    for (part, most) in [(None, 40), (Some(0.02), 8), (Some(0.0), 0)] {
        let builder = client.limiter("FIXED 400 1h".parse().unwrap()).mode(Report);
        let limiter = part
            .into_iter()
            .fold(builder, |it, part| it.allowance(part))
            .build();
        let (key, mut furthest) = (most.to_string(), 0);
        for calls in 1..=400 {
            assert_eq!(admitted(&limiter, &key, 1).await, 1);
            furthest = furthest.max(calls - usage(&server, &key, "FIXED 400 1h"));
        }
        assert!(
            (most / 2..=most).contains(&furthest),
            "{furthest} of {most}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_process_overshoots_by_a_tenth_at_most() {
    let server = Server::start();
    let total = admitted_by_four_processes(&server, "SLIDE 5000 1h", Report, 1500).await;
    assert!((5000..=7000).contains(&total), "{total}");
}

#[tokio::test]
async fn a_new_process_asks_before_it_admits() {
    let server = Server::start();
    server
        .client()
        .check("RL.FIXED k 1000 1h COST 1000", "1 1000 0 0 * 1000");
    let limiter = limiter(&patient(&server.url()), "FIXED 1000 1h", Report);
    assert_eq!(admitted(&limiter, "k", 50).await, 0);
}
