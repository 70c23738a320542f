//! Deciding the charges of a call whose server is away.

use std::sync::Arc;

use redis_rl_core::{Decision, Millis, Mode, Reason, Request, Time, Wait, When};

use crate::booking::Booking;
use crate::call::Receipt;
use crate::id::Id;
use crate::local::{self, Entry, Knowledge};
use crate::outcome::Panel;
use crate::rules::Rules;
use crate::{Charge, Outage, Outcome, Rows};

/// When a caller that an outage refuses is told to try again.
const RETRY: Wait = Wait::For(Millis(1000));

/// A charge that its server did not answer.
pub struct Stranded<'a> {
    /// Its place in the call.
    pub index: usize,
    pub charge: Charge<'a>,
    pub entry: Arc<Entry>,
    /// Whether the server is to be told of it later.
    pub owed: bool,
}

/// Charges all of `stranded` or none, and tells `panel`.
pub fn decide(stranded: &[Stranded<'_>], receipt: Receipt<'_>, panel: &mut Panel) -> Vec<Booking> {
    let own_id = matches!(receipt, Receipt::Own).then(Id::random);
    let id = match receipt {
        Receipt::Given(id) => Some(id),
        _ => own_id.as_deref(),
    };
    let mut parts: Vec<_> = stranded
        .iter()
        .map(|it| (it, it.charge.engine.rules()))
        .collect();
    // Locks are taken in one order.
    parts.sort_by_key(|(it, _)| Arc::as_ptr(&it.entry));
    let mut locks: Vec<_> = parts.iter().map(|(it, _)| it.entry.lock()).collect();
    let now = local::now();

    let mut hear = |place: usize, commit| {
        let (part, rules) = &parts[place];
        part.decide(&mut locks[place], rules.as_deref(), id, commit, now)
    };
    let rehearsals: Vec<_> = match parts.len() {
        1 => Vec::new(),
        count => (0..count).map(|place| hear(place, false)).collect(),
    };
    let refused = rehearsals.iter().any(|outcome| !outcome.allowed());
    for (place, (part, _)) in parts.iter().enumerate() {
        let mut outcome = match rehearsals.get(place) {
            Some(rehearsal) if refused && rehearsal.allowed() => rehearsal.clone(),
            // A refusal is committed too: it may earn a ban.
            _ => hear(place, true),
        };
        outcome.degraded = true;
        panel.hear(part.index, outcome);
    }

    let Some(id) = own_id.filter(|_| !panel.refused()) else {
        return Vec::new();
    };
    let booking = |it: &Stranded<'_>| {
        let mut booking = Booking::on_server(it.index, &it.charge, &it.entry, &id);
        booking.on_server = false;
        booking
    };
    stranded.iter().map(booking).collect()
}

impl Stranded<'_> {
    fn decide(
        &self,
        known: &mut Knowledge,
        rules: Option<&Rules>,
        id: Option<&[u8]>,
        commit: bool,
        now: Time,
    ) -> Outcome {
        let engine = self.charge.engine;
        let Some(rules) = rules.filter(|rules| rules.outage != Outage::Deny) else {
            return blanket(engine.terms.outage == Some(Outage::Allow));
        };
        let waved = rules.outage == Outage::Allow;
        let request = Request {
            cost: Some(self.charge.cost),
            mode: if waved { Mode::Force } else { Mode::Fit },
            id,
            ..Request::new(When::At(now))
        };
        let stand = rules.stand();
        let offline = known.offline(stand, now);
        let mut outcome = if commit {
            offline.charge(stand.policy, &request, self.owed)
        } else {
            offline.rehearse(stand.policy, &request)
        };
        if known.has_debt() {
            // If the agenda is full, the key's next call repays.
            engine.table.enlist(&self.entry, known);
        }
        if waved && !outcome.allowed() {
            outcome.decision.allowed = true;
            outcome.decision.wait = Wait::NONE;
            outcome.reason = Reason::Mode;
        }
        outcome
    }
}

/// The answer that no rule has a part in.
fn blanket(allowed: bool) -> Outcome {
    let decision = Decision {
        allowed,
        wait: if allowed { Wait::NONE } else { RETRY },
        ..Decision::CLOSED
    };
    Outcome::new(decision, Reason::Mode, Rows::new())
}
