//! The share of a decision that goes into `INFO rl`, `RL.STATS` and `RL.TOP`.
//!
//! Counting is inlined into the commands, so each instruction is traced back through the
//! module's line tables to the source files that it was inlined from.

use std::process::Command;

use anyhow::{Result, ensure};
use redis_rl_test_support::module_path;

use crate::callgrind::{self, Profile};
use crate::program;
use crate::subject::Subject;
use crate::table::{Table, Target};

/// The source files that do the counting.
const FILES: [&str; 2] = ["/stats.rs:", "/top.rs:"];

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

fn counting(profile: &Profile) -> Result<f64> {
    let mut addr2line = Command::new("addr2line");
    addr2line
        .args(["--addresses", "--inlines", "--exe"])
        .arg(module_path());
    let text = program::output(
        addr2line.args(
            profile
                .in_module
                .iter()
                .map(|(address, _)| format!("{address:#x}")),
        ),
    )?;
    ensure!(
        text.contains("src/commands/"),
        "the module has no line tables: build it with CARGO_PROFILE_RELEASE_DEBUG=line-tables-only"
    );
    let counted = text.split("\n0x").zip(&profile.in_module);
    Ok(counted
        .filter(|(sources, _)| FILES.iter().any(|file| sources.contains(file)))
        .map(|(_, (_, count))| count)
        .sum())
}
