//! The side-by-side benchmark. docs/performance.md describes its method.

mod callgrind;
mod chart;
mod contenders;
mod contest;
mod driver;
mod growing;
mod load;
mod meters;
mod node;
mod options;
mod page;
mod program;
mod sections;
mod subject;
mod table;
mod traffic;

use std::panic::catch_unwind;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use clap::Parser;

use options::Options;
use sections::{Measure, Section, Source};
use subject::Subject;
use table::Comparison;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let subjects = options
        .servers
        .iter()
        .map(|program| Subject::new(&options, program));
    let subjects = subjects.collect::<Result<Vec<_>>>()?;
    let sections = if options.sections.is_empty() {
        Section::TIMED
    } else {
        &options.sections
    };

    // A section that fails does not cost the others their minutes.
    let mut outcome = ExitCode::SUCCESS;
    for &section in sections {
        let reported = catch_unwind(|| report(section, &subjects, &options));
        if let Err(error) = reported.unwrap_or_else(|_| Err(anyhow!("see the panic above"))) {
            eprintln!("{} failed: {error:#}", section.name());
            outcome = ExitCode::FAILURE;
        }
    }
    Ok(outcome)
}

fn report(section: Section, subjects: &[Subject], options: &Options) -> Result<()> {
    let name = section.name();
    let tables = match section.source() {
        Source::Servers(measure) => compare(section, measure, subjects)?,
        Source::Package(package) => {
            let mut cargo = Command::new(env!("CARGO"));
            program::output(
                cargo
                    .args(["bench", "-p", package, "--bench", "*"])
                    .env("RL_SERVER", &subjects[0].program),
            )?
        }
    };
    print!("## {name}\n\n{tables}");
    if options.write {
        page::write_section(&name, &tables, options)?;
    }
    Ok(())
}

/// Measures each server in turn, and lays their tables side by side.
fn compare(section: Section, measure: Measure, subjects: &[Subject]) -> Result<String> {
    let mut results = Vec::new();
    for subject in subjects {
        let start = Instant::now();
        results.push((
            subject.name.as_str(),
            measure(subject).context(subject.name.clone())?,
        ));
        eprintln!(
            "{} on {}: {:.0?}",
            section.name(),
            subject.name,
            start.elapsed()
        );
    }
    let comparison = |index: usize| Comparison {
        columns: results
            .iter()
            .map(|(server, tables)| (*server, &tables[index]))
            .collect(),
    };
    if section == Section::Main && subjects[0].options.write {
        page::write_chart(&chart::draw(&comparison(0))?)?;
    }
    Ok((0..results[0].1.len())
        .map(|index| comparison(index).to_string())
        .collect())
}
