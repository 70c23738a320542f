//! A log's entries in order of time: full chunks, and an open one that takes the new charges.

use super::chunk::{Chunk, Entry, Stamp};
use super::sealed::Sealed;
use crate::{MAX_USAGE, Units};

/// The newest entry is always in the open chunk. Stamps rise strictly.
#[derive(Clone, Debug, Default)]
pub struct Entries {
    /// Most logs never fill a chunk, and need no room for these.
    sealed: Option<Box<Sealed>>,
    open: Chunk,
}

impl Entries {
    pub const fn new() -> Self {
        Self {
            sealed: None,
            open: Chunk::new(),
        }
    }

    fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.sealed
            .iter()
            .flat_map(|sealed| sealed.chunks())
            .chain([&self.open])
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.chunks().flat_map(Chunk::iter)
    }

    pub fn len(&self) -> usize {
        self.chunks().map(Chunk::len).sum()
    }

    /// What `read` finds in the full chunks; zero or nothing if there are none.
    #[inline(always)]
    fn in_sealed<T: Default>(&self, read: impl FnOnce(&Sealed) -> T) -> T {
        self.sealed.as_deref().map(read).unwrap_or_default()
    }

    /// Whether one chunk holds them all.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.sealed.is_none()
    }

    /// Whether there are at most `count` entries, in constant time.
    pub fn at_most(&self, count: usize) -> bool {
        self.is_short() && self.open.len() <= count
    }

    pub fn allocations(&self) -> usize {
        self.in_sealed(Sealed::allocations)
    }

    pub fn heap_size(&self) -> usize {
        self.in_sealed(Sealed::heap_size) + self.open.heap_size()
    }

    pub fn newest(&self) -> Option<Stamp> {
        self.open.newest()
    }

    pub fn total(&self) -> Units {
        self.in_sealed(Sealed::total) + self.open.total()
    }

    /// The sum of the entries at or after `from`.
    #[inline]
    pub fn total_from(&self, from: Stamp) -> Units {
        self.in_sealed(|sealed| sealed.total_from(from)) + self.open.total()
            - self.open.total_before(from)
    }

    pub fn amount_at(&self, stamp: Stamp) -> Units {
        self.in_sealed(|sealed| sealed.amount_at(stamp)) + self.open.amount_at(stamp)
    }

    /// The entry whose leaving brings the total down to `level`, unless it is there already.
    pub fn leaving(&self, level: Units) -> Option<Entry> {
        let amount = self
            .total()
            .checked_sub(level)
            .filter(|&amount| amount > 0)?;
        match amount.saturating_sub(self.in_sealed(Sealed::total)) {
            0 => self.in_sealed(|sealed| sealed.reaching(amount)),
            rest => self.open.reaching(rest),
        }
    }

    /// Adds `entry` after the newest, or to it if it is no later.
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        let amount = entry.amount.min(MAX_USAGE - self.total());
        if self.open.is_full() && self.newest() < Some(entry.stamp) {
            self.sealed
                .get_or_insert_default()
                .push(std::mem::take(&mut self.open));
        }
        self.open.push(Entry { amount, ..entry });
    }

    pub fn deduct(&mut self, taken: Entry) {
        if taken.amount > 0
            && self.open.deduct(taken) == 0
            && let Some(sealed) = &mut self.sealed
        {
            sealed.deduct(taken);
        }
    }

    /// Drops the entries before `from`.
    #[inline]
    pub fn trim(&mut self, from: Stamp) {
        self.sealed.take_if(|sealed| {
            sealed.trim(from);
            sealed.allocations() == 0
        });
        self.open.trim(from);
    }
}
