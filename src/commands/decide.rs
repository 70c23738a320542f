//! The two ways through keys that every command takes: one rule for one key, or several together.

use std::slice;

use redis_rl_core::grammar::Named;
use redis_rl_core::{Algorithm, Change, Decision, Limit, Mode, Open, Request, Row, Rule, State};
use redis_rl_core::{Ruling, Tally, Target, Units, Verdict, decide_all};
use smallvec::SmallVec;

use super::Error;
use super::store::Store;
use crate::server::{Access, Ctx, Key, Name};
use crate::tables::policies::{Known, Table};
use crate::tables::{stats, waiters};

#[inline(always)]
pub fn open<'c>(ctx: Ctx<'c>, name: Name<'c>, peek: bool) -> Key<'c> {
    Key::open(ctx, name, if peek { Access::Read } else { Access::Write })
}

/// Commits the change that `decide` makes of a key's state, if any.
#[inline(always)]
pub fn update<'c, 'a, T>(
    store: &mut Store<'c>,
    mut key: Key<'c>,
    decide: impl FnOnce(&State) -> Result<(T, Option<Change<'a>>), Error>,
) -> Result<T, Error> {
    let open = Open::new(key.value()?);
    let (answer, change) = decide(open.state())?;
    if let Some(change) = &change {
        store.check_memory(open.state(), change)?;
        let committed = open.commit(change)?;
        store.record(&mut key, change, committed);
    }
    Ok(answer)
}

#[inline(always)]
pub fn one<'c>(
    store: &mut Store<'c>,
    mut key: Key<'c>,
    rule: &Rule,
    request: &Request<'_>,
) -> Result<Decision, Error> {
    let in_place = match key.value()? {
        Some(stored) => stored.decide_in_place(rule, request),
        None => None,
    };
    let Some((decision, charge)) = in_place else {
        return one_unpacked(store, key, rule.clone(), *request);
    };
    if let Some(charge) = charge {
        store.record_charge(&mut key, charge);
    }
    Ok(decision)
}

/// It takes copies, so that the caller can keep its own in registers.
#[inline(never)]
fn one_unpacked<'c>(
    store: &mut Store<'c>,
    key: Key<'c>,
    rule: Rule,
    request: Request<'_>,
) -> Result<Decision, Error> {
    update(
        store,
        key,
        #[inline(always)]
        |state| Ok(state.decide(&rule, &request)?),
    )
}

/// Settling and giving back correct an earlier decision, and a peek makes none.
#[inline]
fn counts(request: &Request<'_>) -> bool {
    !request.peek && !matches!(request.mode, Mode::Settle | Mode::GiveBack)
}

/// Adds the answer to one rule to the statistics.
#[inline]
pub fn count(ctx: Ctx<'_>, key: &[u8], rule: &Rule, request: &Request<'_>, decision: &Decision) {
    if counts(request) {
        stats::count_answer(ctx.held, key, rule.algorithm(), decision.allowed);
    }
}

/// One key of a call with several rules.
#[derive(Clone, Copy)]
pub struct Subject<'c, 'a> {
    key: Name<'c>,
    limit: Limit<'a>,
    /// The policy's counters.
    known: Option<&'a Known>,
    cost: Option<Units>,
}

impl<'c, 'a> Subject<'c, 'a> {
    pub fn new(
        key: Name<'c>,
        rule: &'a Named<'a>,
        cost: Option<Units>,
        policies: &'a Table,
    ) -> Result<Self, Error> {
        let (limit, known) = match rule {
            Named::Rule(rule) => (Limit::Rule(rule), None),
            Named::Policy(name) => {
                let known = policies.find(name)?;
                (
                    Limit::Policy {
                        name,
                        policy: &known.policy,
                    },
                    Some(known),
                )
            }
        };
        Ok(Self {
            key,
            limit,
            known,
            cost,
        })
    }

    pub fn for_key(self, key: Name<'c>) -> Self {
        Self { key, ..self }
    }

    /// The key, and the algorithm that it must hold unless it is for a policy.
    pub fn wants(&self) -> (Name<'c>, Option<Algorithm>) {
        match self.limit {
            Limit::Rule(rule) => (self.key, Some(rule.algorithm())),
            Limit::Policy { .. } => (self.key, None),
        }
    }

