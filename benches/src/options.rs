//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::sections::Section;

/// Measures the module on servers that it starts on loopback, and prints Markdown tables.
#[derive(Parser)]
#[command(name = "bench")]
pub struct Options {
    /// What to measure [default: all that is timed on a server]
    pub sections: Vec<Section>,

    /// A server program; each gets a column
    #[arg(
        long = "server",
        value_name = "PROGRAM",
        env = "RL_SERVER",
        default_value = "redis-server"
    )]
    pub servers: Vec<PathBuf>,

    /// A build of redis-cell to compare with
    #[arg(long, value_name = "LIBRARY", env = "RL_CELL")]
    pub cell: Option<PathBuf>,

    /// Only the rows whose name holds one of these texts, in any letter case
    #[arg(long, value_name = "TEXT,...", value_delimiter = ',')]
    pub rows: Vec<String>,

    /// Make this percentage of the calls, and huge keys this percentage of their size
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub scale: u64,

    /// Report the best of this many rounds [default: 5, and 3 for `tail`]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub rounds: Option<u32>,

    /// Put the tables into docs/performance.md, and draw docs/performance.svg
    #[arg(long, conflicts_with = "rows")]
    pub write: bool,

    /// `instructions`: fail if a count has grown by a tenth over the recorded one
    #[arg(long)]
    pub check: bool,

    /// `instructions`: record the counts
    #[arg(long, conflicts_with_all = ["check", "rows"])]
    pub record: bool,

    /// `instructions`, `counting`: keep each row's profile here, for callgrind_annotate
    #[arg(long, value_name = "DIRECTORY")]
    pub profiles: Option<PathBuf>,
}

impl Options {
    pub fn wants(&self, row: &str) -> bool {
        let row = row.to_lowercase();
        self.rows.is_empty()
            || self
                .rows
                .iter()
                .any(|text| row.contains(&text.to_lowercase()))
    }

    pub fn scaled(&self, amount: u64) -> u64 {
        (amount * self.scale).div_ceil(100)
    }
}
