//! `RL.ALL`, `RL.PEEK` and `RL.CHECK`.

use redis_rl_core::Request;
use redis_rl_core::grammar::{self, Named, Several};
use smallvec::SmallVec;

use super::args::{AT, COST, DECIDING, DETAIL, FORCE, ID, MODE, POLICY, RULE, SETTLE};
use super::decide::{self, Subject};
use super::store::Store;
use super::{Error, reply};
use crate::server::{Arg, Call, Command, Keys, Spec};
use crate::tables::policies;

const MORE: Arg = Arg::block(c"more", &[Arg::KEY, RULE, COST])
    .after(c"AND")
    .optional()
    .repeated();
const SEVERAL: Spec = Spec {
    complexity: c"O(R log N) for R rules with N entries, receipts or leases each",
    ..DECIDING
};

fn run(call: &Call<'_>, peek: bool) -> Result<(), Error> {
    let Several { clauses, options } = &grammar::several(call.args, peek)?;
    let policies = policies::table(call.ctx.held);
    let mut subjects = SmallVec::<[_; 4]>::new();
    for clause in clauses {
        subjects.push(Subject::new(
            call.names[clause.key_index],
            &clause.rule,
            clause.cost,
            &policies,
        )?);
    }
    let mut store = Store::new(call.ctx, options.at);
    let request = Request {
        peek,
        ..store.request(options)
    };
    let (verdict, rows) = decide::several(&mut store, &subjects, &request, options.detail)
        .map_err(|error| error.naming(call.ctx, subjects.iter().map(Subject::wants)))?;
    reply::verdict(call.ctx, &verdict, &rows);
    Ok(())
}

/// A call that does not parse touches no key.
fn keys(args: &[&[u8]], peek: bool) -> Vec<usize> {
    let call = grammar::several(args, peek).unwrap_or_default();
    call.clauses.iter().map(|clause| clause.key_index).collect()
}

pub struct All;

impl Command for All {
    const SPEC: Spec = {
        const MODE: Arg = Arg::one_of(c"mode", &[FORCE, SETTLE]).optional();
        Spec {
            name: c"rl.all",
            summary: c"Charges several rules, all or none, and names the one that binds.",
            keys: Keys::Found,
            args: &[Arg::KEY, RULE, COST, MORE, AT, ID.optional(), MODE, DETAIL],
            ..SEVERAL
        }
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        run(call, false)
    }

    fn keys(args: &[&[u8]]) -> Vec<usize> {
        keys(args, false)
    }
}

pub struct Peek;

impl Command for Peek {
    const SPEC: Spec = Spec {
        name: c"rl.peek",
        summary: c"Answers what RL.ALL would decide, and charges nothing.",
        flags: "readonly fast",
        categories: "read fast ratelimit",
        keys: Keys::Found,
        args: &[Arg::KEY, RULE, COST, MORE, AT, DETAIL],
        ..SEVERAL
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        run(call, true)
    }

    fn keys(args: &[&[u8]]) -> Vec<usize> {
        keys(args, true)
    }
}

pub struct Check;

impl Command for Check {
    const SPEC: Spec = Spec {
        name: c"rl.check",
        summary: c"Charges a key under the rules of a named policy.",
        args: &[Arg::KEY, POLICY, COST, AT, ID.optional(), MODE, DETAIL],
        ..SEVERAL
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let (ctx, name) = (call.ctx, call.names[0]);
        let (policy, options) = &grammar::check(call.args)?;
        let (policies, rule) = (policies::table(ctx.held), Named::Policy(policy));
        let subject = Subject::new(name, &rule, options.cost, &policies)?;
        let mut store = Store::new(ctx, options.at);
        let request = store.request(options);
        let key = decide::open(ctx, name, false);
        let (verdict, rows) =
            decide::several_in_one_key(&mut store, key, &subject, &request, options.detail)
                .map_err(|error| error.naming(ctx, [subject.wants()]))?;
        reply::verdict(ctx, &verdict, &rows);
        Ok(())
    }
}
