//! Every command and mode, and the shapes of traffic that the main table leaves out.

use anyhow::Result;

use crate::contenders::{self, ALGORITHMS, HEAD_START, allowed, batched, denied, policy, token};
use crate::contest::Contest;
use crate::load::{Load, Times};
use crate::meters;
use crate::subject::Subject;
use crate::table::Table;
use crate::traffic::{Expect, Keys, Order, Pipeline};

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let node = subject.start();
    let references = vec![contenders::set(), contenders::lua_gcra()];
    let groups = [
        references,
        algorithms(),
        modes(),
        leases(),
        several(),
        policies(),
        shapes(),
    ];
    let mut contest = Contest::new(subject.options);
    // There are many rows, so each makes fewer calls than a row of the main table.
    contest.enter(
        &node,
        groups.into_iter().flatten().map(|load| {
            let calls = load.traffic.calls / 3;
            load.calls(calls)
        }),
    );
    Ok(vec![contest.costs(meters::cpu)?])
}

fn algorithms() -> Vec<Load> {
    let mut loads = Vec::new();
    for algorithm in ALGORITHMS {
        let fresh = format!("RL.{algorithm} k$n 100 1d");
        loads.extend([
            allowed(algorithm),
            denied(algorithm),
            Load::new(&format!("RL.{algorithm}, new key"), &fresh),
        ]);
    }
    let throttled = Expect::At {
        position: 0,
        value: 1,
    };
    loads.extend([
        Load::live(
            "RL.TOKEN, each call moving the TTL",
            "RL.TOKEN k$k 100 1h",
            "COST 10",
        ),
        contenders::with_keywords(),
        Load::live(
            "RL.SLIDE with PRECISION",
            "RL.SLIDE k$k 60000 1h PRECISION 1s",
            "",
        ),
        Load::live(
            "RL.FIXED, day in a zone",
            "RL.FIXED k$k 60000 1d ALIGN America/New_York",
            "",
        ),
        Load::live("RL.FIXED, month in UTC", "RL.FIXED k$k 60000 1mo", ""),
        Load::live(
            "RL.FIXED, month from an anchor",
            "RL.FIXED k$k 60000 1mo ALIGN 2026-01-31T09:00[America/New_York]",
            "",
        ),
        contenders::throttle(),
        Load::live("CL.THROTTLE, denied", "CL.THROTTLE k$k 9 10 86400", "10").expect(throttled),
    ]);
    loads
}

fn modes() -> Vec<Load> {
    let with = |words: &str, name: &str| {
        token()
            .named(&format!("RL.TOKEN with {name}"))
            .sending(&[&format!("RL.TOKEN k$k 60000 1h {words}")])
    };
    let charged = |load: Load| {
        let in_turn = Keys::new(10_000, Order::InTurn);
        load.after(Times::PerCall, "RL.TOKEN k$k 60000 1h COST 10 ID r$n")
            .keys(in_turn)
    };
    let over = |name, words| {
        denied("TOKEN")
            .named(name)
            .sending(&[&format!("RL.TOKEN k$k 10 1d {words}")])
    };
    vec![
        with("COST 5 PARTIAL", "PARTIAL"),
        over("RL.TOKEN with FORCE, over the limit", "FORCE").expect(Expect::granted(1)),
        over("RL.TOKEN with RESERVE, booking ahead", "RESERVE 100d").expect(Expect::granted(1)),
        contenders::receipt(),
        charged(with("COST 10 ID r$n", "ID, repeated")).expect(Expect::granted(0)),
        charged(with("COST 4 SETTLE r$n", "SETTLE, down")).expect(Expect::granted(4)),
        charged(with("COST 16 SETTLE r$n", "SETTLE, up")).expect(Expect::granted(16)),
    ]
}

fn leases() -> Vec<Load> {
    let held = |name, command| {
        let in_turn = Keys::new(10_000, Order::InTurn);
        Load::new(name, command)
            .after(Times::PerCall, "RL.ACQUIRE k$k 60000 1h ID r$n")
            .keys(in_turn)
    };
    let full = Load::new("RL.ACQUIRE, denied", "RL.ACQUIRE k$k 1 1h ID r$n");
    let waiting = "RL.ACQUIRE k$k 60000 1h ID r$n BLOCK 1s";
    vec![
        contenders::acquire(),
        contenders::acquire()
            .named("RL.ACQUIRE with BLOCK, room at once")
            .sending(&[waiting]),
        held("RL.ACQUIRE, renewal", "RL.ACQUIRE k$k 60000 1h ID r$n").expect(Expect::granted(0)),
        full.after(Times::PerKey, "RL.ACQUIRE k$k 1 1h ID first")
            .expect(Expect::DENIED),
        held("RL.RELEASE", "RL.RELEASE k$k r$n"),
    ]
}

