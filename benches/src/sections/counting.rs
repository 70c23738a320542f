//! The share of a decision that goes into `INFO rl`, `RL.STATS` and `RL.TOP`.
//!
//! Counting is inlined into the commands, so each instruction is traced back through the
//! module's line tables to the source files that it was inlined from.

use std::collections::HashSet;
use std::process::Command;

use anyhow::{Result, ensure};
use redis_rl_test_support::module_path;

use crate::callgrind::{self, Profile};
use crate::program;
use crate::subject::Subject;
use crate::table::{Table, Target};

/// The code that counts: how a function's name ends, and its file.
const COUNTING: [(&str, &str); 3] = [
    ("", "/stats.rs:"),
    ("", "/top.rs:"),
    ("count at ", "/tables/policies.rs:"),
];

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let mut table = Table::with_targets("instructions that counting adds");
    for profile in callgrind::profiles(subject)? {
        let counting = counting(&profile)?;
        table.judge(
            &profile.name,
            100.0 * counting / (profile.total - counting),
            "%",
            Target::AtMost(3.0),
        );
    }
    Ok(vec![table])
}

/// Instructions per decision in counting code, and in whatever else it calls.
fn counting(profile: &Profile) -> Result<f64> {
    let addresses = counting_addresses(profile)?;
    let own = profile
        .in_module
        .iter()
        .filter(|(address, _)| addresses.contains(address));
    let calls = profile.calls_from_module.iter();
    let outward =
        calls.filter(|call| addresses.contains(&call.site) && !addresses.contains(&call.callee));
    Ok(own
        .map(|(_, count)| *count)
        .chain(outward.map(|call| call.inclusive))
        .fold(0.0, |sum, count| sum + count))
}

fn counting_addresses(profile: &Profile) -> Result<HashSet<u64>> {
    let addresses = || profile.in_module.iter().map(|(address, _)| *address);
    let mut addr2line = Command::new("addr2line");
    addr2line.args([
        "--addresses",
        "--inlines",
        "--functions",
        "--demangle",
        "--pretty-print",
        "--exe",
    ]);
    addr2line
        .arg(module_path())
        .args(addresses().map(|address| format!("{address:#x}")));
    let text = program::output(&mut addr2line)?;
    ensure!(
        text.contains("src/commands/"),
        "the module has no line tables: build it with CARGO_PROFILE_RELEASE_DEBUG=line-tables-only"
    );
    let counts = |frame: &str| {
        COUNTING
            .iter()
            .any(|(function, file)| frame.contains(function) && frame.contains(file))
    };
    let traced = addresses().zip(text.split("\n0x"));
    Ok(traced
        .filter(|(_, frames)| frames.lines().any(counts))
        .map(|(address, _)| address)
        .collect())
}
