//! Arguments: every spelling of a value means the same, and every error names its argument.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use redis_rl_core::grammar::{self, Named};
use redis_rl_core::{Algorithm, BadInput, Mode, Policy, Rule, Span, Time};

use crate::script::{algorithm, policy, spec};

const LONGEST: u64 = 36_525 * 86_400_000;

fn millis(text: &str) -> Result<u64, BadInput> {
    grammar::duration("period", text.as_bytes(), false).map(|span| span.millis().0)
}

fn words(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}

/// Parses a command, named without its prefix. Two spaces hold an empty argument.
fn parse(line: &str) -> Result<(), BadInput> {
    let words = words(line);
    let args = &words[1..];
    match words[0] {
        b"TOKEN" => grammar::single(Algorithm::Token, args).map(drop),
        b"LEAKY" => grammar::single(Algorithm::Leaky, args).map(drop),
        b"SLIDE" => grammar::single(Algorithm::Slide, args).map(drop),
        b"FIXED" => grammar::single(Algorithm::Fixed, args).map(drop),
        b"ACQUIRE" => grammar::acquire(args).map(drop),
        b"RELEASE" => grammar::release(args).map(drop),
        b"ALL" => grammar::several(args, false).map(drop),
        b"PEEK" => grammar::several(args, true).map(drop),
        b"EACH" => grammar::batch(args).map(drop),
        b"CHECK" => grammar::check(args).map(drop),
        b"BAN" => grammar::ban(args).map(drop),
        b"SET" => grammar::policy(args).map(drop),
        b"THROTTLE" => grammar::throttle(args).map(drop),
        _ => panic!("no such command: {line}"),
    }
}

/// The name must stand in the complaint itself, not only in the form that follows it.
fn refused(line: &str, argument: &str) {
    let message = parse(line).expect_err(line).to_string();
    let complaint = message.split("; the form is").next().unwrap();
    assert!(complaint.contains(argument), "{line}: {message}");
}

/// As Go's `time.Duration`, Java's `Duration` and Python's `timedelta` print it, and as people do.
fn spellings(total: u64) -> [String; 6] {
    let (hours, minutes, seconds, rest) = (
        total / 3_600_000,
        total / 60_000 % 60,
        total / 1000 % 60,
        total % 1000,
    );
    let fraction = format!(".{rest:03}");
    let decimal = format!(
        "{seconds}{}",
        fraction.trim_end_matches('0').trim_end_matches('.')
    );
    let go = match (hours, minutes, seconds) {
        (0, 0, 0) => format!("{rest}ms"),
        (0, 0, _) => format!("{decimal}s"),
        (0, ..) => format!("{minutes}m{decimal}s"),
        _ => format!("{hours}h{minutes}m{decimal}s"),
    };
    let java = [
        format!("{hours}H"),
        format!("{minutes}M"),
        format!("{decimal}S"),
    ];
    let java = java
        .iter()
        .filter(|part| part.len() > 2 || !part.starts_with('0'));
    let days = match hours / 24 {
        0 => String::new(),
        1 => "1 day, ".into(),
        days => format!("{days} days, "),
    };
    let micros = if rest == 0 {
        String::new()
    } else {
        format!("{fraction}000")
    };
    [
        go,
        java.fold("PT".into(), |text: String, part| text + part),
        format!("{days}{}:{minutes:02}:{seconds:02}{micros}", hours % 24),
        format!("{total}ms"),
        format!("{}{fraction} seconds", total / 1000),
        format!(
            "{}d {}hours {minutes}min {seconds}sec {rest}ms",
            hours / 24,
            hours % 24
        ),
    ]
}

const COMMANDS: &str =
    "TOKEN LEAKY SLIDE FIXED ACQUIRE RELEASE ALL PEEK EACH CHECK BAN SET THROTTLE";
