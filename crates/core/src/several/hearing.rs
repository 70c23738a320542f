//! The first step with several rules: each is decided as if it stood alone.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Limit, Target};
use crate::clock::Clock;
use crate::meter::{self, Meter};
use crate::modes::Outcome;
use crate::state::check_id;
use crate::{Decision, Mode, PolicyMode, Request, Rule, Span, Time, Unfit, Units};

/// One rule of the call. Its `cost`, `queued` and `peek` stand in for the request's.
pub struct Line<'s, 'a> {
    pub rule: &'a Rule,
    meter: Option<&'s Meter>,
    cost: Option<Units>,
    queued: Units,
    pub peek: bool,
    pub clock: Clock,
    pub outcome: Outcome<'a>,
}

impl<'a> Line<'_, 'a> {
    #[inline(never)]
    pub fn decide(&mut self, request: &Request<'a>) {
        let request = Request {
            cost: self.cost,
            queued: self.queued,
            peek: self.peek,
            ..*request
        };
        self.outcome = meter::decide(self.meter, self.rule, &request, self.clock);
    }

    /// How many more calls like this one have room.
    pub fn calls_left(&self) -> Units {
        let remaining = self.outcome.decision.remaining;
        remaining
            .checked_div(self.cost.unwrap_or(1))
            .unwrap_or(Units::MAX)
    }
}

/// Where one target stands, before the others are heard.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stance {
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
pub struct Party {
    pub lines: Range<usize>,
    pub clock: Clock,
    pub stance: Stance,
    pub shadow: bool,
    /// The ban that this call earns.
    pub penalty: Option<Span>,
    /// Whether even `FORCE` may not charge it.
    pub barred: bool,
}

impl Party {
    pub fn objects(&self) -> bool {
        !matches!(self.stance, Stance::HasRoom | Stance::Waved)
    }

    pub fn refuses(&self) -> bool {
        self.objects() && !self.shadow
    }
}

#[derive(Default)]
pub struct Hearing<'s, 'a> {
    pub lines: SmallVec<[Line<'s, 'a>; 4]>,
    pub parties: SmallVec<[Party; 4]>,
}

impl<'s, 'a> Hearing<'s, 'a> {
    /// Decides each of the target's rules on its own.
    pub fn hear(&mut self, target: &Target<'s, 'a>, request: &Request<'a>) -> Result<(), Unfit> {
        let clock = target.state.clock.advance(request.when);
        let settles = request.mode == Mode::Settle;
        let first = self.lines.len();
        let (mut fixed_stance, mut shadow, mut penalty) = (None, false, None);
        let mut add = |rule, meter, cost, peek| {
            let (queued, outcome) = (target.queued, Outcome::new(Decision::CLOSED, None));
            self.lines.push(Line {
                rule,
                meter,
                cost,
                queued,
                peek,
                clock,
                outcome,
            });
        };
        match target.limit {
            Limit::Rule(rule) => {
                check_id(rule, request)?;
                add(
                    rule,
                    target.state.meter(rule.algorithm())?,
                    target.cost,
                    request.peek,
                );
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
                    check_id(part.rule(), request)?;
                    if request.mode == Mode::Partial && part.own_cost().is_some() {
                        return Err(Unfit::PartialWithOwnCost);
                    }
                    let meter = account.and_then(|account| account.meter(&part.signature));
                    add(
                        part.rule(),
                        meter,
                        part.cost_of(target.cost, request.mode),
                        peek,
                    );
                }
            }
        }

        let lines = &mut self.lines[first..];
        lines.iter_mut().for_each(|line| line.decide(request));
        if request.mode == Mode::Partial {
            share_partial(lines, request);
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
}

/// Under `PARTIAL` every rule charges what the tightest one grants.
fn share_partial<'a>(lines: &mut [Line<'_, 'a>], request: &Request<'a>) {
    let granting = |line: &Line<'_, '_>| line.outcome.decision.granted > 0;
    let grants = lines
        .iter()
        .filter(|line| granting(line))
        .map(|l| l.outcome.decision.granted);
    let Some(least) = grants.min() else { return };
    for line in lines.iter_mut().filter(|line| granting(line)) {
        line.cost = Some(least);
        if line.outcome.decision.granted > least {
            line.decide(request);
        }
    }
}
