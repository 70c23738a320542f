//! The ways to measure one prepared load. Each fails unless the replies were the expected ones.

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use redis::{Value, from_redis_value_ref};

use crate::contenders::ALGORITHMS;
use crate::driver::Driver;
use crate::load::Load;
use crate::node::{self, Node};
use crate::program;
use crate::traffic::{Expect, Order, Pipeline, Traffic};

pub type Meter<T> = fn(&Node, &Load) -> Result<T>;

/// Microseconds, by the words of the call.
pub type SlowCalls = HashMap<Vec<String>, f64>;

/// The slow log holds only calls of at least this many microseconds.
pub const SLOW_LOG_FLOOR: f64 = 10.0;

/// Nanoseconds of server CPU per decision.
pub fn cpu(node: &Node, load: &Load) -> Result<f64> {
    let mut driver = Driver::connect(node.port, load.traffic.pipeline)?;
    let spent = node.cpu_during(|| driver.send(&load.traffic))?;
    Ok(spent / (load.traffic.calls * load.decisions) as f64)
}

/// The same under `redis-benchmark`, for one command on uniformly drawn keys.
///
/// That program does not look into replies. So the server must count no error, the module no
/// decision of the other outcome, and afterwards every key must still answer as expected: under
/// these rules a key that had changed its answer would not have had the time to change it back.
pub fn cpu_under_redis_benchmark(node: &Node, load: &Load) -> Result<f64> {
    let traffic = &load.traffic;
    let command = traffic.commands[0].replace("$k", "__rand_int__");
    let words: Vec<_> = command.split_whitespace().collect();
    let mut benchmark = Command::new("redis-benchmark");
    benchmark
        .args(["-q", "-h", "127.0.0.1", "-p", &node.port.to_string()])
        .args(["-c", &traffic.pipeline.connections.to_string()])
        .args(["-P", &traffic.pipeline.depth.to_string()])
        .args(["-r", &traffic.keys.count.to_string()])
        .args(["-n", &traffic.calls.to_string()])
        .args(&words);

    let before = Tally::read(node, words[0], traffic.expect)?;
    let spent = node.cpu_during(|| program::output(&mut benchmark).map(drop))?;
    let after = Tally::read(node, words[0], traffic.expect)?;
    ensure!(
        after.wrong == before.wrong,
        "{} errors or wrong outcomes",
        after.wrong - before.wrong
    );

    let calls = after.calls - before.calls;
    ensure!(
        calls >= traffic.calls,
        "the server counted {calls} calls of {}",
        traffic.calls
    );

    let mut afterwards = Traffic {
        pipeline: Pipeline::ORDERED,
        ..traffic.clone()
    };
    afterwards.keys.order = Order::InTurn;
    afterwards.calls = traffic.keys.count.div_ceil(load.decisions);
    node.send(&afterwards)?;
    // redis-benchmark fills its pipelines whole, so it makes more calls than it was asked for.
    Ok(spent / (calls * load.decisions) as f64)
}

struct Tally {
    calls: u64,
    wrong: u64,
}

impl Tally {
    fn read(node: &Node, command: &str, expect: Expect) -> Result<Self> {
        let info = node.info("everything")?;
        // A command has no statistics until its first call.
        let statistics = [command.to_owned(), command.to_lowercase()]
            .iter()
            .find_map(|name| info.get::<String>(&format!("cmdstat_{name}")))
            .unwrap_or_default();
        let calls = statistics
            .split([',', '='])
            .nth(1)
            .map_or(Ok(0), str::parse)?;

        let mut wrong = node::number(&info, "total_error_replies")?;
        if command.starts_with("RL.") {
            let other = if expect == Expect::DENIED {
                "allowed"
            } else {
                "denied"
            };
            for algorithm in ALGORITHMS {
                wrong += node::number(&info, &format!("rl_{}_{other}", algorithm.to_lowercase()))?;
            }
        }
        Ok(Self {
            calls,
            wrong: wrong as u64,
        })
    }
}

/// The calls that the slow log saw.
pub fn slow_calls(node: &Node, load: &Load) -> Result<SlowCalls> {
    node.run(&format!(
        "CONFIG SET slowlog-log-slower-than {SLOW_LOG_FLOOR} slowlog-max-len 10000000"
    ))?;
    let mut driver = Driver::connect(node.port, load.traffic.pipeline)?;
    // Emptying the log may itself be slow enough to be logged; the second time it is not.
    node.run("SLOWLOG RESET")?;
    node.run("SLOWLOG RESET")?;
    driver.send(&load.traffic)?;
    let entries: Vec<Vec<Value>> = node.query(&node::command("SLOWLOG GET -1"))?;
    let mut calls = SlowCalls::new();
    for entry in entries {
        let [_, _, took, words, ..] = &entry[..] else {
            bail!("a short slow log entry")
        };
        let slowest = calls.entry(from_redis_value_ref(words)?).or_default();
        *slowest = slowest.max(from_redis_value_ref(took)?);
    }
    Ok(calls)
}

/// The bytes that the server holds on to for each call.
pub fn memory(node: &Node, load: &Load) -> Result<f64> {
    let before = node.memory()?;
    node.send(&load.traffic)?;
    redis_rl_test_support::wait_until("the server frees the connection's buffers", || {
        node.info("clients")
            .is_ok_and(|info| info.get("connected_clients") == Some(1))
    });
    Ok((node.memory()? - before) / load.traffic.calls as f64)
}