fn several() -> Vec<Load> {
    let three = contenders::all_three();
    let detailed = format!("{} DETAIL", three.traffic.commands[0]);
    let refused = format!("{} COST 60000", three.traffic.commands[0]);
    let rows = Expect::AllowedRows { width: 6 };
    vec![
        token()
            .named("RL.ALL, one rule")
            .sending(&["RL.ALL k$k TOKEN 60000 1h"]),
        three.clone(),
        three
            .clone()
            .named("RL.ALL, the same with DETAIL")
            .sending(&[&detailed]),
        three
            .named("RL.ALL, the same denied")
            .sending(&[&refused])
            .expect(Expect::DENIED),
        contenders::peek(),
        token()
            .named("RL.INFO")
            .sending(&["RL.INFO k$k"])
            .expect(Expect::NoError),
        contenders::each(),
        batched(token(), "TOKEN 60000 1h DETAIL")
            .named("RL.EACH with DETAIL, per key")
            .expect(rows),
        batched(allowed("FIXED"), "FIXED 60000 1h").named("RL.EACH on windows, per key"),
        batched(allowed("SLIDE"), "SLIDE 60000 1h").named("RL.EACH on logs, per key"),
        batched(contenders::check_one(), "POLICY one").named("RL.EACH under a policy, per key"),
    ]
}

fn policies() -> Vec<Load> {
    let full = |name, id| policy(name, id, "TOKEN 10000 3000d").expect(Expect::DENIED);
    let mode = |id, mode| format!("RL.POLICY MODE {id} {mode}");
    let mixed = "TOKEN 60000 1h AND SLIDE 60000 1h AND FIXED 600000 1d ALIGN Asia/Shanghai";
    vec![
        contenders::check_one(),
        contenders::check_three(),
        policy("RL.CHECK, bucket, log and calendar", "mixed", mixed),
        full("RL.CHECK, denied", "full"),
        policy("RL.CHECK, shadowed", "trial", "TOKEN 10000 3000d")
            .after(Times::Exactly(1), &mode("trial", "shadow"))
            .expect(Expect::ALLOWED),
        full("RL.CHECK, in mode deny", "shut").after(Times::Exactly(1), &mode("shut", "deny")),
        contenders::check_one()
            .named("RL.CHECK, banned")
            .after(Times::PerKey, "RL.BAN k$k one 1h")
            .expect(Expect::DENIED),
        contenders::check_one()
            .named("RL.BAN")
            .sending(&["RL.BAN k$k one 1h"])
            .expect(Expect::NoError),
    ]
}

/// Each shape beside `SET EX` in the same shape.
fn shapes() -> Vec<Load> {
    let long = format!("{}$k", "tenant:acme/route:checkout/".repeat(7));
    let hot = Keys::new(1, Order::Uniform);
    let mut loads = vec![
        Load::new("SET EX, new key", "SET k$n 1 EX 3600").expect(Expect::NoError),
        Load::live(
            "SET EX, 201-byte names",
            &format!("SET {long} 1 EX 3600"),
            "",
        )
        .expect(Expect::NoError),
        Load::live(
            "RL.TOKEN, 201-byte names",
            &format!("RL.TOKEN {long} 60000 1h"),
            HEAD_START,
        ),
        contenders::set()
            .named("SET EX, one hot key")
            .keys(hot.clone()),
    ];
    loads.extend(ALGORITHMS.map(|algorithm| {
        let name = format!("RL.{algorithm}, one hot key");
        Load::live(&name, &format!("RL.{algorithm} k$k 1000000 1d"), HEAD_START).keys(hot.clone())
    }));
    for load in [contenders::set(), token()] {
        let name = |shape| format!("{}, {shape}", load.name);
        let calls = load.traffic.calls / 8;
        loads.push(
            load.clone()
                .named(&name("skewed keys"))
                .keys(Keys::new(10_000, Order::Skewed)),
        );
        loads.push(
            load.clone()
                .named(&name("pipeline 1"))
                .pipeline(Pipeline::NONE)
                .calls(calls),
        );
    }
    loads.push(mixed_rules());
    loads
}

/// No call has the algorithm or the rule of the call before it.
fn mixed_rules() -> Load {
    let periods = ["45m", "1h30m", "2hours", "PT3H", "1d", "1w", "5000s"];
    let commands: Vec<_> = (0..28)
        .map(|index| {
            let (algorithm, period) = (ALGORITHMS[index % 4], periods[index % periods.len()]);
            format!(
                "RL.{algorithm} r{index}:$k {} {period}",
                50_000 + 37 * index
            )
        })
        .collect();
    let load = Load::new("28 different rules in turn", "").keys(Keys::new(400, Order::Uniform));
    let load = commands.iter().fold(load, |load, command| {
        load.after(Times::PerKey, &format!("{command} {HEAD_START}"))
    });
    load.sending(&commands.iter().map(String::as_str).collect::<Vec<_>>())
}
