//! All that the module allocates for keys, policies and waiters is given back.

use redis_rl_test_support::{Client, KEYED_CALLS_POLICY, Meter, Server, keyed_calls, wait_until};

/// Uses every kind of value in every way that allocates, and then deletes it all.
fn churn(server: &Server, client: &mut Client, round: usize) {
    client.check(KEYED_CALLS_POLICY, "OK");
    client.check(Meter::POLICY, "OK");
    let mut meters = Meter::all(&round.to_string());
    Meter::fill(&mut meters, 100, |line| client.run(line));
    for meter in &meters {
        let key = meter.key();
        let dump: Vec<u8> = client.query(&format!("DUMP {key}"));
        client.call(&[&b"RESTORE"[..], b"copy", b"0", &dump, b"REPLACE"]);
        client.check(&format!("COPY {key} copy REPLACE"), "1");
        keyed_calls(key)
            .iter()
            .for_each(|call| drop(client.run(call)));
    }
    for n in 0..20 {
        let (name, pool) = (format!("{round}:{n}"), format!("pool:{round}:{n}"));
        client.check(
            &format!("RL.POLICY SET {name} FIXED 1 1d ALIGN Asia/Tokyo"),
            "OK",
        );
        client.run(&format!("RL.CHECK user {name}"));
        client.check(&format!("RL.POLICY DEL {name}"), "1");

        // One waiter is served, one times out, and one goes away.
        let acquire =
            |id: &str, block| format!("RL.ACQUIRE {pool} 1 1h ID {id:x<200} BLOCK {block}");
        client.check(&acquire("holder", "0s"), "1 1 0 0 * 1");
        let (mut served, mut gone) = (server.client(), server.client());
        served.send(&acquire("served", "1h"));
        wait_until("one waits", || client.info("rl_waiters") == "1");
        gone.send(&acquire("gone", "1h"));
        wait_until("two wait", || client.info("rl_waiters") == "2");
        client.check(&acquire("late", "1ms"), "0 1 0 * * 0");
        drop(gone);
        wait_until("one has left", || client.info("rl_waiters") == "1");
        client.check(&format!("DEL {pool}"), "1");
        assert!(served.receive().starts_with("1 "));
    }
    client.check("DEBUG RELOAD", "OK");
    client.check("FLUSHALL SYNC", "OK");
}

#[test]
fn memory_returns_to_where_it_was() {
    // The server's own records of commands would grow from round to round.
    let config = "hz 100\nlatency-tracking no\nslowlog-log-slower-than -1";
    let mut server = Server::builder().config(config).start();
    let mut client = server.client();
    let mut used_after = |rounds: std::ops::Range<usize>| {
        rounds.for_each(|round| churn(&server, &mut client, round));
        wait_until("the others have left", || {
            client.info("connected_clients") == "1"
        });
        client.info_number("used_memory") - client.info_number("mem_clients_normal")
    };
    let (warm, later) = (used_after(0..2), used_after(2..8));
    // One id left behind by each waiter of a kind would be 24,000 bytes.
    assert!(later - warm < 20_000, "from {warm} to {later} bytes");
    // A clean exit lets valgrind look for leaks.
    assert!(server.shutdown().success());
}
