//! Instructions per decision, and the guard against their growth.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use redis_rl_test_support::workspace_root;

use crate::callgrind::{self, Profile};
use crate::subject::Subject;
use crate::table::{Table, whole};

const RECORD: &str = "benches/instructions.txt";
const MOST_GROWTH: f64 = 1.1;

pub fn measure(subject: &Subject) -> Result<Vec<Table>> {
    let profiles = callgrind::profiles(subject)?;
    let path = workspace_root().join(RECORD);
    if subject.options.record {
        let lines = profiles
            .iter()
            .map(|profile| format!("{:.0}\t{}\n", profile.total, profile.name));
        fs::write(
            &path,
            format!(
                "# Instructions per decision on {}.\n{}",
                subject.name,
                lines.collect::<String>()
            ),
        )?;
    }
    if subject.options.check {
        check(&profiles, &fs::read_to_string(&path).context(RECORD)?)?;
    }

    let mut table = Table::new("instructions per decision (in the module's own code)");
    for profile in &profiles {
        let own = profile.in_module.iter().map(|(_, count)| count).sum();
        table.add(
            &profile.name,
            profile.total,
            format!("{} ({})", whole(profile.total), whole(own)),
        );
    }
    Ok(vec![table])
}

fn check(profiles: &[Profile], record: &str) -> Result<()> {
    let recorded: HashMap<_, f64> = record
        .lines()
        .filter_map(|line| {
            line.split_once('\t')
                .and_then(|(count, name)| Some((name, count.parse().ok()?)))
        })
        .collect();
    let mut grown = Vec::new();
    for Profile { name, total, .. } in profiles {
        let before = recorded
            .get(name.as_str())
            .with_context(|| format!("{RECORD} has no count for {name}"))?;
        if *total >= before * MOST_GROWTH {
            grown.push(format!("  {name}: {before} -> {total:.0}"));
        }
    }
    ensure!(
        grown.is_empty(),
        "instructions per decision have grown by a tenth:\n{}\nIf that is meant: make bench ARGS=\"instructions --record\"",
        grown.join("\n")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(name: &str, total: f64) -> bool {
        let profile = Profile {
            name: name.to_owned(),
            total,
            ..Profile::default()
        };
        check(&[profile], "# A comment.\n1000\tRL.TOKEN\n").is_ok()
    }

    #[test]
    fn growth_by_a_tenth_fails_and_so_does_an_unrecorded_row() {
        assert!(passes("RL.TOKEN", 1099.0));
        assert!(!passes("RL.TOKEN", 1101.0));
        assert!(!passes("RL.SLIDE", 1.0));
    }
}
