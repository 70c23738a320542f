//! What a limiter enforces, and the commands that say so.

use std::fmt;
use std::str::FromStr;

use redis::Cmd;
use redis_rl_core::grammar::Words;
use redis_rl_core::{BadInput, Rule, Units};

/// A rule that travels with each call, or the name of a policy that the server keeps.
///
/// ```
/// use redis_rl_client::Limit;
///
/// let rule: Limit = "TOKEN 100 1s CAPACITY 20".parse()?;
/// assert_eq!("POLICY login".parse::<Limit>()?, Limit::policy("login")?);
/// # Ok::<(), redis_rl_client::BadInput>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Limit(Kind);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Rule(Rule),
    Policy(String),
}

/// An id or a policy's name, if it is of a length that the server takes.
pub(crate) fn checked_name<'a>(what: &str, name: &'a [u8]) -> Result<&'a [u8], BadInput> {
    Words::new(&[name], "POLICY name").name(what)
}

impl Limit {
    /// The policy called `name`.
    pub fn policy(name: &str) -> Result<Self, BadInput> {
        checked_name("the policy's name", name.as_bytes())?;
        Ok(Self(Kind::Policy(name.into())))
    }

    /// `None` for a policy.
    pub fn rule(&self) -> Option<&Rule> {
        match &self.0 {
            Kind::Rule(rule) => Some(rule),
            Kind::Policy(_) => None,
        }
    }

    /// `None` for a rule.
    pub fn policy_name(&self) -> Option<&str> {
        match &self.0 {
            Kind::Rule(_) => None,
            Kind::Policy(name) => Some(name),
        }
    }
}

impl From<Rule> for Limit {
    fn from(rule: Rule) -> Self {
        Self(Kind::Rule(rule))
    }
}

impl FromStr for Limit {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let text = text.trim();
        let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        if first.eq_ignore_ascii_case("POLICY") {
            Self::policy(rest.trim_start())
        } else {
            text.parse::<Rule>().map(Self::from)
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Rule(rule) => rule.fmt(f),
            Kind::Policy(name) => write!(f, "POLICY {name}"),
        }
    }
}

/// A limit as the arguments of commands.
pub(crate) struct Wording {
    /// The command that decides this limit alone.
    command: String,
    /// As `RL.ALL` takes them. That command takes all but the first.
    words: Vec<String>,
}

impl Wording {
    pub fn of(limit: &Limit) -> Self {
        let words: Vec<String> = match &limit.0 {
            Kind::Rule(rule) => rule.to_string().split(' ').map(Into::into).collect(),
            Kind::Policy(name) => vec!["POLICY".into(), name.clone()],
        };
        let command = match &*words[0] {
            "POLICY" => "RL.CHECK".into(),
            "LEASE" => "RL.ACQUIRE".into(),
            algorithm => format!("RL.{algorithm}"),
        };
        Self { command, words }
    }

    /// The shortest command that charges `key`. Options may follow.
    pub fn charge(&self, key: &[u8], cost: Units) -> Cmd {
        let mut cmd = Cmd::with_capacity(12, key.len() + 96);
        cmd.arg(&self.command).arg(key).arg(&self.words[1..]);
        if cost != 1 {
            cmd.arg("COST").arg(cost);
        }
        if self.command == "RL.CHECK" {
            cmd.arg("DETAIL");
        }
        cmd
    }

    /// Adds `key` with its rule to an `RL.ALL` or an `RL.PEEK`.
    pub fn clause<'c>(&self, cmd: &'c mut Cmd, key: &[u8], cost: Option<Units>) -> &'c mut Cmd {
        cmd.arg(key)
            .arg(&self.words)
            .arg(cost.map(|cost| ("COST", cost)))
    }

    /// Corrects the charge behind `id` to `cost`, and releases its leases.
    pub fn settle(&self, key: &[u8], id: &[u8], cost: Option<Units>) -> Cmd {
        self.clause(&mut redis::cmd("RL.ALL"), key, cost)
            .arg("SETTLE")
            .arg(id)
            .take()
    }
}
