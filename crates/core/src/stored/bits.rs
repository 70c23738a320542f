//! A bucket or a window of ordinary size as a few numbers, with no gaps between them.

use crate::algorithm::bucket::{Bucket, FRACTION_BITS};
use crate::algorithm::window::Window;
use crate::meter::{Meter, Usage};
use crate::{Algorithm, Span, Time};

/// Times reach to the year 2112.
pub const TIME_BITS: u32 = 52;
/// Usage may last for 50 days.
pub const LASTS_BITS: u32 = 42;
pub const EXTRA_BITS: u32 = FRACTION_BITS;

/// A bucket or window, given the time of its key's last change.
#[derive(Clone, Copy)]
pub struct Level {
    pub whole: u64,
    /// Microseconds until the usage ends.
    pub lasts: u64,
    /// A bucket's fraction, or the microseconds since a window opened.
    pub extra: u64,
}

#[inline(always)]
pub fn low(word: u64, bits: u32) -> u64 {
    word & ((1 << bits) - 1)
}

impl Level {
    #[inline(always)]
    fn new(whole: u64, now: Time, ends: Time, extra: u64) -> Option<Self> {
        let lasts = ends.micros().checked_sub(now.micros())?;
        (lasts >> LASTS_BITS | extra >> EXTRA_BITS == 0).then_some(Self {
            whole,
            lasts,
            extra,
        })
    }

    #[inline(always)]
    pub fn of_bucket(bucket: &Bucket, now: Time) -> Option<Self> {
        Self::new(bucket.whole, now, bucket.ends, bucket.fraction).filter(|_| bucket.at == now)
    }

    #[inline(always)]
    pub fn of_window(window: &Window, now: Time) -> Option<Self> {
        let age = now.micros().checked_sub(window.opened.micros())?;
        Self::new(window.used, now, window.ends, age).filter(|_| window.skew.is_zero())
    }

    #[inline(always)]
    pub fn of(meter: &Meter, now: Time) -> Option<Self> {
        match &meter.usage {
            _ if meter.receipts.is_some() => None,
            Usage::Token(bucket) | Usage::Leaky(bucket) => Self::of_bucket(bucket, now),
            Usage::Fixed(window) => Self::of_window(window, now),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn bucket(self, now: Time) -> Bucket {
        Bucket {
            at: now,
            whole: self.whole,
            fraction: self.extra,
            ends: now + Span::from_micros(self.lasts),
        }
    }

    #[inline(always)]
    pub fn window(self, now: Time) -> Window {
        Window {
            opened: now - Span::from_micros(self.extra),
            used: self.whole,
            ends: now + Span::from_micros(self.lasts),
            skew: Span::ZERO,
        }
    }

    #[inline(always)]
    pub fn meter(self, algorithm: Algorithm, now: Time) -> Meter {
        let usage = match algorithm {
            Algorithm::Token => Usage::Token(self.bucket(now)),
            Algorithm::Leaky => Usage::Leaky(self.bucket(now)),
            _ => Usage::Fixed(self.window(now)),
        };
        Meter {
            usage,
            receipts: None,
        }
    }
}

/// A key's last change and its level. The whole units fill the gaps that the other three numbers
/// leave in their words.
#[derive(Clone, Copy, Debug)]
pub struct Bits([u8; 23]);

impl Bits {
    const WHOLE_BITS: u32 = 38;

    #[inline(always)]
    pub(super) fn new(
        now: Time,
        Level {
            whole,
            lasts,
            extra,
        }: Level,
    ) -> Option<Self> {
        if now.micros() >> TIME_BITS | whole >> Self::WHOLE_BITS != 0 {
            return None;
        }
        let mut bytes = [0; 23];
        bytes[15..].copy_from_slice(&((lasts | whole >> 24 << LASTS_BITS) << 8).to_le_bytes());
        bytes[8..16].copy_from_slice(&(extra | whole >> 12 << EXTRA_BITS).to_le_bytes());
        bytes[..8].copy_from_slice(&(now.micros() | whole << TIME_BITS).to_le_bytes());
        Some(Self(bytes))
    }

    #[inline(always)]
    pub(super) fn get(&self) -> (Time, Level) {
        let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| self.0[at + i]));
        let (first, second, third) = (word(0), word(8), word(15) >> 8);
        let level = Level {
            whole: first >> TIME_BITS | second >> EXTRA_BITS << 12 | third >> LASTS_BITS << 24,
            lasts: low(third, LASTS_BITS),
            extra: low(second, EXTRA_BITS),
        };
        (Time::from_micros(low(first, TIME_BITS)), level)
    }
}
