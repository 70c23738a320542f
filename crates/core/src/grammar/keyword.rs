//! The keywords that may follow a rule's period.

use crate::Algorithm;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Keywords: u16 {
        const COST = 1;
        const AT = 1 << 1;
        const ID = 1 << 2;
        const AND = 1 << 3;
        const CAPACITY = 1 << 4;
        const PRECISION = 1 << 5;
        const ALIGN = 1 << 6;
        const PARTIAL = 1 << 7;
        const FORCE = 1 << 8;
        const SETTLE = 1 << 9;
        const RESERVE = 1 << 10;
        const DETAIL = 1 << 11;
        const BLOCK = 1 << 12;
        const PENALTY = 1 << 13;
    }
}

/// Whether `word` is `capitals` in any letter case. Knowing one side's case makes this quicker
/// than `eq_ignore_ascii_case`.
#[inline(always)]
pub(super) fn spells(word: &[u8], capitals: &str) -> bool {
    const LOWER_CASE: u8 = 0x20;
    let mut letters = word.iter().zip(capitals.bytes());
    word.len() == capitals.len() && letters.all(|(byte, capital)| byte & !LOWER_CASE == capital)
}

impl Keywords {
    /// These belong to one rule; the others belong to the whole call.
    pub const PER_RULE: Self = Self::COST
        .union(Self::CAPACITY)
        .union(Self::PRECISION)
        .union(Self::ALIGN);
    /// A call takes at most one of these.
    pub const MODES: Self = Self::PARTIAL
        .union(Self::FORCE)
        .union(Self::SETTLE)
        .union(Self::RESERVE);

    /// The keyword that `word` spells in any letter case, with its name.
    #[inline]
    pub fn spelt(word: &[u8]) -> Option<(Self, &'static str)> {
        let mut flags = <Self as bitflags::Flags>::FLAGS.iter();
        let flag = flags.find(|flag| spells(word, flag.name()))?;
        Some((*flag.value(), flag.name()))
    }

    /// The settings of a rule of this algorithm.
    pub const fn settings_of(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Token | Algorithm::Leaky => Self::CAPACITY,
            Algorithm::Slide => Self::PRECISION,
            Algorithm::Fixed => Self::ALIGN,
            Algorithm::Lease => Self::empty(),
        }
    }

    /// Where a keyword that is out of place does belong.
    pub fn home(self) -> &'static str {
        match self {
            Self::CAPACITY => "goes with TOKEN and LEAKY only",
            Self::PRECISION => "goes with SLIDE only",
            Self::ALIGN => "goes with FIXED only",
            Self::RESERVE => "goes with RL.TOKEN only",
            Self::BLOCK => "goes with RL.ACQUIRE only",
            Self::PENALTY => "goes with RL.POLICY SET only",
            Self::AND => "goes with RL.ALL, RL.PEEK and RL.POLICY SET only",
            Self::DETAIL => "goes with RL.ALL, RL.PEEK, RL.EACH and RL.CHECK only",
            Self::PARTIAL => "goes with RL.TOKEN, RL.LEAKY, RL.SLIDE, RL.FIXED and RL.CHECK only",
            _ => "does not go with this command",
        }
    }
}
