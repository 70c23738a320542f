//! `CL.THROTTLE`: redis-cell's command, on the token bucket.

use redis_rl_core::grammar::{self, Options};
use redis_rl_core::{Decision, Millis, Open, Request, Rule, State, Time, Unfit, Wait};

use super::args::DECIDING;
use super::store::Store;
use super::{Error, decide};
use crate::server::{Access, Arg, Call, Command, Key, Name, Spec};

/// Unix nanoseconds in 2001. A smaller number is somebody's counter, not one of redis-cell's times.
const EARLIEST_NANOS: u64 = 1_000_000_000_000_000_000;

pub struct Throttle;

impl Command for Throttle {
    const SPEC: Spec = Spec {
        name: c"cl.throttle",
        summary: c"Charges a token bucket, with the arguments and the reply of redis-cell.",
        complexity: c"O(1)",
        args: &[
            Arg::KEY,
            Arg::integer(c"max_burst"),
            Arg::integer(c"count"),
            Arg::integer(c"seconds"),
            Arg::integer(c"quantity").optional(),
        ],
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let grammar::Throttle { rule, cost, mode } = &grammar::throttle(call.args)?;
        let mut store = Store::new(call.ctx, None);
        let request = Request {
            cost: Some(*cost),
            mode: *mode,
            ..store.request(&Options::default())
        };
        let key = decide::open(call.ctx, call.names[0], false);
        let decision = match decide::one(&mut store, key, rule, &request) {
            Err(Error::Unfit(Unfit::WrongType)) => {
                take_over(&mut store, call.names[0], rule, &request)
            }
            decided => decided,
        }?;
        decide::count(call.ctx, call.args[0], rule, &request, &decision);

        let seconds = |millis: Millis| millis.0.div_ceil(1000).cast_signed();
        let retry_after = match decision.wait {
            Wait::For(wait) if !decision.allowed => seconds(wait),
            _ => -1,
        };
        call.ctx.reply_array(5);
        for integer in [
            (!decision.allowed).into(),
            decision.limit.cast_signed(),
            decision.remaining.cast_signed(),
            retry_after,
            seconds(decision.reset),
        ] {
            call.ctx.reply_integer(integer);
        }
        Ok(())
    }
}

/// Decides on a string that redis-cell left, which holds the time when its bucket is full again.
/// The first change turns it into a bucket of ours.
#[cold]
fn take_over<'c>(
    store: &mut Store<'c>,
    name: Name<'c>,
    rule: &Rule,
    request: &Request<'_>,
) -> Result<Decision, Error> {
    let mut key = Key::open(store.ctx, name, Access::Write);
    let nanos = key.string().and_then(|text| {
        str::from_utf8(text.get(..20).unwrap_or(text))
            .ok()?
            .parse()
            .ok()
    });
    let nanos: u64 = nanos
        .filter(|nanos| (EARLIEST_NANOS..10 * EARLIEST_NANOS).contains(nanos))
        .ok_or(Unfit::WrongType)?;
    let drained = Time::from_micros(nanos.div_ceil(1000));
    let open = Open::unsaved(State::draining(rule, drained, request.when));
    let (decision, change) = open.state().decide(rule, request)?;
    if let Some(change) = &change {
        let committed = open.commit(change)?;
        store.ctx.replicate_delete(name);
        store.record(&mut key, change, committed);
    }
    Ok(decision)
}
