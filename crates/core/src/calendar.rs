//! Fixed windows laid on a calendar: `ALIGN`.

use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::{DateTimeParser, Pieces, TimeZoneAnnotationKind};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ToSpan};

use crate::{BadInput, Period, Span, Time};

/// A Monday and a January 1, so weeks and years both count from it.
const EPOCH: DateTime = civil::datetime(2001, 1, 1, 0, 0, 0, 0);
const DAY_MS: i64 = 86_400_000;
/// How many calendars a thread remembers. Each lookup reads them all.
const REMEMBERED: usize = 16;
const LONGEST_TEXT: usize = 128;

#[derive(Debug)]
pub(crate) struct Calendar {
    text: Box<str>,
    period: Period,
    zone: TimeZone,
    /// The local time at which window 0 starts.
    origin: DateTime,
    /// The Unix ms at which window 0 starts, if the user named that moment.
    anchor: Option<i64>,
    /// The last window worked out, in Unix ms: nearly every call falls into it again.
    recent: Mutex<Range<i64>>,
}

pub(crate) struct CalendarWindow {
    pub ends: Time,
    pub length: Span,
}

/// Reads the host's list of zones now, so that no call has to.
pub fn load_zones() {
    zone("Europe/London");
}

/// The host's data is likely the newer. But only bundled names count, so that a saved policy loads
/// on every host.
fn zone(name: &str) -> Option<TimeZone> {
    let bundled = TimeZoneDatabase::bundled().get(name).ok()?;
    (!bundled.is_unknown()).then(|| jiff::tz::db().get(name).unwrap_or(bundled))
}

fn anchor(text: &str) -> Option<(TimeZone, DateTime, Option<i64>)> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset();
    let zone = match pieces
        .time_zone_annotation()
        .map(|annotation| annotation.kind())
    {
        Some(TimeZoneAnnotationKind::Named(name)) => zone(name.as_str())?,
        Some(TimeZoneAnnotationKind::Offset(offset)) => TimeZone::fixed(*offset),
        _ => TimeZone::fixed(offset?),
    };
    let moment = match offset {
        Some(offset) => offset.to_timestamp(local),
        None => zone.to_timestamp(local),
    };
    let moment = moment.ok()?;
    // A local time that the clocks skip in the first period is still the one to renew at.
    let origin = if offset.is_some() {
        zone.to_datetime(moment)
    } else {
        local
    };
    Some((zone, origin, Some(moment.as_millisecond())))
}

impl Calendar {
    /// The calendar that `ALIGN text` means for `period`.
    pub fn get(text: &[u8], period: Period) -> Result<Arc<Self>, BadInput> {
        thread_local! {
            static RECENT: RefCell<Vec<Arc<Calendar>>> = const { RefCell::new(Vec::new()) };
        }
        RECENT.with_borrow_mut(|recent| {
            let same = |known: &&Arc<Self>| known.period == period && known.text.as_bytes() == text;
            if let Some(known) = recent.iter().find(same) {
                return Ok(Arc::clone(known));
            }
            let calendar = Arc::new(Self::parse(text, period)?);
            recent.truncate(REMEMBERED - 1);
            recent.insert(0, Arc::clone(&calendar));
            Ok(calendar)
        })
    }

    fn parse(word: &[u8], period: Period) -> Result<Self, BadInput> {
        let place = |text: &str| match text.bytes().next()? {
            b'0'..=b'9' => anchor(text),
            b'+' | b'-' => Some((
                DateTimeParser::new().parse_time_zone(text).ok()?,
                EPOCH,
                None,
            )),
            _ => Some((zone(text)?, EPOCH, None)),
        };
        let text = str::from_utf8(word)
            .ok()
            .filter(|text| text.len() <= LONGEST_TEXT);
        let Some((text, (zone, origin, anchor))) = text.and_then(|text| Some((text, place(text)?)))
        else {
            return Err(BadInput::about(
                "ALIGN",
                word,
                "is not a known zone, an offset, or a moment with its zone; write ALIGN UTC, \
                 ALIGN Asia/Shanghai, ALIGN +08:00 or ALIGN 2026-01-31T09:00[America/New_York]",
            ));
        };
        if let (Period::Span(span), None) = (period, anchor) {
            let (span, day) = (span.micros(), Span::DAY.micros());
            if !span.is_multiple_of(day) && !day.is_multiple_of(span) {
                return Err(BadInput::new(format_args!(
                    "period {period} does not fit ALIGN with a zone: it must divide 24h or be whole \
                     days, as in 6h or 2d; or give a moment, as in ALIGN 2026-01-31T09:00Z"
                )));
            }
        }
        Ok(Self {
            // A rule's text is split at spaces, and RFC 3339 allows one in place of the T.
            text: text.replace(' ', "T").into(),
            period,
            zone,
            origin,
            anchor,
            recent: Mutex::new(0..0),
        })
    }

    pub fn period(&self) -> Period {
        self.period
    }

    /// The window around `time`.
    pub fn window(&self, time: Time) -> CalendarWindow {
        let time = (time.micros() / 1000).cast_signed();
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if !recent.contains(&time) {
            // Only a forged key can lie past the calendar's last year.
            *recent = self.find(time).unwrap_or(time..time + DAY_MS);
        }
        CalendarWindow {
            ends: Time::from_millis(recent.end.cast_unsigned()),
            length: Span::from_millis(recent.end.abs_diff(recent.start)),
        }
    }

    fn find(&self, time: i64) -> Option<Range<i64>> {
        let local = self
            .zone
            .to_datetime(Timestamp::from_millisecond(time).ok()?);
        let days_in = local.date().duration_since(self.origin.date()).as_hours() / 24;
        let days = |count| self.counted(time, days_in, count, |n| 0.days().try_days(n).ok());
        let length = match self.period {
            Period::Months(count) => {
                let month = |at: DateTime| i64::from(at.year()) * 12 + i64::from(at.month());
                let months_in = month(local) - month(self.origin);
                return self.counted(time, months_in, count.into(), |n| {
                    0.days().try_months(n).ok()
                });
            }
            Period::Span(span) => span.millis().0.cast_signed(),
        };
        if length % DAY_MS == 0 {
            return days(length / DAY_MS);
        }
        let bounds = match self.anchor {
            Some(anchor) => anchor..i64::MAX,
            None => days(1)?,
        };
        let start = time - (time - bounds.start).rem_euclid(length);
        Some(start..bounds.end.min(start + length))
    }

    /// The window of `count` days or months around `time`, which lies about `elapsed` of them after
    /// the origin. Each start is counted from the origin, so a short month shifts no later one.
    fn counted(
        &self,
        time: i64,
        elapsed: i64,
        count: i64,
        units: impl Fn(i64) -> Option<jiff::Span>,
    ) -> Option<Range<i64>> {
        let start = |index: i64| match (index, self.anchor) {
            (0, Some(anchor)) => Some(anchor),
            _ => {
                let local = self.origin.checked_add(units(index * count)?).ok()?;
                Some(self.zone.to_timestamp(local).ok()?.as_millisecond())
            }
        };
        let mut index = elapsed.div_euclid(count);
        let mut window = start(index)?..start(index + 1)?;
        while time < window.start {
            index -= 1;
            window = start(index)?..window.start;
        }
        while time >= window.end {
            index += 1;
            window = window.end..start(index + 1)?;
        }
        Some(window)
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Calendar {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.period) == (&other.text, other.period)
    }
}

impl Eq for Calendar {}

impl Hash for Calendar {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.text, self.period).hash(hasher);
    }
}
