//! Changes: what deciding yields and committing applies.
//!
//! A change holds results, never a rule or a clock, so a replica or an AOF replay applies it to the
//! same effect at any time. Its size does not grow with the key's.

use std::borrow::Cow;

use crate::algorithm::bucket::Bucket;
use crate::algorithm::log::{Entry, Stamp};
use crate::algorithm::window::Window;
use crate::clock::Clock;
use crate::digest::Digest;
use crate::receipt::Receipt;
use crate::signature::Signature;
use crate::{Algorithm, Time, Units};

/// What one call does to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub(crate) clock: Clock,
    pub(crate) edits: Edits<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Edits<'a> {
    /// Only the clock, which has stepped back.
    None,
    Plain(Algorithm, Edit<'a>),
    Policies(Vec<AccountEdit<'a>>),
}

/// What a call does to one policy's part of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AccountEdit<'a> {
    pub policy: Cow<'a, [u8]>,
    /// The new end of its ban.
    pub ban: Option<Time>,
    pub meters: Vec<(Signature, Edit<'a>)>,
}

/// What a call does to one rule's usage and receipts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Edit<'a> {
    pub usage: Option<UsageEdit<'a>>,
    pub receipt: Option<Box<ReceiptEdit>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UsageEdit<'a> {
    /// `charged` and `waits` feed the turnover, if there are receipts.
    Bucket {
        bucket: Bucket,
        charged: Units,
        waits: bool,
    },
    Window(Window),
    /// Drops a log's entries before `from`, and adds one.
    Append {
        from: Stamp,
        entry: Entry,
        ends: Time,
    },
    Deduct {
        taken: [Entry; 2],
        ends: Time,
    },
    Hold {
        id: &'a [u8],
        amount: Units,
        ends: Time,
        renewal: bool,
    },
    Release(Digest),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReceiptEdit {
    Add(Digest, Receipt),
    Amend(Digest, Receipt),
    Remove(Digest),
}

impl Edit<'_> {
    pub fn is_empty(&self) -> bool {
        self.usage.is_none() && self.receipt.is_none()
    }

    fn grows(&self) -> bool {
        matches!(self.usage, Some(UsageEdit::Hold { renewal: false, .. }))
            || matches!(self.receipt.as_deref(), Some(ReceiptEdit::Add(..)))
    }
}

impl Change<'_> {
    /// Whether the key is one that `RL.ACQUIRE` can wait on.
    #[inline]
    pub fn is_for_leases(&self) -> bool {
        matches!(self.edits, Edits::Plain(Algorithm::Lease, _))
    }

    /// Whether this adds a receipt or a lease, which a server that is out of memory refuses.
    #[inline]
    pub fn grows(&self) -> bool {
        match &self.edits {
            Edits::None => false,
            Edits::Plain(_, edit) => edit.grows(),
            Edits::Policies(accounts) => accounts
                .iter()
                .flat_map(|account| &account.meters)
                .any(|(_, edit)| edit.grows()),
        }
    }
}
