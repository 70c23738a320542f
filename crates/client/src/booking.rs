//! Charges that carry an id, and so can be corrected or cancelled.

use std::sync::Arc;

use futures_util::future::join_all;
use redis::Cmd;
use redis_rl_core::Units;
use tokio::time::Instant;

use crate::engine::Engine;
use crate::local::{self, Entry};
use crate::{Charge, Error};

pub struct Booking {
    /// The charge's place in its call.
    pub index: usize,
    pub engine: Arc<Engine>,
    pub entry: Arc<Entry>,
    pub id: Box<[u8]>,
    pub cost: Units,
    /// If not, it was made during an outage, and only this process knows of it.
    pub on_server: bool,
}

impl Booking {
    pub fn on_server(index: usize, charge: &Charge<'_>, entry: &Arc<Entry>, id: &[u8]) -> Self {
        Self {
            index,
            engine: charge.engine.clone(),
            entry: entry.clone(),
            id: id.into(),
            cost: charge.cost,
            on_server: true,
        }
    }

    /// Settles what is local, and gives the command that settles the rest.
    fn settlement(&self, actual: Option<Units>) -> Option<Cmd> {
        if self.on_server {
            return Some(
                self.engine
                    .wording
                    .settle(&self.entry.key, &self.id, actual),
            );
        }
        let rules = self.engine.rules()?;
        let mut known = self.entry.lock();
        let (policy, now) = (rules.stand().policy, local::now());
        known
            .in_outage()?
            .settle(policy, &self.id, self.cost, actual, now);
        self.engine.table.enlist(&self.entry, &mut known);
        None
    }

    /// Corrects the charge to `actual`, and releases its leases.
    pub async fn settle(&self, actual: Option<Units>, deadline: Instant) -> Result<(), Error> {
        match self.settlement(actual) {
            Some(cmd) => {
                self.engine
                    .link
                    .deliver(&self.entry.key, cmd, deadline)
                    .await
            }
            None => Ok(()),
        }
    }

    pub fn settle_later(&self, actual: Option<Units>) {
        if let Some(cmd) = self.settlement(actual) {
            self.engine.link.errand(&self.entry.key, cmd);
        }
    }
}

/// The bookings of a call that is under way. Dropping them cancels them.
#[derive(Default)]
pub struct Bookings(Vec<Booking>);

impl Bookings {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = Booking>) {
        self.0.extend(more);
    }

    /// Those from `start` on were never made.
    pub fn forget_from(&mut self, start: usize) {
        self.0.truncate(start);
    }

    /// Those from `start` on may have been made, and are cancelled in the background.
    pub fn abandon_from(&mut self, start: usize) {
        for booking in self.0.drain(start..) {
            booking.settle_later(Some(0));
        }
    }

    pub async fn cancel(mut self, deadline: Instant) {
        if !self.0.is_empty() {
            join_all(self.0.iter().map(|it| it.settle(Some(0), deadline))).await;
            self.0.clear();
        }
    }

    pub fn keep(mut self) -> Vec<Booking> {
        std::mem::take(&mut self.0)
    }
}

impl Drop for Bookings {
    fn drop(&mut self) {
        self.abandon_from(0);
    }
}