    #[inline(always)]
    fn target<'s>(&self, ctx: Ctx<'_>, state: &'s State) -> Target<'s, 'a> {
        let queued = match self.limit {
            Limit::Rule(_) if self.uses(Algorithm::Lease) => waiters::wanted(ctx, self.key.bytes()),
            _ => 0,
        };
        Target {
            state,
            limit: self.limit,
            cost: self.cost,
            queued,
        }
    }

    #[inline(always)]
    fn count(&self, ctx: Ctx<'_>, tally: Option<Tally>) {
        let Some(tally) = tally else { return };
        self.known.inspect(|known| known.count(tally));
        // A shadow's refusals are listed too: that shows whom a new limit would hit.
        if tally != Tally::Allowed {
            stats::count_denied_key(ctx.held, self.key.bytes());
        }
    }

    pub fn uses(&self, algorithm: Algorithm) -> bool {
        match self.limit {
            Limit::Rule(rule) => rule.algorithm() == algorithm,
            Limit::Policy { policy, .. } => policy
                .rules()
                .iter()
                .any(|part| part.rule().algorithm() == algorithm),
        }
    }
}

type Few<T> = SmallVec<[T; 4]>;

/// Decides and commits all of `subjects`, whose keys differ, or none.
pub fn several<'c, 'a>(
    store: &mut Store<'c>,
    subjects: &[Subject<'c, 'a>],
    request: &Request<'a>,
    detail: bool,
) -> Result<(Verdict, Vec<Row>), Error> {
    let ctx = store.ctx;
    if let [subject] = subjects {
        return several_in_one_key(
            store,
            open(ctx, subject.key, request.peek),
            subject,
            request,
            detail,
        );
    }
    let mut keys: Few<_> = subjects
        .iter()
        .map(|s| open(ctx, s.key, request.peek))
        .collect();
    let mut opened = Few::new();
    for key in &mut keys {
        opened.push(Open::new(key.value()?));
    }
    let targets = subjects
        .iter()
        .zip(&opened)
        .map(|(subject, open)| subject.target(ctx, open.state()));
    let ruling = decide_all(&targets.collect::<Few<_>>(), request, detail)?;

    let changes = || ruling.effects.iter().map(|(change, _)| change.as_ref());
    for (open, change) in opened.iter().zip(changes()) {
        change.map_or(Ok(()), |change| store.check_memory(open.state(), change))?;
    }
    let mut commits = Few::new();
    for (open, change) in opened.drain(..).zip(changes()) {
        commits.push(change.map(|change| open.commit(change)).transpose()?);
    }
    drop(opened);
    for ((key, change), committed) in keys.iter_mut().zip(changes()).zip(&mut commits) {
        if let (Some(change), Some(committed)) = (change, committed.take()) {
            store.record(key, change, committed);
        }
    }

    count_ruling(ctx, subjects, request, &ruling);
    Ok((ruling.verdict, ruling.rows))
}

/// [`several`] for one key, which is spared the lists. Going through [`update`] would copy the ruling.
#[inline(never)]
pub fn several_in_one_key<'c, 'a>(
    store: &mut Store<'c>,
    mut key: Key<'c>,
    subject: &Subject<'c, 'a>,
    request: &Request<'a>,
    detail: bool,
) -> Result<(Verdict, Vec<Row>), Error> {
    let open = Open::new(key.value()?);
    let ruling = decide_all(&[subject.target(store.ctx, open.state())], request, detail)?;
    if let [(Some(change), _)] = &ruling.effects[..] {
        store.check_memory(open.state(), change)?;
        let committed = open.commit(change)?;
        store.record(&mut key, change, committed);
    }
    count_ruling(store.ctx, slice::from_ref(subject), request, &ruling);
    Ok((ruling.verdict, ruling.rows))
}

#[inline(always)]
fn count_ruling(
    ctx: Ctx<'_>,
    subjects: &[Subject<'_, '_>],
    request: &Request<'_>,
    ruling: &Ruling<'_>,
) {
    if counts(request) {
        stats::count_decision(
            ctx.held,
            ruling.verdict.algorithm,
            ruling.verdict.decision.allowed,
        );
    }
    for (subject, &(_, tally)) in subjects.iter().zip(&ruling.effects) {
        subject.count(ctx, tally);
    }
}
