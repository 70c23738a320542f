//! A lease as a guard: it renews itself, says when it was lost, and is released when dropped.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis_rl_core::{Algorithm, Mode, Period, Reason, Request, Span, When};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::booking::{Booking, Bookings};
use crate::call::{self, Receipt};
use crate::engine::Engine;
use crate::error::{Error, Failure};
use crate::id::Id;
use crate::link::Resend;
use crate::outcome::Reply;
use crate::rules::has_lease;
use crate::{Charge, Outcome, local};

/// How soon a renewal that got no answer is tried again, and a waiter that cannot queue asks again.
const PAUSE: Duration = Duration::from_millis(50);
/// Stands in for the ttl of a policy that has not been seen.
const UNKNOWN_TTL: Duration = Duration::from_secs(1);

/// Slots of a `LEASE` rule; see [`Charge::lease`].
#[must_use = "dropping it releases the slots"]
pub struct Lease {
    outcome: Outcome,
    /// `None` once released.
    booking: Option<Arc<Booking>>,
    /// When it lapses unless it is renewed; `None` once it is lost.
    ends: watch::Receiver<Option<Instant>>,
}

impl Charge<'_> {
    /// Takes slots of a `LEASE` rule, or of a policy that has one. The inner `Err` is a denial.
    ///
    /// ```no_run
    /// # async fn export() {}
    /// # async fn example(client: redis_rl_client::Client) -> Result<(), redis_rl_client::Error> {
    /// let exports = client.limiter("LEASE 5 30s".parse()?).build();
    /// if let Ok(lease) = exports.charge("exports").lease().await? {
    ///     tokio::select! {
    ///         () = export() => {}
    ///         () = lease.lost() => eprintln!("someone else may have the slot now"),
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn lease(self) -> Result<Result<Lease, Outcome>, Error> {
        if self.engine.rules().is_some_and(|it| !has_lease(&it.policy)) {
            return Err(Error::input(
                "a lease needs a LEASE rule, as in LEASE 5 30s",
            ));
        }
        let asked = Instant::now();
        let (outcome, mut bookings) =
            call::decide(&self.engine.link, &[self], Receipt::Own).await?;
        Ok(match bookings.pop() {
            Some(booking) => Ok(Lease::start(outcome, booking, asked)),
            None => Err(outcome),
        })
    }

    /// As [`lease`](Self::lease), but waits for room up to `within`. Under a `LEASE` rule the
    /// server queues waiters and serves them in order; under a policy they poll.
    pub async fn lease_within(self, within: Duration) -> Result<Result<Lease, Outcome>, Error> {
        let ends = Instant::now() + within.min(Span::LONGEST.into());
        loop {
            let denial = match self.lease().await? {
                Err(denial) if denial.retry_after().is_some() && Instant::now() < ends => denial,
                answer => return Ok(answer),
            };
            if !denial.degraded
                && self.engine.limit.rule().is_some()
                && let Some(answer) = self.queue(ends).await
            {
                return Ok(answer);
            }
            sleep_until(ends.min(Instant::now() + PAUSE)).await;
        }
    }

    /// Waits in the server's queue. After a failure of any kind, an ordinary call tells which.
    async fn queue(self, ends: Instant) -> Option<Result<Lease, Outcome>> {
        let (engine, id) = (self.engine, Id::random());
        let wait = ends - Instant::now();
        let mut cmd = engine.wording.charge(self.key, self.cost);
        cmd.arg("ID").arg(&*id);
        cmd.arg("BLOCK").arg(Span::from(wait).to_string());
        // If this is dropped while the grant is on its way, the slots are released.
        let mut bookings = Bookings::default();
        let entry = engine.table.entry(self.key);
        bookings.extend([Booking::on_server(0, &self, &entry, &id)]);
        let deadline = engine.link.deadline() + wait;
        let reply = engine.link.send_apart(self.key, &cmd, deadline).await;
        if let Err(Failure::Unknown) = reply {
            return None;
        }
        let booking = bookings.keep().pop()?;
        let reply = Reply::read(&reply.ok()?, engine.limit.rule(), local::now());
        Some(match reply.ok()?.outcome {
            outcome if outcome.allowed() => Ok(Lease::start(outcome, booking, Instant::now())),
            denial => Err(denial),
        })
    }
}

impl Lease {
    fn start(outcome: Outcome, booking: Booking, asked: Instant) -> Self {
        let booking = Arc::new(booking);
        let (sender, ends) = watch::channel(Some(asked + ttl(&booking.engine)));
        let renewer = Renewer {
            held: booking.on_server && holds_slots(&outcome),
            booking: booking.clone(),
            ends: sender,
        };
        booking.engine.link.spawn(renewer.run(asked));
        Self {
            outcome,
            booking: Some(booking),
            ends,
        }
    }

    /// The answer that granted it.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// Whether the slots may be someone else's by now: the server has dropped the lease, or it
    /// could not be renewed within its ttl.
    pub fn is_lost(&self) -> bool {
        self.ends.borrow().is_none_or(|ends| ends <= Instant::now())
    }

