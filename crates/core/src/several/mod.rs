//! Several rules and policies in one call: all are charged, or none.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use crate::change::{AccountEdit, Edits};
use crate::clock::Clock;
use crate::meter::{self, Meter};
use crate::modes::Outcome;
use crate::state::check_id;
use crate::{Change, Decision, Mode, Policy, PolicyMode, Reason, Request, Row, Rule, Span};
use crate::{State, Time, Unfit, Units, Verdict, Wait};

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

/// One rule of the call.
struct Line<'s, 'a> {
    rule: &'a Rule,
    meter: Option<&'s Meter>,
    request: Request<'a>,
    clock: Clock,
    outcome: Outcome<'a>,
}

impl Line<'_, '_> {
    fn decide_again(&mut self) {
        self.outcome = meter::decide(self.meter, self.rule, &self.request, self.clock);
    }

    /// How many more calls like this one have room.
    fn calls_left(&self) -> Units {
        self.outcome
            .decision
            .remaining
            .checked_div(self.request.units())
            .unwrap_or(Units::MAX)
    }
}

/// Where one target stands, before the others are heard.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stance {
    HasRoom,
    NoRoom,
    Banned {
        ends: Time,
    },
    /// Its policy is in allow mode.
    Waved,
    /// Its policy is in deny mode.
    Shut,
}

/// One target of the call.
struct Party {
    lines: Range<usize>,
    clock: Clock,
    stance: Stance,
    shadow: bool,
    /// The ban that this call earns.
    penalty: Option<Span>,
    /// Whether even `FORCE` may not charge it.
    barred: bool,
}

impl Party {
    fn objects(&self) -> bool {
        !matches!(self.stance, Stance::HasRoom | Stance::Waved)
    }

    fn refuses(&self) -> bool {
        self.objects() && !self.shadow
    }
}

struct Hearing<'s, 'a> {
    lines: SmallVec<[Line<'s, 'a>; 4]>,
    parties: SmallVec<[Party; 4]>,
}

/// Decides `request` for all of `targets`, which are distinct keys.
///
/// # Panics
/// If there are no targets.
pub fn decide_all<'a>(
    targets: &[Target<'_, 'a>],
    request: &Request<'a>,
    detail: bool,
) -> Result<Ruling<'a>, Unfit> {
    assert!(!targets.is_empty(), "a call needs a rule");
    let mut hearing = Hearing {
        lines: SmallVec::new(),
        parties: SmallVec::new(),
    };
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
                line.request.peek = true;
                line.decide_again();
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

impl<'s, 'a> Hearing<'s, 'a> {
    fn add_line(
        &mut self,
        rule: &'a Rule,
        meter: Option<&'s Meter>,
        request: Request<'a>,
        clock: Clock,
    ) {
        let outcome = meter::decide(meter, rule, &request, clock);
        self.lines.push(Line {
            rule,
            meter,
            request,
            clock,
            outcome,
        });
    }

    /// Decides each of the target's rules on its own.
    fn hear(&mut self, target: &Target<'s, 'a>, request: &Request<'a>) -> Result<(), Unfit> {
        let request = Request {
            cost: target.cost,
            queued: target.queued,
            ..*request
        };
        let clock = target.state.clock.advance(request.when);
        let settles = request.mode == Mode::Settle;
        let first = self.lines.len();
        let (mut fixed_stance, mut shadow, mut penalty) = (None, false, None);
        match target.limit {
            Limit::Rule(rule) => {
                check_id(rule, &request)?;
                self.add_line(rule, target.state.meter(rule.algorithm())?, request, clock);
            }
            Limit::Policy { name, policy } => {
                let account = target.state.account(name)?;
                let ban = account
                    .map(|account| account.ban)
                    .filter(|&ends| clock.now < ends);
                fixed_stance = match policy.mode {
                    _ if settles => None,
                    PolicyMode::Allow => Some(Stance::Waved),
                    PolicyMode::Deny => Some(Stance::Shut),
                    _ => ban.map(|ends| Stance::Banned { ends }),
                };
                shadow = policy.mode == PolicyMode::Shadow;
                penalty = policy.penalty().filter(|_| !shadow);
                let peek = request.peek || fixed_stance.is_some();
                for part in policy.rules() {
                    check_id(part.rule(), &request)?;
                    if request.mode == Mode::Partial && part.own_cost().is_some() {
                        return Err(Unfit::PartialWithOwnCost);
                    }
                    let meter = account.and_then(|account| account.meter(&part.signature));
                    let request = Request {
                        cost: part.cost_of(&request),
                        peek,
                        ..request
                    };
                    self.add_line(part.rule(), meter, request, clock);
                }
            }
        }

        let lines = &mut self.lines[first..];
        if request.mode == Mode::Partial {
            share_partial(lines);
        }
        let full = || {
            lines
                .iter()
                .filter(|line| !line.outcome.decision.allowed && !settles)
        };
        let stance = fixed_stance.unwrap_or(if full().next().is_some() {
            Stance::NoRoom
        } else {
            Stance::HasRoom
        });
        let barred = fixed_stance.is_some() || full().any(|line| line.rule.limit() == 0);
        self.parties.push(Party {
            lines: first..self.lines.len(),
            clock,
            stance,
            shadow,
            penalty: penalty.filter(|_| stance == Stance::NoRoom),
            barred,
        });
        Ok(())
    }

