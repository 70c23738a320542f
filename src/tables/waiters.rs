//! Clients that wait for a lease: a queue for each key, and one timer for whatever is due first.
//!
//! This file only keeps order and time. `commands::lease` decides, always from the timer: never
//! inside another client's command or transaction.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis_rl_core::{Rule, Units};

use crate::server::{Blocked, Ctx, Db, Held, Local, Timer};

/// The server's timers follow the wall clock. One that is this late was caught by a step back.
const LATE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Waiter {
    pub client: Blocked,
    pub rule: Rule,
    pub id: Arc<[u8]>,
    pub cost: Units,
    pub deadline: Instant,
}

/// A key, with its database.
pub type Place = (Db, Arc<[u8]>);
/// Tickets rise in order of arrival.
type Ticket = u64;

struct Queue {
    waiters: BTreeMap<Ticket, Waiter>,
    deadlines: BTreeSet<(Instant, Ticket)>,
    wanted: u128,
    /// When to look at it next; this is its place on the agenda.
    due: Instant,
}

struct Waiters {
    queues: BTreeMap<Place, Queue>,
    tickets: BTreeMap<Blocked, (Place, Ticket)>,
    agenda: BTreeSet<(Instant, Place)>,
    last_ticket: Ticket,
    timer: Option<(Instant, Timer)>,
}

static WAITERS: Local<RefCell<Waiters>> = Local::new(RefCell::new(Waiters {
    queues: BTreeMap::new(),
    tickets: BTreeMap::new(),
    agenda: BTreeSet::new(),
    last_ticket: 0,
    timer: None,
}));

/// `work` must not open a key: that may expire it, and the server then calls [`wake`].
fn with<T>(held: Held, work: impl FnOnce(&mut Waiters) -> T) -> T {
    work(&mut WAITERS.get(held).borrow_mut())
}

impl Waiters {
    /// Moves a queue's next turn to what `when` makes of it, but not past a waiter's deadline.
    fn schedule(&mut self, ctx: Ctx<'_>, place: &Place, when: impl FnOnce(Instant) -> Instant) {
        if let Some(queue) = self.queues.get_mut(place) {
            self.agenda.remove(&(queue.due, place.clone()));
            let wanted = when(queue.due);
            queue.due = queue
                .deadlines
                .first()
                .map_or(wanted, |&(deadline, _)| deadline.min(wanted));
            self.agenda.insert((queue.due, place.clone()));
            self.set_timer(ctx);
        }
    }

    /// A timer that fires too early finds nothing due and is set again, so it is only ever moved forward.
    fn set_timer(&mut self, ctx: Ctx<'_>) {
        let Some(&(due, _)) = self.agenda.first() else {
            return;
        };
        if let Some((_, timer)) = self.timer.take_if(|(fires, _)| *fires > due) {
            timer.stop(ctx);
        }
        if self.timer.is_none() {
            let now = Instant::now();
            self.timer = Some((
                due.max(now),
                Timer::start(ctx, due.saturating_duration_since(now)),
            ));
        }
    }
}

pub fn count(held: Held) -> usize {
    with(held, |all| all.tickets.len())
}

#[inline]
pub fn any(held: Held) -> bool {
    count(held) > 0
}

/// The slots that clients are waiting for on `key`, in the caller's database.
pub fn wanted(ctx: Ctx<'_>, key: &[u8]) -> Units {
    if !any(ctx.held) {
        return 0;
    }
    let wanted = with(ctx.held, |all| {
        all.queues.get(&(ctx.db(), key.into())).map(|q| q.wanted)
    });
    wanted.unwrap_or(0).try_into().unwrap_or(Units::MAX)
}

/// Puts `waiter` at the end of `key`'s queue, which gets its next turn at `retry` or sooner.
pub fn join(ctx: Ctx<'_>, key: &[u8], waiter: Waiter, retry: Instant) {
    let place: Place = (ctx.db(), key.into());
    with(ctx.held, |all| {
        all.last_ticket += 1;
        let ticket = all.last_ticket;
        all.tickets.insert(waiter.client, (place.clone(), ticket));
        let queue = all.queues.entry(place.clone()).or_insert_with(|| Queue {
            waiters: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            wanted: 0,
            due: retry,
        });
        queue.wanted += u128::from(waiter.cost);
        queue.deadlines.insert((waiter.deadline, ticket));
        queue.waiters.insert(ticket, waiter);
        all.schedule(ctx, &place, |due| due);
    });
}

/// Takes `client` out of its queue, if it is in one.
pub fn leave(ctx: Ctx<'_>, client: Blocked) -> Option<(Place, Waiter)> {
    with(ctx.held, |all| {
        let (place, ticket) = all.tickets.remove(&client)?;
        let queue = all.queues.get_mut(&place)?;
        let waiter = queue.waiters.remove(&ticket)?;
        queue.deadlines.remove(&(waiter.deadline, ticket));
        queue.wanted -= u128::from(waiter.cost);
        match queue.waiters.keys().next() {
            None => {
                all.agenda.remove(&(queue.due, place.clone()));
                all.queues.remove(&place);
            }
            // It was the first, and the next may want less.
            Some(&next) if next > ticket => all.schedule(ctx, &place, |_| Instant::now()),
            Some(_) => {}
        }
        Some((place, waiter))
    })
}

/// Something has happened to `key` that may have made room.
pub fn wake(ctx: Ctx<'_>, db: Db, key: &[u8]) {
    with(ctx.held, |all| {
        all.schedule(ctx, &(db, key.into()), |due| due.min(Instant::now()))
    });
}

pub fn wake_all(ctx: Ctx<'_>) {
    let places: Vec<Place> = with(ctx.held, |all| all.queues.keys().cloned().collect());
    for (db, key) in places {
        wake(ctx, db, &key);
    }
}

pub fn retry_at(ctx: Ctx<'_>, place: &Place, time: Instant) {
    with(ctx.held, |all| all.schedule(ctx, place, |_| time));
}

/// The queue whose turn has come first, if any has by `now`.
pub fn due(held: Held, now: Instant) -> Option<Place> {
    with(held, |all| {
        all.agenda
            .first()
            .filter(|(due, _)| *due <= now)
            .map(|(_, place)| place.clone())
    })
}

pub fn first(held: Held, place: &Place) -> Option<Waiter> {
    with(held, |all| {
        all.queues.get(place)?.waiters.values().next().cloned()
    })
}

/// A waiter whose time is up.
pub fn overdue(held: Held, place: &Place, now: Instant) -> Option<Blocked> {
    with(held, |all| {
        let queue = all.queues.get(place)?;
        let (_, ticket) = queue
            .deadlines
            .first()
            .filter(|(deadline, _)| *deadline <= now)?;
        Some(queue.waiters.get(ticket)?.client)
    })
}

/// Runs `serve` for the timer that has just fired, and sets the next.
pub fn on_timer(ctx: Ctx<'_>, serve: impl FnOnce()) {
    with(ctx.held, |all| all.timer = None);
    serve();
    with(ctx.held, |all| all.set_timer(ctx));
}

/// Called several times a second: replaces a timer that the wall clock has left behind.
pub fn check_timer(ctx: Ctx<'_>) {
    with(ctx.held, |all| {
        if let Some((_, timer)) = all.timer.take_if(|(fires, _)| fires.elapsed() > LATE) {
            timer.stop(ctx);
        }
        all.set_timer(ctx);
    });
}
