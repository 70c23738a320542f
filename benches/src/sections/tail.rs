//! The slowest single call around huge keys, from the server's slow log.

use anyhow::Result;

use crate::contest::Contest;
use crate::growing::{Growing, GrowingKey, SET_POLICY, at};
use crate::load::{Load, Times};
use crate::meters::{self, SLOW_LOG_FLOOR};
use crate::subject::Subject;
use crate::table::{Table, Target, whole};
use crate::traffic::{Expect, Keys, Order, Pipeline};

const POLICIES: u64 = 100_000;

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let options = subject.options;
    let mut table = Table::with_targets("slowest call");
    let mut report = |name: &str, microseconds: f64| {
        table.judge(
            name,
            microseconds.max(SLOW_LOG_FLOOR) / 1000.0,
            " ms",
            Target::AtMost(1.0),
        );
    };

    // A key then expires inside the next call that names it, where the slow log sees the freeing.
    let node = subject.start();
    node.run("DEBUG SET-ACTIVE-EXPIRE 0")?;
    let mut contest = Contest::new(options);
    for kind in Growing::ALL {
        contest.enter(
            &node,
            loads(GrowingKey {
                kind,
                size: options.scaled(kind.huge()),
            }),
        );
    }
    for (name, slowest) in contest.best_of(3, meters::slowest)? {
        report(name, slowest);
    }

    // Policies outlive FLUSHALL, so each round of theirs needs a new server.
    let count = options.scaled(POLICIES);
    let name = format!("{} policies: growing", whole(count as f64));
    if options.wants(&name) {
        let load = Load::new(&name, SET_POLICY)
            .expect(Expect::NoError)
            .calls(count);
        let load = load
            .keys(Keys::new(count, Order::InTurn))
            .pipeline(Pipeline::ORDERED);
        let mut rounds =
            (0..options.rounds.unwrap_or(3)).map(|_| meters::slowest(&subject.start(), &load));
        report(
            &name,
            rounds.try_fold(f64::INFINITY, |best, round| {
                round.map(|round| best.min(round))
            })?,
        );
    }
    Ok(vec![table])
}

fn loads(key: GrowingKey) -> Vec<Load> {
    let name = |event| format!("{} {}: {event}", whole(key.size as f64), key.kind.entries());
    // Enough calls to meet whatever clearing up the first one puts off.
    let resumed = |event, turn| {
        key.filled()
            .named(&name(event))
            .first_turn(turn)
            .calls(20_000)
    };
    let once = |event, command: &str| {
        key.filled()
            .named(&name(event))
            .sending(&[command])
            .calls(1)
    };
    let last = key.size - 1;
    vec![
        key.empty()
            .named(&name("growing, then turning over"))
            .calls(key.kind.huge() * 2),
        resumed("calls after all but one have expired", last + key.size - 1),
        resumed("calls after all have expired", last + key.size * 2),
        once(
            "RL.PEEK after all but one have expired",
            &format!("{} {}", key.peek(), at(last + key.size - 1)),
        ),
        once("RL.INFO", "RL.INFO key").expect(Expect::NoError),
        once("DEL", "DEL key"),
        once("expiry", "EXISTS key")
            .after(Times::Exactly(1), "PEXPIRE key 1")
            .after(Times::Exactly(1), "DEBUG SLEEP 0.005")
            .expect(Expect::At {
                position: 0,
                value: 0,
            }),
    ]
}
