//! Durations, as people, Go and Java write them.

use super::words::digits;
use crate::time::UNITS;
use crate::{BadInput, Period, Span};

const LONGEST_TEXT: usize = 100;
const MAX_MONTHS: i64 = 1200;
const NOT_A_DURATION: &str = "is not a duration; write it as in 250ms, 1.5s, 1m30s, 2h, 1d or PT1M";
const OUT_OF_RANGE: &str = "must be from 1ms to 100 years, as in 30s";

/// A duration of at least 1ms, or with `may_be_zero` also `0s`. `name` is the argument's.
pub fn duration(name: &str, word: &[u8], may_be_zero: bool) -> Result<Span, BadInput> {
    match length(name, word, may_be_zero)? {
        Period::Span(span) => Ok(span),
        Period::Months(_) => Err(BadInput::about(
            name,
            word,
            "is in calendar units, which go with FIXED's period only; use days, as in 30d",
        )),
    }
}

/// A duration, or a number of calendar months.
#[inline(always)]
pub(super) fn length(name: &str, word: &[u8], may_be_zero: bool) -> Result<Period, BadInput> {
    let length = simple(word).map_or_else(|| spelt_out(word), |span| Ok(Period::Span(span)));
    match length {
        Err(_) if may_be_zero && word == b"0" => Err("needs a unit, as in 30s, or 0s for none"),
        Ok(Period::Span(span)) if span > Span::LONGEST || span.is_zero() && !may_be_zero => {
            Err(OUT_OF_RANGE)
        }
        other => other,
    }
    .map_err(|complaint| BadInput::about(name, word, complaint))
}

/// Digits and one short unit. Programs send little else, and the library takes ten times as long.
#[inline(always)]
fn simple(word: &[u8]) -> Option<Span> {
    let (count, unit) = word.split_at(word.iter().position(|byte| !byte.is_ascii_digit())?);
    let (_, millis) = UNITS.iter().find(|(name, _)| name.as_bytes() == unit)?;
    Some(Span::from_millis(digits(count)?.saturating_mul(*millis)))
}

#[inline(never)]
fn spelt_out(word: &[u8]) -> Result<Period, &'static str> {
    let text = str::from_utf8(word)
        .ok()
        .filter(|text| text.len() <= LONGEST_TEXT);
    let text = text.ok_or(NOT_A_DURATION)?.trim();
    // The library would read `1,000ms` as one millisecond.
    let between_digits = |around: &[u8]| matches!(around, [b'0'..=b'9', b',', b'0'..=b'9']);
    if word.windows(3).any(between_digits) {
        return Err(
            "has a comma, which could group digits or begin a fraction; write 1500ms or 1.5s",
        );
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let count = &text[..text.len() - unit.len()];
    // The library takes fractions of hours but not of days, so those are read as hours.
    let (text, scale) = match unit.trim_start().to_lowercase().as_str() {
        "" if !count.is_empty() => return Err("needs a unit, as in 60s or 500ms"),
        "m" if unit.ends_with('M') => return Err("could be minutes or months; write 1m or 1mo"),
        "d" | "day" | "days" => (format!("{count}h"), 24),
        "w" | "week" | "weeks" => (format!("{count}h"), 7 * 24),
        _ => (text.to_lowercase(), 1),
    };
    let span: jiff::Span = text.parse().map_err(|_| NOT_A_DURATION)?;
    let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
    if span.is_negative() || months > MAX_MONTHS {
        return Err(OUT_OF_RANGE);
    }
    let rest = span.years(0).months(0);
    if months > 0 {
        let whole = rest.is_zero().then_some(Period::Months(months as u16));
        return whole.ok_or("mixes months with shorter units; write 1mo or 45d");
    }
    let exact = rest.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    let nanos = exact.map_err(|_| OUT_OF_RANGE)?.as_nanos() * scale;
    if nanos % 1_000_000 != 0 {
        return Err("must be whole milliseconds, as in 2ms");
    }
    let millis = u64::try_from(nanos / 1_000_000).map_err(|_| OUT_OF_RANGE)?;
    Ok(Period::Span(Span::from_millis(millis)))
}
