//! The sections of the benchmark, each of which can run alone.

mod cluster;
mod commands;
mod counting;
mod durability;
mod headline;
mod huge;
mod instructions;
mod keyspace;
mod memory;
mod tail;

use anyhow::Result;
use clap::ValueEnum;

use crate::subject::Subject;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Section {
    /// The main commands beside native commands, Lua and redis-cell
    Main,
    /// Every command, mode and shape of traffic
    Commands,
    /// With a replica, and with the AOF
    Durability,
    /// Small against huge logs, lease sets, receipt sets and policy tables
    Huge,
    /// The slowest single call on huge keys
    Tail,
    /// Bytes per key and per entry
    Memory,
    /// 500,000 against 5 million keys; saving and loading
    Keyspace,
    /// Each shard of a Cluster beside a single server
    Cluster,
    /// Instructions per decision, under callgrind (only when named)
    Instructions,
    /// The share of those instructions that keeps statistics (only when named)
    Counting,
    /// The client crate's benchmark (only when named)
    Client,
    /// The gate's benchmark (only when named)
    Gate,
}

/// Gives the same number of tables for every server.
pub type Measure = fn(&Subject) -> Result<Vec<Table>>;

pub enum Source {
    Servers(Measure),
    /// A package whose `cargo bench` prints Markdown.
    Package(&'static str),
}

impl Section {
    pub const TIMED: &[Self] = &[
        Self::Main,
        Self::Commands,
        Self::Durability,
        Self::Huge,
        Self::Tail,
        Self::Memory,
        Self::Keyspace,
        Self::Cluster,
    ];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn source(self) -> Source {
        match self {
            Self::Main => Source::Servers(headline::measure),
            Self::Commands => Source::Servers(commands::measure),
            Self::Durability => Source::Servers(durability::measure),
            Self::Huge => Source::Servers(huge::measure),
            Self::Tail => Source::Servers(tail::measure),
            Self::Memory => Source::Servers(memory::measure),
            Self::Keyspace => Source::Servers(keyspace::measure),
            Self::Cluster => Source::Servers(cluster::measure),
            Self::Instructions => Source::Servers(instructions::measure),
            Self::Counting => Source::Servers(counting::measure),
            Self::Client => Source::Package("redis-rl-client"),
            Self::Gate => Source::Package("rl-gate"),
        }
    }
}
