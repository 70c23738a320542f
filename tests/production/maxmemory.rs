//! A full server goes on limiting the keys that it has.

use redis_rl_test_support::{
    Client, KEYED_CALLS_POLICY, Meter, Server, creates_no_key, flatten, keyed_calls, wait_until,
};

/// Leaves this many bytes free.
fn leave_room(client: &mut Client, bytes: i64) {
    let limit = client.info_number("used_memory") + bytes;
    client.check(&format!("CONFIG SET maxmemory {limit}"), "OK");
}

fn exhaust(client: &mut Client) {
    client.check("CONFIG SET maxmemory 1", "OK");
    client.check("SET a b", "OOM");
}

#[test]
fn existing_keys_are_charged_denied_settled_and_released() {
    let server = Server::start();
    let mut client = server.client();
    client.check("RL.POLICY SET p SLIDE 3 1h PENALTY 1d", "OK");
    let rules = [
        "TOKEN 3 1h",
        "LEAKY 3 1h",
        "SLIDE 3 1h",
        "FIXED 3 1h",
        "POLICY p",
    ];
    let call = |rule: &str, rest| format!("RL.ALL {} {rule} {rest} AT 0", &rule[..5]);
    for rule in rules {
        client.check(&call(rule, "ID a"), "1 3 2 * * 1 1 ok");
    }
    client.check("RL.ACQUIRE pool 3 1h ID a AT 0", "1 3 2 0 3600000 1");
    client.check("CL.THROTTLE cell 1 1 3600", "0 2 1 -1 *");
    exhaust(&mut client);

    for rule in rules {
        client.check(&call(rule, "ID b"), "OOM");
        client.check(&call(rule, "ID a"), "1 3 2 * * 0 1 repeat");
        client.check(&call(rule, "COST 2 SETTLE a"), "1 3 1 0 * 2 1 ok");
        let peek = call(rule, "").replace("RL.ALL", "RL.PEEK");
        client.check(&peek, "1 3 1 * * 0 1 ok");
        client.check(&call(rule, ""), "1 3 0 * * 1 1 ok");
        client.check(&call(rule, "ID c"), "0 3 0 * * 0 1 limit");
    }
    client.check(&call("POLICY p", ""), "0 3 0 86400000 * 0 1 banned");
    client.check("RL.BAN POLIC p 0s AT 0", "OK");
    client.check("CL.THROTTLE cell 1 1 3600", "0 2 0 -1 *");
    client.check("RL.ACQUIRE pool 3 1h ID b AT 0", "OOM");
    client.check("RL.ACQUIRE pool 3 1h ID a AT 5", "1 3 2 0 3600000 0");
    client.check("RL.RELEASE pool a AT 5", "1");
    // The switch that an operator reaches for in such a moment.
    client.check("RL.POLICY MODE p deny", "OK");
    client.check("RL.POLICY DEL p", "1");
}

#[test]
fn a_new_key_is_refused_and_nothing_is_charged() {
    let server = Server::start();
    let mut client = server.client();
    client.check(KEYED_CALLS_POLICY, "OK");
    client.check("RL.FIXED old 5 1h AT 0", "1 5 4 0 3600000 1");
    exhaust(&mut client);
    for call in keyed_calls("new") {
        let reply = client.run(&call);
        assert_eq!(
            !reply.starts_with("OOM"),
            creates_no_key(&call),
            "{call}: {reply}"
        );
    }
    client.check("RL.ALL old FIXED 5 1h AND new FIXED 5 1h AT 0", "OOM");
    client.check("RL.FIXED new 5 1h COST 6", "0 5 5 -1 0 0");
    client.check("RL.FIXED new 5 1h COST 0", "1 5 5 0 0 0");
    let each = client.run("RL.EACH 2 old new FIXED 5 1h AT 0");
    assert!(each.starts_with("1 OOM"), "{each}");
    client.check("RL.PEEK old FIXED 5 1h AT 0", "1 5 3 0 3600000 0 1 ok");
    client.check("DBSIZE", "1");

    let script = r#"EVAL "return redis.call('RL.FIXED', KEYS[1], 5, '1h', 'AT', 0)" 1"#;
    client.check(&format!("{script} old"), "1 5 2 0 3600000 1");
    client.check(&format!("{script} new"), "OOM");
}

#[test]
fn a_function_needs_allow_oom_to_charge_on_a_full_server() {
    const LIBRARY: &str = "#!lua name=limits
local function charge(keys) return redis.call('RL.FIXED', keys[1], 5, '1h', 'AT', 0) end
redis.register_function('plain', charge)
redis.register_function{function_name='flagged', callback=charge, flags={'allow-oom'}}";
    let server = Server::start();
    let mut client = server.client();
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    client.check("FCALL plain 1 k", "1 5 4 0 3600000 1");
    exhaust(&mut client);
    client.check("FCALL plain 1 k", "OOM");
    client.check("FCALL flagged 1 k", "1 5 3 0 3600000 1");
}

