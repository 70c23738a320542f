//! Modes, receipts and renewals: how a request is answered, for any algorithm's gauge.

use crate::algorithm::lease::LeaseGauge;
use crate::algorithm::{Gauge, Refunds};
use crate::change::{Edit, ReceiptEdit, UsageEdit};
use crate::digest::Digest;
use crate::receipt::{Part, Receipt, Receipts};
use crate::{Algorithm, Decision, Millis, Mode, Request, Rule, Span, Time, Units, Wait};

/// One rule's answer, and what it would change.
#[derive(Clone, Debug)]
pub(crate) struct Outcome<'a> {
    pub decision: Decision,
    /// The request's id had a receipt or a live lease.
    pub repeat: bool,
    /// After a forced charge that fitted, how long until the same cost fits again.
    pub refills: Span,
    pub edit: Edit<'a>,
}

impl<'a> Outcome<'a> {
    #[inline]
    pub fn new(decision: Decision, usage: Option<UsageEdit<'a>>) -> Self {
        Self {
            decision,
            repeat: false,
            refills: Span::ZERO,
            edit: Edit {
                usage,
                receipt: None,
            },
        }
    }

    fn with_receipt(mut self, edit: ReceiptEdit) -> Self {
        self.edit.receipt = Some(Box::new(edit));
        self
    }
}

/// An allowed call's answer, when it leaves `used` for `reset`.
#[inline]
fn allowed(rule: &Rule, used: Units, reset: Span, granted: Units) -> Decision {
    Decision {
        allowed: true,
        limit: rule.capacity(),
        remaining: rule.capacity().saturating_sub(used),
        wait: Wait::NONE,
        reset: reset.millis(),
        granted,
    }
}

/// An allowed call's answer, when it leaves the usage as it is.
#[inline]
fn standing<'a>(gauge: &impl Gauge<'a>, rule: &Rule) -> Decision {
    allowed(rule, gauge.used(), gauge.until(0, 0), 0)
}

fn unknown_id<'a>(gauge: &impl Gauge<'a>, rule: &Rule) -> Outcome<'a> {
    Outcome::new(
        Decision {
            allowed: false,
            wait: Wait::Never,
            ..standing(gauge, rule)
        },
        None,
    )
}

/// Answers a request for new units.
#[inline(always)]
pub(crate) fn admit<'a>(gauge: &impl Gauge<'a>, rule: &Rule, request: &Request<'_>) -> Outcome<'a> {
    let (cost, used, capacity) = (request.units(), gauge.used(), rule.capacity());
    if capacity == 0 && cost > 0 {
        return Outcome::new(Decision::CLOSED, None);
    }
    let queued = if rule.algorithm() == Algorithm::Lease {
        request.queued
    } else {
        0
    };
    let room = if queued > 0 {
        0
    } else {
        capacity.saturating_sub(used)
    };
    let (least, amount) = match request.mode {
        Mode::Partial => (cost.min(1), cost.min(room)),
        _ => (cost, cost),
    };
    let forced = request.mode == Mode::Force && !request.peek;

    let (passes, wait) = if least <= room {
        let ahead = (rule.algorithm() == Algorithm::Leaky).then(|| gauge.until(0, 0));
        (true, Wait::For(ahead.unwrap_or_default().millis()))
    } else if let Some(level) = capacity.checked_sub(least) {
        let fits_in = gauge.until(
            level.saturating_sub(queued),
            if forced { amount } else { 0 },
        );
        match request.mode {
            Mode::Reserve(within) if fits_in <= within => (true, Wait::For(fits_in.millis())),
            Mode::Reserve(within) => (false, Wait::For((fits_in - within).millis())),
            // Behind waiters there may be room already, and yet the call must not be repeated at once.
            _ => (false, Wait::For(fits_in.millis().max(Millis(1)))),
        }
    } else {
        (false, Wait::Never)
    };

    let (usage, reset, granted) = if (passes || forced) && amount > 0 && !request.peek {
        let (usage, reset) = gauge.charge(amount, passes && wait != Wait::NONE);
        (Some(usage), reset, amount)
    } else {
        (None, gauge.until(0, 0), 0)
    };
    let after = allowed(rule, used.saturating_add(granted), reset, granted);
    let mut outcome = Outcome::new(
        Decision {
            allowed: passes,
            wait,
            ..after
        },
        usage,
    );
    if forced && passes {
        outcome.refills = gauge.until(capacity - amount, amount);
    }
    outcome
}

/// Answers a request to a bucket, a log or a window.
#[inline(always)]
pub(crate) fn answer<'a>(
    gauge: &impl Refunds<'a>,
    receipts: Option<&Receipts>,
    rule: &Rule,
    request: &Request<'_>,
    now: Time,
) -> Outcome<'a> {
    if request.uses_receipts() {
        answer_on_receipt(gauge, receipts, rule, request, now)
    } else {
        admit(gauge, rule, request)
    }
}

