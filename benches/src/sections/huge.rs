//! The cost of a call on a huge key or policy table against the same call on a small one.

use anyhow::Result;

use crate::contenders;
use crate::contest::Contest;
use crate::growing::{Growing, GrowingKey, SET_POLICY, at};
use crate::load::Load;
use crate::meters;
use crate::subject::Subject;
use crate::table::{Table, Target, whole};
use crate::traffic::{Expect, Keys, Order, Traffic};

const SMALL: u64 = 10;

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let options = subject.options;
    let (node, few_policies, many_policies) = (subject.start(), subject.start(), subject.start());
    let sized = |load: Load, size: u64, entries: &str| {
        let name = format!("{}, {} {entries}", load.name, whole(size as f64));
        load.named(&name).calls(64_000)
    };

    let mut pairs = Vec::new();
    for kind in Growing::ALL {
        let [small, huge] = [SMALL, options.scaled(kind.huge())].map(|size| {
            let loads = calls(GrowingKey { kind, size }).into_iter();
            loads.map(move |load| sized(load, size, kind.entries()))
        });
        pairs.extend(
            small
                .zip(huge)
                .map(|(small, huge)| [(&node, small), (&node, huge)]),
        );
    }
    let (checks, policies) = (
        [contenders::check_one(), contenders::check_three()],
        options.scaled(100_000),
    );
    let own = checks.len() as u64;
    many_policies.send(&Traffic::repeat(
        SET_POLICY,
        policies - own,
        &Keys::new(policies, Order::InTurn),
    ))?;
    pairs.extend(checks.map(|load| {
        [(&few_policies, own), (&many_policies, policies)]
            .map(|(node, size)| (node, sized(load.clone(), size, "policies")))
    }));

    let mut contest = Contest::new(options);
    for (node, load) in pairs.iter().flatten() {
        contest.enter(node, [load.clone()]);
    }
    let costs = contest.costs(meters::cpu)?;
    let mut targets = Table::with_targets("cost against the small one");
    for [(_, small), (_, huge)] in &pairs {
        targets.ratio(
            &huge.name,
            costs.figure(&huge.name),
            costs.figure(&small.name),
            Target::AtMost(2.0),
        );
    }
    Ok(vec![costs, targets])
}

fn calls(key: GrowingKey) -> Vec<Load> {
    let (call, now) = (key.call(), at(key.size - 1));
    let with = |name, words: &str| {
        key.filled()
            .named(name)
            .sending(&[&format!("{call} {words} {now}")])
    };
    // Its wait ends in the middle of the key.
    let too_much = format!("COST {}", key.size * 3 / 2);
    match key.kind {
        Growing::Log => vec![
            key.filled().named("RL.SLIDE"),
            with("RL.SLIDE, denied", &too_much).expect(Expect::DENIED),
        ],
        Growing::Leases => vec![
            key.filled().named("RL.ACQUIRE").expect(Expect::granted(1)),
            with("RL.ACQUIRE, renewal", "ID r$k").expect(Expect::granted(0)),
            with("RL.ACQUIRE, denied", &format!("ID late {too_much}")).expect(Expect::DENIED),
            key.filled()
                .named("RL.ACQUIRE and RL.RELEASE in turn")
                .sending(&[
                    &format!("{} {now}", key.adding()),
                    &format!("RL.RELEASE key r$n {now}"),
                ]),
        ],
        Growing::Receipts => vec![
            key.filled()
                .named("RL.TOKEN with ID")
                .expect(Expect::granted(1)),
            with("RL.TOKEN with ID, repeated", "ID r$k").expect(Expect::granted(0)),
            key.filled().named("RL.TOKEN with SETTLE").sending(&[
                &format!("{call} COST 2 SETTLE r$k {now}"),
                &format!("{call} COST 3 SETTLE r$k {now}"),
            ]),
        ],
    }
}