const VOCABULARY: &str = "TOKEN SLIDE FIXED LEASE POLICY COST AT ID AND CAPACITY PRECISION ALIGN \
    PARTIAL FORCE SETTLE RESERVE DETAIL BLOCK PENALTY 0 1 2 -1 1s 0s 1mo 100y 9999999999999999999w \
    1000000000000000 18446744073709551616 UTC +25:59 9999-12-31T23:59Z k";

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn a_duration_means_the_same_however_it_is_printed(
        total in prop_oneof![1..100_000_u64, 1..=LONGEST, (1..3000_u64, select(&[1000, 60_000, 3_600_000, 86_400_000][..])).prop_map(|(n, unit)| n * unit)]
    ) {
        for text in spellings(total).into_iter().chain([Span::from_millis(total).to_string()]) {
            prop_assert_eq!(millis(&text), Ok(total), "{}", text);
            prop_assert_eq!(millis(&text.to_lowercase()), Ok(total), "{}", text);
            // A lone M could be months.
            if text.trim_start_matches(|c: char| c.is_ascii_digit()) != "m" {
                prop_assert_eq!(millis(&text.to_uppercase()), Ok(total), "{}", text);
            }
        }
    }

    #[test]
    fn a_rule_has_its_numbers_and_prints_as_it_parses(spec in algorithm().prop_flat_map(spec)) {
        let rule = &spec.rule;
        let period = rule.period_at(Time::ZERO).micros();
        prop_assert_eq!([rule.limit(), rule.capacity(), period].map(i128::from), [spec.limit, spec.capacity, spec.period]);
        prop_assert_eq!(&rule.to_string().to_lowercase().parse::<Rule>()?, rule);
    }

    #[test]
    fn a_policy_prints_as_it_parses(spec in policy()) {
        let text = spec.policy.to_string();
        prop_assert_eq!(&text.parse::<Policy>()?, &spec.policy);
        prop_assert_eq!(grammar::policy(&words(&text))?, spec.policy);
    }

    #[test]
    fn options_come_in_any_order_and_case(
        options in Just(vec!["CAPACITY 7", "cost 3", "At 12", "id Job", "Reserve 2s"]).prop_shuffle()
    ) {
        let line = format!("key 5 1s {}", options.join(" "));
        let grammar::Single { rule, options } = grammar::single(Algorithm::Token, &words(&line))?;
        prop_assert_eq!(rule.to_string(), "TOKEN 5 1s CAPACITY 7");
        prop_assert_eq!(
            (options.cost, options.at, options.id, options.mode),
            (Some(3), Some(Time::from_millis(12)), Some(&b"Job"[..]), Mode::Reserve(Span::from_millis(2000)))
        );
    }

    #[test]
    fn any_words_get_an_answer_that_fits_on_one_line(
        start in select(&["", "k ", "k 5 1s ", "k FIXED 5 1d ", "FIXED 5 1d ALIGN ", "1 k SLIDE 5 "][..]),
        rest in vec(prop_oneof![
            8 => select(Vec::from_iter(VOCABULARY.split(' '))).prop_map(String::from),
            1 => vec(any::<char>(), 0..200).prop_map(String::from_iter),
        ], 0..6),
    ) {
        for command in COMMANDS.split(' ') {
            if let Err(error) = parse(&format!("{command} {start}{}", rest.join(" "))) {
                let message = error.to_string();
                prop_assert!(message.len() < 600 && !message.contains(char::is_control), "{message}");
            }
        }
    }
}

#[test]
fn durations_as_people_type_them() {
    for (text, expected) in [
        ("1min", 60_000),
        ("1.5min", 90_000),
        ("1M30S", 90_000),
        ("2hours", 7_200_000),
        ("1 hr", 3_600_000),
        ("1 day", 86_400_000),
        ("1.5d", 129_600_000),
        ("P1DT12H", 129_600_000),
        ("2 Weeks", 1_209_600_000),
        ("P1W", 604_800_000),
        ("0.001s", 1),
        ("2000µs", 2),
        (" 5s ", 5000),
        ("36525d", LONGEST),
    ] {
        assert_eq!(millis(text), Ok(expected), "{text}");
    }
}

#[test]
fn an_unclear_duration_is_refused() {
    let unclear = [
        "",
        "60",
        "1.5",
        "1M",
        "s",
        "d",
        "-1s",
        "1s ago",
        "0s",
        "1.5ms",
        "500us",
        "1e3s",
        "1mo",
        "1y",
        "P1M",
        "1..5s",
        "36525d1ms",
    ];
    for text in unclear {
        let message = millis(text).expect_err(text).to_string();
        assert!(message.starts_with("period "), "{text}: {message}");
    }
}

