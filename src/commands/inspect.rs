//! `RL.INFO`, `RL.STATS`, `RL.TOP`, and the fields of `INFO rl`.

use redis_rl_core::grammar::Words;
use redis_rl_core::{AccountSummary, Algorithm, Holdings, MeterSummary, Tally, Time};

use super::args::POLICY;
use super::{Error, reply};
use crate::server::{Access, Arg, Call, Command, Ctx, Key, Keys, Spec};
use crate::tables::policies::{self, Known};
use crate::tables::{stats, waiters};

const DEFAULT_TOP: u64 = 10;

/// Each Cluster shard counts its own calls.
const COUNTERS: Spec = Spec {
    name: c"",
    summary: c"",
    complexity: c"O(1)",
    flags: "readonly",
    categories: "read slow",
    tips: Some(c"nondeterministic_output"),
    arity: -1,
    keys: Keys::None,
    args: &[],
};

fn name_of(algorithm: Algorithm) -> String {
    algorithm.keyword().to_lowercase()
}

pub struct Info;

impl Command for Info {
    const SPEC: Spec = Spec {
        name: c"rl.info",
        summary: c"Returns what a limiter key held at its last change.",
        complexity: c"O(N) for the N leases listed, at most 1,000 a rule",
        categories: "read slow ratelimit",
        tips: None,
        arity: -2,
        keys: Keys::First,
        args: &[Arg::KEY],
        ..COUNTERS
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let mut words = Words::new(call.args, "RL.INFO key");
        words.word("key")?;
        words.end()?;
        let ctx = call.ctx;
        let mut key = Key::open(ctx, call.names[0], Access::Read);
        let Some(stored) = key.value()? else {
            ctx.reply_null();
            return Ok(());
        };
        let state = stored.state();
        let summary = state.summary();
        match &summary.holdings {
            Holdings::Plain(meter) => {
                reply_meter(ctx, meter, 3);
                reply::field(ctx, "ban", 0);
            }
            Holdings::Policies(accounts) => {
                ctx.reply_map(5);
                ctx.reply_text("algorithm");
                ctx.reply_text("policy");
                ctx.reply_text("policies");
                ctx.reply_map(accounts.len());
                accounts
                    .iter()
                    .for_each(|account| reply_account(ctx, account));
                reply_ban(ctx, accounts.iter().filter_map(|account| account.ban).max());
            }
        }
        reply::field(ctx, "updated", summary.updated.micros() / 1000);
        reply::field(ctx, "ends", summary.ends.millis());
        Ok(())
    }
}

fn reply_ban(ctx: Ctx<'_>, ends: Option<Time>) {
    reply::field(ctx, "ban", ends.map_or(0, Time::millis));
}

/// Begins a map of a meter's fields, with room for `more`.
fn reply_meter(ctx: Ctx<'_>, meter: &MeterSummary<'_>, more: usize) {
    ctx.reply_map(5 + more);
    ctx.reply_text("algorithm");
    ctx.reply_text(name_of(meter.algorithm));
    reply::field(ctx, "usage", meter.usage);
    reply::field(ctx, "entries", meter.entries as u64);
    reply::field(ctx, "receipts", meter.receipts as u64);
    ctx.reply_text("leases");
    ctx.reply_array(meter.leases.len());
    for lease in &meter.leases {
        ctx.reply_array(3);
        ctx.reply_text(lease.id);
        reply::number(ctx, lease.amount);
        reply::number(ctx, lease.ends.millis());
    }
}

fn reply_account(ctx: Ctx<'_>, account: &AccountSummary<'_>) {
    ctx.reply_text(account.policy);
    ctx.reply_map(2);
    reply_ban(ctx, account.ban);
    ctx.reply_text("rules");
    ctx.reply_array(account.rules.len());
    for (period, meter) in &account.rules {
        reply_meter(ctx, meter, 1);
        ctx.reply_text("period");
        match period {
            Some(period) => ctx.reply_text(period.to_string()),
            None => ctx.reply_null(),
        }
    }
}

pub struct Stats;

impl Command for Stats {
    const SPEC: Spec = Spec {
        name: c"rl.stats",
        summary: c"Returns how many calls a policy, or each policy, allowed, denied, shadowed and banned.",
        complexity: c"O(log P) for one of P policies, O(P) for all",
        args: &[POLICY.optional()],
        ..COUNTERS
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let mut words = Words::new(call.args, "RL.STATS [policy]");
        let name = (!words.is_empty())
            .then(|| words.name("policy"))
            .transpose()?;
        words.end()?;
        let policies = policies::table(call.ctx.held);
        if let Some(name) = name {
            reply_tallies(call.ctx, policies.find(name)?);
            return Ok(());
        }
        call.ctx.reply_map(policies.entries().len());
        for (name, known) in policies.entries() {
            call.ctx.reply_text(name);
            reply_tallies(call.ctx, known);
        }
        Ok(())
    }
}

fn reply_tallies(ctx: Ctx<'_>, known: &Known) {
    ctx.reply_map(4);
    reply::field(ctx, "allowed", known.tally(Tally::Allowed));
    reply::field(ctx, "denied", known.tally(Tally::Denied));
    reply::field(ctx, "shadowed", known.tally(Tally::Shadowed));
    reply::field(ctx, "banned", known.tally(Tally::Banned));
}

pub struct Top;

impl Command for Top {
    /// For administrators, because it shows key names whatever the user's key patterns.
    const SPEC: Spec = Spec {
        name: c"rl.top",
        summary:
            c"Returns the keys denied most in the last minute or two, with approximate counts.",
        flags: "readonly admin",
        categories: "admin slow dangerous",
        args: &[Arg::integer(c"count").optional()],
        ..COUNTERS
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let mut words = Words::new(call.args, "RL.TOP [count]");
        let count = if words.is_empty() {
            DEFAULT_TOP
        } else {
            words.number("count", 0, u32::MAX.into())?
        };
        words.end()?;
        let top = stats::top(call.ctx.held).borrow();
        let most = top.most(count as usize);
        call.ctx.reply_array(most.len());
        for (key, denials) in most {
            call.ctx.reply_array(2);
            call.ctx.reply_text(key);
            reply::number(call.ctx, denials);
        }
        Ok(())
    }
}

/// The server puts `rl_` before each name.
pub fn info_fields(ctx: Ctx<'_>) -> Vec<(String, u64)> {
    let decisions = Algorithm::ALL.into_iter().flat_map(|algorithm| {
        [("allowed", true), ("denied", false)].map(|(word, allowed)| {
            (
                format!("{}_{word}", name_of(algorithm)),
                stats::decisions(ctx.held, algorithm, allowed),
            )
        })
    });
    let others = [
        ("errors", stats::errors(ctx.held)),
        ("waiters", waiters::count(ctx.held) as u64),
        ("policies", policies::count(ctx.held) as u64),
        ("keys_evictable", ctx.evicts().into()),
    ];
    decisions
        .chain(others.map(|(name, value)| (name.into(), value)))
        .collect()
}
