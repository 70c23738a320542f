//! A key's usage as this process sees it, under the core's algorithms.
//!
//! A lone rule is taken as a policy of one rule, so that there is one kind of mirror.

use redis_rl_core::{Algorithm, Limit, Millis, Mode, Policy, Request, Row, Span, State, Target};
use redis_rl_core::{Time, Units, When, decide_all};

use crate::{Outcome, Rows};

const NAME: &[u8] = b"-";

/// What the server last said about a key.
pub struct Sighting {
    pub rows: Rows,
    /// When the command left, which orders sightings.
    pub asked: Time,
    pub heard: Time,
    /// When the key's ban ends.
    pub ban: Time,
}

impl Sighting {
    /// The units that fit under the tightest rule.
    pub fn remaining(&self) -> Units {
        let rests = self.rows.iter().map(|row| row.decision.remaining);
        rests.min().unwrap_or(0)
    }

    /// The row of `policy`'s rule at `index`, even if the policy has changed since.
    fn row(&self, policy: &Policy, index: usize) -> Option<&Row> {
        let period = policy.rules()[index].rule().period_at(self.heard).millis();
        let in_place = self.rows.get(index).into_iter();
        in_place.chain(&self.rows).find(|row| row.period == period)
    }
}

#[derive(Default)]
pub struct Mirror(State);

pub fn request(now: Time, cost: Units, mode: Mode) -> Request<'static> {
    Request {
        cost: Some(cost),
        mode,
        ..Request::new(When::At(now))
    }
}

impl Mirror {
    /// The usage of `sighting`, divided among `instances`. `policy` is one such share.
    pub fn of(sighting: &Sighting, policy: &Policy, instances: Units) -> Self {
        let mut mirror = Self::default();
        let seed = |index| seed(sighting, policy, index, instances);
        let mut seeds: Vec<_> = (0..policy.rules().len()).filter_map(seed).collect();
        seeds.sort_by_key(|(_, request)| match request.when {
            When::At(time) | When::Clock(time) => time,
        });
        for (rule, request) in &seeds {
            let _ = mirror.charge(rule, request);
        }
        let length = sighting.ban - sighting.heard;
        if let Ok(Some(ban)) = mirror.0.ban(NAME, length, When::At(sighting.heard)) {
            let _ = mirror.0.apply(&ban);
        }
        mirror
    }

    /// Decides, and changes nothing.
    pub fn rehearse(&self, policy: &Policy, request: &Request<'_>) -> Outcome {
        self.decide(policy, request).0
    }

    pub fn charge(&mut self, policy: &Policy, request: &Request<'_>) -> Outcome {
        let (outcome, change) = self.decide(policy, request);
        if let Some(change) = change {
            self.0.apply(&change).expect("the change was made for it");
        }
        outcome
    }

    /// Counts `units` that were admitted before.
    pub fn add(&mut self, policy: &Policy, units: Units, now: Time) {
        if units > 0 {
            let _ = self.charge(policy, &request(now, units, Mode::Force));
        }
    }

    fn decide<'a>(
        &self,
        policy: &'a Policy,
        request: &Request<'a>,
    ) -> (Outcome, Option<redis_rl_core::Change<'a>>) {
        let target = Target {
            state: &self.0,
            limit: Limit::Policy { name: NAME, policy },
            cost: request.cost,
            queued: 0,
        };
        // A policy may gain a lease between a caller's look at it and this.
        let lease_id = crate::rules::has_lease(policy).then_some(NAME);
        let request = Request {
            id: request.id.or(lease_id),
            ..*request
        };
        let mut ruling = decide_all(&[target], &request, true)
            .expect("a mirror holds one policy, and is never asked for PARTIAL");
        let (verdict, rows) = (ruling.verdict, Rows::from_slice(&ruling.rows));
        let change = ruling.effects.pop().and_then(|(change, _)| change);
        (Outcome::new(verdict.decision, verdict.reason, rows), change)
    }
}

/// One rule of `policy`, and the charge that gives it the usage that was sighted. The charge is
/// dated so that the usage ends when the server said.
fn seed(
    sighting: &Sighting,
    policy: &Policy,
    index: usize,
    instances: Units,
) -> Option<(Policy, Request<'static>)> {
    let (row, rule) = (sighting.row(policy, index)?, policy.rules()[index].rule());
    let mut used = row.decision.limit.saturating_sub(row.decision.remaining);
    if rule.algorithm().is_bucket() && row.decision.remaining == 0 {
        // Forced charges may have overfilled it, which only the time to drain shows.
        let whole_millis = u128::from(row.decision.reset.0.saturating_sub(1));
        let drains = whole_millis * u128::from(row.limit) / u128::from(row.period.0.max(1));
        used = used.max(drains.try_into().unwrap_or(Units::MAX));
    }
    if used == 0 || row.decision.reset == Millis(0) {
        return None;
    }
    let alone = policy.only(index);
    let mut charge = request(sighting.heard, used.div_ceil(instances), Mode::Force);
    if rule.algorithm() == Algorithm::Lease {
        charge.id = Some(b"others");
    }
    let lasts = Mirror::default().rehearse(&alone, &charge).decision.reset;
    let age = Span::from(lasts) - row.decision.reset.into();
    if !rule.is_aligned() {
        charge.when = When::At(sighting.heard - age);
    }
    Some((alone, charge))
}
