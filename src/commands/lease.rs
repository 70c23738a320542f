//! `RL.ACQUIRE` and `RL.RELEASE`, and the serving of clients that wait for a lease.

use std::time::{Duration, Instant};

use redis_rl_core::grammar::{self, Options, Single};
use redis_rl_core::{Decision, Millis, Request, Rule, Wait};

use super::args::{AT, COST, DECIDING, ID, LIMIT, TTL};
use super::store::Store;
use super::{Error, decide, reply};
use crate::server::{Access, Arg, Blocked, Call, Command, Ctx, Key, Name, Spec};
use crate::tables::stats;
use crate::tables::waiters::{self, Place, Waiter};

/// How often a queue is looked at while its key cannot be written: writes are paused, or its slot
/// is moving.
const WHILE_UNWRITABLE: Duration = Duration::from_millis(3);
/// Steps that the timer takes before it lets other clients in.
const STEPS_AT_ONCE: usize = 100;

const LEASES: Spec = Spec {
    complexity: c"O(log N) with N leases in the key",
    ..DECIDING
};

/// Not inlined: waiting is not the hot path, and needs it three times.
#[inline(never)]
fn decide<'c>(
    store: &mut Store<'c>,
    key: Name<'c>,
    rule: &Rule,
    request: &Request<'_>,
) -> Result<Decision, Error> {
    let key = decide::open(store.ctx, key, request.peek);
    decide::one(store, key, rule, request)
}

pub struct Acquire;

impl Command for Acquire {
    const SPEC: Spec = {
        const BLOCK: Arg = Arg::text(c"duration").after(c"BLOCK").optional();
        Spec {
            name: c"rl.acquire",
            summary:
                c"Takes or renews a lease on some of a key's slots, and can wait its turn for them.",
            args: &[Arg::KEY, LIMIT, TTL, ID, COST, AT, BLOCK],
            ..LEASES
        }
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let Single { rule, options } = grammar::acquire(call.args)?;
        let (ctx, key) = (call.ctx, call.args[0]);
        let mut store = Store::new(ctx, options.at);
        let request = Request {
            queued: waiters::wanted(ctx, key),
            ..store.request(&options)
        };
        let decision = decide(&mut store, call.names[0], &rule, &request)
            .map_err(|error| error.naming(ctx, [(call.names[0], Some(rule.algorithm()))]))?;
        if let (false, Wait::For(wait), Some(id)) = (decision.allowed, decision.wait, options.id)
            && !options.block.is_zero()
            && ctx.may_block()
        {
            let now = Instant::now();
            let waiter = Waiter {
                client: Blocked::new(ctx, key),
                rule,
                id: id.into(),
                cost: options.cost.unwrap_or(1),
                deadline: now + options.block.into(),
            };
            waiters::join(ctx, key, waiter, now + wait.into());
        } else {
            decide::count(ctx, key, &rule, &request, &decision);
            reply::decision(ctx, decision);
        }
        Ok(())
    }
}

pub struct Release;

impl Command for Release {
    const SPEC: Spec = Spec {
        name: c"rl.release",
        summary: c"Frees the slots that an id holds.",
        args: &[Arg::KEY, Arg::text(c"id"), AT],
        ..LEASES
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let parsed = grammar::release(call.args)?;
        let mut store = Store::new(call.ctx, parsed.at);
        let when = store.when();
        let key = Key::open(call.ctx, call.names[0], Access::Write);
        let released = decide::update(&mut store, key, |state| {
            let change = state.release(parsed.what, when)?;
            Ok((change.is_some(), change))
        })?;
        call.ctx.reply_integer(released.into());
        Ok(())
    }
}

/// The timer's work: gives each queue whose time has come its turn.
pub fn serve_due(ctx: Ctx<'_>) {
    waiters::on_timer(ctx, || {
        for _ in 0..STEPS_AT_ONCE {
            let now = Instant::now();
            let Some(place) = waiters::due(ctx.held, now) else {
                break;
            };
            ctx.with_name(place.0, &place.1, |key| step(ctx, &place, key, now));
        }
    });
}

/// Answers one waiter, if one can be answered; the queue then stays due. Otherwise puts it off.
fn step<'c>(ctx: Ctx<'c>, place: &Place, key: Name<'c>, now: Instant) {
    let Some(first) = waiters::first(ctx.held, place) else {
        return;
    };
    let retry = if ctx.may_write(key) {
        let mut store = Store::in_timer(ctx);
        let request = Request {
            id: Some(&first.id),
            ..request_of(&first, &store)
        };
        match decide(&mut store, key, &first.rule, &request) {
            Ok(Decision {
                allowed: false,
                wait: Wait::For(wait),
                ..
            }) => wait.into(),
            answer => {
                waiters::leave(ctx, first.client);
                return first
                    .client
                    .answer(ctx, |ctx| conclude(ctx, place, &first, answer));
            }
        }
    } else {
        WHILE_UNWRITABLE
    };
    match waiters::overdue(ctx.held, place, now).and_then(|client| waiters::leave(ctx, client)) {
        Some((_, waiter)) => {
            let denial = denial(ctx, key, &waiter);
            waiter
                .client
                .answer(ctx, |ctx| conclude(ctx, place, &waiter, denial));
        }
        None => waiters::retry_at(ctx, place, Instant::now() + retry),
    }
}

/// `CLIENT UNBLOCK` ends a wait as its deadline does.
pub fn interrupt(ctx: Ctx<'_>, client: Blocked) {
    if let Some((place, waiter)) = waiters::leave(ctx, client) {
        let denial = ctx.with_name(place.0, &place.1, |key| denial(ctx, key, &waiter));
        conclude(ctx, &place, &waiter, denial);
    }
}

fn request_of(waiter: &Waiter, store: &Store<'_>) -> Request<'static> {
    Request {
        cost: Some(waiter.cost),
        ..store.request(&Options::default())
    }
}

/// The answer to a waiter that has left its queue empty-handed. There may be room for it, if the
/// key could not be written.
fn denial<'c>(ctx: Ctx<'c>, key: Name<'c>, waiter: &Waiter) -> Result<Decision, Error> {
    let mut store = Store::new(ctx, None);
    let queued = waiters::wanted(ctx, key.bytes());
    let request = Request {
        queued,
        peek: true,
        ..request_of(waiter, &store)
    };
    let decision = decide(&mut store, key, &waiter.rule, &request)?;
    Ok(Decision {
        allowed: false,
        wait: decision.wait.max(Wait::For(Millis(1))),
        ..decision
    })
}

fn conclude(ctx: Ctx<'_>, place: &Place, waiter: &Waiter, answer: Result<Decision, Error>) {
    match answer {
        Ok(decision) => {
            stats::count_answer(
                ctx.held,
                &place.1,
                waiter.rule.algorithm(),
                decision.allowed,
            );
            reply::decision(ctx, decision);
        }
        Err(error) => error.reply(ctx),
    }
}
