//! The loads that several tables share. Every limiter here allows 60,000 an hour.

use redis::Script;

use crate::load::{Load, Times};
use crate::traffic::Expect;

/// Ten minutes of usage, so that a bucket does not drain and expire during a run.
pub const HEAD_START: &str = "COST 10000";
pub const ALGORITHMS: [&str; 4] = ["TOKEN", "LEAKY", "FIXED", "SLIDE"];
pub const BATCH: u64 = 32;

pub const SET: &str = "SET EX";
pub const INCREX: &str = "INCREX";
pub const CELL: &str = "redis-cell";
pub const LUA_BUCKET: &str = "Lua token bucket";
pub const LUA_LOG: &str = "Lua sliding log";
pub const TOKEN: &str = "RL.TOKEN";
pub const DENIAL: &str = "RL.TOKEN, denied";
pub const EACH: &str = "RL.EACH, per key of 32";
pub const CHECK: &str = "RL.CHECK, three rules";

pub fn incr() -> Load {
    Load::live("INCR", "INCR k$k", "").expect(Expect::NoError)
}

pub fn set() -> Load {
    Load::live(SET, "SET k$k 1 EX 3600", "").expect(Expect::NoError)
}

pub fn increx() -> Load {
    let counted = Expect::At {
        position: 1,
        value: 1,
    };
    Load::live(INCREX, "INCREX k$k UBOUND 60000 EX 3600 ENX", "").expect(counted)
}

pub fn lua_bucket() -> Load {
    lua(LUA_BUCKET, include_str!("../lua/bucket.lua"), "10000")
}

pub fn lua_gcra() -> Load {
    lua(
        "Lua bucket in one string (GCRA)",
        include_str!("../lua/gcra.lua"),
        "10000",
    )
}

pub fn lua_log() -> Load {
    lua(LUA_LOG, include_str!("../lua/log.lua"), "")
}

fn lua(name: &str, script: &'static str, first: &str) -> Load {
    let command = format!(
        "EVALSHA {} 1 k$k 60000 3600000",
        Script::new(script).get_hash()
    );
    let mut load = Load::live(name, &command, first);
    load.script = Some(script);
    load
}

pub fn throttle() -> Load {
    Load::live("CL.THROTTLE", "CL.THROTTLE k$k 59999 60000 3600", "10000")
        .expect(Expect::UNTHROTTLED)
}

pub fn cell() -> Load {
    throttle().named(CELL)
}

pub fn allowed(algorithm: &str) -> Load {
    let name = format!("RL.{algorithm}");
    Load::live(&name, &format!("{name} k$k 60000 1h"), HEAD_START)
}

pub fn token() -> Load {
    allowed("TOKEN")
}

pub fn with_keywords() -> Load {
    Load::live(
        "RL.TOKEN with CAPACITY and COST",
        "RL.TOKEN k$k 1000 1m CAPACITY 90000 COST 500",
        "",
    )
}

/// The keys are full, and stay so for hours.
pub fn denied(algorithm: &str) -> Load {
    let command = format!("RL.{algorithm} k$k 10 1d");
    Load::live(&format!("RL.{algorithm}, denied"), &command, "COST 10").expect(Expect::DENIED)
}

/// One allowed call of each command that takes one key and one rule.
pub fn single_calls() -> impl Iterator<Item = Load> {
    ALGORITHMS.into_iter().map(allowed).chain([throttle()])
}

/// `RL.EACH` on the keys of `single`, with `rule` in the place of its rule.
pub fn batched(single: Load, rule: &str) -> Load {
    let command = format!("RL.EACH {BATCH} {}{rule}", "k$k ".repeat(BATCH as usize));
    let calls = single.traffic.calls / 10;
    let mut load = single
        .sending(&[&command])
        .expect(Expect::AllowedRows { width: 1 })
        .calls(calls);
    load.decisions = BATCH;
    load
}

pub fn each() -> Load {
    batched(token(), "TOKEN 60000 1h").named(EACH)
}

/// `RL.CHECK` under a policy of its own.
pub fn policy(name: &str, policy: &str, rules: &str) -> Load {
    let command = format!("RL.CHECK k$k {policy}");
    Load::new(name, &command)
        .after(
            Times::Exactly(1),
            &format!("RL.POLICY SET {policy} {rules}"),
        )
        .after(Times::PerKey, &format!("{command} {HEAD_START}"))
}

pub fn check_one() -> Load {
    policy("RL.CHECK, one rule", "one", "TOKEN 60000 1h")
}

/// Three buckets: the job of three redis-cell calls.
pub fn check_three() -> Load {
    policy(
        CHECK,
        "three",
        "TOKEN 60000 1h AND TOKEN 600000 1d AND TOKEN 2000000 1w",
    )
}

pub fn all_three() -> Load {
    let rules = ["TOKEN", "FIXED", "SLIDE"].map(|algorithm| (algorithm, format!("{algorithm}:$k")));
    let parts = rules
        .clone()
        .map(|(algorithm, key)| format!("{key} {algorithm} 60000 1h"));
    let load = Load::new(
        "RL.ALL, bucket, window and log",
        &format!("RL.ALL {}", parts.join(" AND ")),
    );
    rules.iter().fold(load, |load, (algorithm, key)| {
        load.after(
            Times::PerKey,
            &format!("RL.{algorithm} {key} 60000 1h {HEAD_START}"),
        )
    })
}

pub fn peek() -> Load {
    token()
        .named("RL.PEEK")
        .sending(&["RL.PEEK k$k TOKEN 60000 1h"])
}

pub fn receipt() -> Load {
    let command = "RL.TOKEN k$k 60000 1h ID r$n";
    token()
        .named("RL.TOKEN with ID")
        .sending(&[command])
        .expect(Expect::granted(1))
}

pub fn acquire() -> Load {
    Load::new("RL.ACQUIRE", "RL.ACQUIRE k$k 60000 1h ID r$n")
        .after(Times::PerKey, "RL.ACQUIRE k$k 60000 1h ID first")
        .expect(Expect::granted(1))
}
