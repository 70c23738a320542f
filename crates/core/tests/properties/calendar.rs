//! `ALIGN`, against windows found by reading a zone's clocks. Times here are Unix milliseconds.

use std::ops::Range;

use jiff::civil::{Date, DateTime, date};
use jiff::tz::{TimeZone, offset};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use redis_rl_core::{Request, Rule, State, Time, When};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// Days on which a zone's clocks did something odd.
const ODD_DAYS: &[(&str, Date)] = &[
    ("Europe/Warsaw", date(2024, 3, 31)),
    ("Europe/Warsaw", date(2024, 10, 27)),
    ("America/New_York", date(2024, 3, 10)),
    ("America/New_York", date(2024, 11, 3)),
    // Midnight is skipped; the hour before it repeats; the hour after it repeats.
    ("America/Sao_Paulo", date(2017, 10, 15)),
    ("America/Sao_Paulo", date(2018, 2, 18)),
    ("America/Havana", date(2023, 11, 5)),
    // The clocks go back across midnight, from 00:01.
    ("America/St_Johns", date(2006, 10, 29)),
    // The whole day is skipped.
    ("Pacific/Apia", date(2011, 12, 30)),
    ("Pacific/Kiritimati", date(1994, 12, 31)),
    // Changes of half an hour and of two.
    ("Australia/Lord_Howe", date(2024, 4, 7)),
    ("Asia/Pyongyang", date(2018, 5, 5)),
    ("Antarctica/Troll", date(2024, 3, 31)),
    ("Asia/Kathmandu", date(2024, 2, 29)),
    ("Asia/Shanghai", date(2001, 1, 1)),
    ("UTC", date(2100, 2, 28)),
    ("UTC", date(1970, 1, 3)),
    ("UTC", date(9000, 12, 28)),
    ("+08:00", date(2000, 2, 29)),
];

#[derive(Clone, Copy, Debug)]
enum Every {
    Minutes(i64),
    Days(i64),
    Months(i64),
}

fn periods(minutes: &'static [i64]) -> impl Strategy<Value = (Every, String)> {
    prop_oneof![
        3 => select(minutes).prop_map(|n| (Every::Minutes(n), format!("{n}m"))),
        2 => Just((Every::Days(1), "24h".into())),
        2 => (1..4_i64).prop_map(|n| (Every::Days(n), format!("{n}d"))),
        1 => (1..4_i64).prop_map(|n| (Every::Days(7 * n), format!("{n}w"))),
        2 => (1..8_i64).prop_map(|n| (Every::Months(n), format!("{n}mo"))),
        1 => (1..5_i64).prop_map(|n| (Every::Months(12 * n), format!("{n}y"))),
    ]
}

struct Clocks(TimeZone);

fn as_if_utc(local: DateTime) -> i64 {
    offset(0).to_timestamp(local).unwrap().as_millisecond()
}

impl Clocks {
    fn of(zone: &str) -> Self {
        Self(if zone == "+08:00" {
            TimeZone::fixed(offset(8))
        } else {
            TimeZone::get(zone).unwrap()
        })
    }

    fn show(&self, moment: i64) -> DateTime {
        self.0
            .to_datetime(Timestamp::from_millisecond(moment).unwrap())
    }

    /// The first moment at which they show `local` or later. Offsets are in quarters of an hour.
    fn reach(&self, local: DateTime) -> i64 {
        let mut moments = (-60..=60).map(|quarters| as_if_utc(local) + quarters * 15 * MINUTE);
        moments.find(|&moment| self.show(moment) >= local).unwrap()
    }

    /// A time of day that the clocks skip is read by the offset from before, as in RFC 5545.
    fn renewal(&self, local: DateTime) -> i64 {
        let reached = self.reach(local);
        let skipped = self.show(reached) != local;
        let from = reached - i64::from(skipped) * 15 * MINUTE;
        from + as_if_utc(local) - as_if_utc(self.show(from))
    }
}

/// `origin`, `count` periods later.
fn shifted(origin: DateTime, every: Every, count: i64) -> DateTime {
    match every {
        Every::Minutes(_) => unreachable!(),
        Every::Days(days) => origin + SignedDuration::from_hours(24 * days * count),
        Every::Months(months) => {
            let month =
                i64::from(origin.year()) * 12 + i64::from(origin.month() - 1) + months * count;
            let first = date((month / 12) as i16, (month % 12 + 1) as i8, 1);
            date(
                first.year(),
                first.month(),
                origin.day().min(first.days_in_month()),
            )
            .to_datetime(origin.time())
        }
    }
}

/// Lists the starts near `now`, and takes those on either side of it.
fn around(origin: DateTime, every: Every, now: i64, start: impl Fn(DateTime) -> i64) -> Range<i64> {
    let average = match every {
        Every::Minutes(_) => unreachable!(),
        Every::Days(days) => days * DAY,
        Every::Months(months) => months * 146_097 * DAY / 4800,
    };
    let near = (now - as_if_utc(origin)) / average;
    let starts =
        Vec::from_iter((near - 3..=near + 3).map(|count| start(shifted(origin, every, count))));
    let next = starts.iter().position(|&start| start > now).unwrap();
    starts[next - 1]..starts[next]
}

fn on_the_calendar(clocks: &Clocks, every: Every, now: i64) -> Range<i64> {
    let Every::Minutes(minutes) = every else {
        return around(date(2001, 1, 1).into(), every, now, |local| {
            clocks.reach(local)
        });
    };
    let day = on_the_calendar(clocks, Every::Days(1), now);
    let start = day
        .clone()
        .step_by((minutes * MINUTE) as usize)
        .take_while(|&start| start <= now)
        .last()
        .unwrap();
    start..day.end.min(start + minutes * MINUTE)
}

