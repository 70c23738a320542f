//! `RL.POLICY` and `RL.BAN`.

use redis_rl_core::grammar::{self, Words};
use redis_rl_core::{BadInput, PolicyMode};

use super::args::{AT, COST, DECIDING, PLAIN_RULE, POLICY};
use super::store::Store;
use super::{Error, decide};
use crate::server::{Access, Arg, Call, Command, Key, Keys, Spec};
use crate::tables::policies;

pub const CONTAINER: Spec = Spec {
    name: c"rl.policy",
    summary: c"Manages policies: named lists of rules that change for every caller at once.",
    complexity: c"Depends on the subcommand.",
    flags: "",
    categories: "slow",
    tips: None,
    arity: -2,
    keys: Keys::None,
    args: &[],
};

const READING: Spec = Spec {
    complexity: c"O(log P) with P policies in the server",
    flags: "readonly",
    categories: "read slow ratelimit",
    args: &[NAME],
    ..CONTAINER
};

/// Not in `@write`, so that the right to write data does not bring the kill switch with it. Each
/// Cluster shard has its own policies, which the tips tell clients.
const CHANGING: Spec = Spec {
    flags: "write admin",
    categories: "admin slow dangerous",
    tips: Some(c"request_policy:all_shards response_policy:all_succeeded"),
    ..READING
};

const NAME: Arg = Arg::text(c"name");

/// The policy's name, in a command that takes nothing else.
fn only_name<'a>(args: &[&'a [u8]], form: &'static str) -> Result<&'a [u8], BadInput> {
    let mut words = Words::new(args, form);
    let name = words.name("name")?;
    words.end().map(|()| name)
}

pub struct Set;

impl Command for Set {
    const WORDS: usize = 2;
    const SPEC: Spec = {
        const MORE: Arg = Arg::block(c"more", &[PLAIN_RULE, COST])
            .after(c"AND")
            .optional()
            .repeated();
        const PENALTY: Arg = Arg::text(c"duration").after(c"PENALTY").optional();
        Spec {
            name: c"set",
            summary: c"Creates a policy or replaces its rules, keeping its mode and keys' usage.",
            args: &[NAME, PLAIN_RULE, COST, MORE, PENALTY],
            ..CHANGING
        }
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let name = Words::new(call.args, grammar::POLICY_FORM).name("name")?;
        policies::set(call.ctx.held, name, grammar::policy(&call.args[1..])?)?;
        call.ctx.replicate_verbatim();
        call.ctx.reply_status(c"OK");
        Ok(())
    }
}

pub struct SetMode;

impl Command for SetMode {
    const WORDS: usize = 2;
    const SPEC: Spec = {
        const MODES: [Arg; 4] = [
            Arg::word(c"ENFORCE"),
            Arg::word(c"SHADOW"),
            Arg::word(c"ALLOW"),
            Arg::word(c"DENY"),
        ];
        Spec {
            name: c"mode",
            summary: c"Switches a policy to enforce, count in the shadow, allow all or deny all.",
            args: &[NAME, Arg::one_of(c"mode", &MODES)],
            ..CHANGING
        }
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let mut words = Words::new(
            call.args,
            "RL.POLICY MODE name enforce | shadow | allow | deny",
        );
        let (name, mode) = (words.name("name")?, words.word("mode")?);
        let unknown = || words.error(format_args!("mode {} is not known", BadInput::quote(mode)));
        let mode = PolicyMode::from_name(mode).ok_or_else(unknown)?;
        words.end()?;
        policies::set_mode(call.ctx.held, name, mode)?;
        call.ctx.replicate_verbatim();
        call.ctx.reply_status(c"OK");
        Ok(())
    }
}

pub struct Del;

impl Command for Del {
    const WORDS: usize = 2;
    const SPEC: Spec = Spec {
        name: c"del",
        summary: c"Deletes a policy.",
        ..CHANGING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let removed = policies::remove(call.ctx.held, only_name(call.args, "RL.POLICY DEL name")?);
        if removed {
            call.ctx.replicate_verbatim();
        }
        call.ctx.reply_integer(removed.into());
        Ok(())
    }
}

pub struct Get;

impl Command for Get {
    const WORDS: usize = 2;
    const SPEC: Spec = Spec {
        name: c"get",
        summary: c"Returns a policy's rules and mode.",
        ..READING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let policies = policies::table(call.ctx.held);
        let policy = &policies
            .find(only_name(call.args, "RL.POLICY GET name")?)?
            .policy;
        call.ctx.reply_map(2);
        for text in ["rules", &policy.to_string(), "mode", policy.mode.name()] {
            call.ctx.reply_text(text);
        }
        Ok(())
    }
}

pub struct List;

impl Command for List {
    const WORDS: usize = 2;
    const SPEC: Spec = Spec {
        name: c"list",
        summary: c"Returns the names of all policies, sorted.",
        complexity: c"O(P) with P policies in the server",
        args: &[],
        ..READING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        Words::new(call.args, "RL.POLICY LIST").end()?;
        let policies = policies::table(call.ctx.held);
        call.ctx.reply_array(policies.iter().len());
        policies
            .iter()
            .for_each(|(name, _)| call.ctx.reply_text(name));
        Ok(())
    }
}

pub struct Help;

impl Command for Help {
    const WORDS: usize = 2;
    const SPEC: Spec = Spec {
        name: c"help",
        summary: c"Returns help on the subcommands.",
        complexity: c"O(1)",
        flags: "allow-loading allow-stale",
        categories: "slow ratelimit",
        args: &[],
        ..READING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let lines = [
            c"RL.POLICY <subcommand> [<arg> ...]. Subcommands are:",
            c"SET <name> <rule> [COST <n>] [AND <rule> [COST <n>]]... [PENALTY <duration>]",
            c"    Create a policy or replace its rules, as in SET login SLIDE 5 15m PENALTY 30m.",
            c"    A rule is TOKEN|LEAKY <limit> <period> [CAPACITY <n>], SLIDE <limit> <period>",
            c"    [PRECISION <duration>], FIXED <limit> <period> [ALIGN <where>] or LEASE <limit> <ttl>.",
            c"MODE <name> ENFORCE|SHADOW|ALLOW|DENY",
            c"    Apply the rules, only count, let everything pass, or refuse everything.",
            c"GET <name>",
            c"    Return the policy's rules and mode.",
            c"LIST",
            c"    Return the names of all policies.",
            c"DEL <name>",
            c"    Delete the policy.",
            c"HELP",
            c"    Print this help.",
        ];
        call.ctx.reply_array(lines.len());
        lines
            .into_iter()
            .for_each(|line| call.ctx.reply_status(line));
        Ok(())
    }
}

pub struct Ban;

impl Command for Ban {
    const SPEC: Spec = Spec {
        name: c"rl.ban",
        summary: c"Bans a key under a policy for a time; 0s lifts a ban.",
        complexity: READING.complexity,
        categories: "write fast",
        args: &[Arg::KEY, POLICY, Arg::text(c"duration"), AT],
        ..DECIDING
    };

    fn run(call: &Call<'_>) -> Result<(), Error> {
        let grammar::Timed {
            what: (policy, length),
            at,
        } = grammar::ban(call.args)?;
        policies::table(call.ctx.held).find(policy)?;
        let mut store = Store::new(call.ctx, at);
        let when = store.when();
        let key = Key::open(call.ctx, call.names[0], Access::Write);
        decide::update(&mut store, key, |state| {
            Ok(((), state.ban(policy, length, when)?))
        })?;
        call.ctx.reply_status(c"OK");
        Ok(())
    }
}
