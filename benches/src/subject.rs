//! A server program under measurement.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use redis_rl_test_support::{Builder, Server};

use crate::node::Node;
use crate::options::Options;

pub struct Subject<'a> {
    pub options: &'a Options,
    /// Such as "Redis 7.0.15".
    pub name: String,
    pub has_increx: bool,
    pub program: PathBuf,
}

impl<'a> Subject<'a> {
    pub fn new(options: &'a Options, program: &Path) -> Result<Self> {
        // A server runs in a directory of its own; a bare name is looked up on PATH.
        let is_path = program.components().count() > 1;
        let program = if is_path {
            path::absolute(program)?
        } else {
            program.to_owned()
        };
        let node = Node::new(Server::builder().program(&program).without_module().start());
        let info = node.info("server")?;
        let valkey = info
            .get::<String>("valkey_version")
            .map(|version| format!("Valkey {version}"));
        let redis = info
            .get::<String>("redis_version")
            .map(|version| format!("Redis {version}"));
        let name = valkey.or(redis).context("the server tells no version")?;
        Ok(Self {
            options,
            name,
            has_increx: node.run("INCREX probe").is_ok(),
            program,
        })
    }

    pub fn builder(&self) -> Builder {
        Server::builder().program(&self.program)
    }

    /// A server with the module.
    pub fn start(&self) -> Node {
        Node::new(self.builder().start())
    }

    /// redis-cell needs a server of its own, since both modules name `CL.THROTTLE`.
    pub fn cell_builder(&self) -> Result<Option<Builder>> {
        let Some(library) = &self.options.cell else {
            return Ok(None);
        };
        let library = library
            .canonicalize()
            .with_context(|| format!("--cell {}", library.display()))?;
        Ok(Some(
            self.builder()
                .without_module()
                .config(format!("loadmodule \"{}\"", library.display())),
        ))
    }

    pub fn start_cell(&self) -> Result<Option<Node>> {
        Ok(self
            .cell_builder()?
            .map(|builder| Node::new(builder.start())))
    }
}
