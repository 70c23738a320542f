//! The state behind a limiter, which its handles and its background tasks share.

use std::sync::Arc;

use parking_lot::RwLock;
use redis::Cmd;
use redis_rl_core::{Policy, PolicyMode, Reason, Time, Units};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::Failure;
use crate::limit::Wording;
use crate::link::{Link, Resend};
use crate::local::{self, Entry, Job, Knowledge, Step, Table};
use crate::outcome::Reply;
use crate::rules::{Rules, Terms};
use crate::{Limit, Mode, Outcome};

pub struct Engine {
    pub link: Arc<Link>,
    pub limit: Limit,
    pub wording: Wording,
    pub mode: Mode,
    pub terms: Terms,
    pub table: Table,
    /// `None` for a policy that the server has not shown.
    pub rules: RwLock<Option<Arc<Rules>>>,
    /// Cancelled once the first attempt to read the policy is over.
    pub primed: CancellationToken,
}

impl Engine {
    pub fn rules(&self) -> Option<Arc<Rules>> {
        self.rules.read().clone()
    }

    pub fn set_rules(&self, policy: Option<Policy>) {
        *self.rules.write() = policy.map(|policy| Arc::new(Rules::new(policy, self.terms)));
    }

    /// What a call of `cost` does next. It starts the job that the key needs, if any.
    /// With `mode` exact, only a debt stands between the call and the server.
    pub fn step(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        known: &mut Knowledge,
        mode: Mode,
        cost: Units,
    ) -> Step {
        let (step, job) = if known.has_debt() {
            // What was admitted during an outage is charged before anything new.
            if self.link.is_down(&entry.key) {
                (Step::AskServer, None)
            } else {
                (Step::Wait, (!known.busy).then_some(Job::Repay))
            }
        } else if known.busy && known.in_outage().is_some() {
            (Step::Wait, None)
        } else {
            match mode {
                Mode::Prefetch if cost > 0 => known.spend(cost, local::now()),
                Mode::Report if cost > 0 => self.report_step(entry, known, cost, local::now()),
                _ => (Step::AskServer, None),
            }
        };
        match job {
            Some(job) if self.may_start(job, entry, known) => {
                known.busy = true;
                self.link.spawn(self.clone().run(entry.clone(), job));
                step
            }
            Some(_) if matches!(step, Step::Wait) => Step::AskServer,
            _ => step,
        }
    }

    fn report_step(
        &self,
        entry: &Arc<Entry>,
        known: &mut Knowledge,
        cost: Units,
        now: Time,
    ) -> (Step, Option<Job>) {
        if let Some(step) = known.recall(cost, now) {
            return (step, None);
        }
        let rules = self.rules.read();
        match rules.as_deref().filter(|rules| rules.batchable) {
            Some(rules)
                if known.trusted
                    && !self.link.is_down(&entry.key)
                    && self.table.enlist(entry, known) =>
            {
                known.run_up(&rules.policy, rules.allowance, cost, now)
            }
            _ => (Step::AskServer, None),
        }
    }

    fn may_start(&self, job: Job, entry: &Arc<Entry>, known: &mut Knowledge) -> bool {
        let batchable = || self.rules.read().as_ref().is_some_and(|it| it.batchable);
        !matches!(job, Job::Fetch(_)) || batchable() && self.table.enlist(entry, known)
    }

    /// Runs a command of [`Wording::charge`].
    pub async fn ask(
        &self,
        key: &[u8],
        cmd: &Cmd,
        resend: Resend,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        let value = self.link.send(key, cmd, resend, deadline).await?;
        Ok(Reply::read(&value, self.limit.rule(), local::now())?)
    }

    /// Notes the server's answer to a call of `cost` that left at `asked`.
    pub fn learn(&self, known: &mut Knowledge, outcome: &Outcome, cost: Units, asked: Time) {
        known.learn(outcome.rows.clone(), asked, local::now());
        known.remember(outcome, cost, self.mode != Mode::Exact);
        // An outage may come before the policy is read again, and must find the switch thrown.
        if outcome.reason == Reason::Mode {
            let mode = if outcome.allowed() {
                PolicyMode::Allow
            } else {
                PolicyMode::Deny
            };
            if let Some(rules) = self.rules().filter(|rules| rules.policy.mode != mode) {
                let mut policy = rules.policy.clone();
                policy.mode = mode;
                self.set_rules(Some(policy));
            }
        }
    }
}
