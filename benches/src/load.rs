//! One row of a table: the state that a server starts from, and the calls that are measured.

use anyhow::Result;

use crate::node::Node;
use crate::traffic::{Expect, Keys, Order, Pipeline, Traffic};

#[derive(Clone)]
pub struct Load {
    pub name: String,
    pub traffic: Traffic,
    /// How many decisions one call makes.
    pub decisions: u64,
    /// A Lua script that the server must know.
    pub script: Option<&'static str>,
    steps: Vec<(Times, String)>,
}

/// How often a preparing command is sent.
#[derive(Clone, Copy)]
pub enum Times {
    Exactly(u64),
    PerKey,
    /// Once for each measured call, with the same `$n`.
    PerCall,
}

impl Load {
    /// Allowed calls on 10,000 keys at pipeline depth 64.
    pub fn new(name: &str, command: &str) -> Self {
        let traffic = Traffic {
            commands: vec![command.to_owned()],
            expect: Expect::ALLOWED,
            keys: Keys::new(10_000, Order::Uniform),
            calls: 192_000,
            first_turn: 0,
            pipeline: Pipeline::DEEP,
        };
        Self {
            name: name.to_owned(),
            traffic,
            decisions: 1,
            script: None,
            steps: vec![(Times::Exactly(1), "FLUSHALL SYNC".to_owned())],
        }
    }

    /// Like `new`, on keys that one earlier call has made. That call ends with `first`, usually
    /// a cost large enough for the key to outlast the run.
    pub fn live(name: &str, command: &str, first: &str) -> Self {
        Self::new(name, command).after(Times::PerKey, &format!("{command} {first}"))
    }

    pub fn after(mut self, times: Times, command: &str) -> Self {
        self.steps.push((times, command.to_owned()));
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        name.clone_into(&mut self.name);
        self
    }

    /// The same preparation, with other commands to measure.
    pub fn sending(mut self, commands: &[&str]) -> Self {
        self.traffic.commands = commands.iter().map(|&command| command.to_owned()).collect();
        self
    }

    pub fn expect(mut self, expect: Expect) -> Self {
        self.traffic.expect = expect;
        self
    }

    pub fn keys(mut self, keys: Keys) -> Self {
        self.traffic.keys = keys;
        self
    }

    pub fn calls(mut self, calls: u64) -> Self {
        self.traffic.calls = calls;
        self
    }

    pub fn first_turn(mut self, turn: u64) -> Self {
        self.traffic.first_turn = turn;
        self
    }

    pub fn pipeline(mut self, pipeline: Pipeline) -> Self {
        self.traffic.pipeline = pipeline;
        self
    }

    /// Measures the server with whatever it holds, in place of emptying and preparing it.
    pub fn unprepared(mut self) -> Self {
        self.steps.clear();
        self
    }

    /// Brings the server to the state that the measured calls start from.
    pub fn prepare(&self, node: &Node) -> Result<()> {
        if let Some(script) = self.script {
            node.query::<()>(redis::cmd("SCRIPT").arg("LOAD").arg(script))?;
        }
        self.steps.iter().try_for_each(|(times, command)| {
            let calls = match *times {
                Times::Exactly(calls) => calls,
                Times::PerKey => self.traffic.keys.count,
                Times::PerCall => self.traffic.calls,
            };
            node.send(&Traffic::repeat(command, calls, &self.traffic.keys))
        })
    }
}
