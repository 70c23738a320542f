//! A meter: one rule's usage in a key, with its receipts.

use crate::algorithm::bucket::{Bucket, BucketGauge};
use crate::algorithm::lease::{self, LeaseGauge, Leases};
use crate::algorithm::log::{self, Log, LogGauge};
use crate::algorithm::window::{Window, WindowGauge};
use crate::change::{Edit, ReceiptEdit, UsageEdit};
use crate::clock::Clock;
use crate::modes::{Outcome, answer, answer_lease};
use crate::receipt::Receipts;
use crate::{Algorithm, Request, Rule, Time};

#[derive(Clone, Debug)]
pub(crate) enum Usage {
    Token(Bucket),
    Leaky(Bucket),
    Slide(Box<Log>),
    Fixed(Window),
    Lease(Box<Leases>),
}

#[derive(Clone, Debug)]
pub(crate) struct Meter {
    pub usage: Usage,
    /// Never empty.
    pub receipts: Option<Box<Receipts>>,
}

/// Decides `request` under `rule`. A meter that is given must be of the rule's algorithm.
#[inline(always)]
pub(crate) fn decide<'a>(
    meter: Option<&Meter>,
    rule: &Rule,
    request: &Request<'a>,
    clock: Clock,
) -> Outcome<'a> {
    let usage = meter.map(|meter| &meter.usage);
    let receipts = meter.and_then(|meter| meter.receipts.as_deref());
    let now = clock.now;
    match rule.algorithm() {
        Algorithm::Token | Algorithm::Leaky => {
            let bucket = match usage {
                Some(Usage::Token(bucket) | Usage::Leaky(bucket)) => *bucket,
                _ => Bucket::default(),
            };
            let turnover = receipts
                .map(|receipts| receipts.turnover)
                .unwrap_or_default();
            answer(
                &BucketGauge::new(&bucket, turnover, rule, now),
                receipts,
                rule,
                request,
                now,
            )
        }
        Algorithm::Fixed => {
            let window = match usage {
                Some(Usage::Fixed(window)) => *window,
                _ => Window::default(),
            };
            answer(
                &WindowGauge::new(&window, rule, clock),
                receipts,
                rule,
                request,
                now,
            )
        }
        Algorithm::Slide => {
            let log = match usage {
                Some(Usage::Slide(log)) => log,
                _ => &log::EMPTY,
            };
            answer(
                &LogGauge::new(log, rule, clock),
                receipts,
                rule,
                request,
                now,
            )
        }
        Algorithm::Lease => {
            let leases = match usage {
                Some(Usage::Lease(leases)) => leases,
                _ => &lease::EMPTY,
            };
            let id = request.id.unwrap_or_default();
            answer_lease(
                &LeaseGauge::new(leases, id, rule.span(), now),
                rule,
                request,
            )
        }
    }
}

impl Meter {
    pub fn new(algorithm: Algorithm) -> Self {
        let usage = match algorithm {
            Algorithm::Token => Usage::Token(Bucket::default()),
            Algorithm::Leaky => Usage::Leaky(Bucket::default()),
            Algorithm::Slide => Usage::Slide(Box::default()),
            Algorithm::Fixed => Usage::Fixed(Window::default()),
            Algorithm::Lease => Usage::Lease(Box::default()),
        };
        Self {
            usage,
            receipts: None,
        }
    }

    #[inline]
    pub fn algorithm(&self) -> Algorithm {
        match self.usage {
            Usage::Token(_) => Algorithm::Token,
            Usage::Leaky(_) => Algorithm::Leaky,
            Usage::Slide(_) => Algorithm::Slide,
            Usage::Fixed(_) => Algorithm::Fixed,
            Usage::Lease(_) => Algorithm::Lease,
        }
    }

