//! Redis Cluster: slots, resharding, failover and policies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis_rl_client::{Error, Policy, PolicyMode};
use redis_rl_test_support::Cluster;

use crate::common::*;

const LIMIT: &str = "FIXED 1000000 1h";

fn url(cluster: &Cluster) -> String {
    let nodes = cluster.primaries().into_iter();
    let seeds: Vec<_> = nodes.map(|node| cluster.node(node).addr()).collect();
    format!("redis+cluster://{}", seeds.join(","))
}

fn owner(cluster: &Cluster, key: &str) -> usize {
    cluster.owner(cluster.slot(key))
}

fn used(cluster: &Cluster, key: &str, limit: &str) -> u64 {
    usage(cluster.node(owner(cluster, key)), key, limit)
}

#[tokio::test]
async fn limits_on_different_slots_are_charged_all_or_none() {
    let cluster = Cluster::start(3, 0);
    // One node's plain URL is enough.
    let client = patient(&cluster.node(0).url());
    let (wide, tight) = (exact(&client, LIMIT), exact(&client, "SLIDE 3 1h"));
    // "a" has the highest slot, so the others are charged before it refuses.
    let wide_keys = ["b", "{b}2", "c", "{}{b}"];
    let mut charges = wide_keys.map(|key| wide.charge(key)).to_vec();
    charges.insert(1, tight.charge("a"));
    for call in 0..6 {
        let outcome = client.check_all(&charges).await.unwrap();
        assert_eq!(
            (outcome.allowed(), outcome.binding, outcome.degraded),
            (call < 3, 1, false)
        );
        assert_eq!(outcome.rows[1].limit, 3);
    }
    assert!(!client.check_once("id", &charges).await.unwrap().allowed());
    cluster
        .client(owner(&cluster, "a"))
        .check("SET a text", "OK");
    assert!(matches!(
        client.check_all(&charges).await,
        Err(Error::WrongType(_))
    ));
    assert_eq!(wide_keys.map(|key| used(&cluster, key, LIMIT)), [3; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn resharding_under_load_loses_and_doubles_nothing() {
    let cluster = Cluster::start(2, 0);
    let client = hasty(&url(&cluster), 1).await;
    let stop = Arc::new(AtomicBool::new(false));
    let callers = MODES.map(|mode| {
        let (limiter, stop) = (limiter(&client, LIMIT, mode), stop.clone());
        tokio::spawn(async move {
            let (key, mut allowed) = (format!("{{t}}{mode}"), 0);
            while !stop.load(Relaxed) {
                allowed += u64::from(in_time(limiter.charge(&key)).await.allowed());
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            (key, allowed)
        })
    });
    let slot = cluster.slot("t");
    for _ in 0..3 {
        let to = 1 - cluster.owner(slot);
        cluster.begin_move(slot, to);
        while {
            tokio::time::sleep(Duration::from_millis(50)).await;
            cluster.move_keys(slot, to, 1) > 0
        } {}
        cluster.finish_move(slot, to);
    }
    stop.store(true, Relaxed);
    for caller in callers {
        let (key, allowed) = caller.await.unwrap();
        client.flush().await;
        assert!(allowed > 10);
        assert_eq!(used(&cluster, &key, LIMIT), allowed, "{key}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tryagain_is_retried_until_the_keys_are_together() {
    let cluster = Cluster::start(2, 0);
    let client = patient(&url(&cluster));
    let limiter = exact(&client, LIMIT);
    let both = move || {
        let (client, limiter) = (client.clone(), limiter.clone());
        tokio::spawn(async move {
            client
                .check_all(&[limiter.charge("{t}a"), limiter.charge("{t}b")])
                .await
                .unwrap()
        })
    };
    assert!(both().await.unwrap().allowed());
    let (slot, from) = (cluster.slot("t"), owner(&cluster, "t"));
    cluster.begin_move(slot, 1 - from);
    cluster.move_keys(slot, 1 - from, 1);
    let call = both();
    let told = |node| {
        cluster
            .client(node)
            .try_info("errorstat_TRYAGAIN")
            .is_some()
    };
    eventually("TRYAGAIN is answered", async || told(0) || told(1)).await;
    cluster.move_keys(slot, 1 - from, 1);
    let outcome = call.await.unwrap();
    assert!(outcome.allowed() && !outcome.degraded);
    cluster.finish_move(slot, 1 - from);
    assert_eq!(
        ["{t}a", "{t}b"].map(|key| used(&cluster, key, LIMIT)),
        [2; 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_shard_degrades_its_own_keys_until_its_replica_takes_over() {
    let mut cluster = Cluster::start(3, 1);
    let client = hasty(&url(&cluster), 1).await;
    let limiter = exact(&client, "FIXED 20 1h");
    assert_eq!(
        admitted(&limiter, "a", 5).await + admitted(&limiter, "b", 5).await,
        10
    );
    let primary = owner(&cluster, "a");
    cluster
        .node(cluster.replicas(primary)[0])
        .wait_synced(cluster.node(primary));
    cluster.node(primary).freeze();
    let _ = admitted_offline(&limiter, "{a}sacrificed", 3).await;
    noticed(&client).await;
    assert_eq!(admitted_offline(&limiter, "a", 6).await, 6);
    assert_eq!(admitted(&limiter, "b", 6).await, 6);
    let across = client
        .check_all(&[limiter.charge("a").cost(10), limiter.charge("b")])
        .await;
    assert!(across.is_ok_and(|outcome| outcome.degraded && !outcome.allowed()));
    cluster.crash(primary);
    eventually("the debt is charged", async || {
        used(&cluster, "a", "FIXED 20 1h") == 11
    })
    .await;
    recovered(&client).await;
    assert_eq!(admitted(&limiter, "a", 20).await, 9);
    assert_eq!(admitted(&limiter, "b", 20).await, 9);
}

#[tokio::test]
async fn policies_reach_every_primary_also_one_without_slots() {
    let mut cluster = Cluster::start(2, 1);
    let client = patient(&cluster.node(3).url());
    let policies = client.policies();
    let mut policy: Policy = "FIXED 3 1d ALIGN Asia/Shanghai AND SLIDE 9 2s"
        .parse()
        .unwrap();
    policies.set("draw", &policy).await.unwrap();
    cluster.add_shard();
    assert!(matches!(
        policies.get("draw").await,
        Err(Error::NoPolicy(_))
    ));
    policies.set("draw", &policy).await.unwrap();
    cluster.client(0).check("RL.POLICY MODE draw deny", "OK");
    assert!(
        policies
            .get("draw")
            .await
            .unwrap_err()
            .to_string()
            .contains("differ")
    );
    policy.mode = PolicyMode::Shadow;
    policies.set_mode("draw", policy.mode).await.unwrap();
    cluster.check_primaries("RL.POLICY GET draw", &format!("rules {policy} mode shadow"));
    assert_eq!(policies.get("draw").await.unwrap(), policy);
    assert_eq!(policies.list().await.unwrap(), ["draw"]);
    assert!(policies.delete("draw").await.unwrap());
    assert!(!policies.delete("draw").await.unwrap());
    cluster.check_primaries("RL.POLICY LIST", "");
}
