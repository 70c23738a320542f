//! A limiter's rules as this process last saw them, with what follows from them.

use redis_rl_core::{Algorithm, Policy, PolicyRule, Row, Span, Time, Units};

use crate::Outage;
use crate::local::Stand;

pub fn has_lease(policy: &Policy) -> bool {
    let mut rules = policy.rules().iter();
    rules.any(|part| part.rule().algorithm() == Algorithm::Lease)
}

pub fn has_own_cost(policy: &Policy) -> bool {
    policy.rules().iter().any(|part| part.own_cost().is_some())
}

/// The settings that rules are read with.
#[derive(Clone, Copy)]
pub struct Terms {
    pub instances: Units,
    pub allowance: f64,
    /// `None` unless the user has chosen.
    pub outage: Option<Outage>,
}

pub struct Rules {
    pub policy: Policy,
    pub outage: Outage,
    /// Whether a batch of units means the same to the server as that many single calls.
    pub batchable: bool,
    /// The most that report mode may leave unreported.
    pub allowance: Units,
    share: Policy,
    instances: Units,
}

impl Rules {
    pub fn new(policy: Policy, terms: Terms) -> Self {
        let rules = || policy.rules().iter().map(PolicyRule::rule);
        let default = if has_lease(&policy) {
            Outage::Deny
        } else {
            Outage::Local
        };
        let outage = terms.outage.unwrap_or(default);
        let instances = if outage == Outage::Local {
            terms.instances
        } else {
            1
        };
        let least = rules().map(|rule| rule.limit().min(rule.capacity())).min();
        Self {
            outage,
            batchable: policy.penalty().is_none()
                && !has_own_cost(&policy)
                && !has_lease(&policy)
                && rules().all(|rule| rule.algorithm() != Algorithm::Leaky),
            allowance: (least.unwrap_or(0) as f64 * terms.allowance) as Units,
            // A limit below the number of instances must not shut everyone out.
            share: policy.scaled(|units| (units / instances).max(units.min(1))),
            instances,
            policy,
        }
    }

    pub fn stand(&self) -> Stand<'_> {
        Stand {
            policy: &self.share,
            instances: self.instances,
        }
    }

    /// When a batch that was asked for at `asked` stops counting on the server. After that,
    /// spending it would add to the next window's quota.
    pub fn batch_ends(&self, rows: &[Row], asked: Time) -> Time {
        let windows = self.policy.rules().iter().zip(rows);
        let windows = windows.filter(|(part, _)| !part.rule().algorithm().is_bucket());
        let ends = windows.map(|(_, row)| asked + row.decision.reset.into() - Span::MILLISECOND);
        ends.min().unwrap_or(Time::MAX)
    }
}
