//! A key during an outage: its usage under this process's share, and what the server is owed.

use redis_rl_core::{Algorithm, Mode, Policy, Request, Time, Units};

use super::mirror::{Mirror, Sighting, request};
use crate::Outcome;

/// The rules that a process applies by itself.
#[derive(Clone, Copy)]
pub struct Stand<'a> {
    /// Already divided by `instances`.
    pub policy: &'a Policy,
    pub instances: Units,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Debt {
    pub units: Units,
    /// What rules with their own cost count.
    pub calls: Units,
}

impl Debt {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn add(&mut self, more: Self) {
        self.units = self.units.saturating_add(more.units);
        self.calls = self.calls.saturating_add(more.calls);
    }
}

pub struct Offline {
    mirror: Mirror,
    /// All that was admitted and not charged, whether or not it still counts.
    pub debt: Debt,
}

impl Offline {
    pub fn begin(sighting: Option<&Sighting>, stand: Stand<'_>) -> Self {
        let of = |sighting| Mirror::of(sighting, stand.policy, stand.instances);
        Self {
            mirror: sighting.map(of).unwrap_or_default(),
            debt: Debt::default(),
        }
    }

    pub fn rehearse(&self, policy: &Policy, request: &Request<'_>) -> Outcome {
        self.mirror.rehearse(policy, request)
    }

    /// A charge is not `owed` if the server may have it already.
    pub fn charge(&mut self, policy: &Policy, request: &Request<'_>, owed: bool) -> Outcome {
        let outcome = self.mirror.charge(policy, request);
        if owed && outcome.charged() {
            let units = request.cost.unwrap_or(1);
            self.debt.add(Debt { units, calls: 1 });
        }
        outcome
    }

    /// Takes in units that report mode admitted just before the outage.
    pub fn inherit(&mut self, policy: &Policy, units: Units, owed: bool, now: Time) {
        self.mirror.add(policy, units, now);
        if owed {
            self.debt.add(Debt { units, calls: 0 });
        }
    }

    /// Corrects the charge of `estimate` behind `id`.
    pub fn settle(
        &mut self,
        policy: &Policy,
        id: &[u8],
        estimate: Units,
        actual: Option<Units>,
        now: Time,
    ) {
        let settle = Request {
            cost: actual,
            id: Some(id),
            ..request(now, 0, Mode::Settle)
        };
        if let (true, Some(actual)) = (self.mirror.charge(policy, &settle).allowed(), actual) {
            let units = self.debt.units.saturating_add(actual);
            self.debt.units = units.saturating_sub(estimate);
            self.debt.calls = self.debt.calls.saturating_sub((actual == 0).into());
        }
    }

    /// The part of the debt that some rule still counts. Usage ends oldest first, and the debt is
    /// the newest, so that is the debt or the usage, whichever is less.
    pub fn still_counting(&self, policy: &Policy, now: Time) -> Debt {
        let look = Request {
            peek: true,
            ..request(now, 0, Mode::Fit)
        };
        let rows = self.mirror.rehearse(policy, &look).rows;
        let mut usage = Debt::default();
        for (part, row) in policy.rules().iter().zip(rows) {
            let used = row.decision.limit - row.decision.remaining;
            match part.own_cost() {
                _ if part.rule().algorithm() == Algorithm::Lease => {}
                Some(cost) => usage.calls = usage.calls.max(used.checked_div(cost).unwrap_or(0)),
                None => usage.units = usage.units.max(used),
            }
        }
        Debt {
            units: self.debt.units.min(usage.units),
            calls: self.debt.calls.min(usage.calls),
        }
    }
}
