//! `RL.TOKEN`, `RL.LEAKY`, `RL.SLIDE` and `RL.FIXED`.

use redis_rl_core::Algorithm;
use redis_rl_core::grammar::{self, Single};

use super::args::{ALIGN, AT, CAPACITY, COST, DECIDING, FORCE, ID, LIMIT, MODE, PARTIAL};
use super::args::{PERIOD, PRECISION, SETTLE};
use super::store::Store;
use super::{Error, decide, reply};
use crate::server::{Arg, Call, Command, Spec};

/// Inlined, so that each command is compiled for its own algorithm.
#[inline(always)]
fn run(algorithm: Algorithm, call: &Call<'_>) -> Result<(), Error> {
    let Single { rule, options } = &grammar::single(algorithm, call.args)?;
    let mut store = Store::new(call.ctx, options.at);
    let request = store.request(options);
    let key = decide::open(call.ctx, call.names[0], false);
    let decision = decide::one(&mut store, key, rule, &request)
        .map_err(|error| error.naming(call.ctx, [(call.names[0], Some(algorithm))]))?;
    decide::count(call.ctx, call.args[0], rule, &request, &decision);
    reply::decision(call.ctx, decision);
    Ok(())
}

const fn args(setting: Arg, mode: Arg) -> [Arg; 8] {
    [
        Arg::KEY,
        LIMIT,
        PERIOD,
        setting,
        COST,
        AT,
        ID.optional(),
        mode,
    ]
}

pub struct Token;

impl Command for Token {
    const SPEC: Spec = {
        const RESERVE: Arg = Arg::text(c"duration").after(c"RESERVE");
        const MODE: Arg = Arg::one_of(c"mode", &[PARTIAL, FORCE, SETTLE, RESERVE]).optional();
        Spec {
            name: c"rl.token",
            summary: c"Charges a token bucket: a steady rate, with bursts up to a capacity.",
            args: &args(CAPACITY, MODE),
            ..DECIDING
        }
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        run(Algorithm::Token, call)
    }
}

pub struct Leaky;

impl Command for Leaky {
    const SPEC: Spec = Spec {
        name: c"rl.leaky",
        summary:
            c"Joins a leaky bucket's queue, and says how long to wait for an evenly spaced start.",
        args: &args(CAPACITY, MODE),
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        run(Algorithm::Leaky, call)
    }
}

pub struct Slide;

impl Command for Slide {
    const SPEC: Spec = Spec {
        name: c"rl.slide",
        summary: c"Charges an exact sliding window: at most the limit in any span of one period.",
        complexity: c"O(log N) with N entries or receipts in the key",
        args: &args(PRECISION, MODE),
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        run(Algorithm::Slide, call)
    }
}

pub struct Fixed;

impl Command for Fixed {
    const SPEC: Spec = Spec {
        name: c"rl.fixed",
        summary: c"Charges a fixed window, which opens at its first charge or follows a calendar.",
        args: &args(ALIGN, MODE),
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        run(Algorithm::Fixed, call)
    }
}
