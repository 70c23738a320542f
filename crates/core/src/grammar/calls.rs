//! The form of each command.

use std::str::FromStr;

use smallvec::SmallVec;

use super::clause::{Clause, Named, Options};
use super::keyword::Keywords;
use super::words::{Words, digits};
use crate::rule::Settings;
use crate::{Algorithm, BadInput, Mode, Period, Policy, Rule, Span, Time, Units};
use crate::{MAX_KEYS, MAX_RULES, MAX_UNITS};

const COST_AT: Keywords = Keywords::COST.union(Keywords::AT);
const OPTIONS: Keywords = COST_AT
    .union(Keywords::ID)
    .union(Keywords::MODES)
    .difference(Keywords::RESERVE);

macro_rules! with_options {
    ($start:literal, $end:literal) => {
        concat!(
            $start,
            " [COST n] [AT ms] [ID id] [PARTIAL | FORCE | SETTLE id",
            $end
        )
    };
}

/// One rule for the key in the first argument.
pub struct Single<'a> {
    pub rule: Rule,
    pub options: Options<'a>,
}

/// `RL.TOKEN`, `RL.LEAKY`, `RL.SLIDE` and `RL.FIXED`.
#[inline(always)]
pub fn single<'a>(algorithm: Algorithm, args: &[&'a [u8]]) -> Result<Single<'a>, BadInput> {
    let (form, allowed) = match algorithm {
        Algorithm::Token => (
            with_options!("RL.TOKEN key limit period [CAPACITY n]", " | RESERVE d]"),
            OPTIONS | Keywords::RESERVE,
        ),
        Algorithm::Leaky => (
            with_options!("RL.LEAKY key limit period [CAPACITY n]", "]"),
            OPTIONS,
        ),
        Algorithm::Slide => (
            with_options!("RL.SLIDE key limit period [PRECISION d]", "]"),
            OPTIONS,
        ),
        Algorithm::Fixed => (
            with_options!("RL.FIXED key limit period [ALIGN where]", "]"),
            OPTIONS,
        ),
        Algorithm::Lease => (
            "RL.ACQUIRE key limit ttl ID id [COST n] [AT ms] [BLOCK d]",
            COST_AT | Keywords::ID | Keywords::BLOCK,
        ),
    };
    let mut words = Words::new(args, form);
    words.word("key")?;
    let mut options = Options::default();
    let rule = options.rule(&mut words, algorithm, allowed)?;
    Ok(Single { rule, options })
}

/// `RL.ACQUIRE`.
pub fn acquire<'a>(args: &[&'a [u8]]) -> Result<Single<'a>, BadInput> {
    let call = single(Algorithm::Lease, args)?;
    if call.options.at.is_some() && !call.options.block.is_zero() {
        return Err(BadInput::new(
            "BLOCK waits in real time, so it does not go with AT",
        ));
    }
    Ok(call)
}

/// A call whose only keyword is `AT`.
pub struct Timed<T> {
    pub what: T,
    pub at: Option<Time>,
}

fn timed<T>(what: T, mut words: Words<'_, '_>) -> Result<Timed<T>, BadInput> {
    let mut options = Options::default();
    options.read(&mut words, Keywords::AT)?;
    Ok(Timed {
        what,
        at: options.at,
    })
}

/// `RL.RELEASE`: the lease's id.
pub fn release<'a>(args: &[&'a [u8]]) -> Result<Timed<&'a [u8]>, BadInput> {
    let mut words = Words::new(args, "RL.RELEASE key id [AT ms]");
    words.word("key")?;
    timed(words.name("id")?, words)
}

/// `RL.BAN`: the policy's name and the ban's length.
pub fn ban<'a>(args: &[&'a [u8]]) -> Result<Timed<(&'a [u8], Span)>, BadInput> {
    let mut words = Words::new(args, "RL.BAN key policy duration [AT ms]");
    words.word("key")?;
    let policy = words.name("policy")?;
    timed((policy, words.duration("duration", true)?), words)
}

/// Rules that are decided together.
#[derive(Default)]
pub struct Several<'a> {
    pub clauses: SmallVec<[Clause<'a>; 4]>,
    pub options: Options<'a>,
}

fn too_many_rules() -> BadInput {
    BadInput::new(format_args!("AND: at most {MAX_RULES} rules go together"))
}

/// `RL.ALL`, or with `peek` `RL.PEEK`.
pub fn several<'a>(args: &[&'a [u8]], peek: bool) -> Result<Several<'a>, BadInput> {
    let (form, allowed) = if peek {
        (
            "RL.PEEK key rule [COST n] [AND key rule [COST n]]... [AT ms] [DETAIL]",
            COST_AT,
        )
    } else {
        (
            "RL.ALL key rule [COST n] [AND key rule [COST n]]... [AT ms] [ID id] \
             [FORCE | SETTLE id] [DETAIL]",
            OPTIONS - Keywords::PARTIAL,
        )
    };
    let mut words = Words::new(args, form);
    let mut call = Several::default();
    while call.clauses.is_empty() || call.options.continues() {
        if call.clauses.len() == MAX_RULES {
            return Err(too_many_rules());
        }
        let key_index = args.len() - words.len();
        let key = words.word("key")?;
        if call.clauses.iter().any(|clause| clause.key == key) {
            let complaint = "is named twice; give each rule its own key, as in {acme}:rpm";
            return Err(BadInput::about("key", key, complaint));
        }
        let rule = call
            .options
            .named(&mut words, allowed | Keywords::AND | Keywords::DETAIL)?;
        call.clauses.push(Clause {
            key,
            key_index,
            rule,
            cost: call.options.cost,
        });
    }
    Ok(call)
}

