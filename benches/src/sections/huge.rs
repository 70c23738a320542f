//! The cost of a call on a huge key or policy table against the same call on a small one.

use anyhow::Result;

use crate::contenders;
use crate::contest::{Contest, Host};
use crate::growing::{Growing, GrowingKey, POLICIES, SET_POLICY, at};
use crate::load::{Load, Times};
use crate::meters;
use crate::subject::Subject;
use crate::table::{Table, Target, whole};
use crate::traffic::{Expect, Keys, Order};

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let options = subject.options;
    let (node, builder) = (subject.start(), subject.builder());
    let mut contest = Contest::new(options);
    let mut pairs = Vec::new();
    let mut enter = |host, entries: &str, sizes: [u64; 2], loads: &dyn Fn(u64) -> Vec<Load>| {
        let [small, huge] = sizes.map(|size| {
            loads(size).into_iter().map(move |load| {
                let name = format!("{}; {entries}: {}", load.name, whole(size as f64));
                load.named(&name).calls(64_000)
            })
        });
        for (small, huge) in small.zip(huge) {
            pairs.push([small.name.clone(), huge.name.clone()]);
            contest.enter(host, [small, huge]);
        }
    };
    for kind in Growing::ALL {
        let sizes = [10, options.scaled(kind.huge())];
        enter(Host::Shared(&node), kind.entries(), sizes, &|size| {
            calls(GrowingKey { kind, size })
        });
    }
    enter(
        Host::Fresh(&builder),
        "policies",
        [1, options.scaled(POLICIES)],
        &checks,
    );

    let costs = contest.costs(meters::cpu)?;
    let mut targets = Table::with_targets("cost against the small one");
    for [small, huge] in &pairs {
        targets.ratio(
            huge,
            costs.figure(huge),
            costs.figure(small),
            Target::AtMost(2.0),
        );
    }
    Ok(vec![costs, targets])
}

fn checks(policies: u64) -> Vec<Load> {
    let among_others = |load: Load| load.after(Times::Exactly(policies - 1), SET_POLICY);
    let any = Load::new("RL.CHECK, new key, any policy", "RL.CHECK k$n p$k");
    vec![
        among_others(contenders::check_one()),
        among_others(contenders::check_three()),
        any.after(Times::PerKey, SET_POLICY)
            .keys(Keys::new(policies, Order::Uniform)),
    ]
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