#[test]
fn a_transaction_charges_on_a_full_server_unless_the_server_will_not_queue_it() {
    let server = Server::start();
    let mut client = server.client();
    client.check("RL.FIXED k 5 1h AT 0", "1 5 4 0 3600000 1");
    exhaust(&mut client);
    client.check("MULTI", "OK");
    // Up to Redis 7.2, a full server queues no command at all.
    let queues = client.run("PING") == "QUEUED";
    client.run("RL.FIXED k 5 1h AT 0");
    let expected = if queues {
        "PONG 1 5 3 0 3600000 1"
    } else {
        "EXECABORT"
    };
    assert!(client.run("EXEC").starts_with(expected));
}

#[test]
fn a_waiter_whose_turn_comes_on_a_full_server_is_told() {
    let server = Server::start();
    let (mut client, mut waiter) = (server.client(), server.client());
    client.check("RL.ACQUIRE pool 1 1h ID holder", "1 1 0 0 * 1");
    waiter.send("RL.ACQUIRE pool 1 1h ID waiter BLOCK 1h");
    wait_until("the call waits", || client.info("rl_waiters") == "1");
    exhaust(&mut client);
    client.check("RL.RELEASE pool holder", "1");
    let reply = waiter.receive();
    assert!(reply.starts_with("OOM"), "{reply}");
    client.check("RL.PEEK pool LEASE 1 1h", "1 1 1 0 0 0 1 ok");
}

/// Charges a new key `count` times, and says how often the answer was `OOM`.
fn flood(client: &mut Client, count: usize) -> usize {
    let mut refused = 0;
    for batch in 0..count / 100 {
        // Many small writes would each wait for the last to be acknowledged.
        let calls = (0..100).map(|n| format!("RL.SLIDE flood:{batch}:{n} 5 1d\r\n"));
        let calls: String = calls.collect();
        let connection = client.connection();
        connection.send_packed_command(calls.as_bytes()).unwrap();
        for _ in 0..100 {
            let reply = client.receive();
            assert!(
                reply.starts_with("1 5 4") || reply.starts_with("OOM"),
                "{reply}"
            );
            refused += usize::from(reply.starts_with("OOM"));
        }
    }
    refused
}

#[test]
fn a_flood_of_new_keys_stops_at_maxmemory() {
    let server = Server::start();
    let mut client = server.client();
    client.check("RL.FIXED spent 1 1h", "1 1 0 0 * 1");
    leave_room(&mut client, 500_000);
    assert_eq!(client.info("rl_keys_evictable"), "0");
    let refused = flood(&mut client, 20_000);
    assert!((10_000..19_900).contains(&refused), "{refused}");
    let over = client.info_number("used_memory") - client.info_number("maxmemory");
    assert!(over < 300_000, "{over} bytes over");
    client.check("RL.FIXED spent 1 1h", "0 1 0 * * 0");
}

#[test]
fn eviction_makes_room_and_forgets_usage_but_no_policy() {
    for policy in ["allkeys-lru", "allkeys-lfu", "volatile-ttl"] {
        let server = Server::builder().config(format!("maxmemory-policy {policy}"));
        let server = server.start();
        let mut client = server.client();
        client.check("RL.POLICY SET p FIXED 1 1h", "OK");
        leave_room(&mut client, 1_000_000);
        assert_eq!(client.info("rl_keys_evictable"), "1");
        assert_eq!(flood(&mut client, 20_000), 0, "{policy}");
        assert!(client.info_number("evicted_keys") > 0);

        // Redis 8.8 takes a minute to evict the last keys of a large table.
        client.check("FLUSHALL SYNC", "OK");
        client.check("CONFIG SET maxmemory 1", "OK");
        // Nothing is refused, even with nothing else to evict, and a spent key starts afresh.
        for _ in 0..3 {
            wait_until("all is evicted", || client.run("DBSIZE") == "0");
            client.check("RL.CHECK spent p", "1 1 0 0 * 1 1 ok");
        }
    }
}

#[test]
fn a_full_replica_and_a_full_restart_take_every_charge() {
    let full = Server::builder().config("appendonly yes\nappendfsync always\nmaxmemory 1");
    let (primary, mut replica) = (Server::start(), full.start());
    replica.replica_of(&primary);
    let mut client = replica.client();
    wait_until("the replica's AOF is on", || {
        let persistence = flatten(&client.value("INFO persistence"));
        ["aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"]
            .iter()
            .all(|field| persistence.contains(field))
    });
    let (mut writer, mut meters) = (primary.client(), Meter::all("m"));
    writer.check(Meter::POLICY, "OK");
    Meter::fill(&mut meters, 10, |line| writer.run(line));
    replica.wait_synced(&primary);
    assert_eq!(Meter::lost(&mut meters, |line| client.run(line)), 0);

    replica.restart();
    let mut client = replica.client();
    assert_eq!(Meter::lost(&mut meters, |line| client.run(line)), 0);
}
