//! The slowest single call around huge keys, from the server's slow log.

use anyhow::Result;

use crate::contest::{Contest, Host, lowest};
use crate::growing::{Growing, GrowingKey, POLICIES, SET_POLICY, at};
use crate::load::{Load, Times};
use crate::meters::{self, SLOW_LOG_FLOOR, SlowCalls};
use crate::subject::Subject;
use crate::table::{Table, Target, whole};
use crate::traffic::{Expect, Pipeline};

const CONTROL: &str = "control: GET of a missing key, as often as the log is called";

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let options = subject.options;
    let (node, builder) = (subject.start(), subject.builder());
    // A key then expires inside the next call that names it, where the slow log sees the freeing.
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
    let plain = |name: &str, command, calls| {
        [Load::new(name, command)
            .expect(Expect::NoError)
            .pipeline(Pipeline::ORDERED)
            .calls(calls)]
    };
    let policies = format!(
        "{} policies: growing",
        whole(options.scaled(POLICIES) as f64)
    );
    contest.enter(
        Host::Fresh(&builder),
        plain(&policies, SET_POLICY, POLICIES),
    );
    contest.enter(&node, plain(CONTROL, "GET k$n", Growing::Log.huge() * 2));

    let mut table = Table::with_targets("slowest call (slowest that recurs)");
    for (name, rounds) in contest.readings(3, meters::slow_calls)? {
        let slowest = lowest(rounds.iter().map(|round| longest(round.values().copied())));
        if name == CONTROL {
            table.add(name, slowest, format!("{slowest:.2} ms"));
        } else {
            table.judge(name, slowest, " ms", Target::AtMost(1.0));
        }
        table.annotate(&format!("{:.2}", recurring(&rounds)));
    }
    Ok(vec![table])
}

/// In milliseconds, and no less than the slow log can see.
fn longest(microseconds: impl Iterator<Item = f64>) -> f64 {
    microseconds.fold(SLOW_LOG_FLOOR, f64::max) / 1000.0
}

/// The slowest call when each call gets its best round. A pause of the machine does not fall on
/// the same call every time; work that the data causes does.
fn recurring(rounds: &[SlowCalls]) -> f64 {
    let best = |call| {
        lowest(
            rounds
                .iter()
                .map(|round| round.get(call).copied().unwrap_or(0.0)),
        )
    };
    longest(rounds[0].keys().map(best))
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
