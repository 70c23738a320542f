//! One call, over any mix of limiters: all are charged, or none.
//!
//! It has three stages, each of which can be undone if a later one refuses: what can be decided
//! locally, what the servers decide, and what is left when a server is away.

use std::sync::Arc;

use redis_rl_core::{MAX_RULES, MAX_UNITS, Reason};
use smallvec::SmallVec;
use tokio::time::{Instant, timeout_at};

use crate::booking::{Booking, Bookings};
use crate::error::{Error, Failure};
use crate::id::Id;
use crate::link::{self, Link, Resend};
use crate::local::{self, Entry, Hold, Step};
use crate::outage::{self, Stranded};
use crate::outcome::{Panel, Reply};
use crate::{Charge, Mode, Outcome, Rows};

/// How often a call waits for a key's job before it goes to the server itself.
const WAITS: usize = 3;

/// The id that a call's charges carry.
#[derive(Clone, Copy)]
pub enum Receipt<'a> {
    /// None, unless the call spans Cluster slots.
    None,
    /// A new one, to settle them by.
    Own,
    Given(&'a [u8]),
}

type Indexes = SmallVec<[usize; 4]>;

/// What a call has taken locally. It goes back if the call is refused or dropped.
#[derive(Default)]
struct Holds {
    taken: SmallVec<[(Arc<Entry>, Hold); 2]>,
    admitted: bool,
}

impl Drop for Holds {
    fn drop(&mut self) {
        for (entry, hold) in &self.taken {
            entry.lock().resolve(hold, self.admitted);
        }
    }
}

struct Call<'a> {
    link: &'a Link,
    charges: &'a [Charge<'a>],
    entries: SmallVec<[Arc<Entry>; 4]>,
    receipt: Receipt<'a>,
    deadline: Instant,
    panel: Panel,
    holds: Holds,
    bookings: Bookings,
    stranded: Vec<Stranded<'a>>,
}

