//! A key's state as it rests in memory: as small as its content allows.
//!
//! A small state is unpacked for each call and packed again after a change. The algorithms only
//! ever see a [`State`].

use std::borrow::Cow;

use crate::account::Account;
use crate::algorithm::bucket::{Bucket, FRACTION_BITS};
use crate::algorithm::window::Window;
use crate::clock::Clock;
use crate::encoding;
use crate::meter::{Meter, Usage};
use crate::policy::Signature;
use crate::state::Body;
use crate::{Change, Discarded, Span, State, Time, Unfit};

/// A log or a policy key beyond these takes longer to unpack than packing it is worth.
const PACKED_ENTRIES: usize = 8;
const PACKED_METERS: usize = 6;

/// Twenty-four bytes, which hold a plain bucket or window whole.
#[derive(Clone, Debug)]
pub enum Stored {
    Token(Bits),
    Leaky(Bits),
    Fixed(Bits),
    /// The stored encoding of a small state.
    Packed(Box<[u8]>),
    Whole(Box<State>),
}

const _: () = assert!(size_of::<Stored>() <= 24);

/// The numbers of a bucket or window of ordinary size, with no gaps between them.
#[derive(Clone, Copy, Debug)]
pub struct Bits([u8; 23]);

/// The time of the last change (until 2112), whole units (2.7e11), the time until the usage ends
/// (50 days), and a bucket's fraction or the time since a window opened.
type Fields = [u64; 4];
const WIDTHS: [u32; 4] = [52, 38, 42, FRACTION_BITS];

impl Bits {
    #[inline]
    fn new(fields: Fields) -> Option<Self> {
        if fields
            .iter()
            .zip(WIDTHS)
            .any(|(field, width)| field >> width != 0)
        {
            return None;
        }
        // The whole units fill the gaps that the other three leave in their words.
        let [now, whole, lasts, extra] = fields;
        let mut bytes = [0; 23];
        bytes[..8].copy_from_slice(&(now | whole << 52).to_le_bytes());
        bytes[8..16].copy_from_slice(&(extra | whole >> 12 << 52).to_le_bytes());
        bytes[16..].copy_from_slice(&(lasts | whole >> 24 << 42).to_le_bytes()[..7]);
        Some(Self(bytes))
    }

    #[inline]
    fn fields(&self) -> Fields {
        let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| self.0[at + i]));
        let low = |word: u64, width: u32| word & ((1 << width) - 1);
        let (first, second, third) = (word(0), word(8), word(15) >> 8);
        let whole = first >> 52 | second >> 52 << 12 | third >> 42 << 24;
        [low(first, 52), whole, low(third, 42), low(second, 52)]
    }
}

impl Stored {
    #[inline(always)]
    fn bare(state: &State) -> Option<Self> {
        let (
            Body::Plain(Meter {
                usage,
                receipts: None,
            }),
            Clock {
                now,
                skew: Span::ZERO,
            },
        ) = (&state.body, state.clock)
        else {
            return None;
        };
        let bits = |whole, ends: Time, extra| {
            Bits::new([
                now.micros(),
                whole,
                ends.micros().checked_sub(now.micros())?,
                extra,
            ])
        };
        match *usage {
            Usage::Token(b) if b.at == now => bits(b.whole, b.ends, b.fraction).map(Self::Token),
            Usage::Leaky(b) if b.at == now => bits(b.whole, b.ends, b.fraction).map(Self::Leaky),
            Usage::Fixed(w) if w.opened <= now && w.skew.is_zero() => {
                bits(w.used, w.ends, (now - w.opened).micros()).map(Self::Fixed)
            }
            _ => None,
        }
    }

    /// The state of any form but `Whole`.
    #[inline(always)]
    fn unpack(&self) -> State {
        let bits = match self {
            Self::Token(bits) | Self::Leaky(bits) | Self::Fixed(bits) => bits,
            Self::Packed(bytes) => return encoding::decode_state(bytes).expect("packed here"),
            Self::Whole(_) => return State::default(),
        };
        let [now, whole, lasts, extra] = bits.fields();
        let now = Time::from_micros(now);
        let ends = now + Span::from_micros(lasts);
        let bucket = Bucket {
            at: now,
            whole,
            fraction: extra,
            ends,
        };
        let usage = match self {
            Self::Token(_) => Usage::Token(bucket),
            Self::Leaky(_) => Usage::Leaky(bucket),
            _ => Usage::Fixed(Window {
                opened: now - Span::from_micros(extra),
                used: whole,
                ends,
                skew: Span::ZERO,
            }),
        };
        State {
            clock: Clock {
                now,
                skew: Span::ZERO,
            },
            body: Body::Plain(Meter {
                usage,
                receipts: None,
            }),
        }
    }

    #[inline(never)]
    fn roomy(state: State) -> Self {
        let small = |meter: &Meter| match &meter.usage {
            _ if meter.receipts.is_some() => false,
            Usage::Slide(log) => log.entries.at_most(PACKED_ENTRIES),
            Usage::Lease(_) => false,
            _ => true,
        };
        if state
            .meters()
            .enumerate()
            .all(|(index, meter)| index < PACKED_METERS && small(meter))
        {
            Self::Packed(encoding::encode_state(&state).as_slice().into())
        } else {
            Self::Whole(Box::new(state))
        }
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
            Self::Packed(bytes) => bytes.len(),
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
        Self::bare(&state).unwrap_or_else(|| Self::roomy(state))
    }
}

/// A stored state, or the lack of one, opened for one call.
pub struct Open<'s> {
    home: Option<&'s mut Stored>,
    unpacked: State,
}

/// What is left to do after a commit.
pub struct Committed {
    /// The value to store, if there was none.
    pub created: Option<Stored>,
    /// See [`State::lifetime`].
    pub lifetime: Span,
    pub discarded: Discarded,
}

impl<'s> Open<'s> {
    #[inline(always)]
    pub fn new(home: Option<&'s mut Stored>) -> Self {
        let unpacked = home.as_deref().map(Stored::unpack).unwrap_or_default();
        Self { home, unpacked }
    }

    /// A state that is not stored yet.
    pub fn unsaved(state: State) -> Self {
        Self {
            home: None,
            unpacked: state,
        }
    }

    #[inline(always)]
    pub fn state(&self) -> &State {
        match &self.home {
            Some(Stored::Whole(state)) => state,
            _ => &self.unpacked,
        }
    }

    #[inline(always)]
    pub fn commit(self, change: &Change<'_>) -> Result<Committed, Unfit> {
        let Self { home, mut unpacked } = self;
        if let Some(Stored::Whole(state)) = home {
            let discarded = apply_in_place(state, change)?;
            return Ok(Committed {
                created: None,
                lifetime: state.lifetime(),
                discarded,
            });
        }
        let discarded = unpacked.apply(change)?;
        let lifetime = unpacked.lifetime();
        let mut created = None;
        match home {
            Some(home) => *home = unpacked.into(),
            None if unpacked.is_empty() => {}
            None => created = Some(unpacked.into()),
        }
        Ok(Committed {
            created,
            lifetime,
            discarded,
        })
    }
}

#[inline(never)]
fn apply_in_place(state: &mut State, change: &Change<'_>) -> Result<Discarded, Unfit> {
    state.apply(change)
}
