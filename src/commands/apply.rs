//! `RL.APPLY`: the internal command that carries changes to replicas, the AOF and other shards.
//!
//! It reads no clock and no rule. Slot migration and `redis-cli --pipe` send it as ordinary clients,
//! so it checks its payload like any other input.

use redis_rl_core::Open;
use redis_rl_core::encoding::{self, Record};
use redis_rl_core::grammar::Words;

use super::args::DECIDING;
use super::{Error, store};
use crate::server::{Access, Arg, Call, Command, Ctx, Key, Keys, Name, Spec, dispose};
use crate::tables::waiters;

pub struct Apply;

impl Command for Apply {
    const SPEC: Spec = Spec {
        name: c"rl.apply",
        summary: c"Internal: applies changes that the module has replicated.",
        complexity: c"O(N) for a payload of N bytes",
        flags: "write deny-oom",
        categories: "write slow dangerous",
        arity: -3,
        keys: Keys::AllButFirst,
        args: &[Arg::text(c"payload"), Arg::KEY.repeated()],
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let payload = Words::new(call.args, "RL.APPLY payload key...").word("payload")?;
        let keys = &call.names[1..];
        let records = encoding::decode_records(payload, keys.len())?;
        // A key of the wrong type does not stop the others, here or further down the chain.
        let (mut applied, mut result) = (false, Ok(()));
        for (&name, record) in keys.iter().zip(records) {
            match apply(call.ctx, name, record) {
                Ok(()) => applied = true,
                error => result = error,
            }
        }
        if applied {
            call.ctx.replicate_verbatim();
        }
        result.map(|()| call.ctx.reply_status(c"OK"))
    }
}

fn apply<'c>(ctx: Ctx<'c>, name: Name<'c>, record: Record<'_>) -> Result<(), Error> {
    let mut key = Key::open(ctx, name, Access::Write);
    match record {
        Record::Change { change, expires } => {
            let committed = Open::new(key.value()?).commit(&change)?;
            store::finish(ctx, &mut key, &change, committed, |_| expires);
        }
        Record::Whole(state) => {
            if let Some(value) = key.value()? {
                let old = std::mem::replace(value, state.into());
                let allocations = old.allocations();
                dispose(old, allocations);
                waiters::wake(ctx, ctx.db(), name.bytes());
            } else {
                key.set_value(state.into());
            }
            key.mark_modified();
        }
    }
    Ok(())
}