    fn decision(&self, index: usize) -> Decision {
        self.lines[index].outcome.decision
    }

    fn verdict(&self, index: usize, decision: Decision, reason: Reason) -> Verdict {
        let algorithm = self.lines[index].rule.algorithm();
        Verdict {
            decision,
            position: index + 1,
            algorithm,
            reason,
        }
    }

    /// The first rule that knew the id.
    fn settlement(&self) -> Verdict {
        match (0..self.lines.len()).find(|&index| self.decision(index).allowed) {
            Some(index) => self.verdict(index, self.decision(index), Reason::Ok),
            None => self.verdict(0, self.decision(0), Reason::Limit),
        }
    }

    /// The objection with the longest wait, among the parties that `heard` picks.
    fn refusal(&self, heard: impl Fn(&Party) -> bool) -> Verdict {
        let objections = self
            .parties
            .iter()
            .filter(|p| heard(p))
            .map(|p| self.objection(p));
        let longest = objections.min_by_key(|verdict| Reverse(verdict.decision.wait));
        longest.unwrap_or_else(|| self.verdict(0, self.decision(0), Reason::Limit))
    }

    /// The forced charge may have filled a rule that had room, and the wait has to cover that one too.
    fn forced_refusal(&self) -> Verdict {
        let mut verdict = self.refusal(Party::refuses);
        let enforced = self.parties.iter().filter(|party| !party.shadow);
        for line in enforced.flat_map(|party| &self.lines[party.lines.clone()]) {
            verdict.decision.wait = verdict
                .decision
                .wait
                .max(Wait::For(line.outcome.refills.millis()));
        }
        verdict
    }

    fn objection(&self, party: &Party) -> Verdict {
        let first = party.lines.start;
        let full = party
            .lines
            .clone()
            .filter(|&index| !self.decision(index).allowed);
        let longest = full.min_by_key(|&index| Reverse(self.decision(index).wait));
        let (index, closed_for, reason) = match party.stance {
            Stance::Shut => (first, Some(Wait::Never), Reason::Mode),
            Stance::Banned { ends } => (
                first,
                Some(Wait::For((ends - party.clock.now).millis())),
                Reason::Banned,
            ),
            _ => {
                let ban = party.penalty.map(|penalty| Wait::For(penalty.millis()));
                (longest.unwrap_or(first), ban, Reason::Limit)
            }
        };
        let mut decision = Decision {
            allowed: false,
            ..self.decision(index)
        };
        if let Some(closed_for) = closed_for {
            decision.wait = longest.map_or(closed_for, |i| self.decision(i).wait.max(closed_for));
            decision.remaining = 0;
        }
        self.verdict(index, decision, reason)
    }

    /// The answer when no party refuses.
    fn admission(&self) -> Verdict {
        let lines_of = |stance| {
            let parties = self
                .parties
                .iter()
                .filter(move |party| party.stance == stance);
            parties.flat_map(|party| party.lines.clone())
        };
        let tightest =
            |stance| lines_of(stance).min_by_key(|&index| self.lines[index].calls_left());
        let reason = if self.parties.iter().any(Party::objects) {
            Reason::Shadow
        } else if self
            .parties
            .iter()
            .any(|party| party.stance == Stance::Waved)
        {
            Reason::Mode
        } else if self.lines.iter().all(|line| line.outcome.repeat) {
            Reason::Repeat
        } else {
            Reason::Ok
        };
        let mut verdict = match tightest(Stance::HasRoom) {
            Some(index) => self.verdict(index, self.decision(index), reason),
            None if reason == Reason::Shadow => Verdict {
                reason,
                ..self.refusal(Party::objects)
            },
            None => {
                let index = tightest(Stance::Waved).unwrap_or(0);
                self.verdict(index, self.decision(index), reason)
            }
        };
        let holds = lines_of(Stance::HasRoom).map(|index| self.decision(index).wait);
        verdict.decision.wait = holds.max().unwrap_or(Wait::NONE);
        verdict.decision.allowed = true;
        verdict
    }

    fn rows(&self) -> Vec<Row> {
        let row = |line: &Line<'_, '_>| Row {
            decision: line.outcome.decision,
            limit: line.rule.limit(),
            period: line
                .rule
                .period_at(line.clock.wall_time(line.clock.now))
                .millis(),
        };
        self.lines.iter().map(row).collect()
    }
}

/// Under `PARTIAL` every rule charges what the tightest one grants.
fn share_partial(lines: &mut [Line<'_, '_>]) {
    let granting = |line: &Line<'_, '_>| line.outcome.decision.granted > 0;
    let grants = lines
        .iter()
        .filter(|line| granting(line))
        .map(|l| l.outcome.decision.granted);
    let Some(least) = grants.min() else { return };
    for line in lines.iter_mut().filter(|line| granting(line)) {
        line.request.cost = Some(least);
        if line.outcome.decision.granted > least {
            line.decide_again();
        }
    }
}
