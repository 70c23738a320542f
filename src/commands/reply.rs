//! Decisions as replies.

use redis_rl_core::{Decision, Row, Verdict};

use crate::server::Ctx;

#[inline]
fn integers(ctx: Ctx<'_>, decision: Decision) {
    for integer in decision.to_integers() {
        ctx.reply_integer(integer);
    }
}

#[inline]
pub fn decision(ctx: Ctx<'_>, decision: Decision) {
    ctx.reply_array(6);
    integers(ctx, decision);
}

/// `rows` is empty without `DETAIL`.
pub fn verdict(ctx: Ctx<'_>, verdict: &Verdict, rows: &[Row]) {
    ctx.reply_array(8 + usize::from(!rows.is_empty()));
    integers(ctx, verdict.decision);
    number(ctx, verdict.position as u64);
    ctx.reply_text(verdict.reason.name());
    if !rows.is_empty() {
        ctx.reply_array(rows.len());
    }
    for row in rows {
        ctx.reply_array(8);
        integers(ctx, row.decision);
        number(ctx, row.limit);
        number(ctx, row.period.0);
    }
}

pub fn number(ctx: Ctx<'_>, number: u64) {
    ctx.reply_integer(number.cast_signed());
}

/// One entry of a map.
pub fn field(ctx: Ctx<'_>, name: &str, value: u64) {
    ctx.reply_text(name);
    number(ctx, value);
}
