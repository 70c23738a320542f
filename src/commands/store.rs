//! What follows a commit: the key's value and TTL, signals, and replication.

use std::cell::Cell;
use std::time::SystemTime;

use redis_rl_core::grammar::Options;
use redis_rl_core::{Change, Committed, Request, Span, State, Time, When, encoding};
use smallvec::SmallVec;

use super::Error;
use crate::server::{Ctx, Key, Local, Name, dispose};
use crate::tables::waiters;

/// A key may outlive its usage by 2 s. Its TTL is set nearly that far ahead, so that a busy key
/// moves it only once in that time.
const TTL_AHEAD: Span = Span::from_millis(1900);
const TTL_AHEAD_AT_MOST: Span = Span::from_millis(1990);
/// A key charged with `AT` has no tie to the clock, and its next call must still find it.
const LIFE_WITH_AT: Span = Span::from_millis(60_000);
/// A payload's buffer is kept for the next call, up to this size.
const KEPT_BUFFER: usize = 16 << 10;

static BUFFER: Local<Cell<Vec<u8>>> = Local::new(Cell::new(Vec::new()));

/// The writes of one call. Dropping it replicates them, as one command, however the call ends.
pub struct Store<'c> {
    pub ctx: Ctx<'c>,
    /// The server's clock, read once for the call.
    now: Time,
    at: Option<Time>,
    keys: SmallVec<[Name<'c>; 32]>,
    payload: Vec<u8>,
}

impl<'c> Store<'c> {
    #[inline(always)]
    pub fn new(ctx: Ctx<'c>, at: Option<Time>) -> Self {
        let payload = BUFFER.get(ctx.held).take();
        Self {
            ctx,
            now: SystemTime::now().into(),
            at,
            keys: SmallVec::new(),
            payload,
        }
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

    /// Comes after a commit.
    #[inline(always)]
    pub fn record(&mut self, key: &mut Key<'c>, change: &Change<'_>, committed: Committed) {
        let least = if self.at.is_some() {
            LIFE_WITH_AT
        } else {
            Span::ZERO
        };
        // The key's clock may be up to a millisecond ahead of the server's.
        let ends = self.now + committed.lifetime.max(least) + Span::MILLISECOND;
        let expires = finish(self.ctx, key, change, committed, |current| {
            let suitable = |&time: &Time| ends <= time && time <= ends + TTL_AHEAD_AT_MOST;
            current.filter(suitable).unwrap_or(ends + TTL_AHEAD)
        });
        encoding::append_change(&mut self.payload, change, expires);
        self.keys.push(key.name());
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
    let expires = expiry(current);
    if current != Some(expires) {
        key.set_expiry(expires);
    }
    key.signal_modified();
    if change.is_for_leases() && waiters::any(ctx.held) {
        waiters::wake(ctx, ctx.db(), key.name().bytes());
    }
    let allocations = committed.discarded.allocations();
    dispose(committed.discarded, allocations);
    expires
}

impl Drop for Store<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.keys.is_empty() {
            self.ctx.replicate_changes(&self.payload, &self.keys);
        }
        if self.payload.capacity() <= KEPT_BUFFER {
            self.payload.clear();
            BUFFER
                .get(self.ctx.held)
                .set(std::mem::take(&mut self.payload));
        }
    }
}
