//! A key's state as it rests in memory: as small as its content allows.
//!
//! A small state is unpacked for each call and packed again after a change. None of these forms
//! reaches a file or a replica.

mod bits;
mod bundle;
mod in_place;
mod open;

use std::borrow::Cow;

use bits::{Bits, Level};
use bundle::Head;
pub use in_place::Charge;
pub use open::{Committed, Open};

use crate::account::Account;
use crate::algorithm::log::Log;
use crate::clock::Clock;
use crate::meter::{Meter, Usage};
use crate::signature::Signature;
use crate::state::Body;
use crate::{Algorithm, State, Time, encoding};

/// A log or a policy key beyond these takes longer to unpack than packing it is worth.
const PACKED_ENTRIES: usize = 8;
const PACKED_METERS: usize = 6;

/// Twenty-four bytes, which hold a plain bucket or window whole. Only the last two forms have room
/// for receipts, bans or a clock that has stepped back.
#[derive(Clone, Debug)]
pub enum Stored {
    Token(Bits),
    Leaky(Bits),
    Fixed(Bits),
    /// A short log that has been called more than once, and its last change.
    Slide(Time, Box<Log>),
    Bundle(Head, Box<[u8]>),
    /// The stored encoding of a small state.
    Packed(Box<[u8]>),
    Whole(Box<State>),
}

const _: () = assert!(size_of::<Stored>() <= 24);

impl State {
    #[inline(always)]
    fn steady(now: Time, body: Body) -> Self {
        Self {
            clock: Clock::steady(now),
            body,
        }
    }

    fn with_log(now: Time, log: Box<Log>) -> Self {
        let usage = Usage::Slide(log);
        Self::steady(
            now,
            Body::Plain(Meter {
                usage,
                receipts: None,
            }),
        )
    }

    #[inline(always)]
    fn bare(&self) -> Option<Stored> {
        let (Body::Plain(meter), true) = (&self.body, self.clock.skew.is_zero()) else {
            return None;
        };
        let bits = Bits::new(self.clock.now, Level::of(meter, self.clock.now)?)?;
        Some(match meter.algorithm() {
            Algorithm::Token => Stored::Token(bits),
            Algorithm::Leaky => Stored::Leaky(bits),
            _ => Stored::Fixed(bits),
        })
    }

    #[inline]
    fn only_account(&self) -> Option<(Head, &Account)> {
        match self.accounts() {
            [account] if self.clock.skew.is_zero() => {
                Some((Head::new(account, self.clock.now)?, account))
            }
            _ => None,
        }
    }

    fn bundled(&self) -> Option<Stored> {
        let (head, account) = self.only_account()?;
        let has_level = |(_, meter): &(_, Meter)| Level::of(meter, self.clock.now).is_some();
        account.meters.iter().all(has_level).then_some(())?;
        let mut bytes = vec![0; bundle::size(account)];
        bundle::pack(account, self.clock.now, &mut bytes)?;
        Some(Stored::Bundle(head, bytes.into()))
    }

    fn packed(&self) -> Option<Stored> {
        let small = |meter: &Meter| match &meter.usage {
            _ if meter.receipts.is_some() => false,
            Usage::Slide(log) => log.entries.at_most(PACKED_ENTRIES),
            Usage::Lease(_) => false,
            _ => true,
        };
        let mut meters = self.meters().enumerate();
        let fits = meters.all(|(index, meter)| index < PACKED_METERS && small(meter));
        fits.then(|| Stored::Packed(encoding::encode_state(self).as_slice().into()))
    }
}

impl Stored {
    #[inline(never)]
    fn roomy(state: State) -> Self {
        match state.body {
            Body::Plain(Meter {
                usage: Usage::Slide(log),
                receipts: None,
            }) if state.clock.skew.is_zero()
                && log.entries.is_short()
                && !log.entries.at_most(1) =>
            {
                Self::Slide(state.clock.now, log)
            }
            _ => (state.bundled().or_else(|| state.packed()))
                .unwrap_or_else(|| Self::Whole(Box::new(state))),
        }
    }

    /// Like assigning `state`, but a bundle that keeps its size keeps its memory.
    #[inline(always)]
    fn replace(&mut self, state: State) {
        if let Self::Bundle(head, bytes) = self
            && let Some((new_head, account)) = state.only_account()
            && bytes.len() == bundle::size(account)
            && bundle::pack(account, state.clock.now, bytes).is_some()
        {
            *head = new_head;
        } else {
            *self = state.into();
        }
    }

    /// The state of any form but `Whole`.
    #[inline(always)]
    fn unpack(&self) -> State {
        let (algorithm, bits) = match self {
            Self::Token(bits) => (Algorithm::Token, bits),
            Self::Leaky(bits) => (Algorithm::Leaky, bits),
            Self::Fixed(bits) => (Algorithm::Fixed, bits),
            Self::Slide(now, log) => return State::with_log(*now, log.clone()),
            Self::Bundle(head, bytes) => {
                let (now, account) = bundle::unpack(*head, bytes);
                return State::steady(now, Body::Policies([account].into()));
            }
            Self::Packed(bytes) => return encoding::decode_state(bytes).expect("packed here"),
            Self::Whole(_) => return State::default(),
        };
        let (now, level) = bits.get();
        State::steady(now, Body::Plain(level.meter(algorithm, now)))
    }

    pub fn state(&self) -> Cow<'_, State> {
        match self {
            Self::Whole(state) => Cow::Borrowed(state),
            _ => Cow::Owned(self.unpack()),
        }
    }

    /// About how many allocations dropping it frees.
    pub fn allocations(&self) -> usize {
        match self {
            Self::Whole(state) => 1 + state.meters().map(Meter::allocations).sum::<usize>(),
            _ => 1,
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let account = |account: &Account| {
            size_of::<Account>() + account.meters.capacity() * size_of::<(Signature, Meter)>()
        };
        let heap = match self {
            Self::Slide(_, log) => size_of::<Log>() + log.entries.heap_size(),
            Self::Bundle(_, bytes) | Self::Packed(bytes) => bytes.len(),
            Self::Whole(state) => {
                size_of::<State>()
                    + state.accounts().iter().map(account).sum::<usize>()
                    + state.meters().map(Meter::heap_size).sum::<usize>()
            }
            _ => 0,
        };
        size_of::<Self>() + heap
    }
}

impl From<State> for Stored {
    #[inline(always)]
    fn from(state: State) -> Self {
        state.bare().unwrap_or_else(|| Self::roomy(state))
    }
}
