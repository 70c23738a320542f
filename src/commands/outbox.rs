//! The changes of one call on their way to replicas and the AOF, as one command.

use std::cell::Cell;

use redis_rl_core::{Change, Time, encoding};
use smallvec::SmallVec;

use crate::server::{Ctx, Local, Name};

/// A payload's buffer is kept for the next call, up to this size.
const KEPT_BUFFER: usize = 16 << 10;

static BUFFER: Local<Cell<Vec<u8>>> = Local::new(Cell::new(Vec::new()));

pub struct Outbox<'c> {
    keys: SmallVec<[Name<'c>; 32]>,
    payload: Vec<u8>,
}

impl<'c> Outbox<'c> {
    #[inline(always)]
    pub fn new(ctx: Ctx<'c>) -> Self {
        Self {
            keys: SmallVec::new(),
            payload: BUFFER.get(ctx.held).take(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, key: Name<'c>, change: &Change<'_>, expires: Time) {
        encoding::append_change(&mut self.payload, change, expires);
        self.keys.push(key);
    }

    #[inline(never)]
    pub fn send(&mut self, ctx: Ctx<'c>) {
        if !self.keys.is_empty() {
            ctx.replicate_changes(&self.payload, &self.keys);
        }
        if self.payload.capacity() <= KEPT_BUFFER {
            self.payload.clear();
            BUFFER.get(ctx.held).set(std::mem::take(&mut self.payload));
        }
    }
}
