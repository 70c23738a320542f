//! A running server, and the readings that it gives of itself.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use redis::{Cmd, FromRedisValue, InfoDict};
use redis_rl_test_support::{Client, Server, wait_until};

use crate::driver::Driver;
use crate::traffic::Traffic;

pub struct Node {
    pub port: u16,
    client: RefCell<Client>,
    replica: Option<Box<Node>>,
    _process: Option<Server>,
}

impl Node {
    pub fn new(server: Server) -> Self {
        let node = Self::beside(&server);
        Self {
            _process: Some(server),
            ..node
        }
    }

    /// A node for a server that something else keeps running.
    pub fn beside(server: &Server) -> Self {
        Self {
            port: server.port(),
            client: RefCell::new(server.client()),
            replica: None,
            _process: None,
        }
    }

    pub fn with_replica(primary: Server, replica: Server) -> Self {
        replica.replica_of(&primary);
        Self::new(primary).followed_by(Some(Self::new(replica)))
    }

    pub fn followed_by(self, replica: Option<Self>) -> Self {
        Self {
            replica: replica.map(Box::new),
            ..self
        }
    }

    /// Waits until the replica, if there is one, has taken all that was sent to it.
    fn settle(&self) -> Result<()> {
        let Some(replica) = &self.replica else {
            return Ok(());
        };
        let offset = |node: &Self| number(&node.info("replication")?, "master_repl_offset");
        let sent = offset(self)?;
        wait_until("the replica catches up", || {
            offset(replica).is_ok_and(|taken| taken >= sent)
        });
        let syncs = number(&self.info("stats")?, "sync_full")?;
        ensure!(syncs == 1.0, "the replica lost its link");
        Ok(())
    }

    pub fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        Ok(command.query(self.client.borrow_mut().connection())?)
    }

    pub fn run(&self, line: &str) -> Result<()> {
        self.query(&command(line)).with_context(|| line.to_owned())
    }

    pub fn send(&self, traffic: &Traffic) -> Result<()> {
        Driver::connect(self.port, traffic.pipeline)?.send(traffic)
    }

    pub fn info(&self, sections: &str) -> Result<InfoDict> {
        self.query(&command(&format!("INFO {sections}")))
    }

    pub fn memory(&self) -> Result<f64> {
        number(&self.info("memory")?, "used_memory")
    }

    /// The nanoseconds of CPU, user and system, that the server spends while `work` runs.
    pub fn cpu_during(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        let seconds = || {
            let info = self.info("cpu")?;
            anyhow::Ok(number(&info, "used_cpu_user")? + number(&info, "used_cpu_sys")?)
        };
        self.settle()?;
        let before = seconds()?;
        work()?;
        self.settle()?;
        Ok((seconds()? - before) * 1e9)
    }
}

pub fn number(info: &InfoDict, field: &str) -> Result<f64> {
    info.get(field)
        .with_context(|| format!("INFO has no {field}"))
}

pub fn command(line: &str) -> Cmd {
    let mut command = Cmd::new();
    for word in line.split_whitespace() {
        command.arg(word);
    }
    command
}
