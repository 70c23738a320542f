//! A limiter's background work: following its policy, and settling up with the server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::engine::Engine;
use crate::link::{ERRAND_LIFE, Resend};
use crate::local::{self, Entry, Job, Leftover};
use crate::policies::read_policy;

/// How often reports go out, and lapsed batches go back.
const ROUND: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_millis(700);
const POLICY_POLL: Duration = Duration::from_millis(400);
/// Commands of a round that are under way at once. Calls queue behind them.
const WIDTH: usize = 128;

impl Engine {
    /// Runs until the limiter is `dropped` and has settled up.
    pub async fn keep(self: Arc<Self>, dropped: CancellationToken) {
        let rounds = async {
            while dropped
                .run_until_cancelled(self.table.agenda_begun())
                .await
                .is_some()
            {
                sleep(ROUND).await;
                let start = Instant::now();
                self.round(false).await;
                if self.link.any_down() {
                    // Many debts make a long round that achieves little; it must not take a core.
                    sleep(LONGEST_REST.min(start.elapsed() * 8)).await;
                }
            }
            let ends = Instant::now() + ERRAND_LIFE;
            while self.table.has_agenda() && Instant::now() < ends {
                self.round(true).await;
                sleep(ROUND).await;
            }
        };
        tokio::join!(rounds, dropped.run_until_cancelled(self.follow_policy()));
    }

    async fn follow_policy(&self) {
        let Some(name) = self.limit.policy_name() else {
            return;
        };
        let cmd = redis::cmd("RL.POLICY").arg("GET").arg(name).take();
        let mut complained = false;
        loop {
            let deadline = self.link.patient_deadline();
            // In Cluster the name picks the shard, so that each reading is of the same one.
            let reply = match self
                .link
                .send(name.as_bytes(), &cmd, Resend::Safe, deadline)
                .await
            {
                Err(_) if self.link.any_down() => self.link.send_any(&cmd, deadline).await,
                reply => reply.map_err(Error::from),
            };
            match reply.and_then(read_policy) {
                Ok(policy) => self.set_rules(Some(policy)),
                Err(Error::NoPolicy(_)) => self.set_rules(None),
                Err(Error::Unavailable(_)) => {}
                Err(_) if std::mem::replace(&mut complained, true) => {}
                Err(error) => tracing::warn!(policy = name, %error, "cannot read the policy"),
            }
            self.primed.cancel();
            sleep(POLICY_POLL).await;
        }
    }

    /// Tends every key that owes the server something. The `last` round gives back all stock.
    pub async fn round(self: &Arc<Self>, last: bool) {
        let agenda = stream::iter(self.table.agenda());
        let tend = |entry| async move {
            // Keys that need no command must not keep the thread from calls either.
            tokio::task::consume_budget().await;
            self.tend(entry, last).await;
        };
        agenda.for_each_concurrent(WIDTH, tend).await;
    }

    async fn tend(self: &Arc<Self>, entry: Arc<Entry>, last: bool) {
        if last {
            let synced = entry.synced.notified();
            if entry.lock().busy {
                synced.await;
            }
        }
        let key = &*entry.key;
        let (leftovers, job) = {
            let mut known = entry.lock();
            let job = if known.busy {
                None
            } else if known.has_unreported() {
                Some(Job::Report)
            } else if known.has_debt() && !self.link.is_down(key) {
                Some(Job::Repay)
            } else {
                if let Some(rules) = self.rules().filter(|_| known.has_debt()) {
                    known.age_debt(rules.stand().policy, local::now());
                }
                None
            };
            known.busy |= job.is_some();
            (known.leftovers(last, local::now()), job)
        };
        if let Some(job) = job {
            self.clone().run(entry.clone(), job).await;
        }
        for Leftover { id, spent } in leftovers {
            let cmd = self.wording.settle(key, &id, Some(spent));
            // The next call on the key meets any fault that this one meets.
            let _ = self.link.deliver(key, cmd, self.link.deadline()).await;
        }
        let mut known = entry.lock();
        if known.is_square() {
            self.table.discharge(&entry, &mut known);
        }
    }
}
