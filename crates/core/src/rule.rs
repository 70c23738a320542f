//! A rule: validated once when it is made, so that deciding cannot fail.

use std::fmt;
use std::sync::Arc;

use crate::calendar::Calendar;
use crate::{BadInput, MAX_UNITS, Span, Time, Units};

/// The numbers are part of the stored encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Token = 0,
    Leaky = 1,
    Slide = 2,
    Fixed = 3,
    Lease = 4,
}

impl Algorithm {
    pub const ALL: [Self; 5] = [
        Self::Token,
        Self::Leaky,
        Self::Slide,
        Self::Fixed,
        Self::Lease,
    ];

    /// The word that begins a rule.
    pub const fn keyword(self) -> &'static str {
        match self {
            Self::Token => "TOKEN",
            Self::Leaky => "LEAKY",
            Self::Slide => "SLIDE",
            Self::Fixed => "FIXED",
            Self::Lease => "LEASE",
        }
    }

    pub const fn is_bucket(self) -> bool {
        matches!(self, Self::Token | Self::Leaky)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Period {
    Span(Span),
    Months(u16),
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Span(span) => span.fmt(f),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

/// An algorithm with its numbers, such as `TOKEN 100 1m CAPACITY 20`. Parse one from text; it
/// prints as words that commands take.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    algorithm: Algorithm,
    limit: Units,
    capacity: Units,
    /// The period, or a lease's ttl. Unused when there is a calendar.
    span: Span,
    precision: Span,
    calendar: Option<Arc<Calendar>>,
}

/// What may follow a rule's period. The grammar lets each through for its own algorithm only.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings<'a> {
    pub capacity: Option<Units>,
    pub precision: Option<Span>,
    pub align: Option<&'a [u8]>,
}

impl Rule {
    /// Checks how the parts go together; the grammar has checked the range of each.
    #[inline(always)]
    pub(crate) fn new(
        algorithm: Algorithm,
        limit: Units,
        period: Period,
        settings: Settings<'_>,
    ) -> Result<Self, BadInput> {
        let (span, calendar) = match (period, settings.align) {
            (Period::Span(span), None) => (span, None),
            (_, align) if algorithm == Algorithm::Fixed => (
                Span::ZERO,
                Some(Calendar::get(align.unwrap_or(b"UTC"), period)?),
            ),
            _ => {
                return Err(BadInput::new(
                    "period: months and years go with FIXED only; use days, as in 30d",
                ));
            }
        };
        let rule = Self {
            algorithm,
            limit,
            capacity: if limit == 0 {
                0
            } else {
                settings.capacity.unwrap_or(limit)
            },
            span,
            precision: settings.precision.unwrap_or(Span::MILLISECOND),
            calendar,
        };
        if settings.capacity.is_some() && rule.refills_too_slowly() {
            return Err(BadInput::new(format_args!(
                "CAPACITY {} would take over 100 years to refill at {limit} per {span}; \
                 the most is CAPACITY {}",
                rule.capacity,
                rule.largest_capacity()
            )));
        }
        if settings.precision.is_some_and(|precision| precision > span) {
            return Err(BadInput::new(format_args!(
                "PRECISION must be at most the period, as in PRECISION {span}"
            )));
        }
        Ok(rule)
    }

    #[inline]
    fn refills_too_slowly(&self) -> bool {
        let drops = |units: Units, span: Span| u128::from(units) * u128::from(span.micros());
        drops(self.capacity, self.span) > drops(self.limit, Span::LONGEST)
    }

    /// The largest bucket that refills within a hundred years at this rate.
    fn largest_capacity(&self) -> Units {
        let refill = u128::from(self.limit) * u128::from(Span::LONGEST.micros());
        (refill / u128::from(self.span.micros())).min(MAX_UNITS.into()) as Units
    }

    /// The same rule with its limit and capacity passed through `scale`: a process's share of it,
    /// for one.
    pub fn scaled(&self, scale: impl Fn(Units) -> Units) -> Self {
        let mut rule = self.clone();
        rule.limit = scale(self.limit).min(MAX_UNITS);
        rule.capacity = if self.algorithm.is_bucket() {
            scale(self.capacity).max(1).min(rule.largest_capacity())
        } else {
            rule.limit
        };
        rule
    }

    pub const fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub const fn limit(&self) -> Units {
        self.limit
    }

    /// The most that fits at once. It is 0 when the limit is.
    pub const fn capacity(&self) -> Units {
        self.capacity
    }

    /// The period, or a lease's ttl.
    pub fn period(&self) -> Period {
        self.calendar
            .as_ref()
            .map_or(Period::Span(self.span), |calendar| calendar.period())
    }

    /// The period's length; for a calendar, that of the window around `time`.
    pub fn period_at(&self, time: Time) -> Span {
        self.calendar
            .as_ref()
            .map_or(self.span, |calendar| calendar.window(time).length)
    }

    /// Whether windows lie on a calendar, and so end at the same moments for everyone.
    pub const fn is_aligned(&self) -> bool {
        self.calendar.is_some()
    }

    pub(crate) const fn span(&self) -> Span {
        self.span
    }

    pub(crate) const fn precision(&self) -> Span {
        self.precision
    }

    pub(crate) fn calendar(&self) -> Option<&Calendar> {
        self.calendar.as_deref()
    }
}

/// Words with one space between them and none inside.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.algorithm.keyword(),
            self.limit,
            self.period()
        )?;
        if self.capacity != self.limit {
            write!(f, " CAPACITY {}", self.capacity)?;
        }
        if self.precision != Span::MILLISECOND {
            write!(f, " PRECISION {}", self.precision)?;
        }
        match &self.calendar {
            Some(calendar) => write!(f, " ALIGN {calendar}"),
            None => Ok(()),
        }
    }
}
