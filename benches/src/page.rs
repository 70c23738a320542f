//! Puts results into the manual, each section between its own pair of markers.

use std::fs;
use std::thread::available_parallelism;

use anyhow::{Context, Result};
use redis_rl_test_support::workspace_root;

use crate::options::Options;

pub fn write_section(name: &str, tables: &str, options: &Options) -> Result<()> {
    let path = workspace_root().join("docs/performance.md");
    let page = fs::read_to_string(&path)?;
    let (begin, end) = (
        format!("<!-- bench:{name} -->"),
        format!("<!-- /bench:{name} -->"),
    );
    let missing = |marker| format!("{} lacks {marker}", path.display());
    let (before, rest) = page.split_once(&begin).with_context(|| missing(&begin))?;
    let (_, after) = rest.split_once(&end).with_context(|| missing(&end))?;
    let source = format!("`{}` on {}.", command(name, options), hardware()?);
    Ok(fs::write(
        &path,
        format!(
            "{before}{begin}\n\n{}\n\n{source}\n\n{end}{after}",
            tables.trim()
        ),
    )?)
}

pub fn write_chart(svg: &str) -> Result<()> {
    Ok(fs::write(
        workspace_root().join("docs/performance.svg"),
        svg,
    )?)
}

/// What repeats a section, less the paths of this machine's servers.
fn command(section: &str, options: &Options) -> String {
    let scale = (options.scale != 100).then(|| format!(" --scale {}", options.scale));
    let rounds = options.rounds.map(|rounds| format!(" --rounds {rounds}"));
    format!(
        "make bench ARGS=\"{section}{}{}\"",
        scale.unwrap_or_default(),
        rounds.unwrap_or_default()
    )
}

fn hardware() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    let kind = if processors.contains(" hypervisor") {
        "virtual cores"
    } else {
        "cores"
    };
    Ok(format!("{} {kind} of {model}", available_parallelism()?))
}
