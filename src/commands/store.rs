//! What follows a commit: the key's value and TTL, signals, and replication.

use redis_rl_core::grammar::Options;
use redis_rl_core::{Change, Charge, Committed, Request, Span, State, Time, When};

use super::Error;
use super::outbox::Outbox;
use crate::server::{Ctx, Key, dispose};
use crate::tables::waiters;

/// A key may outlive its usage by 2 s. Its TTL is set nearly that far ahead, so that a busy key
/// moves it only once in that time.
const TTL_AHEAD: Span = Span::from_millis(1900);
const TTL_AHEAD_AT_MOST: Span = Span::from_millis(1990);
/// A key charged with `AT` has no tie to the clock, and its next call must still find it.
const LIFE_WITH_AT: Span = Span::from_millis(60_000);

/// The writes of one call. Dropping it replicates them, as one command, however the call ends.
pub struct Store<'c> {
    pub ctx: Ctx<'c>,
    /// The server's clock, read once for the call.
    now: Time,
    at: Option<Time>,
    /// None while nothing reads the stream of changes.
    outbox: Option<Outbox<'c>>,
}

impl<'c> Store<'c> {
    #[inline(always)]
    pub fn new(ctx: Ctx<'c>, at: Option<Time>) -> Self {
        let outbox = if ctx.has_readers() {
            Some(Outbox::new(ctx))
        } else {
            None
        };
        Self {
            ctx,
            now: ctx.now(),
            at,
            outbox,
        }
    }

    /// A timer has no call of its own that could stand in for its changes.
    pub fn in_timer(ctx: Ctx<'c>) -> Self {
        let mut store = Self::new(ctx, None);
        store.outbox.get_or_insert_with(|| Outbox::new(ctx));
        store
    }

    #[inline]
    pub fn when(&self) -> When {
        self.at.map_or(When::Clock(self.now), When::At)
    }

    #[inline]
    pub fn request<'a>(&self, options: &Options<'a>) -> Request<'a> {
        Request {
            cost: options.cost,
            mode: options.mode,
            id: options.id,
            receipt_ttl: self.ctx.receipt_ttl(),
            ..Request::new(self.when())
        }
    }

    /// Comes before a commit: a full server takes no new key, receipt or lease.
    #[inline]
    pub fn check_memory(&self, state: &State, change: &Change<'_>) -> Result<(), Error> {
        let refused = (state.is_empty() || change.grows()) && self.ctx.out_of_memory();
        if refused {
            Err(Error::OutOfMemory)
        } else {
            Ok(())
        }
    }

    /// When a key that is needed for `lifetime` is to expire, given the expiry that it has.
    #[inline(always)]
    fn expiry(&self, lifetime: Span, current: Option<Time>) -> Time {
        let least = if self.at.is_some() {
            LIFE_WITH_AT
        } else {
            Span::ZERO
        };
        // The key's clock may be up to a millisecond ahead of the server's.
        let ends = self.now + lifetime.max(least) + Span::MILLISECOND;
        let suitable = |&time: &Time| ends <= time && time - ends <= TTL_AHEAD_AT_MOST;
        current.filter(suitable).unwrap_or_else(|| ends + TTL_AHEAD)
    }

    /// Comes after a commit.
    #[inline(always)]
    pub fn record(&mut self, key: &mut Key<'c>, change: &Change<'_>, committed: Committed) {
        let lifetime = committed.lifetime;
        let expires = finish(self.ctx, key, change, committed, |current| {
            self.expiry(lifetime, current)
        });
        match &mut self.outbox {
            Some(outbox) => outbox.add(key.name(), change, expires),
            None => self.ctx.count_change(),
        }
    }

    /// Comes after a charge that was made in place.
    #[inline(always)]
    pub fn record_charge(&mut self, key: &mut Key<'c>, charge: Charge) {
        let expires = touch(key, key.expiry(), |current| {
            self.expiry(charge.lifetime, current)
        });
        match &mut self.outbox {
            Some(outbox) => outbox.add(key.name(), &charge.change(), expires),
            None => self.ctx.count_change(),
        }
    }
}

/// Brings the server up to date with a commit, here or on a replica. `expiry` picks the key's
/// expiry, given the one it has.
#[inline(always)]
pub fn finish(
    ctx: Ctx<'_>,
    key: &mut Key<'_>,
    change: &Change<'_>,
    committed: Committed,
    expiry: impl FnOnce(Option<Time>) -> Time,
) -> Time {
    let current = match committed.created {
        Some(value) => {
            key.set_value(value);
            None
        }
        None => key.expiry(),
    };
    let expires = touch(key, current, expiry);
    if change.is_for_leases() && waiters::any(ctx.held) {
        waiters::wake(ctx, ctx.db(), key.name().bytes());
    }
    let allocations = committed.discarded.allocations();
    dispose(committed.discarded, allocations);
    expires
}

#[inline(always)]
fn touch(
    key: &mut Key<'_>,
    current: Option<Time>,
    expiry: impl FnOnce(Option<Time>) -> Time,
) -> Time {
    let expires = expiry(current);
    if current != Some(expires) {
        key.set_expiry(expires);
    }
    key.mark_modified();
    expires
}

impl Drop for Store<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(outbox) = &mut self.outbox {
            outbox.send(self.ctx);
        }
    }
}
