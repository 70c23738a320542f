//! Each shard of a three-primary Cluster beside a single server, with 10,000 keys on each.

use anyhow::Result;
use redis_rl_test_support::{Cluster, Server};

use crate::contenders;
use crate::contest::Contest;
use crate::load::Load;
use crate::meters;
use crate::node::Node;
use crate::subject::Subject;
use crate::table::Table;
use crate::traffic::Keys;

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let mut costs = Table::new("ns per decision");
    let mut ratios = Table::new("mean cost on a shard against a single server");
    for (setup, replicas) in [("no replicas", 0), ("a replica each", 1)] {
        let loads = [
            contenders::token(),
            contenders::check_three(),
            contenders::set(),
        ]
        .map(|load| {
            let name = format!("{setup}: {}", load.name);
            load.named(&name)
        });
        costs.rows.extend(race(subject, &loads, replicas)?.rows);
        for load in &loads {
            let sum: Option<f64> = (0..SHARDS)
                .map(|shard| costs.figure(&sharded(load, shard)))
                .sum();
            ratios.compare(
                &load.name,
                sum.map(|sum| sum / SHARDS as f64),
                costs.figure(&alone(load)),
            );
        }
    }
    Ok(vec![costs, ratios])
}

fn alone(load: &Load) -> String {
    format!("{}, single server", load.name)
}

fn sharded(load: &Load, shard: usize) -> String {
    format!("{}, shard {}", load.name, shard + 1)
}

/// The cost of each load on a single server and on each shard, all with no replica or with one.
fn race(subject: &Subject, loads: &[Load], replicas: usize) -> Result<Table> {
    let cluster = Cluster::start_with(subject.builder(), SHARDS, replicas);
    let member = |node| Node::beside(cluster.node(node));
    let shards: Vec<_> = (0..SHARDS)
        .map(|shard| member(shard).followed_by(cluster.replicas(shard).pop().map(member)))
        .collect();
    let single = match replicas {
        0 => subject.start(),
        _ => Node::with_replica(subject.builder().start(), subject.builder().start()),
    };

    let keys = keys_by_shard(cluster.node(0), &loads[0].traffic.keys)?;
    let mut contest = Contest::new(subject.options);
    for load in loads {
        contest.enter(&single, [load.clone().named(&alone(load))]);
        for (shard, (node, keys)) in shards.iter().zip(&keys).enumerate() {
            contest.enter(
                node,
                [load.clone().named(&sharded(load, shard)).keys(keys.clone())],
            );
        }
    }
    contest.costs(meters::cpu)
}

/// As many keys as `like` has for each shard, spread over all its slots.
fn keys_by_shard(member: &Server, like: &Keys) -> Result<Vec<Keys>> {
    let mut pipeline = redis::pipe();
    for number in 0..like.count * (SHARDS as u64 + 1) {
        pipeline
            .cmd("CLUSTER")
            .arg("KEYSLOT")
            .arg(format!("k{number:012}"));
    }
    let slots: Vec<usize> = pipeline.query(member.client().connection())?;
    let keys = (0..SHARDS).map(|shard| {
        let served = shard * SLOTS / SHARDS..(shard + 1) * SLOTS / SHARDS;
        let own = (0..).zip(&slots).filter(|(_, slot)| served.contains(*slot));
        Keys {
            numbers: Some(own.map(|(number, _)| number).collect()),
            ..like.clone()
        }
    });
    Ok(keys.collect())
}
