//! `RL.EACH`: one parse, one clock reading and one replicated command for many keys.

use redis_rl_core::grammar::{self, Batch, Named};
use redis_rl_core::{Algorithm, BadInput, Decision};

use super::args::{AT, COST, DECIDING, DETAIL, RULE};
use super::decide::{self, Subject};
use super::store::Store;
use super::{Error, reply};
use crate::server::{Arg, Call, Command, Ctx, Keys, Spec};
use crate::tables::policies;

pub struct Each;

impl Command for Each {
    const SPEC: Spec = Spec {
        name: c"rl.each",
        summary: c"Decides one rule for many keys, in order and independently.",
        complexity: c"O(K) for K keys",
        flags: "write",
        categories: "write slow ratelimit",
        keys: Keys::Counted,
        args: &[
            Arg::integer(c"numkeys"),
            Arg::KEY.repeated(),
            RULE,
            COST,
            AT,
            DETAIL,
        ],
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let ctx = call.ctx;
        let Batch {
            keys,
            rule,
            options,
        } = &grammar::batch(call.args)?;
        let policies = policies::table(ctx.held);
        let subject = Subject::new(call.names[1], rule, options.cost, &policies)?;
        if subject.uses(Algorithm::Lease) {
            return Err(
                BadInput::new("LEASE does not go with RL.EACH; use RL.ACQUIRE or RL.ALL").into(),
            );
        }
        if subject.uses(Algorithm::Leaky) && !options.detail {
            let message = "LEAKY needs DETAIL, or its wait would be lost, as in \
                           RL.EACH 2 a b LEAKY 10 1s DETAIL";
            return Err(BadInput::new(message).into());
        }

        let mut store = Store::new(ctx, options.at);
        let request = store.request(options);
        ctx.reply_array(*keys);
        for (&name, key) in call.names[1..=*keys].iter().zip(&call.args[1..]) {
            let open = decide::open(ctx, name, false);
            let decision = match rule {
                Named::Rule(rule) => decide::one(&mut store, open, rule, &request)
                    .inspect(|decision| decide::count(ctx, key, rule, &request, decision)),
                Named::Policy(_) => decide::several_in_one_key(
                    &mut store,
                    open,
                    &subject.for_key(name),
                    &request,
                    false,
                )
                .map(|(verdict, _)| verdict.decision),
            };
            answer(ctx, decision, options.detail);
        }
        Ok(())
    }

    fn keys(args: &[&[u8]]) -> Vec<usize> {
        (1..=grammar::batch(args).map_or(0, |batch| batch.keys)).collect()
    }
}

#[inline(always)]
fn answer(ctx: Ctx<'_>, decision: Result<Decision, Error>, detail: bool) {
    match decision {
        Ok(decision) if detail => reply::decision(ctx, decision),
        Ok(decision) => ctx.reply_integer(decision.allowed.into()),
        Err(error) => error.reply(ctx),
    }
}