/// `RL.CHECK`: the policy's name and the options.
pub fn check<'a>(args: &[&'a [u8]]) -> Result<(&'a [u8], Options<'a>), BadInput> {
    let mut words = Words::new(args, with_options!("RL.CHECK key policy", "] [DETAIL]"));
    words.word("key")?;
    let policy = words.name("policy")?;
    let mut options = Options::default();
    options.read(&mut words, OPTIONS | Keywords::DETAIL)?;
    Ok((policy, options))
}

/// One rule for the keys that follow the first argument.
pub struct Batch<'a> {
    pub keys: usize,
    pub rule: Named<'a>,
    pub options: Options<'a>,
}

/// `RL.EACH`.
pub fn batch<'a>(args: &[&'a [u8]]) -> Result<Batch<'a>, BadInput> {
    let mut words = Words::new(
        args,
        "RL.EACH numkeys key... rule [COST n] [AT ms] [DETAIL]",
    );
    let keys = words.number("numkeys", 1, MAX_KEYS as u64)? as usize;
    if words.take(keys).is_none() {
        return Err(words.error(format_args!("numkeys is {keys}, but fewer keys follow")));
    }
    let mut options = Options::default();
    let after_keys = words.len();
    let rule = options
        .named(&mut words, COST_AT | Keywords::DETAIL)
        .map_err(|bad| {
            // It failed at the rule's first word, which is where a wrong count leads.
            if words.len() + 1 == after_keys && !words.is_empty() {
                BadInput::new(format_args!(
                    "numkeys is {keys}, and after that many keys {bad}"
                ))
            } else {
                bad
            }
        })?;
    Ok(Batch {
        keys,
        rule,
        options,
    })
}

/// A `CL.THROTTLE` call, as the token bucket that it is.
pub struct Throttle {
    pub rule: Rule,
    pub cost: Units,
    pub mode: Mode,
}

/// `CL.THROTTLE`.
#[inline(always)]
pub fn throttle(args: &[&[u8]]) -> Result<Throttle, BadInput> {
    let mut words = Words::new(args, "CL.THROTTLE key max_burst count seconds [quantity]");
    words.word("key")?;
    let capacity = Some(words.number("max_burst", 0, MAX_UNITS - 1)? + 1);
    let limit = words.number("count", 1, MAX_UNITS)?;
    let seconds = words.number("seconds", 1, Span::LONGEST.millis().0 / 1000)?;
    let quantity = words.optional().unwrap_or(b"1");
    words.end()?;
    let (mode, amount) = match quantity {
        [b'-', amount @ ..] => (Mode::GiveBack, amount),
        amount => (Mode::Fit, amount),
    };
    let cost = digits(amount)
        .filter(|&cost| cost <= MAX_UNITS)
        .ok_or_else(|| {
            BadInput::about(
                "quantity",
                quantity,
                "must be a whole number within 10^15, as in 1",
            )
        })?;
    let period = Period::Span(Span::from_millis(seconds * 1000));
    let rule = Rule::new(
        Algorithm::Token,
        limit,
        period,
        Settings {
            capacity,
            ..Settings::default()
        },
    )
    .map_err(|_| words.error("max_burst is too large: the bucket must refill within 100 years"))?;
    Ok(Throttle { rule, cost, mode })
}

/// Thirty-two rules take a few hundred words; the rest of a longer text need not be split.
fn split(text: &[u8]) -> Vec<&[u8]> {
    let words = text
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    words.take(MAX_RULES * 16).collect()
}

pub const POLICY_FORM: &str = "RL.POLICY SET name rule [COST n] [AND rule [COST n]]... [PENALTY d]";

/// The rules of `RL.POLICY SET`: as separate arguments, or as the one text that `GET` gives.
pub fn policy(args: &[&[u8]]) -> Result<Policy, BadInput> {
    let split_args;
    let args = if let [text] = args {
        split_args = split(text);
        &split_args
    } else {
        args
    };
    let mut words = Words::new(args, POLICY_FORM);
    let mut options = Options::default();
    let mut rules = Vec::new();
    while rules.is_empty() || options.continues() {
        if rules.len() == MAX_RULES {
            return Err(too_many_rules());
        }
        match options.named(
            &mut words,
            Keywords::COST | Keywords::AND | Keywords::PENALTY,
        )? {
            Named::Rule(rule) => rules.push((rule, options.cost)),
            Named::Policy(_) => return Err(words.error("POLICY: a policy cannot hold another")),
        }
    }
    Ok(Policy::new(rules, options.penalty))
}

impl FromStr for Policy {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        policy(&[text.as_bytes()])
    }
}

impl FromStr for Rule {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let args = split(text.as_bytes());
        let form = "TOKEN|LEAKY limit period [CAPACITY n], SLIDE limit period [PRECISION d], \
                    FIXED limit period [ALIGN where] or LEASE limit ttl";
        let mut words = Words::new(&args, form);
        match Options::default().named(&mut words, Keywords::empty())? {
            Named::Rule(rule) => Ok(rule),
            Named::Policy(_) => {
                Err(words.error("POLICY names a policy, and a rule is needed here"))
            }
        }
    }
}