#[test]
fn a_thousands_comma_is_not_read_as_a_decimal_point() {
    for (text, meant) in [
        ("1,000ms", 1000),
        ("60,000ms", 60_000),
        ("3,600s", 3_600_000),
        ("1,440 minutes", 86_400_000),
    ] {
        assert_eq!(millis(text).unwrap_or(meant), meant, "{text}");
    }
}

#[test]
fn each_range_ends_where_it_should() {
    let (most, beyond) = ("1000000000000000", "1000000000000001");
    let (name, long_name) = (&*"n".repeat(256), &*"n".repeat(257));
    let units = ([("0", "-1"), (most, beyond)], "limit");
    let duration = [("1ms", "0ms"), ("36525d", "3155760000001ms")];
    let or_none = [("0s", "-1ms"), duration[1]];
    let names = [("n", ""), (name, long_name)];
    for (form, edges, argument) in [
        ("TOKEN k _ 1s", units.0, units.1),
        ("SLIDE k 1 1s COST _", units.0, "COST"),
        ("SET FIXED 1 1s COST _", units.0, "COST"),
        (
            "LEAKY k 1000000 1ms CAPACITY _",
            [("1", "0"), (most, beyond)],
            "CAPACITY",
        ),
        (
            "TOKEN k 1 1d CAPACITY _",
            [("1", "0"), ("36525", "36526")],
            "CAPACITY",
        ),
        ("TOKEN k 1 _", duration, "period"),
        (
            "FIXED k 1 _",
            [("1mo", "0mo"), ("100y", "1201mo")],
            "period",
        ),
        (
            "FIXED k 1 _ ALIGN UTC",
            [("8h", "7h"), ("48h", "36h")],
            "period",
        ),
        (
            "SLIDE k 1 1m PRECISION _",
            [("1ms", "0s"), ("1m", "60001ms")],
            "PRECISION",
        ),
        ("ACQUIRE k 1 _ ID a", duration, "ttl"),
        ("SET FIXED 1 1s PENALTY _", duration, "PENALTY"),
        ("TOKEN k 1 1s RESERVE _", or_none, "RESERVE"),
        ("ACQUIRE k 1 1s ID a BLOCK _", or_none, "BLOCK"),
        ("BAN k p _", or_none, "duration"),
        // The last millisecond of the year 9000.
        (
            "FIXED k 1 1s AT _",
            [("0", "-1"), ("221876927999999", "221876928000000")],
            "AT",
        ),
        ("TOKEN k 1 1s ID _", names, "ID"),
        ("TOKEN k 1 1s SETTLE _", names, "SETTLE"),
        ("RELEASE k _", names, "id"),
        ("CHECK k _", names, "policy"),
        ("ALL k POLICY _", names, "policy"),
        (
            "THROTTLE k _ 1000000 1",
            [("0", "-1"), ("999999999999999", most)],
            "max_burst",
        ),
        (
            "THROTTLE k 1 1 1 _",
            [("-1000000000000000", "-1000000000000001"), (most, beyond)],
            "quantity",
        ),
    ] {
        for (inside, outside) in edges {
            assert_eq!(
                parse(&form.replace('_', inside)),
                Ok(()),
                "{form} with {inside}"
            );
            refused(&form.replace('_', outside), argument);
        }
    }
    let last: jiff::Timestamp = "9000-12-31T23:59:59.999Z".parse().unwrap();
    assert_eq!(
        Time::LATEST_AT.millis().cast_signed(),
        last.as_millisecond()
    );
}

#[test]
fn lists_end_where_they_should() {
    let list =
        |count, item: fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(" AND ");
    let all = |count| {
        format!(
            "ALL {}",
            list(count, |key| format!("{key} TOKEN 1 1s CAPACITY 2 COST 1"))
        )
    };
    let set = |count| {
        format!(
            "SET {}",
            list(count, |_| "FIXED 1 1d ALIGN UTC COST 1".into())
        )
    };
    let each = |count| format!("EACH {count} {}TOKEN 1 1s", "k ".repeat(count));
    for line in [all(32), set(32), each(1), each(10_000)] {
        assert_eq!(parse(&line), Ok(()));
    }
    for (line, argument) in [
        (all(33), "32"),
        (set(33), "32"),
        (each(0), "numkeys"),
        (each(10_001), "numkeys"),
    ] {
        refused(&line, argument);
    }
}