    /// Returns once it [is lost](Self::is_lost).
    pub async fn lost(&self) {
        let _ = self.ends.clone().wait_for(Option::is_none).await;
    }

    /// Releases the slots as dropping does, and waits for the server to have done so.
    pub async fn release(mut self) -> Result<(), Error> {
        let Some(booking) = self.booking.clone() else {
            return Ok(());
        };
        let released = booking.settle(None, booking.engine.link.deadline()).await;
        self.booking.take_if(|booking| booking.on_server);
        released
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(booking) = &self.booking {
            release_later(booking);
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.outcome).finish()
    }
}

fn release_later(booking: &Booking) {
    booking.settle_later(None);
    let (engine, key) = (&booking.engine, &booking.entry.key);
    if !booking.on_server {
        // A renewal may have taken it to the server since.
        engine
            .link
            .errand(key, engine.wording.settle(key, &booking.id, None));
    }
}

/// A policy in allow or shadow mode lets a caller pass with none.
fn holds_slots(outcome: &Outcome) -> bool {
    matches!(outcome.reason, Reason::Ok | Reason::Repeat)
}

fn ttl(engine: &Engine) -> Duration {
    let rules = engine.rules();
    let parts = rules.iter().flat_map(|rules| rules.policy.rules());
    let ttls = parts.filter_map(
        |part| match (part.rule().algorithm(), part.rule().period()) {
            (Algorithm::Lease, Period::Span(ttl)) => Some(ttl.into()),
            _ => None,
        },
    );
    ttls.min().unwrap_or(UNKNOWN_TTL)
}

struct Renewer {
    booking: Arc<Booking>,
    /// The server has granted the slots. One that was taken in an outage goes there afterwards.
    held: bool,
    ends: watch::Sender<Option<Instant>>,
}

enum Renewal {
    Done,
    Unanswered,
    Lost,
}

impl Renewer {
    async fn run(mut self, mut renewed: Instant) {
        let engine = self.booking.engine.clone();
        let mut ends = renewed + ttl(&engine);
        let mut pause = (ends - renewed) / 3;
        loop {
            tokio::select! {
                biased;
                () = self.ends.closed() => return,
                () = sleep(pause.min(ends - Instant::now())) => {}
            }
            let asked = Instant::now();
            let renewal = self.renew(engine.link.deadline().min(ends)).await;
            match renewal {
                _ if Instant::now() >= ends || self.ends.is_closed() => break,
                Renewal::Lost => break,
                Renewal::Unanswered => pause = PAUSE.min((ends - renewed) / 10),
                Renewal::Done => {
                    (renewed, ends) = (asked, asked + ttl(&engine));
                    pause = (ends - renewed) / 3;
                    self.ends.send_replace(Some(ends));
                }
            }
        }
        if !self.ends.is_closed() {
            tracing::warn!(limit = %engine.limit, "a lease was lost");
        }
        self.ends.send_replace(None);
        // The last renewal may have taken the slots anew.
        release_later(&self.booking);
    }

    async fn renew(&mut self, deadline: Instant) -> Renewal {
        let Booking {
            engine,
            entry,
            id,
            cost,
            ..
        } = &*self.booking;
        let mut cmd = engine.wording.charge(&entry.key, *cost);
        cmd.arg("ID").arg(&**id);
        // Half of what is left, so that a silent server leaves time to renew locally.
        let now = Instant::now();
        let deadline = if self.held {
            deadline
        } else {
            now + (deadline - now) / 2
        };
        match engine.ask(&entry.key, &cmd, Resend::Safe, deadline).await {
            Ok(Reply { outcome, .. }) => {
                if !outcome.allowed() || self.held && self.taken_anew(&outcome) {
                    return Renewal::Lost;
                }
                self.held = holds_slots(&outcome);
                Renewal::Done
            }
            Err(Failure::Refused(_)) => Renewal::Lost,
            Err(_) if self.held => Renewal::Unanswered,
            Err(_) => {
                self.renew_locally();
                Renewal::Done
            }
        }
    }

    fn taken_anew(&self, outcome: &Outcome) -> bool {
        let rules = self.booking.engine.rules();
        let parts = rules.iter().flat_map(|rules| rules.policy.rules());
        parts.zip(&outcome.rows).any(|(part, row)| {
            part.rule().algorithm() == Algorithm::Lease && row.decision.granted > 0
        })
    }

    fn renew_locally(&self) {
        let (engine, entry) = (&self.booking.engine, &self.booking.entry);
        let request = Request {
            cost: Some(self.booking.cost),
            mode: Mode::Force,
            id: Some(&self.booking.id),
            ..Request::new(When::At(local::now()))
        };
        if let (Some(rules), Some(offline)) = (engine.rules(), entry.lock().in_outage()) {
            let _ = offline.charge(rules.stand().policy, &request, false);
        }
    }
}
