//! Several rules and policies in one call: all are charged, or none.

mod hearing;
mod verdict;

use hearing::{Hearing, Line, Party, Stance};
use smallvec::SmallVec;

use crate::change::{AccountEdit, Edits};
use crate::{Change, Mode, Policy, Request, Row, Rule, State, Unfit, Units, Verdict};

/// What a key is checked against.
#[derive(Clone, Copy, Debug)]
pub enum Limit<'a> {
    Rule(&'a Rule),
    Policy { name: &'a [u8], policy: &'a Policy },
}

/// One key of a call. Its `cost` and `queued` stand in for the request's.
#[derive(Clone, Copy, Debug)]
pub struct Target<'s, 'a> {
    pub state: &'s State,
    pub limit: Limit<'a>,
    pub cost: Option<Units>,
    pub queued: Units,
}

/// How a call counts in one target's statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Allowed,
    Denied,
    Shadowed,
    Banned,
}

/// A call's answer, and what committing it takes.
#[derive(Debug)]
pub struct Ruling<'a> {
    pub verdict: Verdict,
    /// One for each rule, if detail was asked for.
    pub rows: Vec<Row>,
    /// One for each target. A target has no tally if it had room but another refused.
    pub effects: SmallVec<[(Option<Change<'a>>, Option<Tally>); 2]>,
}

/// Decides `request` for all of `targets`, which are distinct keys.
///
/// # Panics
/// If there are no targets.
#[inline]
pub fn decide_all<'a>(
    targets: &[Target<'_, 'a>],
    request: &Request<'a>,
    detail: bool,
) -> Result<Ruling<'a>, Unfit> {
    assert!(!targets.is_empty(), "a call needs a rule");
    let mut hearing = Hearing::default();
    for target in targets {
        hearing.hear(target, request)?;
    }

    let refused = hearing.parties.iter().any(Party::refuses);
    let forced = request.mode == Mode::Force;
    let goes_ahead = !refused || forced && !hearing.parties.iter().any(|p| p.refuses() && p.barred);
    for party in &hearing.parties {
        if goes_ahead && (!party.objects() || forced && !party.barred) {
            continue;
        }
        // Its rules are not charged after all, so they report their usage as it stands.
        for line in &mut hearing.lines[party.lines.clone()] {
            if !std::mem::take(&mut line.outcome.edit).is_empty() && (detail || forced) {
                line.peek = true;
                line.decide(request);
            }
        }
    }

    let mut ruling = Ruling {
        verdict: match request.mode {
            Mode::Settle => hearing.settlement(),
            _ if refused && goes_ahead => hearing.forced_refusal(),
            _ if refused => hearing.refusal(Party::refuses),
            _ => hearing.admission(),
        },
        rows: if detail { hearing.rows() } else { Vec::new() },
        effects: SmallVec::new(),
    };
    let counted = !request.peek && request.mode != Mode::Settle;
    for (target, party) in targets.iter().zip(&hearing.parties) {
        let lines = &mut hearing.lines[party.lines.clone()];
        let change = if request.peek {
            None
        } else {
            change(target, party, lines)?
        };
        let tally = match party.stance {
            _ if party.objects() && party.shadow => Some(Tally::Shadowed),
            Stance::Banned { .. } => Some(Tally::Banned),
            Stance::NoRoom | Stance::Shut => Some(Tally::Denied),
            Stance::HasRoom | Stance::Waved => (!refused).then_some(Tally::Allowed),
        };
        ruling.effects.push((change, tally.filter(|_| counted)));
    }
    Ok(ruling)
}

/// Takes the edits that are left in `lines`.
fn change<'a>(
    target: &Target<'_, 'a>,
    party: &Party,
    lines: &mut [Line<'_, 'a>],
) -> Result<Option<Change<'a>>, Unfit> {
    let mut edits = lines
        .iter_mut()
        .map(|line| std::mem::take(&mut line.outcome.edit));
    match target.limit {
        Limit::Rule(rule) => {
            let edit = edits.find(|edit| !edit.is_empty());
            let edits = edit.map_or(Edits::None, |edit| Edits::Plain(rule.algorithm(), edit));
            Ok(target.state.change(party.clock, edits))
        }
        Limit::Policy { name, policy } => {
            let signatures = policy.rules().iter().map(|part| part.signature);
            let edit = AccountEdit {
                policy: name.into(),
                ban: party.penalty.map(|penalty| party.clock.now + penalty),
                meters: signatures
                    .zip(edits)
                    .filter(|(_, edit)| !edit.is_empty())
                    .collect(),
            };
            target.state.change_account(party.clock, edit)
        }
    }
}
