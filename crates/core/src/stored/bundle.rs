//! A key under one policy whose rules are all buckets and windows: a cell of fixed size for each
//! rule, then the policy's name.

use super::bits::{EXTRA_BITS, LASTS_BITS, Level, TIME_BITS, low};
use crate::Time;
use crate::account::Account;
use crate::meter::Meter;
use crate::signature::Signature;

/// Two words, and the three bytes of the signature that do not fit in them.
type Cell = [u8; 19];
const WHOLE_BITS: u32 = 32;

/// The time of the key's last change, and above it the number of cells.
#[derive(Clone, Copy, Debug)]
pub struct Head([u8; 7]);

impl Head {
    /// `None` if the account cannot be bundled, whatever its rules hold.
    #[inline]
    pub(super) fn new(account: &Account, now: Time) -> Option<Self> {
        let cells = account.meters.len() as u64;
        let fits = account.ban == Time::ZERO && now.micros() >> TIME_BITS == 0 && cells < 16;
        let [head @ .., _] = (now.micros() | cells << TIME_BITS).to_le_bytes();
        fits.then_some(Self(head))
    }

    #[inline]
    fn get(self) -> (Time, usize) {
        let word = u64::from_le_bytes(std::array::from_fn(|i| *self.0.get(i).unwrap_or(&0)));
        (
            Time::from_micros(low(word, TIME_BITS)),
            (word >> TIME_BITS) as usize,
        )
    }
}

#[inline(always)]
fn cell((signature, meter): &(Signature, Meter), now: Time) -> Option<Cell> {
    let level = Level::of(meter, now).filter(|level| level.whole >> WHOLE_BITS == 0)?;
    let short = signature.short()?;
    let second = level.lasts | level.whole >> 12 << LASTS_BITS | u64::from(short) << 62;
    let mut cell = [0; 19];
    cell[..8].copy_from_slice(&(level.extra | level.whole << EXTRA_BITS).to_le_bytes());
    cell[8..16].copy_from_slice(&second.to_le_bytes());
    cell[16..].copy_from_slice(&(short >> 2).to_le_bytes()[..3]);
    Some(cell)
}

#[inline(always)]
fn meter(cell: &Cell, now: Time) -> (Signature, Meter) {
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| cell[at + i]));
    let (first, second) = (word(0), word(8));
    let level = Level {
        whole: low(first >> EXTRA_BITS | second >> LASTS_BITS << 12, WHOLE_BITS),
        lasts: low(second, LASTS_BITS),
        extra: low(first, EXTRA_BITS),
    };
    let signature = Signature::from_short((word(11) >> 38) as u32);
    (signature, level.meter(signature.algorithm(), now))
}

pub fn size(account: &Account) -> usize {
    account.meters.len() * size_of::<Cell>() + account.policy.len()
}

/// Fills `bytes`, which are [`size`] long. It fails, perhaps half way, if a rule fits no cell.
#[inline]
pub fn pack(account: &Account, now: Time, bytes: &mut [u8]) -> Option<()> {
    let (cells, name) = bytes.split_at_mut(account.meters.len() * size_of::<Cell>());
    for (place, meter) in cells.as_chunks_mut().0.iter_mut().zip(&account.meters) {
        *place = cell(meter, now)?;
    }
    name.copy_from_slice(&account.policy);
    Some(())
}

#[inline]
pub fn unpack(head: Head, bytes: &[u8]) -> (Time, Account) {
    let (now, count) = head.get();
    let (cells, name) = bytes.split_at(count * size_of::<Cell>());
    let mut account = Account::new(name);
    account.meters = cells
        .as_chunks()
        .0
        .iter()
        .map(|cell| meter(cell, now))
        .collect();
    (now, account)
}