    /// When its usage and receipts have all ended.
    #[inline]
    pub fn ends(&self) -> Time {
        let usage = match &self.usage {
            Usage::Token(bucket) | Usage::Leaky(bucket) => bucket.ends,
            Usage::Slide(log) => log.ends,
            Usage::Fixed(window) => window.ends,
            Usage::Lease(leases) => leases.ends(),
        };
        self.receipts
            .as_ref()
            .map_or(usage, |receipts| usage.max(receipts.ends()))
    }

    /// The edit that releases the live lease of `id`, if there is one.
    pub fn release(&self, id: &[u8], now: Time) -> Option<Edit<'static>> {
        let Usage::Lease(leases) = &self.usage else {
            return None;
        };
        let usage = Some(UsageEdit::Release(leases.find(id, now)?.digest));
        Some(Edit {
            usage,
            receipt: None,
        })
    }

    /// Keeps every invariant whatever the edit holds, since any client can send one.
    #[inline(always)]
    pub fn apply(&mut self, edit: &Edit<'_>, now: Time) {
        match (&mut self.usage, &edit.usage) {
            (Usage::Token(old) | Usage::Leaky(old), Some(UsageEdit::Bucket { bucket, .. })) => {
                *old = *bucket;
            }
            (Usage::Fixed(old), Some(UsageEdit::Window(window))) => *old = *window,
            (Usage::Slide(log), Some(usage)) => apply_to_log(log, usage),
            (Usage::Lease(leases), Some(usage)) => apply_to_leases(leases, usage, now),
            _ => {}
        }
        if self.receipts.is_some() || edit.receipt.is_some() {
            self.apply_to_receipts(edit, now);
        }
    }

    #[inline(never)]
    fn apply_to_receipts(&mut self, edit: &Edit<'_>, now: Time) {
        let receipts = self.receipts.get_or_insert_default();
        if let Some(UsageEdit::Bucket { charged, waits, .. }) = edit.usage {
            let turnover = &mut receipts.turnover;
            turnover.charged = turnover.charged.saturating_add(charged.into());
            if waits {
                turnover.booked = turnover.charged;
            }
        }
        receipts.purge(now);
        match edit.receipt.as_deref() {
            Some(&ReceiptEdit::Add(id, receipt)) => receipts.add(id, receipt),
            Some(&ReceiptEdit::Amend(id, receipt)) => receipts.amend(id, receipt),
            Some(&ReceiptEdit::Remove(id)) => receipts.remove(id),
            None => {}
        }
        self.receipts.take_if(|receipts| receipts.len() == 0);
    }

    /// About how many allocations dropping it frees.
    pub fn allocations(&self) -> usize {
        let usage = match &self.usage {
            Usage::Slide(log) => log.entries.allocations(),
            Usage::Lease(leases) => leases.len(),
            _ => 0,
        };
        usage
            + self
                .receipts
                .as_ref()
                .map_or(0, |receipts| receipts.len() / 6)
    }

    pub fn heap_size(&self) -> usize {
        let usage = match &self.usage {
            Usage::Slide(log) => size_of::<Log>() + log.entries.heap_size(),
            Usage::Lease(leases) => size_of::<Leases>() + leases.heap_size(),
            _ => 0,
        };
        usage
            + self
                .receipts
                .as_ref()
                .map_or(0, |receipts| receipts.heap_size())
    }
}

#[inline(never)]
pub(crate) fn apply_to_log(log: &mut Log, edit: &UsageEdit<'_>) {
    match *edit {
        UsageEdit::Append { from, entry, ends } => {
            log.entries.trim(from);
            log.entries.push(entry);
            log.ends = ends;
        }
        UsageEdit::Deduct { taken, ends } => {
            taken
                .into_iter()
                .for_each(|entry| log.entries.deduct(entry));
            log.ends = ends;
        }
        _ => {}
    }
}

#[inline(never)]
fn apply_to_leases(leases: &mut Leases, edit: &UsageEdit<'_>, now: Time) {
    match *edit {
        UsageEdit::Hold {
            id, amount, ends, ..
        } => leases.hold(id, amount, ends),
        UsageEdit::Release(id) => leases.release(id),
        _ => {}
    }
    leases.purge(now);
}
