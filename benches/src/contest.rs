//! Loads measured in turn, round after round, so that a noisy minute hits them all alike.

use anyhow::{Context, Result};
use redis_rl_test_support::Builder;

use crate::load::Load;
use crate::meters::Meter;
use crate::node::Node;
use crate::options::Options;
use crate::table::{Table, whole};

pub struct Contest<'a> {
    options: &'a Options,
    entries: Vec<(Host<'a>, Load)>,
}

/// Where a load runs.
#[derive(Clone, Copy)]
pub enum Host<'a> {
    Shared(&'a Node),
    /// A new server for each reading: policies outlive `FLUSHALL`, and huge keys are freed after it.
    Fresh(&'a Builder),
}

impl<'a> From<&'a Node> for Host<'a> {
    fn from(node: &'a Node) -> Self {
        Self::Shared(node)
    }
}

impl<'a> Contest<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            entries: Vec::new(),
        }
    }

    /// Enters the loads that the command line selects, at its scale.
    pub fn enter(&mut self, host: impl Into<Host<'a>>, loads: impl IntoIterator<Item = Load>) {
        let host = host.into();
        for load in loads
            .into_iter()
            .filter(|load| self.options.wants(&load.name))
        {
            let calls = self.options.scaled(load.traffic.calls);
            self.entries.push((host, load.calls(calls)));
        }
    }

    /// The name of each load, with a reading for each round.
    pub fn readings<T>(&self, rounds: u32, meter: Meter<T>) -> Result<Vec<(&str, Vec<T>)>> {
        let mut all: Vec<_> = self
            .entries
            .iter()
            .map(|(_, load)| (load.name.as_str(), Vec::new()))
            .collect();
        for _ in 0..self.options.rounds.unwrap_or(rounds) {
            for ((host, load), (name, readings)) in self.entries.iter().zip(&mut all) {
                let node = match host {
                    Host::Shared(node) => node,
                    Host::Fresh(builder) => &Node::new(builder.start()),
                };
                let reading = load.prepare(node).and_then(|()| meter(node, load));
                readings.push(reading.with_context(|| name.to_string())?);
            }
        }
        Ok(all)
    }

    /// Server CPU per decision, best of five.
    pub fn costs(&self, meter: Meter<f64>) -> Result<Table> {
        let mut table = Table::new("ns per decision");
        for (name, costs) in self.readings(5, meter)? {
            let cost = lowest(costs);
            table.add(name, cost, whole(cost));
        }
        Ok(table)
    }
}

pub fn lowest(readings: impl IntoIterator<Item = f64>) -> f64 {
    readings.into_iter().fold(f64::INFINITY, f64::min)
}
