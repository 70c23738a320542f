//! `RL.ACQUIRE ... BLOCK`

use std::time::{Duration, Instant};

use redis_rl_test_support::{Client, Server, reply_matches, wait_until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::common::{ClientExt, Decision};

/// A server whose key `pool` is full: its holder `first` has every slot for an hour.
struct Pool {
    client: Client,
    server: Server,
    slots: u32,
}

impl Pool {
    fn full(slots: u32) -> Self {
        // With one tick a second, a waiter that depended on the server's cron would be seen to.
        let server = Server::builder().config("hz 1\ndynamic-hz no").start();
        let mut client = server.client();
        client.check(
            &format!("RL.ACQUIRE pool {slots} 1h ID first COST {slots}"),
            "1 * 0 0 * *",
        );
        Self {
            client,
            server,
            slots,
        }
    }

    /// A connection that has joined the queue.
    fn waiter(&mut self, options: &str) -> Client {
        let mut waiter = self.server.client();
        self.enqueue(&mut waiter, &format!("1h {options} BLOCK 10m"));
        waiter
    }

    fn enqueue(&mut self, waiter: &mut Client, arguments: &str) {
        let ahead = self.waiting();
        waiter.send(&format!("RL.ACQUIRE pool {} {arguments}", self.slots));
        self.wait_for_waiters(ahead + 1);
    }

    fn waiting(&mut self) -> i64 {
        self.client.info_number("rl_waiters")
    }

    #[track_caller]
    fn wait_for_waiters(&mut self, count: i64) {
        wait_until(&format!("{count} wait"), || self.waiting() == count);
    }

    #[track_caller]
    fn release(&mut self, id: &str) {
        self.client.check(&format!("RL.RELEASE pool {id}"), "1");
    }

    #[track_caller]
    fn assert_free(&mut self) {
        let slots = self.slots;
        self.client.check(
            &format!("RL.PEEK pool LEASE {slots} 1h"),
            &format!("1 {slots} {slots} 0 0 0 1 ok"),
        );
    }
}

#[track_caller]
fn assert_receives(waiter: &mut Client, expected: &str) {
    let reply = waiter.receive();
    assert!(
        reply_matches(&reply, expected),
        "expected {expected}, got {reply}"
    );
}

/// Asserts that `delay` is a few milliseconds. A busy machine may be slow, but not on every try.
fn assert_prompt(mut delay: impl FnMut() -> Duration) {
    let mut streak = 0;
    for _ in 0..200 {
        streak = if delay() < Duration::from_millis(10) {
            streak + 1
        } else {
            0
        };
        if streak == 3 {
            return;
        }
    }
    panic!("never prompt three times running");
}

#[test]
fn room_is_taken_without_waiting() {
    let mut pool = Pool::full(1);
    pool.client
        .check("RL.ACQUIRE other 2 1h ID a BLOCK 10m", "1 2 1 0 3600000 1");
}

#[test]
fn a_call_that_cannot_or_may_not_wait_answers_at_once() {
    let mut pool = Pool::full(1);
    let client = &mut pool.client;
    client.check("RL.ACQUIRE pool 1 1h ID a BLOCK 0s", "0 1 0 * * 0");
    client.check("RL.ACQUIRE pool 1 1h ID a COST 2 BLOCK 10m", "0 1 0 -1 * 0");
    client.check("RL.ACQUIRE pool 0 1h ID a BLOCK 10m", "0 0 0 -1 0 0");
    client.check("MULTI", "OK");
    client.check("RL.ACQUIRE pool 1 1h ID a BLOCK 10m", "QUEUED");
    client.check("EXEC", "0 1 0 * * 0");
    let script = "return redis.call('RL.ACQUIRE', KEYS[1], 1, '1h', 'ID', 'a', 'BLOCK', '10m')";
    client.check(&format!("EVAL \"{script}\" 1 pool"), "0 1 0 * * 0");
    assert_eq!(pool.waiting(), 0);
}

#[test]
fn waiters_are_served_in_order_and_one_release_may_serve_several() {
    let mut pool = Pool::full(3);
    let mut waiters: Vec<_> = (0..6).map(|id| pool.waiter(&format!("ID {id}"))).collect();
    pool.release("first");
    for (waiter, remaining) in waiters.iter_mut().zip([2, 1, 0]) {
        assert_receives(waiter, &format!("1 3 {remaining} 0 3600000 1"));
    }
    for (id, waiter) in waiters.iter_mut().enumerate().skip(3) {
        assert_eq!(pool.waiting(), 6 - id as i64);
        pool.release(&(id - 3).to_string());
        assert_receives(waiter, "1 3 0 0 3600000 1");
    }
}

#[test]
fn nobody_overtakes_a_heavy_waiter() {
    let mut pool = Pool::full(2);
    pool.release("first");
    pool.client
        .check("RL.ACQUIRE pool 2 1h ID holder", "1 2 1 0 3600000 1");
    let mut heavy = pool.waiter("ID heavy COST 2");
    let mut light = pool.waiter("ID light");
    pool.client
        .check("RL.ACQUIRE pool 2 1h ID new", "0 2 * * * 0");
    pool.client
        .check("RL.ALL pool LEASE 2 1h ID new", "0 2 * * * 0 1 limit");
    pool.client
        .check("RL.PEEK pool LEASE 2 1h", "0 2 * * * 0 1 limit");
    pool.client
        .check("RL.ACQUIRE pool 2 1h ID holder", "1 2 * 0 3600000 0");
    pool.release("holder");
    assert_receives(&mut heavy, "1 2 0 0 3600000 2");
    pool.release("heavy");
    assert_receives(&mut light, "1 2 1 0 3600000 1");
}

#[test]
fn a_releaser_cannot_take_its_slot_back_in_the_same_breath() {
    for freeing in ["RL.RELEASE pool first", "DEL pool"] {
        let mut pool = Pool::full(1);
        let mut waiter = pool.waiter("ID a");
        pool.client.check("MULTI", "OK");
        pool.client.check(freeing, "QUEUED");
        pool.client.check("RL.ACQUIRE pool 1 1h ID first", "QUEUED");
        pool.client.check("EXEC", "1 0 1 * * * 0");
        assert_receives(&mut waiter, "1 1 0 0 3600000 1");
    }
}

#[test]
fn every_way_of_freeing_a_slot_wakes_a_waiter_promptly() {
    let mut pool = Pool::full(1);
    let mut waiter = pool.server.client();
    for freeing in [
        "RL.RELEASE pool first",
        "RL.ALL pool LEASE 1 1h SETTLE first",
        "EVAL \"return redis.call('RL.RELEASE', KEYS[1], 'first')\" 1 pool",
        "DEL pool",
        "UNLINK pool",
        "RENAME pool elsewhere",
        "PEXPIRE pool 0",
        "FLUSHDB",
        "FLUSHALL",
    ] {
        println!("{freeing}");
        assert_prompt(|| {
            pool.enqueue(&mut waiter, "1h ID a BLOCK 10m");
            let start = Instant::now();
            pool.client.run(freeing);
            assert_receives(&mut waiter, "1 1 0 0 3600000 1");
            let delay = start.elapsed();
            pool.release("a");
            pool.client
                .check("RL.ACQUIRE pool 1 1h ID first", "1 1 0 0 3600000 1");
            delay
        });
    }
}

#[test]
fn a_lapse_wakes_a_waiter_promptly_and_not_early() {
    const TTL: Duration = Duration::from_millis(30);
    let mut pool = Pool::full(1);
    pool.release("first");
    assert_prompt(|| {
        let start = Instant::now();
        pool.client
            .check("RL.ACQUIRE pool 1 30ms ID brief", "1 1 0 0 30 1");
        pool.client
            .check("RL.ACQUIRE pool 1 1h ID a BLOCK 10m", "1 1 0 0 3600000 1");
        let delay = start
            .elapsed()
            .checked_sub(TTL)
            .expect("the lease is held for its ttl");
        pool.release("a");
        delay
    });
}

#[test]
fn a_renewal_moves_the_waking_both_ways() {
    let mut pool = Pool::full(1);
    let mut waiter = pool.waiter("ID a");
    let shortened_then_prolonged = [
        "MULTI",
        "RL.ACQUIRE pool 1 100ms ID first",
        "RL.ACQUIRE pool 1 1h ID first",
        "EXEC",
    ];
    pool.client
        .run_all(shortened_then_prolonged.map(String::from));
    let later = pool.client.now() + 150;
    wait_until("the short ttl passes", || pool.client.now() > later);
    assert_eq!(pool.waiting(), 1);
    pool.client
        .check("RL.ACQUIRE pool 1 20ms ID first", "1 1 0 0 20 0");
    assert_receives(&mut waiter, "1 1 0 0 3600000 1");
}

#[test]
fn a_waiter_that_times_out_is_denied_on_time_and_takes_nothing() {
    const BLOCK: Duration = Duration::from_millis(30);
    let mut pool = Pool::full(1);
    assert_prompt(|| {
        let start = Instant::now();
        let Decision {
            allowed,
            wait,
            granted,
            ..
        } = pool.client.decide("RL.ACQUIRE pool 1 1h ID a BLOCK 30ms");
        assert!(
            !allowed && granted == 0 && (3_000_000..3_600_000).contains(&wait),
            "wait {wait}"
        );
        // The server counts timeouts in whole milliseconds.
        (start.elapsed() + Duration::from_millis(1))
            .checked_sub(BLOCK)
            .expect("it waits for BLOCK")
    });
    assert_eq!(pool.waiting(), 0);
    pool.release("first");
    pool.assert_free();
}

#[test]
fn a_waiter_that_disconnects_takes_nothing() {
    let mut pool = Pool::full(1);
    let gone = pool.waiter("ID gone");
    let mut next = pool.waiter("ID next");
    drop(gone);
    pool.wait_for_waiters(1);
    pool.release("first");
    assert_receives(&mut next, "1 1 0 0 3600000 1");
    pool.release("next");
    pool.assert_free();
}

#[test]
fn a_waiter_killed_together_with_a_release_takes_nothing() {
    for order in [[0, 1], [1, 0]] {
        let mut pool = Pool::full(1);
        let _waiter = pool.waiter("ID a");
        let steps = [
            "RL.RELEASE pool first",
            "CLIENT KILL TYPE normal SKIPME yes",
        ];
        pool.client
            .run_all(["MULTI", steps[order[0]], steps[order[1]], "EXEC"].map(String::from));
        pool.wait_for_waiters(0);
        pool.assert_free();
    }
}

#[test]
fn a_heavy_waiter_that_leaves_lets_the_next_one_in() {
    for leaving in ["disconnect", "timeout", "unblock"] {
        let mut pool = Pool::full(2);
        pool.release("first");
        pool.client
            .check("RL.ACQUIRE pool 2 1h ID holder", "1 2 1 0 3600000 1");
        let mut heavy = pool.server.client();
        let id = heavy.run("CLIENT ID");
        let block = if leaving == "timeout" { "1s" } else { "10m" };
        pool.enqueue(&mut heavy, &format!("1h ID heavy COST 2 BLOCK {block}"));
        let mut light = pool.server.client();
        light.send("RL.ACQUIRE pool 2 1h ID light BLOCK 10m");
        if leaving != "timeout" {
            pool.wait_for_waiters(2);
        }
        if leaving == "unblock" {
            pool.client.check(&format!("CLIENT UNBLOCK {id}"), "1");
        }
        if leaving == "disconnect" {
            drop(heavy);
        } else {
            assert_receives(&mut heavy, "0 2 * * * 0");
        }
        assert_receives(&mut light, "1 2 0 0 3600000 1");
    }
}

#[test]
fn two_waiters_with_one_id_hold_one_lease() {
    let mut pool = Pool::full(2);
    let (mut call, mut retry) = (pool.waiter("ID a"), pool.waiter("ID a"));
    pool.release("first");
    assert_receives(&mut call, "1 2 1 0 3600000 1");
    assert_receives(&mut retry, "1 2 1 0 3600000 0");
}

#[test]
fn queues_of_different_databases_are_apart() {
    let mut pool = Pool::full(1);
    let _waiter = pool.waiter("ID a");
    pool.client.check("SELECT 1", "OK");
    pool.client
        .check("RL.ACQUIRE pool 1 1h ID b", "1 1 0 0 3600000 1");
    pool.release("b");
    assert_eq!(pool.waiting(), 1);
}

#[test]
fn a_waiter_whose_key_changes_type_is_told() {
    let mut pool = Pool::full(1);
    let mut waiter = pool.server.client();
    pool.enqueue(&mut waiter, "1h ID a BLOCK 1s");
    pool.client.check("SET pool text", "OK");
    assert_receives(&mut waiter, "WRONGTYPE");
    pool.client.check("GET pool", "text");
}

#[test]
fn nothing_is_granted_while_writes_are_paused() {
    let mut pool = Pool::full(1);
    let replica = Server::start();
    replica.replica_of(&pool.server);
    let mut waiter = pool.waiter("ID a");
    let lapse_in_a_pause = [
        "MULTI",
        "RL.ACQUIRE pool 1 20ms ID first",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ];
    pool.client.run_all(lapse_in_a_pause.map(String::from));
    let (changes, later) = (pool.client.changes(), pool.client.now() + 300);
    wait_until("the lease has long lapsed", || pool.client.now() > later);
    assert_eq!((pool.waiting(), pool.client.changes()), (1, changes));
    pool.client.check("CLIENT UNPAUSE", "OK");
    assert_receives(&mut waiter, "1 1 0 0 3600000 1");
}

#[test]
fn a_timeout_while_writes_are_paused_is_a_denial() {
    let mut pool = Pool::full(1);
    let mut waiter = pool.server.client();
    pool.enqueue(&mut waiter, "1h ID a BLOCK 2s");
    let lapse_in_a_pause = [
        "MULTI",
        "RL.ACQUIRE pool 1 20ms ID first",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ];
    pool.client.run_all(lapse_in_a_pause.map(String::from));
    assert_receives(&mut waiter, "0 1 * * * 0");
    pool.assert_free();
}

#[test]
fn a_primary_that_becomes_a_replica_sends_its_waiters_away() {
    let mut pool = Pool::full(1);
    let mut waiter = pool.waiter("ID a");
    let successor = Server::start();
    pool.server.replica_of(&successor);
    let reply = waiter.connection().recv_response();
    assert!(
        matches!(reply, Ok(redis::Value::ServerError(_)) | Err(_)),
        "{reply:?}"
    );
    pool.wait_for_waiters(0);
    pool.client.check("DBSIZE", "0");
}

#[test]
fn waiters_outlast_a_reload() {
    let mut pool = Pool::full(1);
    let mut waiter = pool.waiter("ID a");
    pool.client.check("DEBUG RELOAD", "OK");
    pool.client
        .check("RL.PEEK pool LEASE 1 1h", "0 1 0 * * 0 1 limit");
    pool.release("first");
    assert_receives(&mut waiter, "1 1 0 0 3600000 1");
}

/// The server's processor time for some calls, which other load on the machine barely changes.
fn least_cpu(client: &mut Client, mut calls: impl FnMut(&mut Client)) -> f64 {
    let cpu = |client: &mut Client| -> f64 {
        let seconds = ["used_cpu_user", "used_cpu_sys"].map(|field| client.info(field));
        seconds
            .iter()
            .map(|part| part.parse::<f64>().unwrap())
            .sum()
    };
    let tries = (0..5).map(|_| {
        let before = cpu(client);
        (0..100).for_each(|_| calls(client));
        cpu(client) - before
    });
    tries.fold(f64::MAX, f64::min)
}

#[test]
fn a_thousand_waiters_keep_their_order_and_do_not_slow_other_clients() {
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: Some(files.unwrap_or(8192).min(8192)),
            maximum: files,
        },
    )
    .unwrap();
    let mut pool = Pool::full(1);
    let other_calls = |client: &mut Client| {
        client.check("RL.TOKEN other 1000000 1s", "1 * * 0 * 1");
        client.check("RL.ACQUIRE pool 1 1h ID first", "1 1 0 0 3600000 0");
        client.check("RL.ACQUIRE pool 1 1h ID late", "0 1 0 * * 0");
    };
    let alone = least_cpu(&mut pool.client, other_calls);
    let mut waiters: Vec<_> = (0..1000)
        .map(|id| pool.waiter(&format!("ID {id}")))
        .collect();
    let crowded = least_cpu(&mut pool.client, other_calls);
    assert!(
        crowded < 4.0 * alone,
        "{alone} s alone, {crowded} s beside the waiters"
    );

    pool.release("first");
    for (id, waiter) in waiters.iter_mut().enumerate() {
        assert_receives(waiter, "1 1 0 0 3600000 1");
        pool.release(&id.to_string());
    }
    pool.assert_free();
}
