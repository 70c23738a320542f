//! The answer to a call: read from a reply, or put together from the answers of its parts.

use std::cmp::Reverse;
use std::time::Duration;

use redis::Value;
use redis_rl_core::{Decision, Millis, Reason, Row, Rule, Time, Units, Wait};
use smallvec::{SmallVec, smallvec};

use crate::Error;

/// One row for each rule.
pub type Rows = SmallVec<[Row; 1]>;

/// The answer to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the call may have been denied"]
#[non_exhaustive]
pub struct Outcome {
    /// The binding rule's decision: that of the refusing rule with the longest wait, or of the
    /// rule with room for the fewest such calls.
    pub decision: Decision,
    /// Why. [`Outage::Deny`](crate::Outage::Deny) gives [`Reason::Mode`], as a kill switch does.
    pub reason: Reason,
    /// Which of the call's charges the binding rule belongs to, from 0.
    pub binding: usize,
    /// Each rule's own answer, in the call's order. A refusal may come before all are asked.
    pub rows: Rows,
    /// Whether Redis was away, so that the limiter's [`Outage`](crate::Outage) setting decided.
    pub degraded: bool,
}

impl Outcome {
    /// Whether the work may go ahead, after [`hold`](Self::hold).
    pub fn allowed(&self) -> bool {
        self.decision.allowed
    }

    /// How long allowed work must wait before it starts: zero but for `LEAKY`.
    pub fn hold(&self) -> Duration {
        self.wait().filter(|_| self.allowed()).unwrap_or_default()
    }

    /// When a denied call would pass. `None` if it was allowed, or never would.
    pub fn retry_after(&self) -> Option<Duration> {
        self.wait().filter(|_| !self.allowed())
    }

    fn wait(&self) -> Option<Duration> {
        match self.decision.wait {
            Wait::For(wait) => Some(wait.into()),
            Wait::Never => None,
        }
    }

    pub(crate) fn new(decision: Decision, reason: Reason, rows: Rows) -> Self {
        Self {
            decision,
            reason,
            binding: 0,
            rows,
            degraded: false,
        }
    }

    /// Whether any rule was charged.
    pub(crate) fn charged(&self) -> bool {
        self.rows.iter().any(|row| row.decision.granted > 0)
    }

    /// The same answer, `elapsed` later.
    pub(crate) fn aged(mut self, elapsed: Millis) -> Self {
        let rows = self.rows.iter_mut().map(|row| &mut row.decision);
        for decision in rows.chain([&mut self.decision]) {
            decision.reset.0 = decision.reset.0.saturating_sub(elapsed.0);
            if let Wait::For(wait) = &mut decision.wait {
                wait.0 = wait.0.saturating_sub(elapsed.0);
            }
        }
        self
    }
}

/// A server's answer.
pub(crate) struct Reply {
    pub outcome: Outcome,
    /// The binding rule's place among the rows.
    pub position: usize,
}

fn integers<const N: usize>(values: &[Value]) -> Option<[i64; N]> {
    let mut integers = [0; N];
    for (integer, value) in integers.iter_mut().zip(values.get(..N)?) {
        let Value::Int(value) = value else {
            return None;
        };
        *integer = *value;
    }
    Some(integers)
}

fn row(value: &Value) -> Option<Row> {
    let fields = value.as_sequence()?;
    let [limit, period] = integers(fields.get(6..)?)?;
    Some(Row {
        decision: Decision::from_integers(integers(fields)?)?,
        limit: limit.try_into().ok()?,
        period: Millis(period.try_into().ok()?),
    })
}

impl Reply {
    /// Reads the six integers of `rule`'s own command, or without one a reply with `DETAIL`.
    pub fn read(value: &Value, rule: Option<&Rule>, now: Time) -> Result<Self, Error> {
        let read = || {
            let fields = value.as_sequence()?;
            let decision = Decision::from_integers(integers(fields)?)?;
            if let Some(rule) = rule {
                let reason = if decision.allowed {
                    Reason::Ok
                } else {
                    Reason::Limit
                };
                let row = Row {
                    decision,
                    limit: rule.limit(),
                    period: rule.period_at(now).millis(),
                };
                let outcome = Outcome::new(decision, reason, smallvec![row]);
                return Some(Self {
                    outcome,
                    position: 0,
                });
            }
            let [
                Value::Int(position),
                Value::BulkString(reason),
                Value::Array(rows),
                ..,
            ] = &fields[6..]
            else {
                return None;
            };
            let rows: Rows = rows.iter().map(row).collect::<Option<_>>()?;
            Some(Self {
                position: usize::try_from(position - 1)
                    .ok()
                    .filter(|&at| at < rows.len())?,
                outcome: Outcome::new(decision, Reason::from_name(reason)?, rows),
            })
        };
        read().ok_or_else(Error::unreadable)
    }
}

/// Puts together the answers of a call's parts, which were decided in different places, as
/// `RL.ALL` would have.
#[derive(Default)]
pub(crate) struct Panel {
    whole: Option<Outcome>,
    /// The charge that each of `whole`'s rows belongs to.
    owners: SmallVec<[usize; 4]>,
}

impl Panel {
    pub fn refused(&self) -> bool {
        self.whole.as_ref().is_some_and(|whole| !whole.allowed())
    }

    /// Adds the answer for the charge at `index`.
    pub fn hear(&mut self, index: usize, mut part: Outcome) {
        part.binding = index;
        let owners = std::iter::repeat_n(index, part.rows.len());
        self.hear_several(part, owners);
    }

    pub fn hear_several(&mut self, mut part: Outcome, owners: impl IntoIterator<Item = usize>) {
        self.owners.extend(owners);
        let Some(whole) = &mut self.whole else {
            self.whole = Some(part);
            return;
        };
        whole.rows.append(&mut part.rows);
        whole.degraded |= part.degraded;
        let both_allow = whole.allowed() && part.allowed();
        let hold = whole.decision.wait.max(part.decision.wait);
        let reason = [Reason::Shadow, Reason::Mode, Reason::Ok]
            .into_iter()
            .find(|reason| [whole.reason, part.reason].contains(reason));
        if rank(&part) < rank(whole) {
            (whole.decision, whole.reason, whole.binding) =
                (part.decision, part.reason, part.binding);
        }
        if both_allow {
            whole.decision.wait = hold;
            whole.reason = reason.unwrap_or(Reason::Repeat);
        }
    }

    pub fn conclude(self) -> Outcome {
        let mut whole = self.whole.expect("a call has a charge");
        if !self.owners.is_sorted() {
            let mut rows: Vec<_> = self.owners.iter().zip(whole.rows).collect();
            rows.sort_by_key(|(owner, _)| **owner);
            whole.rows = rows.into_iter().map(|(_, row)| row).collect();
        }
        if !whole.allowed() {
            for row in &mut whole.rows {
                row.decision.remaining += std::mem::take(&mut row.decision.granted);
            }
        }
        whole
    }
}

/// The least binds.
fn rank(part: &Outcome) -> (bool, Reverse<Wait>, Units, usize) {
    let decision = part.decision;
    if decision.allowed {
        let calls_left = decision.remaining.checked_div(decision.granted);
        let calls_left = calls_left.unwrap_or(Units::MAX);
        (true, Reverse(Wait::NONE), calls_left, part.binding)
    } else {
        (false, Reverse(decision.wait), 0, part.binding)
    }
}
