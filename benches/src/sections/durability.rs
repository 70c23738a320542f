//! The primary's cost when every change is also sent to a replica or written to the AOF.

use anyhow::Result;
use redis_rl_test_support::Builder;

use crate::contenders::{self, CELL};
use crate::contest::Contest;
use crate::load::Load;
use crate::meters;
use crate::node::Node;
use crate::subject::Subject;
use crate::table::{Table, Target};

type Start = fn(Builder) -> Node;

const SETUPS: [(&str, Start); 3] = [
    ("replica", |builder| {
        Node::with_replica(builder.start(), builder.start())
    }),
    ("AOF everysec", |builder| with_aof(builder, "everysec")),
    ("AOF always", |builder| with_aof(builder, "always")),
];

/// A rewrite would fall on whichever contender happened to be running.
fn with_aof(builder: Builder, sync: &str) -> Node {
    Node::new(
        builder
            .config(format!(
                "appendonly yes\nappendfsync {sync}\nauto-aof-rewrite-percentage 0"
            ))
            .start(),
    )
}

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let mut costs = Table::new("ns per decision");
    let mut targets = Table::with_targets("speed against redis-cell");
    for (setup, start) in SETUPS {
        let name = |name: &str| format!("{setup}: {name}");
        let here = |load: Load| {
            let (name, calls) = (name(&load.name), load.traffic.calls * 2 / 3);
            load.named(&name).calls(calls)
        };
        let (node, cell) = (start(subject.builder()), subject.cell_builder()?.map(start));
        let mut contest = Contest::new(subject.options);
        let others = [
            contenders::each(),
            contenders::check_three(),
            contenders::set(),
        ];
        contest.enter(&node, contenders::single_calls().chain(others).map(here));
        if let Some(cell) = &cell {
            contest.enter(cell, [here(contenders::cell())]);
        }
        costs
            .rows
            .extend(contest.costs(meters::cpu_under_redis_benchmark)?.rows);
        for row in contenders::single_calls().map(|load| name(&load.name)) {
            targets.ratio(
                &row,
                costs.figure(&name(CELL)),
                costs.figure(&row),
                Target::AtLeast(2.0),
            );
        }
    }
    Ok(vec![costs, targets])
}
