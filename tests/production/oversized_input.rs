//! Input past a stated limit is refused, in memory that the request itself accounts for.

use redis_rl_test_support::{KEYED_CALLS_POLICY, Server, flatten, keyed_calls};

const MEGABYTE: usize = 1 << 20;

/// Sends each call to a new server, and asserts a short `ERR` and a bounded peak of memory.
#[track_caller]
fn assert_refused(calls: impl IntoIterator<Item = String>) {
    let server = Server::start();
    let mut client = server.client();
    client.check(KEYED_CALLS_POLICY, "OK");
    let mut largest = 0;
    let idle = client.info_number("used_memory_peak");
    for call in calls {
        let args: Vec<_> = call.split(' ').collect();
        let reply = flatten(&client.call(&args));
        let shown: String = call.chars().take(80).collect();
        assert!(reply.starts_with("ERR"), "{shown}: {reply:.200}");
        assert!(reply.len() < 1000, "{shown}: {} bytes", reply.len());
        // The server keeps the bytes twice, and an object for each argument.
        largest = largest.max(2 * call.len() + 100 * args.len());
        let grown = client.info_number("used_memory_peak") - idle;
        assert!(grown < (largest + 2 * MEGABYTE) as i64, "{shown}: {grown}");
    }
    client.check("DBSIZE", "0");
}

#[test]
fn a_huge_argument_is_refused_in_every_place_but_the_key() {
    let more = [
        "RL.TOKEN k 5 1h CAPACITY 5 COST 1 AT 0 RESERVE 1s",
        "RL.SLIDE k 5 1h PRECISION 1s SETTLE a",
        "RL.FIXED k 5 1d ALIGN UTC",
        "RL.ACQUIRE k 5 1h ID a BLOCK 1s",
        "RL.POLICY SET q FIXED 5 1h PENALTY 1h",
        "RL.TOP 5",
    ];
    let calls = keyed_calls("k").into_iter().chain(more.map(String::from));
    let fillers = ["9", "1s", "\u{e9}"].map(|unit| unit.repeat(MEGABYTE / unit.len()));
    assert_refused(calls.flat_map(|call| {
        let words: Vec<_> = call.split(' ').map(String::from).collect();
        let places = (1..words.len()).filter(|&place| words[place] != "k");
        let places: Vec<_> = places.collect();
        let swap = move |(place, filler): (usize, &String)| {
            let mut words = words.clone();
            words[place].clone_from(filler);
            words.join(" ")
        };
        let fillers = &fillers;
        let swaps = places.into_iter();
        swaps
            .flat_map(move |place| fillers.iter().map(move |filler| (place, filler)))
            .map(swap)
    }));
}

#[test]
fn too_many_rules_or_keys_are_refused() {
    let joined = |count: usize, part: &str, between: &str| {
        let parts = (0..count).map(|n| part.replace('$', &n.to_string()));
        parts.collect::<Vec<_>>().join(between)
    };
    let rules = [33, 20_000].into_iter().flat_map(|count| {
        let keyed = joined(count, "k$ FIXED 5 1h", " AND ");
        [
            format!("RL.ALL {keyed}"),
            format!("RL.PEEK {keyed}"),
            format!("RL.POLICY SET q {}", joined(count, "FIXED 5 1h", " AND ")),
        ]
    });
    let keys = [10_001, 100_000]
        .map(|count| format!("RL.EACH {count} {} FIXED 5 1h", joined(count, "k$", " ")));
    assert_refused(rules.chain(keys));
}

#[test]
fn a_count_that_lies_allocates_nothing() {
    let counts = [
        "10000",
        "2147483648",
        "9223372036854775807",
        "18446744073709551615",
        "-1",
    ];
    assert_refused(counts.map(|count| format!("RL.EACH {count} k FIXED 5 1h")));
}