#[test]
fn each_mistake_is_named() {
    for (line, argument) in [
        ("TOKEN k", "limit"),
        ("TOKEN k 2.5 1s", "limit"),
        ("TOKEN k 5", "period"),
        ("SLIDE k 5 1mo", "period"),
        ("TOKEN k 5 1s COST", "COST"),
        ("TOKEN k 5 1s COST 1 cost 1", "COST"),
        ("TOKEN k 5 1s BURST 9", "BURST"),
        ("TOKEN k 5 1s PRECISION 1ms", "PRECISION"),
        ("TOKEN k 5 1s ALIGN UTC", "ALIGN"),
        ("TOKEN k 5 1s PARTIAL FORCE", "FORCE"),
        ("TOKEN k 5 1s ID a SETTLE b", "SETTLE"),
        ("LEAKY k 5 1s RESERVE 1s", "RESERVE"),
        ("FIXED k 5 1s CAPACITY 9", "CAPACITY"),
        ("FIXED k 5 1mo1d", "period"),
        ("FIXED k 5 1d ALIGN Mars/Olympus", "ALIGN"),
        ("FIXED k 5 1d ALIGN 2026-01-31T09:00", "ALIGN"),
        ("FIXED k 5 1d ALIGN 2026-02-30T09:00Z", "ALIGN"),
        ("ACQUIRE k 5 1s ID a BLOCK 1s AT 0", "BLOCK"),
        ("ACQUIRE k 5 1s ID a FORCE", "FORCE"),
        ("RELEASE k a COST 1", "COST"),
        ("ALL k TOKEN 5 1s AND k FIXED 5 1s", "twice"),
        ("ALL k TOKEN 5 1s AND", "key"),
        ("ALL k BUCKET 5 1s", "BUCKET"),
        ("ALL k TOKEN 5 1s PARTIAL", "PARTIAL"),
        ("ALL k TOKEN 5 1s AT 1 AND j TOKEN 5 1s AT 2", "AT"),
        ("PEEK k TOKEN 5 1s ID a", "ID"),
        ("EACH 9 k TOKEN 5 1s", "numkeys"),
        ("CHECK k p RESERVE 1s", "RESERVE"),
        ("SET POLICY other", "POLICY"),
        ("SET TOKEN 5 1s AT 0", "AT"),
        ("THROTTLE k 1 1 0", "seconds"),
        ("THROTTLE k 1 1 1 1 extra", "extra"),
    ] {
        refused(line, argument);
    }
}

#[test]
fn each_cost_belongs_to_the_rule_before_it() {
    let args = words("AND TOKEN 5 1s AND COST POLICY AT COST 4 AND c LEASE 2 1m ID FORCE DETAIL");
    let call = grammar::several(&args, false).unwrap();
    let rule = |text: &str| Named::Rule(text.parse().unwrap());
    let clauses = Vec::from_iter(
        call.clauses
            .into_iter()
            .map(|clause| (args[clause.key_index], clause.rule, clause.cost)),
    );
    let expected: [(&[u8], _, _); 3] = [
        (b"AND", rule("TOKEN 5 1s"), None),
        (b"COST", Named::Policy(b"AT"), Some(4)),
        (b"c", rule("LEASE 2 1m"), None),
    ];
    assert_eq!(clauses, expected);
    assert_eq!(
        (call.options.id, call.options.mode, call.options.detail),
        (Some(&b"FORCE"[..]), Mode::Fit, true)
    );
}

#[test]
fn a_calendar_rule_prints_as_it_parses() {
    for place in [
        "UTC",
        "asia/shanghai",
        "-03:30",
        "2026-01-31T09:00[America/New_York]",
        "2026-01-31 09:00:00Z",
    ] {
        for period in ["90m", "24h", "2w", "3mo", "1y"] {
            let policy =
                grammar::policy(&["FIXED", "5", period, "ALIGN", place].map(str::as_bytes))
                    .unwrap();
            assert_eq!(policy.to_string().parse(), Ok(policy));
        }
    }
}
