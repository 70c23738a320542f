//! Instruction counts, which do not depend on how busy the machine is.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use redis_rl_test_support::module_path;
use tempfile::TempDir;

use crate::contenders;
use crate::load::Load;
use crate::node::Node;
use crate::subject::Subject;
use crate::traffic::{Keys, Order, Pipeline};

const KEYS: u64 = 500;
const DECISIONS: u64 = 8000;

/// Only what runs inside a module command is counted: not the network, nor the server's timers,
/// whose share would grow on a slower machine. LOLWUT starts a profile and ECHO writes it.
const VALGRIND: [&str; 9] = [
    "valgrind",
    "--tool=callgrind",
    "--collect-atstart=no",
    "--toggle-collect=*ModuleCommandDispatcher",
    "--zero-before=lolwutCommand",
    "--dump-before=echoCommand",
    "--dump-instr=yes",
    "--compress-strings=no",
    "--compress-pos=no",
];

#[derive(Default)]
pub struct Profile {
    pub name: String,
    /// Instructions per decision, with those of the server functions that the module calls.
    pub total: f64,
    /// Instructions per decision at each address in the module's own code.
    pub in_module: Vec<(u64, f64)>,
    pub calls_from_module: Vec<Call>,
}

pub struct Call {
    pub site: u64,
    pub callee: u64,
    /// Instructions per decision in the callee and below it.
    pub inclusive: f64,
}

/// Profiles the main commands.
pub fn profiles(subject: &Subject) -> Result<Vec<Profile>> {
    let scratch = TempDir::new()?;
    let output = format!("--callgrind-out-file={}/part", scratch.path().display());
    let node = Node::new(
        subject
            .builder()
            .wrapper(VALGRIND.into_iter().chain([&*output]))
            .start(),
    );

    let wanted = loads().filter(|load| subject.options.wants(&load.name));
    (1..)
        .zip(wanted)
        .map(|(part, load)| {
            // Keys taken in turn are each called milliseconds apart, so a log gains an entry every time.
            let calls = DECISIONS / load.decisions;
            let load = load
                .keys(Keys::new(KEYS, Order::InTurn))
                .calls(calls)
                .pipeline(Pipeline::ORDERED);
            load.prepare(&node)?;
            node.run("LOLWUT")?;
            node.send(&load.traffic)?;
            node.run("ECHO done")?;

            let text = fs::read_to_string(scratch.path().join(format!("part.{part}")))?;
            if let Some(directory) = &subject.options.profiles {
                fs::create_dir_all(directory)?;
                fs::write(directory.join(file_name(&subject.name, &load.name)), &text)?;
            }
            parse(load.name, &text)
        })
        .collect()
}

fn loads() -> impl Iterator<Item = Load> {
    contenders::single_calls().chain([
        contenders::denied("TOKEN"),
        contenders::with_keywords(),
        contenders::receipt(),
        contenders::acquire(),
        contenders::peek(),
        contenders::all_three(),
        contenders::each(),
        contenders::check_one(),
        contenders::check_three(),
    ])
}

fn file_name(server: &str, row: &str) -> PathBuf {
    let name = format!("{server} {row}")
        .to_lowercase()
        .replace(',', "")
        .replace(' ', "-");
    format!("{name}.callgrind").into()
}

fn parse(name: String, text: &str) -> Result<Profile> {
    let module = module_path().canonicalize()?;
    let mut profile = Profile {
        name,
        ..Profile::default()
    };
    let mut is_module = false;
    let mut callee = None;
    for line in text.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        if let Some(object) = line.strip_prefix("ob=") {
            is_module = module.as_os_str() == object;
        } else if line.starts_with("calls=") {
            callee = Some(address(fields.get(1).context("a call without a callee")?)?);
        } else if line.starts_with("0x") {
            let site = address(fields[0])?;
            let count = fields.get(2).map_or(Ok(0.0), |count| count.parse())? / DECISIONS as f64;
            // The line after a call sums up the callee, whose instructions have lines of their own.
            if let Some(callee) = callee.take() {
                profile.calls_from_module.extend(is_module.then_some(Call {
                    site,
                    callee,
                    inclusive: count,
                }));
            } else {
                profile.total += count;
                profile.in_module.extend(is_module.then_some((site, count)));
            }
        }
    }
    ensure!(
        !profile.in_module.is_empty(),
        "callgrind saw no module code in {}",
        profile.name
    );
    Ok(profile)
}

fn address(field: &str) -> Result<u64> {
    Ok(u64::from_str_radix(field.trim_start_matches("0x"), 16)?)
}
