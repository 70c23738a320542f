//! All that a limiter knows about one key, and the next step of a call on it.

use parking_lot::{Mutex, MutexGuard};
use redis_rl_core::{Decision, Millis, Policy, Reason, Row, Span, Time, Units, Wait};
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::mirror::Sighting;
use super::offline::{Debt, Offline, Stand};
use super::stock::{self, Draw, Leftover, Stock};
use super::tab::Tab;
use crate::id::Id;
use crate::{Outcome, Rows};

/// How long an answer that charged nothing is repeated without asking again.
const MEMORY: Span = Span::from_millis(250);

pub struct Entry {
    pub key: SmallVec<[u8; 40]>,
    knowledge: Mutex<Knowledge>,
    /// A job has ended.
    pub synced: Notify,
}

impl Entry {
    pub fn new(key: &[u8]) -> Self {
        Self {
            key: SmallVec::from_slice(key),
            knowledge: Mutex::default(),
            synced: Notify::new(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge.lock()
    }
}

/// An exchange with the server on behalf of a key, of which one runs at a time.
#[derive(Clone, Copy)]
pub enum Job {
    Fetch(Units),
    Report,
    Repay,
}

/// Units that a call has taken locally, and gives back if another of its limits refuses.
pub enum Hold {
    Nothing,
    Stock(Draw),
    Tab(Units),
}

pub enum Step {
    Decided(Outcome, Hold),
    /// Wait for the key's job, and try again.
    Wait,
    AskServer,
}

/// An answer that the server would give again: a denial, or a pass that charged nothing.
struct Standing {
    outcome: Outcome,
    cost: Units,
    heard: Time,
    ends: Time,
}

#[derive(Default)]
pub struct Knowledge {
    sighting: Option<Sighting>,
    standing: Option<Box<Standing>>,
    stock: Option<Box<Stock>>,
    tab: Option<Box<Tab>>,
    offline: Option<Box<Offline>>,
    /// The last exchange succeeded. Until one has, the server decides each call, and so a fault
    /// that a job met reaches a caller.
    pub trusted: bool,
    /// A job is running.
    pub busy: bool,
    pub(super) listed: bool,
}

impl Knowledge {
    /// Notes the rows of a reply to a command that left at `asked`.
    pub fn learn(&mut self, rows: Rows, asked: Time, heard: Time) {
        self.trusted = true;
        if self
            .sighting
            .as_ref()
            .is_some_and(|last| asked < last.asked)
        {
            return;
        }
        self.sighting = Some(Sighting {
            rows,
            asked,
            heard,
            ban: Time::ZERO,
        });
        self.standing = None;
        if let Some(tab) = &mut self.tab {
            tab.forget_mirror();
        }
        self.offline.take_if(|offline| offline.debt.is_zero());
    }

    /// Notes what the server made of a call of `cost`, after `learn`.
    pub fn remember(&mut self, outcome: &Outcome, cost: Units, repeat: bool) {
        let Some(sighting) = &mut self.sighting else {
            return;
        };
        let lasts = match (outcome.allowed(), outcome.reason, outcome.decision.wait) {
            (true, Reason::Mode | Reason::Shadow, _) | (false, _, Wait::Never) => MEMORY,
            (true, ..) => return,
            (false, _, Wait::For(wait)) => wait.into(),
        };
        if outcome.reason == Reason::Banned {
            sighting.ban = sighting.heard + lasts;
        }
        let closed = !outcome.allowed() && outcome.reason != Reason::Limit;
        if let (true, Some(stock)) = (closed, &mut self.stock) {
            stock.lapse_all();
        }
        if repeat {
            self.standing = Some(Box::new(Standing {
                outcome: outcome.clone(),
                cost,
                heard: sighting.heard,
                ends: sighting.asked + lasts.min(MEMORY),
            }));
        }
    }

    /// The remembered answer, if it holds for `cost`.
    pub fn recall(&self, cost: Units, now: Time) -> Option<Step> {
        let standing = self.standing.as_ref().filter(|it| now < it.ends)?;
        // A larger call waits at least as long, unless it can never fit.
        let fits_once = cost <= standing.outcome.decision.limit;
        (cost == standing.cost || cost > standing.cost && fits_once).then(|| {
            let outcome = standing.outcome.clone().aged(elapsed(standing.heard, now));
            Step::Decided(outcome, Hold::Nothing)
        })
    }

    /// Notes a call that prefetch mode leaves to the server.
    pub fn note_demand(&mut self, cost: Units, now: Time) {
        self.stock.get_or_insert_default().note_demand(cost, now);
    }

    /// What [`spend`](Self::spend) comes to for a lone charge while stock is ample. It is the
    /// common case, and spares copying the outcome through a [`Step`].
    #[inline(always)]
    pub fn spend_ample(&mut self, cost: Units, now: Time) -> Option<Outcome> {
        let (Some(sighting), Some(stock), None) = (&self.sighting, &mut self.stock, &self.offline)
        else {
            return None;
        };
        let left = stock.left(now);
        if !(1..=left).contains(&cost)
            || !self.busy
                && stock
                    .shortfall(cost, left, sighting.remaining(), now)
                    .is_some()
        {
            return None;
        }
        stock.spend(cost, now, |_| {});
        Some(from_stock(sighting, cost, left - cost, now))
    }

    /// Prefetch mode's step, and the job that it calls for.
    pub fn spend(&mut self, cost: Units, now: Time) -> (Step, Option<Job>) {
        let (Some(sighting), Some(stock)) = (&self.sighting, &mut self.stock) else {
            return (Step::AskServer, None);
        };
        let left = stock.left(now);
        let may_fetch = self.trusted && !self.busy;
        let shortfall = may_fetch.then(|| stock.shortfall(cost, left, sighting.remaining(), now));
        let fetch = shortfall.flatten().map(Job::Fetch);
        if left >= cost {
            let mut draw = Draw::new();
            stock.spend(cost, now, |part| draw.push(part));
            let hold = Hold::Stock(draw);
            let outcome = from_stock(sighting, cost, left - cost, now);
            let standing = self.standing.as_ref().is_some_and(|it| now < it.ends);
            return (Step::Decided(outcome, hold), fetch.filter(|_| !standing));
        }
        match self.recall(cost, now) {
            Some(step) => (step, None),
            None if self.busy || fetch.is_some() => (Step::Wait, fetch),
            None => (Step::AskServer, None),
        }
    }

    /// Report mode's step, and the job that it calls for. Only the server's denials are given
    /// out, since a mirror cannot tell how long the wait is.
    pub fn run_up(
        &mut self,
        policy: &Policy,
        allowance: Units,
        cost: Units,
        now: Time,
    ) -> (Step, Option<Job>) {
        let Some(sighting) = self.sighting.as_ref().filter(|_| self.trusted) else {
            return (Step::AskServer, None);
        };
        let tab = self.tab.get_or_insert_default();
        let admitted = (tab.total() + cost <= allowance)
            .then(|| tab.admit(sighting, policy, cost, now))
            .flatten();
        let report = (!self.busy && tab.unreported > 0).then_some(Job::Report);
        match admitted {
            Some(outcome) => {
                let hold = Hold::Tab(if outcome.charged() { cost } else { 0 });
                let due = tab.unreported >= allowance / 2;
                (Step::Decided(outcome, hold), report.filter(|_| due))
            }
            None if self.busy || report.is_some() => (Step::Wait, report),
            None => (Step::AskServer, None),
        }
    }

    /// Ends a hold: the call was admitted, or it was not.
    pub fn resolve(&mut self, hold: &Hold, admitted: bool) {
        match (hold, &mut self.stock, &mut self.tab) {
            (Hold::Stock(draw), Some(stock), _) if !admitted => stock.put_back(draw),
            (Hold::Tab(units), _, Some(tab)) => {
                tab.held -= units;
                if admitted {
                    tab.unreported += units;
                } else {
                    tab.forget_mirror();
                }
            }
            _ => {}
        }
    }

    /// Adds a batch that was asked for at `asked`, and may not be spent after `ends`.
    pub fn stock_up(&mut self, id: Id, granted: Units, asked: Time, ends: Time) {
        let lapses = ends.min(asked + stock::LIFE);
        self.stock.get_or_insert_default().add(id, granted, lapses);
    }

    /// Removes the batches that have lapsed, or `all`.
    pub fn leftovers(&mut self, all: bool, now: Time) -> Vec<Leftover> {
        let now = if all { Time::MAX } else { now };
        let stock = self.stock.as_mut();
        stock.map_or_else(Vec::new, |stock| stock.remove_lapsed(now))
    }

    pub fn has_unreported(&self) -> bool {
        self.tab.as_ref().is_some_and(|tab| tab.unreported > 0)
    }

    /// The units of a report that starts now.
    pub fn begin_report(&mut self) -> Units {
        let tab = self.tab.get_or_insert_default();
        tab.reporting = std::mem::take(&mut tab.unreported);
        tab.reporting
    }

    pub fn end_report(&mut self) {
        self.tab.get_or_insert_default().reporting = 0;
    }

    /// The key's state in an outage, which takes over what report mode has not reported.
    pub fn offline(&mut self, stand: Stand<'_>, now: Time) -> &mut Offline {
        self.trusted = false;
        let begin = || Box::new(Offline::begin(self.sighting.as_ref(), stand));
        let offline = self.offline.get_or_insert_with(begin);
        if let Some(tab) = &mut self.tab {
            offline.inherit(stand.policy, std::mem::take(&mut tab.unreported), true, now);
        }
        offline
    }

    pub fn in_outage(&mut self) -> Option<&mut Offline> {
        self.offline.as_deref_mut()
    }

    pub fn has_debt(&self) -> bool {
        self.offline.as_ref().is_some_and(|it| !it.debt.is_zero())
    }

    /// Lets go of a debt of which nothing counts any more, so that a long outage piles none up.
    pub fn age_debt(&mut self, policy: &Policy, now: Time) {
        if let Some(offline) = &mut self.offline
            && offline.still_counting(policy, now).is_zero()
        {
            offline.debt = Debt::default();
        }
    }

    /// Takes the debt that still counts, and forgets the rest.
    pub fn take_debt(&mut self, policy: &Policy, now: Time) -> Debt {
        self.offline.as_mut().map_or_else(Debt::default, |offline| {
            let debt = offline.still_counting(policy, now);
            offline.debt = Debt::default();
            debt
        })
    }

    /// Whether the server is owed nothing, and nothing is under way.
    pub fn is_square(&self) -> bool {
        !self.busy
            && !self.has_debt()
            && self.stock.as_ref().is_none_or(|stock| stock.is_empty())
            && self.tab.as_ref().is_none_or(|tab| tab.total() == 0)
    }
}

/// Rounded down, so that a wait which it shortens stays long enough.
fn elapsed(since: Time, now: Time) -> Millis {
    Millis((now - since).micros() / 1000)
}

/// The answer to a call that was served from stock. The server counts what is `left` as used.
#[inline(always)]
fn from_stock(sighting: &Sighting, cost: Units, left: Units, now: Time) -> Outcome {
    let elapsed = elapsed(sighting.heard, now);
    let own = |row: &Row| Row {
        decision: Decision {
            allowed: true,
            limit: row.decision.limit,
            remaining: row.decision.limit.min(row.decision.remaining + left),
            wait: Wait::NONE,
            reset: Millis(row.decision.reset.0.saturating_sub(elapsed.0)),
            granted: cost,
        },
        ..*row
    };
    if let [only] = &sighting.rows[..] {
        let row = own(only);
        return Outcome::new(row.decision, Reason::Ok, Rows::from_buf([row]));
    }
    let rows: Rows = sighting.rows.iter().map(own).collect();
    let decisions = rows.iter().map(|row| row.decision);
    let tightest = decisions.min_by_key(|decision| decision.remaining);
    Outcome::new(tightest.expect("a reply has a row"), Reason::Ok, rows)
}