#[inline(never)]
fn answer_on_receipt<'a>(
    gauge: &impl Refunds<'a>,
    receipts: Option<&Receipts>,
    rule: &Rule,
    request: &Request<'_>,
    now: Time,
) -> Outcome<'a> {
    let id = Digest::of(request.id.unwrap_or_default());
    match (
        request.mode,
        receipts.and_then(|receipts| receipts.find(id, now)),
    ) {
        (Mode::GiveBack, _) => {
            let part = Part {
                mark: gauge.mark(0),
                amount: request.units(),
            };
            refund(gauge, rule, [Part::default(), part])
        }
        (Mode::Settle, Some(&receipt)) => settle(gauge, rule, id, receipt, request.cost),
        (Mode::Settle, None) => unknown_id(gauge, rule),
        (_, Some(receipt)) => {
            let wait = Wait::For((receipt.starts - now).millis());
            Outcome {
                repeat: true,
                ..Outcome::new(
                    Decision {
                        wait,
                        ..standing(gauge, rule)
                    },
                    None,
                )
            }
        }
        (_, None) => {
            let outcome = admit(gauge, rule, request);
            let Decision {
                allowed,
                wait,
                granted,
                ..
            } = outcome.decision;
            if request.peek || !allowed && granted == 0 {
                return outcome;
            }
            let receipt = Receipt {
                ends: now + request.receipt_ttl,
                starts: match wait {
                    Wait::For(hold) if allowed => now + hold.into(),
                    _ => now,
                },
                amount: granted,
                parts: [
                    Part::default(),
                    Part {
                        mark: gauge.mark(granted),
                        amount: granted,
                    },
                ],
            };
            outcome.with_receipt(ReceiptEdit::Add(id, receipt))
        }
    }
}

fn refund<'a>(gauge: &impl Refunds<'a>, rule: &Rule, parts: [Part; 2]) -> Outcome<'a> {
    match gauge.refund(parts) {
        Some(refund) => Outcome::new(
            allowed(rule, refund.used, refund.reset, 0),
            Some(refund.edit),
        ),
        None => Outcome::new(standing(gauge, rule), None),
    }
}

/// Corrects the charge behind `receipt` to `cost`.
fn settle<'a>(
    gauge: &impl Refunds<'a>,
    rule: &Rule,
    id: Digest,
    old: Receipt,
    cost: Option<Units>,
) -> Outcome<'a> {
    // A limit of 0 charges nothing, so under it an amount can only fall.
    let amount = cost
        .filter(|&cost| cost <= old.amount || rule.limit() > 0)
        .unwrap_or(old.amount);
    let mut new = Receipt { amount, ..old };
    let mut outcome = if amount > old.amount {
        let more = amount - old.amount;
        let (mark, latest) = (gauge.mark(more), old.parts[1]);
        new.parts = if latest.mark == gauge.mark(0) {
            [
                old.parts[0],
                Part {
                    mark,
                    amount: latest.amount + more,
                },
            ]
        } else {
            [latest, Part { mark, amount: more }]
        };
        let (usage, reset) = gauge.charge(more, false);
        Outcome::new(
            allowed(rule, gauge.used().saturating_add(more), reset, 0),
            Some(usage),
        )
    } else {
        let (mut taken, mut less) = (old.parts, old.amount - amount);
        for (taken, kept) in taken.iter_mut().zip(&mut new.parts).rev() {
            taken.amount = taken.amount.min(less);
            kept.amount -= taken.amount;
            less -= taken.amount;
        }
        refund(gauge, rule, taken)
    };
    outcome.decision.granted = amount;
    match cost {
        Some(0) => outcome.with_receipt(ReceiptEdit::Remove(id)),
        _ if new != old => outcome.with_receipt(ReceiptEdit::Amend(id, new)),
        _ => outcome,
    }
}

/// Answers a request for a lease. A live lease is its own and only receipt.
#[inline(never)]
pub(crate) fn answer_lease<'a>(
    gauge: &LeaseGauge<'_, 'a>,
    rule: &Rule,
    request: &Request<'_>,
) -> Outcome<'a> {
    match (request.mode, gauge.held()) {
        (Mode::Settle | Mode::GiveBack, None) => unknown_id(gauge, rule),
        (Mode::Settle | Mode::GiveBack, Some(own)) => {
            let used = gauge.used().saturating_sub(own.amount);
            let decision = allowed(rule, used, gauge.until_others_lapse(own), 0);
            Outcome::new(decision, Some(UsageEdit::Release(own.digest)))
        }
        (_, Some(_)) if request.peek => Outcome {
            repeat: true,
            ..Outcome::new(standing(gauge, rule), None)
        },
        (_, Some(own)) => {
            let lasts = if own.amount > 0 {
                gauge.ttl()
            } else {
                Span::ZERO
            };
            let decision = allowed(
                rule,
                gauge.used(),
                gauge.until_others_lapse(own).max(lasts),
                0,
            );
            Outcome {
                repeat: true,
                ..Outcome::new(decision, Some(gauge.hold(own.amount, true)))
            }
        }
        (_, None) => {
            let mut outcome = admit(gauge, rule, request);
            // As with any other id, a cost of 0 leaves a receipt.
            if request.units() == 0 && !request.peek {
                outcome.edit.usage = Some(gauge.hold(0, false));
            }
            outcome
        }
    }
}
