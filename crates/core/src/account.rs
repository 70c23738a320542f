//! An account: one policy's part of a key, with a meter for each of its rules and its ban.

use smallvec::SmallVec;

use crate::change::AccountEdit;
use crate::meter::Meter;
use crate::signature::Signature;
use crate::state::Discarded;
use crate::{MAX_RULES, Time};

/// The usage of a rule that has left the policy stays until it ends, so that undoing a mistaken
/// `SET` brings it back. This leaves room for a whole policy of such rules.
pub(crate) const MAX_METERS: usize = 2 * MAX_RULES;

/// Most keys are under one policy.
pub(crate) type Accounts = SmallVec<[Account; 1]>;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub policy: SmallVec<[u8; 16]>,
    /// When the ban ends.
    pub ban: Time,
    /// Each is of its signature's algorithm, and no signature stands twice.
    pub meters: Vec<(Signature, Meter)>,
}

impl Account {
    pub fn new(policy: &[u8]) -> Self {
        Self {
            policy: SmallVec::from_slice(policy),
            ban: Time::ZERO,
            meters: Vec::new(),
        }
    }

    pub fn meter(&self, signature: &Signature) -> Option<&Meter> {
        self.meters
            .iter()
            .find(|(known, _)| known == signature)
            .map(|(_, meter)| meter)
    }

    /// When its usage, receipts and ban have all ended.
    pub fn ends(&self) -> Time {
        self.meters
            .iter()
            .map(|(_, meter)| meter.ends())
            .fold(self.ban, Time::max)
    }

    pub fn apply(&mut self, edit: &AccountEdit<'_>, now: Time, discarded: &mut Discarded) {
        self.ban = edit.ban.unwrap_or(self.ban);
        for (signature, edit) in &edit.meters {
            let known = self.meters.iter().position(|(known, _)| known == signature);
            let index = known.unwrap_or_else(|| {
                self.meters.reserve_exact(1);
                self.meters
                    .push((*signature, Meter::new(signature.algorithm())));
                self.meters.len() - 1
            });
            self.meters[index].1.apply(edit, now);
        }
        let mut surplus = self.meters.len().saturating_sub(MAX_METERS);
        let dropped = self.meters.extract_if(.., |(signature, meter)| {
            let drop = meter.ends() <= now
                || surplus > 0 && edit.meters.iter().all(|(edited, _)| edited != signature);
            surplus = surplus.saturating_sub(drop.into());
            drop
        });
        discarded.extend(dropped);
    }
}
