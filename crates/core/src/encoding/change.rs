//! One call's change to one key.

use super::Damaged;
use super::parts::{MAX_STAMP, POLICIES, algorithm};
use super::wire::{Reader, Writer};
use crate::account::MAX_METERS;
use crate::algorithm::log::Entry;
use crate::change::{AccountEdit, Edit, Edits, ReceiptEdit, UsageEdit};
use crate::{Algorithm, Change, MAX_RULES, MAX_UNITS};

/// In place of an algorithm's number: the change is to the clock alone.
const CLOCK_ONLY: u8 = 6;

// An edit begins with a byte. Its low half names the edit to the usage, which is read with the
// algorithm in mind; its high half names the edit to the receipts.
const NONE: u8 = 0;
const CHARGE: u8 = 1;
/// A bucket's charge that waits, a log's refund, or a lease's renewal.
const VARIANT: u8 = 2;
const RELEASE: u8 = 3;
const ADD: u8 = 1;
const AMEND: u8 = 2;
const REMOVE: u8 = 3;

impl Writer<'_> {
    #[inline(always)]
    pub fn change(&mut self, change: &Change<'_>) {
        self.clock(change.clock);
        match &change.edits {
            Edits::None => self.byte(CLOCK_ONLY),
            Edits::Plain(algorithm, edit) => {
                self.byte(*algorithm as u8);
                self.edit(edit);
            }
            Edits::Policies(accounts) => self.account_edits(accounts),
        }
    }

    #[inline(never)]
    fn account_edits(&mut self, accounts: &[AccountEdit<'_>]) {
        self.byte(POLICIES);
        self.count(accounts.len());
        for account in accounts {
            self.text(&account.policy);
            self.byte(account.ban.is_some().into());
            account.ban.into_iter().for_each(|ban| self.time(ban));
            self.count(account.meters.len());
            for (signature, edit) in &account.meters {
                self.signature(signature);
                self.edit(edit);
            }
        }
    }

    #[inline(always)]
    fn edit(&mut self, edit: &Edit<'_>) {
        let (receipt_tag, id, receipt) = match edit.receipt.as_deref() {
            None => (NONE, None, None),
            Some(ReceiptEdit::Add(id, receipt)) => (ADD, Some(id), Some(receipt)),
            Some(ReceiptEdit::Amend(id, receipt)) => (AMEND, Some(id), Some(receipt)),
            Some(ReceiptEdit::Remove(id)) => (REMOVE, Some(id), None),
        };
        let mut tag = |usage_tag: u8| self.byte(usage_tag | receipt_tag << 4);
        match &edit.usage {
            None => tag(NONE),
            Some(UsageEdit::Bucket {
                bucket,
                charged,
                waits,
            }) => {
                tag(if *waits { VARIANT } else { CHARGE });
                self.bucket(bucket);
                self.number(*charged);
            }
            Some(UsageEdit::Window(window)) => {
                tag(CHARGE);
                self.window(window);
            }
            Some(UsageEdit::Append { from, entry, ends }) => {
                tag(CHARGE);
                self.number(*from);
                self.entry(*entry);
                self.time(*ends);
            }
            Some(UsageEdit::Deduct { taken, ends }) => {
                tag(VARIANT);
                taken.iter().for_each(|entry| self.entry(*entry));
                self.time(*ends);
            }
            Some(UsageEdit::Hold {
                id,
                amount,
                ends,
                renewal,
            }) => {
                tag(if *renewal { VARIANT } else { CHARGE });
                self.text(id);
                self.number(*amount);
                self.time(*ends);
            }
            Some(UsageEdit::Release(id)) => {
                tag(RELEASE);
                self.digest(*id);
            }
        }
        id.into_iter().for_each(|id| self.digest(*id));
        receipt
            .into_iter()
            .for_each(|receipt| self.receipt(receipt));
    }

    fn entry(&mut self, entry: Entry) {
        self.number(entry.stamp);
        self.number(entry.amount);
    }
}

impl<'a> Reader<'a> {
    pub fn change(&mut self) -> Result<Change<'a>, Damaged> {
        let clock = self.clock()?;
        let edits = match self.byte()? {
            CLOCK_ONLY => Edits::None,
            POLICIES => {
                let accounts = (0..self.count(MAX_RULES)?).map(|_| self.account_edit());
                Edits::Policies(accounts.collect::<Result<_, _>>()?)
            }
            number => Edits::Plain(algorithm(number)?, self.edit(algorithm(number)?)?),
        };
        Ok(Change { clock, edits })
    }

    fn account_edit(&mut self) -> Result<AccountEdit<'a>, Damaged> {
        let policy = self.name()?.into();
        let ban = self.flag()?.then(|| self.time()).transpose()?;
        let meters = (0..self.count(MAX_METERS)?).map(|_| {
            let signature = self.signature()?;
            Ok((signature, self.edit(signature.algorithm())?))
        });
        Ok(AccountEdit {
            policy,
            ban,
            meters: meters.collect::<Result<_, _>>()?,
        })
    }

    fn edit(&mut self, algorithm: Algorithm) -> Result<Edit<'a>, Damaged> {
        let tags = self.byte()?;
        let usage = match tags & 0xf {
            NONE => None,
            tag => Some(self.usage_edit(algorithm, tag)?),
        };
        let receipt = match tags >> 4 {
            NONE => None,
            ADD => Some(ReceiptEdit::Add(self.digest()?, self.receipt()?)),
            AMEND => Some(ReceiptEdit::Amend(self.digest()?, self.receipt()?)),
            REMOVE => Some(ReceiptEdit::Remove(self.digest()?)),
            _ => return Err(Damaged),
        };
        Ok(Edit {
            usage,
            receipt: receipt.map(Box::new),
        })
    }

    fn usage_edit(&mut self, algorithm: Algorithm, tag: u8) -> Result<UsageEdit<'a>, Damaged> {
        Ok(match (algorithm, tag) {
            (Algorithm::Token | Algorithm::Leaky, CHARGE | VARIANT) => UsageEdit::Bucket {
                bucket: self.bucket()?,
                charged: self.number(MAX_UNITS)?,
                waits: tag == VARIANT,
            },
            (Algorithm::Fixed, CHARGE) => UsageEdit::Window(self.window()?),
            (Algorithm::Slide, CHARGE) => UsageEdit::Append {
                from: self.number(MAX_STAMP + 1)?,
                entry: self.entry()?,
                ends: self.time()?,
            },
            (Algorithm::Slide, VARIANT) => UsageEdit::Deduct {
                taken: [self.entry()?, self.entry()?],
                ends: self.time()?,
            },
            (Algorithm::Lease, CHARGE | VARIANT) => UsageEdit::Hold {
                id: self.name()?,
                amount: self.number(MAX_UNITS)?,
                ends: self.time()?,
                renewal: tag == VARIANT,
            },
            (Algorithm::Lease, RELEASE) => UsageEdit::Release(self.digest()?),
            _ => return Err(Damaged),
        })
    }

    fn entry(&mut self) -> Result<Entry, Damaged> {
        Ok(Entry {
            stamp: self.number(MAX_STAMP)?,
            amount: self.number(MAX_UNITS)?,
        })
    }
}
