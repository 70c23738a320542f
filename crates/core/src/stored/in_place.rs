//! The commonest call, made without unpacking the key: new units under one rule, with no id, on a
//! key that holds nothing but that rule's usage.
//!
//! The same gauges read the usage and the same function answers. Only the wrapping is left out.

use super::Stored;
use super::bits::{Bits, Level};
use crate::algorithm::bucket::BucketGauge;
use crate::algorithm::log::{Log, LogGauge};
use crate::algorithm::window::WindowGauge;
use crate::change::{Edit, Edits, UsageEdit};
use crate::clock::Clock;
use crate::meter::{Meter, Usage, apply_to_log};
use crate::modes::admit;
use crate::receipt::Turnover;
use crate::state::Body;
use crate::{Algorithm, Change, Decision, Request, Rule, Span, State, Time};

/// A charge that has been committed.
#[derive(Clone, Copy)]
pub struct Charge {
    now: Time,
    algorithm: Algorithm,
    edit: UsageEdit<'static>,
    /// See [`State::lifetime`].
    pub lifetime: Span,
}

impl Charge {
    /// What a replica has to apply.
    #[inline(always)]
    pub fn change(self) -> Change<'static> {
        let edit = Edit {
            usage: Some(self.edit),
            receipt: None,
        };
        Change {
            clock: Clock::steady(self.now),
            edits: Edits::Plain(self.algorithm, edit),
        }
    }
}

type Answer = Option<(Decision, Option<Charge>)>;

impl Stored {
    /// Decides and commits in one step. `None`, with the state unchanged, leaves the call to
    /// [`Open`](super::Open).
    #[inline(always)]
    pub fn decide_in_place(&mut self, rule: &Rule, request: &Request<'_>) -> Answer {
        if request.uses_receipts() {
            return None;
        }
        match (rule.algorithm(), &mut *self) {
            (Algorithm::Token, Self::Token(bits))
            | (Algorithm::Leaky, Self::Leaky(bits))
            | (Algorithm::Fixed, Self::Fixed(bits)) => in_bits(bits, rule, request),
            (Algorithm::Slide, Self::Slide(changed, log)) => {
                let answer = in_log(changed, log, rule, request);
                // Unpacking copies the log, so a long one needs the form that is never unpacked.
                if !log.entries.is_short() {
                    *self = State::with_log(*changed, std::mem::take(log)).into();
                }
                answer
            }
            (Algorithm::Slide, Self::Whole(state)) => {
                let (changed, log) = bare_log(state)?;
                in_log(changed, log, rule, request)
            }
            (Algorithm::Slide, Self::Packed(_)) => self.in_packed_log(rule.clone(), *request),
            _ => None,
        }
    }

    /// A log stays packed only until its second call, so that denials do not each decode it.
    /// It takes copies, so that the caller can keep its own in registers.
    #[inline(never)]
    fn in_packed_log(&mut self, rule: Rule, request: Request<'_>) -> Answer {
        let mut state = self.unpack();
        let (changed, log) = bare_log(&mut state)?;
        let answer = in_log(changed, log, &rule, &request);
        *self = Self::Slide(*changed, std::mem::take(log));
        answer
    }
}

/// The last change and the log of a state that has nothing else.
#[inline(always)]
fn bare_log(state: &mut State) -> Option<(&mut Time, &mut Box<Log>)> {
    match &mut state.body {
        Body::Plain(Meter {
            usage: Usage::Slide(log),
            receipts: None,
        }) if state.clock.skew.is_zero() => Some((&mut state.clock.now, log)),
        _ => None,
    }
}

/// The call's clock, unless it has stepped back.
#[inline(always)]
fn advance(changed: Time, request: &Request<'_>) -> Option<Clock> {
    let clock = Clock::steady(changed).advance(request.when);
    clock.skew.is_zero().then(|| Clock::steady(clock.now))
}

#[inline(always)]
fn in_bits(bits: &mut Bits, rule: &Rule, request: &Request<'_>) -> Answer {
    let (changed, level) = bits.get();
    let clock = advance(changed, request)?;
    let (now, algorithm) = (clock.now, rule.algorithm());
    let outcome = if algorithm.is_bucket() {
        admit(
            &BucketGauge::new(&level.bucket(changed), Turnover::default(), rule, now),
            rule,
            request,
        )
    } else {
        admit(
            &WindowGauge::new(&level.window(changed), rule, clock),
            rule,
            request,
        )
    };
    let (edit, level) = match outcome.edit.usage {
        Some(edit @ UsageEdit::Bucket { bucket, .. }) => (edit, Level::of_bucket(&bucket, now)?),
        Some(edit @ UsageEdit::Window(window)) => (edit, Level::of_window(&window, now)?),
        _ => return Some((outcome.decision, None)),
    };
    *bits = Bits::new(now, level)?;
    let lifetime = Span::from_micros(level.lasts);
    Some((
        outcome.decision,
        Some(Charge {
            now,
            algorithm,
            edit,
            lifetime,
        }),
    ))
}

#[inline(always)]
fn in_log(changed: &mut Time, log: &mut Log, rule: &Rule, request: &Request<'_>) -> Answer {
    let clock = advance(*changed, request)?;
    let outcome = admit(&LogGauge::new(log, rule, clock), rule, request);
    let charge = outcome.edit.usage.map(|edit| {
        apply_to_log(log, &edit);
        *changed = clock.now;
        Charge {
            now: clock.now,
            algorithm: Algorithm::Slide,
            edit,
            lifetime: log.ends - clock.now,
        }
    });
    Some((outcome.decision, charge))
}