fn validate(link: &Arc<Link>, charges: &[Charge<'_>], receipt: Receipt<'_>) -> Result<(), Error> {
    if !(1..=MAX_RULES).contains(&charges.len()) {
        return Err(Error::input(format_args!(
            "a call takes 1 to {MAX_RULES} charges"
        )));
    }
    for (index, charge) in charges.iter().enumerate() {
        let leases = || {
            charge
                .engine
                .rules()
                .is_some_and(|it| crate::rules::has_lease(&it.policy))
        };
        let complaint = if charge.cost > MAX_UNITS {
            "a cost is at most 10^15"
        } else if charges[..index].iter().any(|it| it.key == charge.key) {
            "a key is named twice; give each limit its own key, as in {acme}:rpm"
        } else if !Arc::ptr_eq(link, &charge.engine.link) {
            "the limiters of a call must come from the client that makes it"
        } else if matches!(receipt, Receipt::None) && leases() {
            "a LEASE rule needs a holder: use Charge::lease or Client::estimate"
        } else {
            continue;
        };
        return Err(Error::input(complaint));
    }
    Ok(())
}

/// Decides a call. With [`Receipt::Own`] an allowed call's bookings are there to settle.
pub async fn decide(
    link: &Arc<Link>,
    charges: &[Charge<'_>],
    receipt: Receipt<'_>,
) -> Result<(Outcome, Vec<Booking>), Error> {
    validate(link, charges, receipt)?;
    let entry = |charge: &Charge<'_>| charge.engine.table.entry(charge.key);
    let mut call = Call {
        link,
        charges,
        entries: charges.iter().map(entry).collect(),
        receipt,
        deadline: link.deadline(),
        panel: Panel::default(),
        holds: Holds::default(),
        bookings: Bookings::default(),
        stranded: Vec::new(),
    };
    let heard = call.hear().await;
    if heard.is_err() || call.panel.refused() {
        drop(call.holds);
        call.bookings.cancel(call.deadline).await;
        return heard.map(|()| (call.panel.conclude(), Vec::new()));
    }
    call.holds.admitted = true;
    Ok((call.panel.conclude(), call.bookings.keep()))
}

impl Call<'_> {
    async fn hear(&mut self) -> Result<(), Error> {
        let mut remote = Indexes::new();
        for index in 0..self.charges.len() {
            if !self.ask_locally(index).await {
                remote.push(index);
            }
        }
        if self.panel.refused() || remote.is_empty() {
            return Ok(());
        }
        let slot = |index: &usize| link::slot(self.charges[*index].key);
        let scattered = remote.len() > 1
            && self.link.is_cluster(self.deadline).await
            && remote.iter().any(|index| slot(index) != slot(&remote[0]));
        if scattered {
            remote.sort_by_key(slot);
        }
        let charges = self.charges;
        let slot = |index: &usize| link::slot(charges[*index].key);
        for group in remote.chunk_by(|a, b| !scattered || slot(a) == slot(b)) {
            self.ask_server(group, scattered).await?;
            if self.panel.refused() {
                return Ok(());
            }
        }
        if !self.stranded.is_empty() {
            let booked = outage::decide(&self.stranded, self.receipt, &mut self.panel);
            self.bookings.extend(booked);
        }
        Ok(())
    }

    /// Whether the charge at `index` was decided here.
    async fn ask_locally(&mut self, index: usize) -> bool {
        let (charge, entry) = (&self.charges[index], &self.entries[index]);
        let engine = charge.engine;
        if engine.limit.rule().is_none() && !engine.primed.is_cancelled() {
            // An outage that begins right after this call must find the policy known.
            if !self.link.is_down(charge.key) {
                let _ = Box::pin(timeout_at(self.deadline, engine.primed.cancelled())).await;
            }
        }
        let mode = match self.receipt {
            Receipt::None => engine.mode,
            Receipt::Own | Receipt::Given(_) => Mode::Exact,
        };
        for _ in 0..WAITS {
            let synced = entry.synced.notified();
            let step = engine.step(entry, &mut entry.lock(), mode, charge.cost);
            match step {
                Step::Decided(outcome, hold) => {
                    self.holds.taken.push((entry.clone(), hold));
                    self.panel.hear(index, outcome);
                    return true;
                }
                Step::Wait if timeout_at(self.deadline, synced).await.is_ok() => {}
                Step::Wait | Step::AskServer => break,
            }
        }
        if mode == Mode::Prefetch {
            entry.lock().note_demand(charge.cost, local::now());
        }
        false
    }

    /// Asks for charges that one command can carry. If the call is `scattered`, others follow.
    async fn ask_server(&mut self, group: &[usize], scattered: bool) -> Result<(), Error> {
        let own_id = match self.receipt {
            Receipt::None => scattered.then(Id::random),
            Receipt::Own => Some(Id::random()),
            Receipt::Given(_) => None,
        };
        let id = match self.receipt {
            Receipt::Given(id) => Some(id),
            _ => own_id.as_deref(),
        };
        // Booked before they are sent, so that dropping the call cancels them.
        let earlier = self.bookings.len();
        if let Some(id) = &own_id {
            self.book(group, id);
        }
        let asked = local::now();
        let failure = match self.send(group, id).await {
            Ok(mut reply) => {
                if !reply.outcome.allowed() {
                    self.bookings.forget_from(earlier);
                } else if let (Receipt::Given(id), true) = (self.receipt, reply.outcome.charged()) {
                    self.book(group, id);
                } else if own_id.is_some() && reply.outcome.reason == Reason::Repeat {
                    // The first attempt's reply was lost.
                    reply.outcome.reason = Reason::Ok;
                }
                self.take_in(group, reply, asked);
                return Ok(());
            }
            Err(failure) => failure,
        };
        let unknown = matches!(failure, Failure::Unknown);
        if unknown {
            self.bookings.abandon_from(earlier);
        }
        self.bookings.forget_from(earlier);
        for &index in group {
            self.entries[index].lock().trusted = false;
            self.stranded.push(Stranded {
                index,
                charge: self.charges[index],
                entry: self.entries[index].clone(),
                // A charge that may have arrived and cannot be cancelled is not made again.
                owed: !unknown || own_id.is_some(),
            });
        }
        match failure {
            Failure::Refused(error) => Err(error),
            _ => Ok(()),
        }
    }

    fn book(&mut self, group: &[usize], id: &[u8]) {
        let booking = |&index: &usize| {
            Booking::on_server(index, &self.charges[index], &self.entries[index], id)
        };
        self.bookings.extend(group.iter().map(booking));
    }

    async fn send(&self, group: &[usize], id: Option<&[u8]>) -> Result<Reply, Failure> {
        let first = &self.charges[group[0]];
        let (mut cmd, rule);
        if group.len() == 1 {
            cmd = first.engine.wording.charge(first.key, first.cost);
            rule = first.engine.limit.rule();
        } else {
            (cmd, rule) = (redis::cmd("RL.ALL"), None);
            for (place, &index) in group.iter().enumerate() {
                let Charge { engine, key, cost } = self.charges[index];
                cmd.arg((place > 0).then_some("AND"));
                engine
                    .wording
                    .clause(&mut cmd, key, Some(cost).filter(|&it| it != 1));
            }
            cmd.arg("DETAIL");
        }
        cmd.arg(id.map(|id| ("ID", id)));
        let resend = id.map_or(Resend::Never, |_| Resend::Safe);
        let value = self
            .link
            .send(first.key, &cmd, resend, self.deadline)
            .await?;
        let mut reply = Reply::read(&value, rule, local::now())?;
        let uncharged = reply.outcome.allowed() && !reply.outcome.charged() && first.cost > 0;
        if rule.is_some() && uncharged {
            reply.outcome.reason = Reason::Repeat;
        }
        Ok(reply)
    }

    /// Tells each key's limiter its part of the reply, and the panel all of it.
    fn take_in(&mut self, group: &[usize], reply: Reply, asked: redis_rl_core::Time) {
        let Reply {
            mut outcome,
            position,
        } = reply;
        if let [index] = *group {
            let Charge { engine, cost, .. } = self.charges[index];
            engine.learn(&mut self.entries[index].lock(), &outcome, cost, asked);
            return self.panel.hear(index, outcome);
        }
        let (counts, certain) = self.row_counts(group, outcome.rows.len());
        let mut owners = Indexes::new();
        for (&index, count) in group.iter().zip(counts) {
            let own = owners.len()..outcome.rows.len().min(owners.len() + count);
            owners.extend(own.clone().map(|_| index));
            if !certain {
                continue;
            }
            let rows = Rows::from_slice(&outcome.rows[own.clone()]);
            let mut known = self.entries[index].lock();
            if !outcome.allowed() && own.contains(&position) {
                let Charge { engine, cost, .. } = self.charges[index];
                let refusal = Outcome::new(outcome.decision, outcome.reason, rows);
                engine.learn(&mut known, &refusal, cost, asked);
            } else {
                known.learn(rows, asked, local::now());
            }
        }
        outcome.binding = owners[position];
        self.panel.hear_several(outcome, owners);
    }

    /// How many of a reply's `rows` belong to each charge, and whether that is certain: a policy
    /// may have changed since it was read.
    fn row_counts(&self, group: &[usize], rows: usize) -> (Indexes, bool) {
        let engine = |place: usize| self.charges[group[place]].engine;
        let count = |place| {
            engine(place)
                .rules()
                .map_or(1, |it| it.policy.rules().len())
        };
        let mut counts: Indexes = (0..group.len()).map(count).collect();
        let expected: usize = counts.iter().sum();
        if expected == rows {
            return (counts, true);
        }
        let mut policies = (0..group.len()).filter(|&place| engine(place).limit.rule().is_none());
        let changed = policies.next().unwrap_or(0);
        counts[changed] = (counts[changed] + rows).saturating_sub(expected);
        let certain = policies.next().is_none() && counts[changed] > 0;
        (counts, certain)
    }
}

/// The answer to one charge, if it can be given without waiting.
#[inline(always)]
pub fn decide_at_once(charge: &Charge<'_>) -> Option<Outcome> {
    let Charge { engine, key, cost } = *charge;
    if engine.mode == Mode::Exact || cost > MAX_UNITS {
        return None;
    }
    let entry = engine.table.entry(key);
    let mut known = entry.lock();
    if engine.mode == Mode::Prefetch
        && let Some(outcome) = known.spend_ample(cost, local::now())
    {
        return Some(outcome);
    }
    let Step::Decided(outcome, hold) = engine.step(&entry, &mut known, engine.mode, cost) else {
        return None;
    };
    known.resolve(&hold, true);
    Some(outcome)
}
