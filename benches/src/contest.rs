//! Loads measured in turn, round after round, so that a noisy minute hits them all alike.

use anyhow::{Context, Result};

use crate::load::Load;
use crate::meters::Meter;
use crate::node::Node;
use crate::options::Options;
use crate::table::{Table, whole};

pub struct Contest<'a> {
    options: &'a Options,
    entries: Vec<(&'a Node, Load)>,
}

impl<'a> Contest<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            entries: Vec::new(),
        }
    }

    /// Enters the loads that the command line selects, at its scale.
    pub fn enter(&mut self, node: &'a Node, loads: impl IntoIterator<Item = Load>) {
        for load in loads
            .into_iter()
            .filter(|load| self.options.wants(&load.name))
        {
            let calls = self.options.scaled(load.traffic.calls);
            self.entries.push((node, load.calls(calls)));
        }
    }

    /// The lowest reading of each load, by name.
    pub fn best_of(&self, rounds: u32, meter: Meter) -> Result<Vec<(&str, f64)>> {
        let mut best: Vec<_> = self
            .entries
            .iter()
            .map(|(_, load)| (load.name.as_str(), f64::INFINITY))
            .collect();
        for _ in 0..self.options.rounds.unwrap_or(rounds) {
            for ((node, load), (name, best)) in self.entries.iter().zip(&mut best) {
                let reading = load.prepare(node).and_then(|()| meter(node, load));
                *best = best.min(reading.with_context(|| name.to_string())?);
            }
        }
        Ok(best)
    }

    /// Server CPU per decision, best of five.
    pub fn costs(&self, meter: Meter) -> Result<Table> {
        let mut table = Table::new("ns per decision");
        for (name, cost) in self.best_of(5, meter)? {
            table.add(name, cost, whole(cost));
        }
        Ok(table)
    }
}
