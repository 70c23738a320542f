//! The primitives of the encoding. A reader checks each value's range and trusts no length.

use super::{Damaged, varint};
use crate::clock::Clock;
use crate::{MAX_NAME, Span, Time};

pub struct Writer<'b> {
    pub bytes: &'b mut Vec<u8>,
    /// Times are written as their distance from this one, which is short.
    origin: Time,
}

impl<'b> Writer<'b> {
    #[inline]
    pub fn new(bytes: &'b mut Vec<u8>) -> Self {
        Self {
            bytes,
            origin: Time::ZERO,
        }
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    pub fn number(&mut self, number: u64) {
        varint::put(self.bytes, number);
    }

    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    /// The low `N` bytes, for a number that is seldom small.
    #[inline]
    pub fn fixed<const N: usize>(&mut self, number: u64) {
        self.bytes.extend_from_slice(&number.to_le_bytes()[..N]);
    }

    pub fn wide(&mut self, number: u128) {
        self.number(number as u64);
        self.number((number >> 64) as u64);
    }

    pub fn text(&mut self, text: &[u8]) {
        self.count(text.len());
        self.bytes.extend_from_slice(text);
    }

    #[inline]
    pub fn clock(&mut self, clock: Clock) {
        self.fixed::<8>(clock.now.micros());
        self.number(clock.skew.micros());
        self.origin = clock.now;
    }

    /// 0 for time zero. Otherwise twice the distance from the clock, plus 1 if at or after it.
    #[inline]
    pub fn time(&mut self, time: Time) {
        let distance = time.micros().abs_diff(self.origin.micros());
        self.number(if time == Time::ZERO {
            0
        } else {
            distance << 1 | u64::from(time >= self.origin)
        });
    }
}

pub struct Reader<'a> {
    pub bytes: &'a [u8],
    origin: Time,
}

#[inline]
pub fn ensure(holds: bool) -> Result<(), Damaged> {
    if holds { Ok(()) } else { Err(Damaged) }
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            origin: Time::ZERO,
        }
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Damaged> {
        self.bytes.split_off_first().copied().ok_or(Damaged)
    }

    #[inline]
    pub fn flag(&mut self) -> Result<bool, Damaged> {
        Ok(self.number(1)? == 1)
    }

    #[inline]
    pub fn number(&mut self, most: u64) -> Result<u64, Damaged> {
        varint::take(&mut self.bytes)
            .filter(|&number| number <= most)
            .ok_or(Damaged)
    }

    /// The number of items that follow, each of which takes at least a byte.
    #[inline]
    pub fn count(&mut self, most: usize) -> Result<usize, Damaged> {
        Ok(self.number(most.min(self.bytes.len()) as u64)? as usize)
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self, most: u64) -> Result<u64, Damaged> {
        let mut word = [0; 8];
        word[..N].copy_from_slice(self.bytes.split_off(..N).ok_or(Damaged)?);
        Some(u64::from_le_bytes(word))
            .filter(|&number| number <= most)
            .ok_or(Damaged)
    }

    pub fn wide(&mut self) -> Result<u128, Damaged> {
        Ok(u128::from(self.number(u64::MAX)?) | u128::from(self.number(u64::MAX)?) << 64)
    }

    pub fn text(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.count(usize::MAX)?;
        self.bytes.split_off(..length).ok_or(Damaged)
    }

    /// An id or a policy's name.
    pub fn name(&mut self) -> Result<&'a [u8], Damaged> {
        Some(self.text()?)
            .filter(|name| (1..=MAX_NAME).contains(&name.len()))
            .ok_or(Damaged)
    }

    #[inline]
    pub fn clock(&mut self) -> Result<Clock, Damaged> {
        let now = Time::from_micros(self.fixed::<8>(Time::MAX.micros())?);
        self.origin = now;
        Ok(Clock {
            now,
            skew: self.span()?,
        })
    }

    #[inline]
    pub fn span(&mut self) -> Result<Span, Damaged> {
        self.number(Time::MAX.micros()).map(Span::from_micros)
    }

    #[inline]
    pub fn time(&mut self) -> Result<Time, Damaged> {
        let micros = match self.number(u64::MAX)? {
            0 => Some(0),
            after if after & 1 == 1 => self.origin.micros().checked_add(after >> 1),
            before => self.origin.micros().checked_sub(before >> 1),
        };
        micros
            .filter(|&micros| micros <= Time::MAX.micros())
            .map(Time::from_micros)
            .ok_or(Damaged)
    }
}
