//! Report mode: what this process has admitted and the server does not know of yet.

use redis_rl_core::{Mode, Policy, Time, Units};

use super::mirror::{Mirror, Sighting, request};
use crate::Outcome;

#[derive(Default)]
pub struct Tab {
    /// The last sighting and all that is on the tab. It is made anew when it is missing.
    mirror: Option<Mirror>,
    /// Taken by calls whose other limits have not answered yet.
    pub held: Units,
    pub unreported: Units,
    /// In a report that is under way.
    pub reporting: Units,
}

impl Tab {
    pub fn total(&self) -> Units {
        self.held + self.unreported + self.reporting
    }

    pub fn forget_mirror(&mut self) {
        self.mirror = None;
    }

    /// Admits `cost` if it fits, as far as this process can tell. It is then held.
    pub fn admit(
        &mut self,
        sighting: &Sighting,
        policy: &Policy,
        cost: Units,
        now: Time,
    ) -> Option<Outcome> {
        let total = self.total();
        let mirror = self.mirror.get_or_insert_with(|| {
            let mut mirror = Mirror::of(sighting, policy, 1);
            mirror.add(policy, total, now);
            mirror
        });
        let outcome = mirror.charge(policy, &request(now, cost, Mode::Fit));
        if outcome.charged() {
            self.held += cost;
        }
        outcome.allowed().then_some(outcome)
    }
}
