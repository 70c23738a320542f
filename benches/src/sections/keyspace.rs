//! How cost and memory go with the number of keys, beside `SET EX`, and what saving and loading take.

use anyhow::{Result, ensure};

use crate::contenders::{self, HEAD_START, SET, TOKEN};
use crate::contest::Contest;
use crate::meters;
use crate::node::{self, Node};
use crate::subject::Subject;
use crate::table::{Table, Target, whole};
use crate::traffic::{Keys, Order, Traffic};

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let options = subject.options;
    let sizes = [500_000, 5_000_000].map(|keys| options.scaled(keys));
    let name = |contender: &str, keys: u64| format!("{contender}, {} keys", whole(keys as f64));
    let mut memory = Table::new("bytes per key");
    let mut saving = Table::new("ns per key to save / to load");
    let mut filled = Vec::new();

    for (load, first) in [(contenders::token(), HEAD_START), (contenders::set(), "")] {
        for count in sizes
            .into_iter()
            .filter(|&count| options.wants(&name(&load.name, count)))
        {
            let (name, keys) = (name(&load.name, count), Keys::new(count, Order::Uniform));
            let node = subject.start();
            let empty = node.memory()?;
            node.send(&Traffic::repeat(
                &format!("{} {first}", load.traffic.commands[0]),
                count,
                &keys,
            ))?;
            let [save, reload] = save_and_load(&node, count)?;
            saving.add(&name, save, format!("{} / {}", whole(save), whole(reload)));
            let bytes = (node.memory()? - empty) / count as f64;
            memory.add(&name, bytes, format!("{bytes:.1}"));
            filled.push((node, load.clone().named(&name).keys(keys).unprepared()));
        }
    }

    let mut contest = Contest::new(options);
    for (node, load) in &filled {
        contest.enter(node, [load.clone()]);
    }
    let costs = contest.costs(meters::cpu)?;

    let mut targets = Table::with_targets("with ten times the keys");
    let growth = |table: &Table, contender| {
        let [few, many] = sizes.map(|count| table.figure(&name(contender, count)));
        Some(many? / few?)
    };
    targets.ratio(
        "growth of RL.TOKEN's cost against SET's",
        growth(&costs, TOKEN),
        growth(&costs, SET),
        Target::AtMost(1.0),
    );
    for (what, table) in [("cost", &costs), ("memory per key", &memory)] {
        for contender in [TOKEN, SET] {
            if let Some(growth) = growth(table, contender) {
                targets.add(
                    &format!("{contender}: {what}"),
                    growth,
                    format!("{growth:.2}x"),
                );
            }
        }
    }
    Ok(vec![costs, memory, saving, targets])
}

/// Nanoseconds of CPU per key. Loading also leaves the server's tables at rest, not half rehashed.
fn save_and_load(node: &Node, keys: u64) -> Result<[f64; 2]> {
    let save = node.cpu_during(|| node.run("SAVE"))?;
    node.run("FLUSHDB SYNC")?;
    let load = node.cpu_during(|| node.run("DEBUG RELOAD NOSAVE"))?;
    let loaded: u64 = node.query(&node::command("DBSIZE"))?;
    ensure!(loaded == keys, "{loaded} keys were loaded, not {keys}");
    Ok([save, load].map(|spent| spent / keys as f64))
}
