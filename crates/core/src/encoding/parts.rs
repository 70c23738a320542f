//! The values that both states and changes hold.

use super::Damaged;
use super::wire::{Reader, Writer, ensure};
use crate::algorithm::bucket::{Bucket, FRACTION_BITS};
use crate::algorithm::log::Stamp;
use crate::algorithm::window::Window;
use crate::digest::Digest;
use crate::receipt::{Part, Receipt};
use crate::signature::Signature;
use crate::{Algorithm, MAX_UNITS, MAX_USAGE, Time};

pub const MAX_STAMP: Stamp = Time::MAX.millis();

/// Where an algorithm's number may stand, this says that the key is a policy key.
pub const POLICIES: u8 = 5;

pub fn algorithm(number: u8) -> Result<Algorithm, Damaged> {
    Algorithm::ALL
        .get(usize::from(number))
        .copied()
        .ok_or(Damaged)
}

impl Writer<'_> {
    #[inline]
    pub fn bucket(&mut self, bucket: &Bucket) {
        self.time(bucket.at);
        self.number(bucket.whole);
        self.fixed::<7>(bucket.fraction);
        self.time(bucket.ends);
    }

    #[inline]
    pub fn window(&mut self, window: &Window) {
        self.time(window.opened);
        self.number(window.used);
        self.time(window.ends);
        self.number(window.skew.micros());
    }

    pub fn digest(&mut self, digest: Digest) {
        self.fixed::<8>(digest.0);
        self.fixed::<8>(digest.1);
    }

    pub fn receipt(&mut self, receipt: &Receipt) {
        self.time(receipt.ends);
        self.time(receipt.starts);
        self.number(receipt.amount);
        for part in receipt.parts {
            self.wide(part.mark);
            self.number(part.amount);
        }
    }

    #[inline]
    pub fn signature(&mut self, signature: &Signature) {
        self.number(signature.kind());
        self.number(signature.length());
    }
}

impl Reader<'_> {
    #[inline]
    pub fn bucket(&mut self) -> Result<Bucket, Damaged> {
        let bucket = Bucket {
            at: self.time()?,
            whole: self.number(MAX_USAGE)?,
            fraction: self.fixed::<7>((1 << FRACTION_BITS) - 1)?,
            ends: self.time()?,
        };
        ensure(bucket.at <= bucket.ends).map(|()| bucket)
    }

    #[inline]
    pub fn window(&mut self) -> Result<Window, Damaged> {
        let window = Window {
            opened: self.time()?,
            used: self.number(MAX_USAGE)?,
            ends: self.time()?,
            skew: self.span()?,
        };
        ensure(window.opened <= window.ends).map(|()| window)
    }

    pub fn digest(&mut self) -> Result<Digest, Damaged> {
        Ok(Digest(
            self.fixed::<8>(u64::MAX)?,
            self.fixed::<8>(u64::MAX)?,
        ))
    }

    pub fn receipt(&mut self) -> Result<Receipt, Damaged> {
        let (ends, starts, amount) = (self.time()?, self.time()?, self.number(MAX_UNITS)?);
        let older = Part {
            mark: self.wide()?,
            amount: self.number(amount)?,
        };
        let newer = Part {
            mark: self.wide()?,
            amount: self.number(amount - older.amount)?,
        };
        Ok(Receipt {
            ends,
            starts,
            amount,
            parts: [older, newer],
        })
    }

    #[inline]
    pub fn signature(&mut self) -> Result<Signature, Damaged> {
        Signature::from_parts(self.number(u64::MAX)?, self.number(u64::MAX)?).ok_or(Damaged)
    }
}
