//! A key's exchanges with the server that are not one call's: fetching, reporting and repaying.

use std::sync::Arc;

use futures_util::future::join_all;
use redis_rl_core::{Reason, Units};

use crate::engine::Engine;
use crate::error::Failure;
use crate::id::Id;
use crate::link::Resend;
use crate::local::{self, Debt, Entry, Job};
use crate::outcome::Reply;
use crate::rules::{Rules, has_lease, has_own_cost};

/// A smaller report carries no id, or every call on a quiet key would leave a receipt.
const WORTH_A_RECEIPT: Units = 10;
/// The most commands that repay one key's debt to a rule with its own cost.
const MAX_INSTALMENTS: Units = 1000;

impl Engine {
    /// Runs a job for which `entry` has been marked busy.
    pub async fn run(self: Arc<Self>, entry: Arc<Entry>, job: Job) {
        let done = match (job, self.rules()) {
            (Job::Fetch(units), Some(rules)) => self.fetch(&entry, &rules, units).await,
            (Job::Report, rules) => self.report(&entry, rules.as_deref()).await,
            (Job::Repay, Some(rules)) => self.repay(&entry, &rules).await,
            (Job::Fetch(_) | Job::Repay, None) => {
                // The policy is gone, and the debt with it.
                let mut known = entry.lock();
                known.trusted = false;
                if let Some(offline) = known.in_outage() {
                    offline.debt = Debt::default();
                }
                Ok(())
            }
        };
        let mut known = entry.lock();
        known.busy = false;
        known.trusted &= done.is_ok();
        drop(known);
        entry.synced.notify_waiters();
        if let Err(Failure::Refused(error)) = done {
            tracing::warn!(limit = %self.limit, %error, "Redis refused a batch of calls");
        }
    }

    async fn fetch(&self, entry: &Entry, rules: &Rules, units: Units) -> Result<(), Failure> {
        let (key, id, asked) = (&*entry.key, Id::random(), local::now());
        let mut cmd = self.wording.charge(key, units);
        cmd.arg("PARTIAL").arg("ID").arg(&*id);
        // A batch whose size is not known cannot be spent, so it is cancelled and not repeated.
        let outcome = match self
            .ask(key, &cmd, Resend::Never, self.link.deadline())
            .await
        {
            Ok(reply) => reply.outcome,
            Err(failure) => {
                if let Failure::Unknown = failure {
                    self.link
                        .errand(key, self.wording.settle(key, &id, Some(0)));
                }
                return Err(failure);
            }
        };
        let mut known = entry.lock();
        self.learn(&mut known, &outcome, 1, asked);
        if outcome.charged() {
            let ends = rules.batch_ends(&outcome.rows, asked);
            known.stock_up(id, outcome.decision.granted, asked, ends);
        }
        Ok(())
    }

    async fn report(&self, entry: &Entry, rules: Option<&Rules>) -> Result<(), Failure> {
        let (key, asked) = (&*entry.key, local::now());
        let units = entry.lock().begin_report();
        let mut cmd = self.wording.charge(key, units);
        cmd.arg("FORCE");
        let mut resend = Resend::Never;
        if units >= WORTH_A_RECEIPT {
            cmd.arg("ID").arg(&*Id::random());
            resend = Resend::Safe;
        }
        let reply = self.ask(key, &cmd, resend, self.link.deadline()).await;
        let mut known = entry.lock();
        known.end_report();
        let failure = match reply {
            Ok(Reply { outcome, .. }) => {
                // Its wait is that of the whole report, and says nothing about one call.
                match outcome.reason {
                    Reason::Banned | Reason::Mode => self.learn(&mut known, &outcome, 1, asked),
                    _ => known.learn(outcome.rows, asked, local::now()),
                }
                return Ok(());
            }
            Err(failure) => failure,
        };
        if let (Failure::NotRun(_) | Failure::Unknown, Some(rules)) = (&failure, rules) {
            let (stand, now) = (rules.stand(), local::now());
            let owed = matches!(failure, Failure::NotRun(_));
            known
                .offline(stand, now)
                .inherit(stand.policy, units, owed, now);
            if !owed && resend == Resend::Safe {
                self.link.errand(key, cmd);
            }
        }
        Err(failure)
    }

    /// Charges what was admitted during an outage, as far as it still counts and fits.
    async fn repay(&self, entry: &Entry, rules: &Rules) -> Result<(), Failure> {
        let debt = entry.lock().take_debt(rules.stand().policy, local::now());
        if debt.is_zero() {
            return Ok(());
        }
        let own_cost = has_own_cost(&rules.policy);
        // `PARTIAL` does not go with an own cost, and would earn a penalty if nothing fits.
        let debt = if own_cost || rules.policy.penalty().is_some() {
            let fitting = self.fitting(entry, rules, debt).await;
            fitting.inspect_err(|failure| self.still_owe(entry, rules, debt, failure))?
        } else {
            debt
        };
        let instalments = if own_cost { debt.calls } else { 0 }.clamp(1, MAX_INSTALMENTS);
        let instalment = |index| Debt {
            units: (debt.units + index) / instalments,
            calls: debt.calls.min(1),
        };
        let due = (0..instalments).map(instalment).filter(|it| !it.is_zero());
        let payments = due.map(|instalment| self.pay(entry, rules, instalment));
        join_all(payments).await.into_iter().collect()
    }

    /// The part of `debt` that the server has room for.
    async fn fitting(&self, entry: &Entry, rules: &Rules, mut debt: Debt) -> Result<Debt, Failure> {
        let (key, asked) = (&*entry.key, local::now());
        let mut cmd = redis::cmd("RL.PEEK");
        self.wording.clause(&mut cmd, key, None).arg("DETAIL");
        let value = self
            .link
            .send(key, &cmd, Resend::Safe, self.link.deadline());
        let value = value.await.map_err(crate::Error::from)?;
        let outcome = Reply::read(&value, None, asked)?.outcome;
        for (part, row) in rules.policy.rules().iter().zip(&outcome.rows) {
            let room = row.decision.remaining;
            match part.own_cost() {
                Some(cost) => debt.calls = debt.calls.min(room.checked_div(cost).unwrap_or(room)),
                None => debt.units = debt.units.min(room),
            }
        }
        Ok(if outcome.allowed() {
            debt
        } else {
            Debt::default()
        })
    }

    async fn pay(&self, entry: &Entry, rules: &Rules, debt: Debt) -> Result<(), Failure> {
        let (key, id, asked) = (&*entry.key, Id::random(), local::now());
        let mut cmd = self.wording.charge(key, debt.units);
        cmd.arg("ID").arg(&*id);
        if !has_own_cost(&rules.policy) {
            cmd.arg("PARTIAL");
        }
        match self
            .ask(key, &cmd, Resend::Safe, self.link.deadline())
            .await
        {
            Ok(reply) => entry.lock().learn(reply.outcome.rows, asked, local::now()),
            Err(Failure::Unknown) => self.link.errand(key, cmd),
            Err(failure) => {
                self.still_owe(entry, rules, debt, &failure);
                return Err(failure);
            }
        }
        if has_lease(&rules.policy) {
            self.link.errand(key, self.wording.settle(key, &id, None));
        }
        Ok(())
    }

    fn still_owe(&self, entry: &Entry, rules: &Rules, debt: Debt, failure: &Failure) {
        if let Failure::NotRun(_) = failure {
            let mut known = entry.lock();
            known.offline(rules.stand(), local::now()).debt.add(debt);
        }
    }
}
