//! Instruction counts, which do not depend on how busy the machine is.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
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

pub struct Profile {
    pub name: String,
    /// Instructions per decision, with those of the server functions that the module calls.
    pub total: f64,
    /// Instructions per decision at each address in the module's own code.
    pub in_module: Vec<(u64, f64)>,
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
        total: 0.0,
        in_module: Vec::new(),
    };
    let mut is_module = false;
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_module = module.as_os_str() == object;
        } else if line.starts_with("calls=") {
            // The next line sums up the callee, whose instructions have lines of their own.
            lines.next();
        } else if let Some(cost) = line.strip_prefix("0x") {
            let mut fields = cost.split(' ');
            let address =
                u64::from_str_radix(fields.next().context("a cost without an address")?, 16)?;
            let count = fields.nth(1).map_or(Ok(0.0), str::parse::<f64>)? / DECISIONS as f64;
            profile.total += count;
            profile
                .in_module
                .extend(is_module.then_some((address, count)));
        }
    }
    anyhow::ensure!(
        !profile.in_module.is_empty(),
        "callgrind saw no module code in {}",
        profile.name
    );
    Ok(profile)
}
