//! Calls and replies, in a form that both the model and the core can take.

use std::fmt;

use redis_rl_core::{Algorithm, Mode, Policy, PolicyMode, Reason, Request, Rule, Span, Time};
use redis_rl_core::{Unfit, Units, When};

/// Times are in microseconds.
pub const MS: i128 = 1000;
pub const SECOND: i128 = 1000 * MS;
pub const DAY: i128 = 86_400 * SECOND;
pub const CENTURY: i128 = 36_525 * DAY;

pub fn time(micros: i128) -> Time {
    Time::from_micros(micros.try_into().unwrap())
}

pub fn span(micros: i128) -> Span {
    Span::from_micros(micros.try_into().unwrap())
}

/// A rule's numbers for the model, and the core's reading of their text.
#[derive(Clone)]
pub struct Spec {
    pub algorithm: Algorithm,
    pub limit: i128,
    pub period: i128,
    pub capacity: i128,
    pub precision: i128,
    pub rule: Rule,
}

impl Spec {
    /// `setting` is a bucket's capacity or a log's precision in milliseconds.
    pub fn new(algorithm: Algorithm, limit: i128, period: i128, setting: Option<i128>) -> Self {
        let mut text = format!("{} {limit} {}ms", algorithm.keyword(), period / MS);
        let (mut capacity, mut precision) = (limit, MS);
        match (algorithm, setting) {
            (Algorithm::Token | Algorithm::Leaky, Some(units)) if limit > 0 => {
                capacity = units;
                text += &format!(" CAPACITY {units}");
            }
            (Algorithm::Slide, Some(millis)) => {
                precision = millis * MS;
                text += &format!(" PRECISION {millis}ms");
            }
            _ => {}
        }
        let rule = text.parse().unwrap();
        Self {
            algorithm,
            limit,
            period,
            capacity,
            precision,
            rule,
        }
    }
}

/// A policy's parts for the model, and the core's reading of their text.
#[derive(Clone)]
pub struct PolicySpec {
    pub name: String,
    pub rules: Vec<(Spec, Option<Units>)>,
    pub penalty: Option<i128>,
    pub policy: Policy,
}

impl PolicySpec {
    pub fn new(name: &str, rules: Vec<(Spec, Option<Units>)>, penalty: Option<i128>) -> Self {
        let texts = rules.iter().map(|(spec, cost)| match cost {
            Some(cost) => format!("{} COST {cost}", spec.rule),
            None => spec.rule.to_string(),
        });
        let mut text = texts.collect::<Vec<_>>().join(" AND ");
        if let Some(penalty) = penalty {
            text += &format!(" PENALTY {}ms", penalty / MS);
        }
        let policy = text.parse().unwrap();
        Self {
            name: name.into(),
            rules,
            penalty,
            policy,
        }
    }

    pub fn in_mode(mut self, mode: PolicyMode) -> Self {
        self.policy.mode = mode;
        self
    }
}

#[derive(Clone)]
pub enum Against {
    Rule(Spec),
    Policy(PolicySpec),
}

#[derive(Clone)]
pub struct Clause {
    pub key: usize,
    pub against: Against,
    pub cost: Option<Units>,
}

/// A deciding call: `RL.ALL`, `RL.PEEK`, `RL.CHECK` or one rule's own command.
#[derive(Clone)]
pub struct Ask {
    pub clauses: Vec<Clause>,
    pub mode: Mode,
    pub id: Option<String>,
    pub receipt_ttl: Span,
    pub peek: bool,
}

impl Ask {
    /// One clause, on key 0.
    pub fn new(against: Against, cost: Option<Units>) -> Self {
        Self {
            clauses: vec![Clause {
                key: 0,
                against,
                cost,
            }],
            mode: Mode::Fit,
            id: None,
            receipt_ttl: Request::DEFAULT_RECEIPT_TTL,
            peek: false,
        }
    }

    pub fn rule(spec: &Spec, cost: Units) -> Self {
        Self::new(Against::Rule(spec.clone()), Some(cost))
    }

    pub fn policy(policy: &PolicySpec) -> Self {
        Self::new(Against::Policy(policy.clone()), None)
    }

    pub fn with(self, mode: Mode, id: impl ToString) -> Self {
        Self {
            mode,
            id: Some(id.to_string()),
            ..self
        }
    }

    pub fn at(self, micros: i128) -> Call {
        Call {
            when: When::Clock(time(micros)),
            act: Act::Ask(self),
        }
    }
}

#[derive(Clone)]
pub enum Act {
    Ask(Ask),
    Release {
        key: usize,
        id: String,
    },
    Ban {
        key: usize,
        policy: String,
        length: Span,
    },
}

#[derive(Clone)]
pub struct Call {
    pub when: When,
    pub act: Act,
}

impl Call {
    pub fn now(&self) -> i128 {
        let (When::Clock(time) | When::At(time)) = self.when;
        time.micros().into()
    }

    pub fn ask(&self) -> Option<&Ask> {
        match &self.act {
            Act::Ask(ask) => Some(ask),
            _ => None,
        }
    }
}

/// The six integers. `wait` and `reset` are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub allowed: bool,
    pub limit: i128,
    pub remaining: i128,
    pub wait: i128,
    pub reset: i128,
    pub granted: i128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Ruled {
        answer: Answer,
        position: usize,
        reason: Reason,
        /// Each rule's own answer, limit and period.
        rows: Vec<(Answer, i128, i128)>,
    },
    Released(bool),
    Ok,
    Error(Unfit),
}

impl Reply {
    pub fn answer(&self) -> Option<Answer> {
        match self {
            Self::Ruled { answer, .. } => Some(*answer),
            _ => None,
        }
    }
}

/// One line, close to the command, so that a failing case can be read and typed again.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = if matches!(self.when, When::At(_)) {
            "AT "
        } else {
            ""
        };
        write!(f, "{at}{}us:", self.now())?;
        let ask = match &self.act {
            Act::Ask(ask) => ask,
            Act::Release { key, id } => return write!(f, " RELEASE k{key} {id}"),
            Act::Ban {
                key,
                policy,
                length,
            } => return write!(f, " BAN k{key} {policy} {length}"),
        };
        for Clause { key, against, cost } in &ask.clauses {
            match against {
                Against::Rule(spec) => write!(f, " k{key} {}", spec.rule)?,
                Against::Policy(PolicySpec { name, policy, .. }) => {
                    write!(
                        f,
                        " k{key} POLICY {name} ({policy}; {})",
                        policy.mode.name()
                    )?;
                }
            }
            cost.map_or(Ok(()), |cost| write!(f, " COST {cost}"))?;
        }
        if let Some(id) = &ask.id {
            write!(f, " ID {id} (for {})", ask.receipt_ttl)?;
        }
        write!(f, " {:?}{}", ask.mode, if ask.peek { " peek" } else { "" })
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.rule)
    }
}

impl fmt::Debug for PolicySpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.policy)
    }
}
