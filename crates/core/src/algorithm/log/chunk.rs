//! A short run of a log's entries, packed to a byte or two each.
//!
//! An entry is its distance from the one before, as a varint whose low bit says whether an amount
//! follows. Without one the amount is 1.

use crate::Units;
use crate::encoding::varint;

/// An entry's time, in milliseconds of key time.
pub type Stamp = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub stamp: Stamp,
    /// Zero once the whole charge has been given back.
    pub amount: Units,
}

impl Entry {
    /// Appends this entry, which follows one at `previous`.
    #[inline]
    pub fn pack(self, previous: Stamp, bytes: &mut Vec<u8>) {
        varint::put(
            bytes,
            (self.stamp - previous) << 1 | u64::from(self.amount != 1),
        );
        if self.amount != 1 {
            varint::put(bytes, self.amount);
        }
    }

    #[inline]
    pub fn unpack(previous: Stamp, bytes: &mut &[u8]) -> Option<Self> {
        let head = varint::take(bytes)?;
        Some(Self {
            stamp: previous.checked_add(head >> 1)?,
            amount: if head & 1 == 1 {
                varint::take(bytes)?
            } else {
                1
            },
        })
    }
}

/// Long enough that a chunk's header adds little to an entry, and short enough to scan.
const FULL_BYTES: usize = 120;

#[derive(Clone, Debug, Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    /// The stamp that the first entry's distance counts from, so none is before it.
    base: Stamp,
    newest: Stamp,
    total: Units,
    /// Where the newest entry begins in `bytes`.
    newest_offset: u16,
    len: u16,
}

/// An entry with its place in a chunk's bytes.
struct Placed {
    entry: Entry,
    previous: Stamp,
    offset: usize,
    end: usize,
}

impl Chunk {
    pub const fn new() -> Self {
        Self {
            bytes: Vec::new(),
            base: 0,
            newest: 0,
            total: 0,
            newest_offset: 0,
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn total(&self) -> Units {
        self.total
    }

    pub fn newest(&self) -> Option<Stamp> {
        (self.len > 0).then_some(self.newest)
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }

    #[inline]
    fn placed(&self) -> impl Iterator<Item = Placed> {
        let (mut rest, mut previous) = (self.bytes.as_slice(), self.base);
        std::iter::from_fn(move || {
            let offset = self.bytes.len() - rest.len();
            let entry = Entry::unpack(previous, &mut rest)?;
            let previous = std::mem::replace(&mut previous, entry.stamp);
            Some(Placed {
                entry,
                previous,
                offset,
                end: self.bytes.len() - rest.len(),
            })
        })
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.placed().map(|placed| placed.entry)
    }

    /// The newest entry, without a scan.
    #[inline]
    fn last(&self) -> Option<Placed> {
        let offset = self.newest_offset.into();
        let Entry {
            stamp: distance,
            amount,
        } = Entry::unpack(0, &mut self.bytes.get(offset..)?)?;
        Some(Placed {
            entry: Entry {
                stamp: self.newest,
                amount,
            },
            previous: self.newest - distance,
            offset,
            end: self.bytes.len(),
        })
    }

    fn find(&self, stamp: Stamp) -> Option<Placed> {
        if stamp == self.newest {
            return self.last();
        }
        self.placed()
            .find(|placed| placed.entry.stamp >= stamp)
            .filter(|p| p.entry.stamp == stamp)
    }

    pub fn amount_at(&self, stamp: Stamp) -> Units {
        self.find(stamp).map_or(0, |placed| placed.entry.amount)
    }

    /// Adds `entry` after the newest, or to it if it is no later.
    #[inline]
    pub fn push(&mut self, mut entry: Entry) {
        self.total += entry.amount;
        let mut previous = self.newest;
        if self.len == 0 {
            (self.base, previous) = (entry.stamp, entry.stamp);
        } else if entry.stamp <= self.newest
            && let Some(last) = self.last()
        {
            entry = Entry {
                stamp: self.newest,
                amount: last.entry.amount + entry.amount,
            };
            previous = last.previous;
            self.bytes.truncate(last.offset);
            self.len -= 1;
        }
        self.newest_offset = self.bytes.len() as u16;
        entry.pack(previous, &mut self.bytes);
        self.newest = entry.stamp;
        self.len += 1;
    }

    /// Takes up to `taken.amount` off the entry at `taken.stamp`, and says how much that was.
    pub fn deduct(&mut self, taken: Entry) -> Units {
        let Some(Placed {
            mut entry,
            previous,
            offset,
            end,
        }) = self.find(taken.stamp)
        else {
            return 0;
        };
        let amount = taken.amount.min(entry.amount);
        entry.amount -= amount;
        self.total -= amount;
        let later = self.bytes.split_off(end);
        self.bytes.truncate(offset);
        entry.pack(previous, &mut self.bytes);
        if !later.is_empty() {
            self.newest_offset = (usize::from(self.newest_offset) + self.bytes.len() - end) as u16;
        }
        self.bytes.extend(later);
        amount
    }

    /// Drops the entries before `from`, and says what they added up to.
    #[inline]
    pub fn trim(&mut self, from: Stamp) -> Units {
        if from <= self.base {
            return 0;
        }
        let (mut amount, mut count, mut end, mut base) = (0, 0, 0, self.base);
        for placed in self.placed().take_while(|placed| placed.entry.stamp < from) {
            amount += placed.entry.amount;
            count += 1;
            (end, base) = (placed.end, placed.entry.stamp);
        }
        if count > 0 {
            self.bytes.drain(..end);
            self.base = base;
            self.newest_offset = self.newest_offset.saturating_sub(end as u16);
            self.len -= count;
            self.total -= amount;
        }
        amount
    }

    /// The sum of the entries before `from`.
    #[inline]
    pub fn total_before(&self, from: Stamp) -> Units {
        if from > self.newest {
            return self.total;
        } else if from <= self.base {
            return 0;
        }
        self.iter()
            .take_while(|entry| entry.stamp < from)
            .map(|entry| entry.amount)
            .sum()
    }

    /// The entry that brings the running sum to `amount`, which is not 0.
    pub fn reaching(&self, amount: Units) -> Option<Entry> {
        let last = self.last()?.entry;
        if amount > self.total - last.amount {
            return (amount <= self.total).then_some(last);
        }
        let mut sum = 0;
        self.iter().find(|entry| {
            sum += entry.amount;
            sum >= amount
        })
    }
}
