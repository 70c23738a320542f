//! The parts that commands' documentation shares.

use crate::server::{Arg, Keys, Spec};

/// A command that decides. None is `deny-oom`: limiting must go on when memory is full.
pub const DECIDING: Spec = Spec {
    name: c"",
    summary: c"",
    complexity: c"O(1), or O(log N) with N receipts in the key",
    flags: "write fast",
    categories: "write fast ratelimit",
    tips: None,
    arity: -2,
    keys: Keys::First,
    args: &[],
};

pub const LIMIT: Arg = Arg::integer(c"limit");
pub const PERIOD: Arg = Arg::text(c"period");
pub const TTL: Arg = Arg::text(c"ttl");
pub const POLICY: Arg = Arg::text(c"policy");
pub const CAPACITY: Arg = Arg::integer(c"capacity").after(c"CAPACITY").optional();
pub const PRECISION: Arg = Arg::text(c"duration").after(c"PRECISION").optional();
pub const ALIGN: Arg = Arg::text(c"zone-or-moment").after(c"ALIGN").optional();
pub const COST: Arg = Arg::integer(c"cost").after(c"COST").optional();
pub const AT: Arg = Arg::integer(c"unix-ms").after(c"AT").optional();
pub const ID: Arg = Arg::text(c"id").after(c"ID");
pub const DETAIL: Arg = Arg::word(c"DETAIL").optional();
pub const PARTIAL: Arg = Arg::word(c"PARTIAL");
pub const FORCE: Arg = Arg::word(c"FORCE");
pub const SETTLE: Arg = Arg::text(c"id").after(c"SETTLE");
pub const MODE: Arg = Arg::one_of(c"mode", &[PARTIAL, FORCE, SETTLE]).optional();

const RULES: [Arg; 6] = [
    Arg::block(c"token", &[LIMIT, PERIOD, CAPACITY]).after(c"TOKEN"),
    Arg::block(c"leaky", &[LIMIT, PERIOD, CAPACITY]).after(c"LEAKY"),
    Arg::block(c"slide", &[LIMIT, PERIOD, PRECISION]).after(c"SLIDE"),
    Arg::block(c"fixed", &[LIMIT, PERIOD, ALIGN]).after(c"FIXED"),
    Arg::block(c"lease", &[LIMIT, TTL]).after(c"LEASE"),
    POLICY.after(c"POLICY"),
];
pub const RULE: Arg = Arg::one_of(c"rule", &RULES);
/// A rule that is not a policy.
pub const PLAIN_RULE: Arg = Arg::one_of(c"rule", RULES.split_at(5).0);
