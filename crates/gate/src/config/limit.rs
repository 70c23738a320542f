//! A `[[limit]]` of gate.toml.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use redis_rl_client::{Limit, Mode, Outage};
use redis_rl_core::{Algorithm, MAX_RULES, Rule};

use super::section::{Mistake, Section};
use crate::key::{Digest, Name, Template};
use crate::scope::Scope;

pub const SETTINGS: &[&str] = &[
    "key", "rule", "policy", "name", "method", "host", "path", "mode", "outage", "assume",
    "max_keys",
];
const MAX_KEYS: u32 = 100_000;

pub struct LimitConfig {
    pub name: Name,
    /// How all its keys begin. No other limit's begin so.
    pub stem: String,
    pub scope: Scope,
    pub key: Template,
    pub counting: Counting,
}

/// All that a limiter is made from.
#[derive(Clone, PartialEq)]
pub struct Counting {
    pub limit: Limit,
    pub mode: Mode,
    pub outage: Outage,
    /// Stands in for a policy that the server has not yet shown.
    pub assume: Option<Rule>,
    pub max_keys: u32,
}

pub fn read_all(top: &Section, prefix: &Name) -> Result<Vec<LimitConfig>, Mistake> {
    let mut limits = Vec::new();
    for section in top.sections("limit")? {
        if limits.len() == MAX_RULES {
            return Err(section.mistake("limit", format_args!("a file has at most {MAX_RULES}")));
        }
        limits.push(read(&section, prefix, &limits)?);
    }
    if limits.is_empty() {
        let example = "[[limit]], and below it key = \"{ip}\" and rule = \"FIXED 5 1h\"";
        return Err(top.missing("limit", example));
    }
    Ok(limits)
}

fn read(section: &Section, prefix: &Name, earlier: &[LimitConfig]) -> Result<LimitConfig, Mistake> {
    if let Some(stranger) = section.stranger(SETTINGS) {
        let advice = if super::SETTINGS.contains(&stranger) {
            "this belongs above the first [[limit]]".to_owned()
        } else if ["limit", "rate", "period", "window", "burst", "algorithm"].contains(&stranger) {
            "this goes into the rule, as in rule = \"TOKEN 100 1m CAPACITY 20\"".to_owned()
        } else {
            format!("unknown; a [[limit]] has {}", SETTINGS.join(", "))
        };
        return Err(section.mistake(stranger, advice));
    }
    let key = section.get("key")?;
    let key = key.ok_or_else(|| section.missing("key", "key = \"{ip}\""))?;
    let scope = Scope {
        methods: patterns(section, "method")?,
        hosts: patterns(section, "host")?,
        paths: patterns(section, "path")?,
    };

    // A key holds one algorithm, so each has keys of its own.
    let assume = section.get_with("assume", rule)?;
    let given = (
        section.get_with("rule", rule)?,
        section.get_with("policy", policy)?,
    );
    let (kind, detail, limit) = match given {
        (Some(_), None) if assume.is_some() => {
            return Err(section.mistake("assume", "this goes with a policy only; leave it out"));
        }
        (Some(rule), None) => {
            let kind = rule.algorithm().keyword().to_ascii_lowercase();
            (kind, rule.period().to_string(), rule.into())
        }
        (None, Some(policy)) => ("policy".to_owned(), policy.to_string(), policy),
        (None, None) => {
            return Err(section.missing("rule", "rule = \"FIXED 100 1m\" or policy = \"web\""));
        }
        (Some(_), Some(_)) => {
            return Err(section.mistake("policy", "a limit has a rule or a policy, not both"));
        }
    };

    let is_free = |name: &Name| earlier.iter().all(|other| other.name != *name);
    let name = match section.get("name")? {
        Some(name) if is_free(&name) => name,
        Some(_) => return Err(section.mistake("name", "another limit has this name")),
        // Neither the limit's number nor its place in the file goes in, so usage outlasts both.
        None => Digest::of(format!("{scope}{key} {kind} {detail}")).name(is_free),
    };
    Ok(LimitConfig {
        stem: format!("{prefix}:{name}:{kind}"),
        name,
        scope,
        key,
        counting: Counting {
            limit,
            mode: section.get("mode")?.unwrap_or_default(),
            outage: section.get("outage")?.unwrap_or_default(),
            assume,
            max_keys: (section.get_with("max_keys", super::count)?).unwrap_or(MAX_KEYS),
        },
    })
}

fn patterns<T>(section: &Section, setting: &str) -> Result<BTreeSet<T>, Mistake>
where
    T: Ord + FromStr<Err: fmt::Display>,
{
    if section.list_length(setting) == Some(0) {
        return Err(section.mistake(setting, "[] matches nothing; leave it out to match all"));
    }
    section.list(setting, str::parse)
}

fn rule(text: &str) -> Result<Rule, String> {
    let has = |wanted| (text.split_whitespace()).any(|word| word.eq_ignore_ascii_case(wanted));
    match text.parse::<Rule>() {
        Ok(rule) if rule.algorithm() != Algorithm::Lease => Ok(rule),
        Ok(_) => Err(
            "the gate does not learn when a request ends, so it cannot hold a LEASE; \
                      write a rate, as in \"TOKEN 100 1s\""
                .to_owned(),
        ),
        Err(_) if has("POLICY") => Err("for a policy, write policy = \"its-name\"".to_owned()),
        Err(_) if has("AND") => Err("give each rule a [[limit]] of its own".to_owned()),
        Err(error) => Err(format!("{error} (a whole rule: \"FIXED 100 1m\")")),
    }
}

fn policy(name: &str) -> Result<Limit, &'static str> {
    if name.parse::<Rule>().is_ok() {
        return Err("this is a rule, so write rule = \"...\"");
    }
    Limit::policy(name).map_err(|_| "write the name that RL.POLICY SET was given")
}

impl fmt::Display for LimitConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            stem,
            scope,
            key,
            counting,
        } = self;
        write!(
            f,
            "limit {name}: {scope}{} by {key}, mode {}, outage {}, keys {stem}*",
            counting.limit, counting.mode, counting.outage
        )
    }
}
