//! A policy: a list of rules, with a mode and perhaps a penalty.

use std::fmt;

use crate::signature::Signature;
use crate::{Mode, Rule, Span, Units};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PolicyMode {
    #[default]
    Enforce,
    /// Counts, but never refuses or bans.
    Shadow,
    Allow,
    Deny,
}

impl PolicyMode {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Shadow => "shadow",
            Self::Allow => "allow",
            Self::Deny => "deny",
        }
    }

    /// In any letter case.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        let all = [Self::Enforce, Self::Shadow, Self::Allow, Self::Deny];
        all.into_iter()
            .find(|mode| name.eq_ignore_ascii_case(mode.name().as_bytes()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyRule {
    rule: Rule,
    cost: Option<Units>,
    pub(crate) signature: Signature,
}

impl PolicyRule {
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// What this rule always charges, whatever the call's cost.
    pub fn own_cost(&self) -> Option<Units> {
        self.cost
    }

    /// What a call's `cost` comes to under this rule.
    pub(crate) fn cost_of(&self, cost: Option<Units>, mode: Mode) -> Option<Units> {
        match (self.cost, mode) {
            (None, _) => cost,
            // Settling leaves a rule's own cost as it was, unless it cancels the call.
            (Some(_), Mode::Settle) => cost.filter(|&cost| cost == 0),
            (own, _) => own,
        }
    }
}

/// Parse one from the text that `RL.POLICY SET` takes; it prints as that text, without its mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// At least one.
    rules: Box<[PolicyRule]>,
    penalty: Option<Span>,
    pub mode: PolicyMode,
}

impl Policy {
    pub(crate) fn new(costed: Vec<(Rule, Option<Units>)>, penalty: Option<Span>) -> Self {
        let mut rules: Vec<PolicyRule> = Vec::with_capacity(costed.len());
        for (rule, cost) in costed {
            let mut signature = Signature::of(&rule, cost.is_some());
            while rules.iter().any(|earlier| earlier.signature == signature) {
                signature = signature.next();
            }
            rules.push(PolicyRule {
                rule,
                cost,
                signature,
            });
        }
        Self {
            rules: rules.into(),
            penalty,
            mode: PolicyMode::Enforce,
        }
    }

    pub fn rules(&self) -> &[PolicyRule] {
        &self.rules
    }

    pub fn penalty(&self) -> Option<Span> {
        self.penalty
    }

    /// The rule at `index` alone, enforced and charging the call's cost. It finds the same usage
    /// in a key as it does within the whole policy.
    pub fn only(&self, index: usize) -> Self {
        let rule = PolicyRule {
            cost: None,
            ..self.rules[index].clone()
        };
        Self {
            rules: Box::new([rule]),
            penalty: None,
            mode: PolicyMode::Enforce,
        }
    }

    /// The same policy with every rule passed through [`Rule::scaled`].
    pub fn scaled(&self, scale: impl Fn(Units) -> Units) -> Self {
        let mut policy = self.clone();
        for part in &mut policy.rules {
            part.rule = part.rule.scaled(&scale);
        }
        policy
    }
}

impl From<Rule> for Policy {
    fn from(rule: Rule) -> Self {
        Self::new(vec![(rule, None)], None)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.rules.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { " AND " }, part.rule)?;
            if let Some(cost) = part.cost {
                write!(f, " COST {cost}")?;
            }
        }
        match self.penalty {
            Some(penalty) => write!(f, " PENALTY {penalty}"),
            None => Ok(()),
        }
    }
}
