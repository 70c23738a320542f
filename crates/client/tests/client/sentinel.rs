//! A primary under Sentinel.

use redis_rl_client::{Client, Error};
use redis_rl_test_support::{Port, Sentinel};

use crate::common::*;

const LIMIT: &str = "FIXED 30 1h";

/// Its first Sentinel is down.
fn url(group: &Sentinel, dead: &Port) -> String {
    let (dead, live) = (dead.number(), group.sentinel().addr());
    format!(
        "redis+sentinel://127.0.0.1:{dead},{live}/{}",
        Sentinel::SERVICE
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn the_limit_holds_through_a_crash_of_the_primary() {
    let (mut group, dead) = (Sentinel::start(), Port::reserve());
    let client = hasty(&url(&group, &dead), 2).await;
    let limiters = MODES.map(|mode| (limiter(&client, LIMIT, mode), mode.to_string()));
    for (limiter, key) in &limiters {
        assert_eq!(admitted(limiter, key, 10).await, 10);
    }
    client.flush().await;
    group.replica().wait_synced(group.primary());
    group.kill_primary();
    noticed(&client).await;
    for (limiter, key) in &limiters {
        assert_eq!(admitted_offline(limiter, key, 30).await, 10, "{key}");
    }
    group.promote();
    recovered(&client).await;
    for (limiter, key) in &limiters {
        assert_eq!(usage(group.primary(), key, LIMIT), 20, "{key}");
        assert_eq!(admitted(limiter, key, 30).await, 10, "{key}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_planned_failover_is_followed_while_the_old_primary_still_answers() {
    let (mut group, dead) = (Sentinel::start(), Port::reserve());
    let limiter = exact(&hasty(&url(&group, &dead), 1).await, LIMIT);
    assert_eq!(admitted(&limiter, "k", 10).await, 10);
    group.replica().wait_synced(group.primary());
    let mut sentinel = group.sentinel().client();
    let line = format!("SENTINEL FAILOVER {}", Sentinel::SERVICE);
    eventually("the failover starts", async || sentinel.run(&line) == "OK").await;
    group.wait_promoted();
    eventually("the client moves", async || {
        let _ = in_time(limiter.charge("probe").cost(0)).await;
        group.primary().client().info_number("rl_fixed_allowed") > 0
    })
    .await;
    assert_eq!(admitted(&limiter, "k", 30).await, 20);

    let mistaken = Client::connect(group.sentinel().url()).await.unwrap_err();
    assert!(
        mistaken.to_string().contains("redis+sentinel://"),
        "{mistaken}"
    );
}

#[tokio::test]
async fn the_primary_and_the_sentinels_each_get_their_own_credentials() {
    let group = Sentinel::start();
    let mut primary = group.primary().client();
    primary.check("ACL SETUSER app on >p@ss ~* +@all", "OK");
    let mut sentinel = group.sentinel().client();
    sentinel.check("ACL SETUSER watcher on >sesame +@all", "OK");
    sentinel.check("ACL SETUSER default off", "OK");
    let (address, service) = (group.sentinel().addr(), Sentinel::SERVICE);
    let url = format!("redis+sentinel://app:p%40ss@{address}/{service}/2");
    let refusal = Client::connect(&url).await.unwrap_err();
    assert!(matches!(refusal, Error::NoPermission(_)), "{refusal}");
    let client = patient(&format!(
        "{url}?sentinel_username=watcher&sentinel_password=sesame"
    ));
    assert_eq!(admitted(&exact(&client, LIMIT), "k", 1).await, 1);
    assert!(primary.run("CLIENT LIST").contains("user=app"));
    assert!(primary.info("db2").starts_with("keys=1,"));
}
