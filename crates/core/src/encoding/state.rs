//! A key's whole state.

use super::Damaged;
use super::parts::{MAX_STAMP, POLICIES, algorithm};
use super::wire::{Reader, Writer, ensure};
use crate::account::{Account, Accounts, MAX_METERS};
use crate::algorithm::lease::Leases;
use crate::algorithm::log::{Entry, Log};
use crate::meter::{Meter, Usage};
use crate::receipt::{Receipts, Turnover};
use crate::state::Body;
use crate::{Algorithm, MAX_RECEIPTS, MAX_RULES, MAX_UNITS, MAX_USAGE, State};

impl Writer<'_> {
    /// An empty state is written as a policy key without policies.
    pub fn state(&mut self, state: &State) {
        self.clock(state.clock);
        if let Body::Plain(meter) = &state.body {
            self.byte(meter.algorithm() as u8);
            return self.meter(meter);
        }
        self.byte(POLICIES);
        self.count(state.accounts().len());
        for account in state.accounts() {
            self.text(&account.policy);
            self.time(account.ban);
            self.count(account.meters.len());
            for (signature, meter) in &account.meters {
                self.signature(signature);
                self.meter(meter);
            }
        }
    }

    fn meter(&mut self, meter: &Meter) {
        match &meter.usage {
            Usage::Token(bucket) | Usage::Leaky(bucket) => self.bucket(bucket),
            Usage::Fixed(window) => self.window(window),
            Usage::Slide(log) => self.log(log),
            Usage::Lease(leases) => self.leases(leases),
        }
        self.count(meter.receipts.as_ref().map_or(0, |receipts| receipts.len()));
        if let Some(receipts) = &meter.receipts {
            self.wide(receipts.turnover.charged);
            self.wide(receipts.turnover.booked);
            for (id, receipt) in receipts.iter() {
                self.digest(id);
                self.receipt(receipt);
            }
        }
    }

    fn log(&mut self, log: &Log) {
        self.time(log.ends);
        self.count(log.entries.len());
        let mut previous = 0;
        log.entries.iter().for_each(|entry| {
            entry.pack(previous, self.bytes);
            previous = entry.stamp;
        });
    }

    fn leases(&mut self, leases: &Leases) {
        self.count(leases.len());
        for (id, lease) in leases.ending_after(None) {
            self.text(id);
            self.number(lease.amount);
            self.time(lease.ends);
        }
    }
}

impl Reader<'_> {
    pub fn state(&mut self) -> Result<State, Damaged> {
        let clock = self.clock()?;
        let body = match self.byte()? {
            POLICIES => Body::Policies(self.accounts()?),
            number => Body::Plain(self.meter(algorithm(number)?)?),
        };
        Ok(State { clock, body })
    }

    fn accounts(&mut self) -> Result<Accounts, Damaged> {
        let count = self.count(MAX_RULES)?;
        let mut accounts = Accounts::with_capacity(count);
        for _ in 0..count {
            let mut account = Account::new(self.name()?);
            ensure(accounts.iter().all(|other| other.policy != account.policy))?;
            account.ban = self.time()?;
            let count = self.count(MAX_METERS)?;
            account.meters = Vec::with_capacity(count);
            for _ in 0..count {
                let signature = self.signature()?;
                ensure(account.meter(&signature).is_none())?;
                account
                    .meters
                    .push((signature, self.meter(signature.algorithm())?));
            }
            accounts.push(account);
        }
        Ok(accounts)
    }

    #[inline]
    fn meter(&mut self, algorithm: Algorithm) -> Result<Meter, Damaged> {
        let usage = match algorithm {
            Algorithm::Token => Usage::Token(self.bucket()?),
            Algorithm::Leaky => Usage::Leaky(self.bucket()?),
            Algorithm::Fixed => Usage::Fixed(self.window()?),
            Algorithm::Slide => Usage::Slide(self.log()?),
            Algorithm::Lease => Usage::Lease(self.leases()?),
        };
        let receipts = match self.count(MAX_RECEIPTS)? {
            0 => None,
            count => Some(self.receipts(count)?),
        };
        Ok(Meter { usage, receipts })
    }

    fn receipts(&mut self, count: usize) -> Result<Box<Receipts>, Damaged> {
        let mut receipts = Box::<Receipts>::default();
        receipts.turnover = Turnover {
            charged: self.wide()?,
            booked: self.wide()?,
        };
        for _ in 0..count {
            receipts.add(self.digest()?, self.receipt()?);
        }
        ensure(receipts.len() == count).map(|()| receipts)
    }

    fn log(&mut self) -> Result<Box<Log>, Damaged> {
        let mut log = Box::<Log>::default();
        log.ends = self.time()?;
        for _ in 0..self.count(usize::MAX)? {
            let newest = log.entries.newest();
            let entry = Entry::unpack(newest.unwrap_or(0), &mut self.bytes).ok_or(Damaged)?;
            ensure(newest < Some(entry.stamp) && entry.stamp <= MAX_STAMP)?;
            ensure(entry.amount <= MAX_USAGE - log.entries.total())?;
            log.entries.push(entry);
        }
        Ok(log)
    }

    fn leases(&mut self) -> Result<Box<Leases>, Damaged> {
        let mut leases = Box::<Leases>::default();
        let count = self.count(usize::MAX)?;
        for _ in 0..count {
            leases.hold(self.name()?, self.number(MAX_UNITS)?, self.time()?);
        }
        ensure(leases.len() == count).map(|()| leases)
    }
}
