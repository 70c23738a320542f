//! Bytes per key, with a 13-byte name, and per entry of the keys that grow.

use anyhow::Result;

use crate::contenders::{self, CELL, CHECK, HEAD_START, TOKEN};
use crate::contest::{Contest, Host, lowest};
use crate::growing::{Growing, GrowingKey};
use crate::load::{Load, Times};
use crate::meters;
use crate::subject::Subject;
use crate::table::{Table, Target, whole};
use crate::traffic::{Keys, Order, Pipeline};

const KEYS: u64 = 200_000;
const SPARSE_LOGS: &str = "RL.SLIDE, 1,000 logs with an entry a second";

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let options = subject.options;
    let (builder, cell) = (subject.builder(), subject.cell_builder()?);
    let host = Host::Fresh(&builder);

    let mut keys = Contest::new(options);
    let limiters = contenders::ALGORITHMS.map(contenders::allowed).into_iter();
    let limiters = limiters.chain([contenders::check_one(), contenders::check_three()]);
    keys.enter(host, limiters.map(|load| on_new_keys(load, HEAD_START)));
    keys.enter(
        host,
        [contenders::acquire(), contenders::set()].map(|load| on_new_keys(load, "")),
    );
    keys.enter(host, [on_new_keys(contenders::lua_bucket(), "10000")]);
    if let Some(cell) = &cell {
        keys.enter(
            Host::Fresh(cell),
            [on_new_keys(contenders::cell(), "10000")],
        );
    }
    let per_key = bytes("bytes per key", &keys)?;

    let mut entries = Contest::new(options);
    let name = |kind: Growing| {
        format!(
            "one key of {} {}",
            whole(options.scaled(kind.huge()) as f64),
            kind.entries()
        )
    };
    entries.enter(
        host,
        Growing::ALL.map(|kind| {
            let key = GrowingKey {
                kind,
                size: options.scaled(kind.huge()),
            };
            key.empty().named(&name(kind)).calls(kind.huge())
        }),
    );
    let sparse = Load::new(SPARSE_LOGS, "RL.SLIDE k$k 60000 1d AT 1$n").calls(1_000_000);
    let lua = contenders::lua_log()
        .named("Lua sliding log, 1,000 logs")
        .calls(200_000);
    entries.enter(
        host,
        [sparse, lua].map(|load| {
            load.keys(Keys::new(1000, Order::InTurn))
                .pipeline(Pipeline::ORDERED)
        }),
    );
    let per_entry = bytes("bytes per entry", &entries)?;

    let mut targets = Table::with_targets("memory");
    let cell = per_key.figure(CELL);
    for name in [TOKEN, "RL.LEAKY", "RL.FIXED"] {
        targets.ratio(
            &format!("{name} key against a redis-cell key"),
            per_key.figure(name),
            cell,
            Target::AtMost(1.3),
        );
    }
    let three = cell.map(|bytes| 3.0 * bytes);
    targets.ratio(
        "three-rule policy key against three redis-cell keys",
        per_key.figure(CHECK),
        three,
        Target::AtMost(0.7),
    );
    for name in [&name(Growing::Log), SPARSE_LOGS] {
        if let Some(bytes) = per_entry.figure(name) {
            targets.judge(
                &format!("an entry: {name}"),
                bytes,
                " bytes",
                Target::AtMost(6.0),
            );
        }
    }
    Ok(vec![per_key, per_entry, targets])
}

/// Each call makes a key that lasts, in place of the few that the load was prepared with.
fn on_new_keys(load: Load, first: &str) -> Load {
    let command = format!("{} {first}", load.traffic.commands[0].replace("$k", "$n"));
    load.after(Times::Exactly(1), "FLUSHALL SYNC")
        .sending(&[&command])
        .calls(KEYS)
        .pipeline(Pipeline::ORDERED)
}

fn bytes(heading: &'static str, contest: &Contest) -> Result<Table> {
    let mut table = Table::new(heading);
    for (name, readings) in contest.readings(1, meters::memory)? {
        let bytes = lowest(readings);
        table.add(name, bytes, format!("{bytes:.1}"));
    }
    Ok(table)
}