/// A charge at `now` fills `window`, to its last millisecond and no further.
fn check(rule: &str, now: i64, window: Range<i64>) {
    let rule: Rule = rule.parse().unwrap();
    let time = |millis: i64| Time::from_millis(millis.try_into().unwrap());
    let decide = |state: &State, millis| {
        state
            .decide(&rule, &Request::new(When::At(time(millis))))
            .unwrap()
    };
    let mut state = State::default();
    let (decision, change) = decide(&state, now);
    assert_eq!(
        decision.to_integers(),
        [1, 1, 0, 0, window.end - now, 1],
        "{rule} at {now}"
    );
    state.apply(&change.unwrap()).unwrap();
    assert_eq!(
        decide(&state, window.end - 1).0.to_integers(),
        [0, 1, 0, 1, 1, 0],
        "{rule} at {now}"
    );
    assert!(decide(&state, window.end).0.allowed, "{rule} at {now}");
    for moment in [window.start.max(0), now, window.end - 1] {
        assert_eq!(
            rule.period_at(time(moment)).millis().0,
            window.end.abs_diff(window.start),
            "{rule} at {moment}"
        );
    }
}

/// A zone, one of its odd days, and a moment within two days of that.
fn odd_moment() -> impl Strategy<Value = (&'static str, Date, i64)> {
    (
        select(ODD_DAYS),
        -96..96_i64,
        prop_oneof![-1..2_i64, 0..HOUR],
    )
        .prop_map(|((zone, day), halves, millis)| {
            (
                zone,
                day,
                (as_if_utc(day.into()) + halves * 30 * MINUTE + millis).max(0),
            )
        })
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn windows_start_at_local_midnight(
        (zone, _, now) in odd_moment(),
        (every, period) in periods(&[1, 45, 60, 90, 360, 480, 720]),
        lower in any::<bool>(),
    ) {
        let name = if lower { zone.to_lowercase() } else { zone.into() };
        check(&format!("FIXED 1 {period} ALIGN {name}"), now, on_the_calendar(&Clocks::of(zone), every, now));
    }

    #[test]
    fn windows_start_whole_periods_from_an_anchor(
        (zone, day, now) in odd_moment(),
        (every, period) in periods(&[7, 60, 420, 2160]),
        (months, day_of_month) in (-30..30_i64, prop_oneof![Just(None), (28..=31_i8).prop_map(Some)]),
        (hour, minute) in (select(&[0, 1, 2, 9, 23][..]), select(&[0, 30][..])),
    ) {
        let clocks = Clocks::of(zone);
        let mut anchor = shifted(day.at(hour, minute, 0, 0), Every::Months(1), months);
        if let Some(day) = day_of_month {
            anchor = anchor.with().day(day.min(anchor.days_in_month())).build().unwrap();
        }
        let window = match every {
            Every::Minutes(minutes) => {
                let start = now - (now - clocks.renewal(anchor)).rem_euclid(minutes * MINUTE);
                start..start + minutes * MINUTE
            }
            _ => around(anchor, every, now, |local| clocks.renewal(local)),
        };
        let place = match zone {
            "UTC" => "Z".into(),
            "+08:00" => zone.into(),
            _ => format!("[{zone}]"),
        };
        check(&format!("FIXED 1 {period} ALIGN {anchor}{place}"), now, window);
    }
}

#[test]
fn known_windows() {
    for (rule, start, end) in [
        ("1mo", "2028-02-01T00:00Z", "2028-03-01T00:00Z"),
        ("1y", "2028-01-01T00:00Z", "2029-01-01T00:00Z"),
        ("100y", "8901-01-01T00:00Z", "9001-01-01T00:00Z"),
        ("3mo ALIGN -03:30", "2027-04-01T03:30Z", "2027-07-01T03:30Z"),
        ("1w ALIGN UTC", "2027-01-04T00:00Z", "2027-01-11T00:00Z"),
        (
            "1d ALIGN Europe/Warsaw",
            "2024-03-30T23:00Z",
            "2024-03-31T22:00Z",
        ),
        (
            "12h ALIGN Europe/Warsaw",
            "2024-10-27T22:00Z",
            "2024-10-27T23:00Z",
        ),
        (
            "1mo ALIGN 2026-01-31T09:00[America/New_York]",
            "2026-02-28T14:00Z",
            "2026-03-31T13:00Z",
        ),
        (
            "1mo ALIGN 2026-01-31t09:00[america/new_york]",
            "2025-11-30T14:00Z",
            "2025-12-31T14:00Z",
        ),
        (
            "1y ALIGN 2024-02-29T00:00:00Z",
            "2027-02-28T00:00Z",
            "2028-02-29T00:00Z",
        ),
        (
            "1d ALIGN 2026-01-01T10:00:00.250+02:00",
            "2027-01-01T08:00:00.250Z",
            "2027-01-02T08:00:00.250Z",
        ),
        // The second 01:30 of that night.
        (
            "1d ALIGN 2024-11-03T01:30-05:00[America/New_York]",
            "2024-11-03T06:30Z",
            "2024-11-04T06:30Z",
        ),
    ] {
        let [start, end] =
            [start, end].map(|text| text.parse::<Timestamp>().unwrap().as_millisecond());
        for now in [start, start.midpoint(end), end - 1] {
            check(&format!("FIXED 1 {rule}"), now, start..end);
        }
    }
}
