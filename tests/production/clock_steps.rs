//! The server's clock steps by an hour. libfaketime moves it; `make test` installs that.

use std::fs;
use std::time::UNIX_EPOCH;

use redis_rl_test_support::{Client, Server, module_path, wait_until};

const HOUR: i64 = 3_600_000;
const ALGORITHMS: [&str; 5] = ["TOKEN", "LEAKY", "SLIDE", "FIXED", "LEASE"];

fn start() -> Server {
    // The C library's malloc goes first: jemalloc reads the clock while it starts, and libfaketime
    // allocates while it starts, so the two would wait for each other. The module is preloaded
    // because Valkey would otherwise bind it straight to the C library's clock (RTLD_DEEPBIND).
    let module = module_path().display();
    let preload = format!("/usr/$LIB/faketime/libfaketimeMT.so.1 libc.so.6 {module}");
    Server::builder()
        .env("LD_PRELOAD", preload)
        .env("FAKETIME_TIMESTAMP_FILE", "offset")
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .file("offset", "+0")
        .config("repl-timeout 86400")
        .start()
}

/// Sets the server's clock this many hours from the true time.
fn set_clock(server: &Server, hours: i64) {
    let draft = server.dir().join("offset.new");
    fs::write(&draft, format!("{:+}", hours * 3600)).unwrap();
    fs::rename(draft, server.dir().join("offset")).unwrap();
    let mut client = server.client();
    let wanted = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + hours * 3600;
    let is_moved = |seconds: i64| (seconds - wanted).abs() < 600;
    wait_until("libfaketime has moved the server's clock", || {
        is_moved(client.query::<(i64, i64)>("TIME").0)
    });
    client.check("RL.FIXED probe 1 1m", "1 1 0 0 60000 1");
    let expiry = client.query("EXPIRETIME probe");
    assert!(is_moved(expiry), "the module reads another clock");
    client.check("DEL probe", "1");
}

/// A key for each algorithm and one under a policy, each allowing one call in `period`.
struct Limits(Vec<(String, String)>);

impl Limits {
    /// Uses them all up.
    fn spend(client: &mut Client, period: &str) -> Self {
        let policy = format!("RL.POLICY SET {period} TOKEN 1 {period} AND SLIDE 1 {period}");
        client.check(&policy, "OK");
        let rules = ALGORITHMS.iter().map(|name| format!("{name} 1 {period}"));
        let rules = rules.chain([format!("POLICY {period}")]);
        let limits = Self(rules.map(|rule| (rule.replace(' ', ":"), rule)).collect());
        for (key, rule) in &limits.0 {
            let id = if rule.starts_with("LEASE") {
                "ID a"
            } else {
                ""
            };
            client.check(&format!("RL.ALL {key} {rule} {id}"), "1 1 0 0 * 1 1 ok");
        }
        limits
    }

    /// Asserts that each refuses `command`, with a wait a little below `wait` ms.
    #[track_caller]
    fn assert_denied(&self, client: &mut Client, command: &str, wait: i64) {
        for (key, rule) in &self.0 {
            let id = if command == "RL.ALL" { "ID b" } else { "" };
            let line = format!("{command} {key} {rule} {id}");
            let (allowed, _, _, told, ..): Reply = client.query(&line);
            // A log rounds a charge's time up to the millisecond.
            let near = wait - 300_000..=wait + 1;
            assert!(
                allowed == 0 && near.contains(&told),
                "{line}: {allowed}, {told}"
            );
        }
    }

    #[track_caller]
    fn wait_allowed(&self, client: &mut Client) {
        for (key, rule) in &self.0 {
            let line = format!("RL.ALL {key} {rule} ID b");
            wait_until(&line, || client.run(&line).starts_with("1 1 0 0 "));
        }
    }
}

type Reply = (i64, i64, i64, i64, i64, i64, i64, String);

#[test]
fn a_step_back_gives_nothing_away_and_holds_nobody_longer() {
    let server = start();
    let mut client = server.client();
    let long = Limits::spend(&mut client, "30m");
    let short = Limits::spend(&mut client, "1s");
    set_clock(&server, -1);
    long.assert_denied(&mut client, "RL.PEEK", HOUR / 2);
    long.assert_denied(&mut client, "RL.ALL", HOUR / 2);
    short.wait_allowed(&mut client);
    for (key, _) in &long.0 {
        let ttl: i64 = client.query(&format!("PTTL {key}"));
        assert!(ttl <= HOUR / 2 + 2000, "{key} lives {ttl} ms");
    }
}

#[test]
fn a_step_back_keeps_bans_receipts_and_calendar_windows() {
    let server = start();
    let mut client = server.client();
    client.check("RL.POLICY SET p FIXED 5 1h", "OK");
    client.check("RL.BAN banned p 30m", "OK");
    client.check("RL.SLIDE paid 5 1h COST 3 ID a", "1 5 2 0 * 3");
    // The step crosses the start of this window, which began ten minutes ago.
    let (now, _): (i64, i64) = client.query("TIME");
    let began = jiff::Timestamp::from_second(now - 600).unwrap();
    let calendar = format!("RL.FIXED day 1 1d ALIGN {began}");
    client.check(&calendar, "1 1 0 0 * 1");

    set_clock(&server, -1);
    let (allowed, _, _, wait, .., reason): Reply = client.query("RL.CHECK banned p");
    assert_eq!((allowed, reason.as_str()), (0, "banned"));
    assert!(wait <= HOUR / 2, "{wait}");
    client.check("RL.SLIDE paid 5 1h COST 3 ID a", "1 5 2 0 * 0");
    client.check("RL.SLIDE paid 5 1h COST 1 SETTLE a", "1 5 4 0 * 1");
    let decision: Vec<i64> = client.query(&calendar);
    assert!(decision[0] == 0 && decision[3] <= 24 * HOUR, "{decision:?}");
}

#[test]
fn a_step_forward_counts_as_time_that_has_passed() {
    let server = start();
    let mut client = server.client();
    let long = Limits::spend(&mut client, "1d");
    let short = Limits::spend(&mut client, "30m");
    set_clock(&server, 1);
    long.assert_denied(&mut client, "RL.ALL", 23 * HOUR);
    short.wait_allowed(&mut client);

    // The clock is put right, which is a step back for the keys charged meanwhile.
    set_clock(&server, 0);
    long.assert_denied(&mut client, "RL.ALL", 24 * HOUR);
    short.assert_denied(&mut client, "RL.PEEK", HOUR / 2);
}

#[test]
fn waiters_are_served_after_a_step_back() {
    let server = start();
    let mut client = server.client();
    client.check("RL.ACQUIRE held 1 1h ID a", "1 1 0 0 * 1");
    client.check("RL.ACQUIRE lapsing 1 2s ID a", "1 1 0 0 * 1");
    let mut early = server.client();
    early.send("RL.ACQUIRE held 1 1h ID b BLOCK 10m");
    wait_until("the call waits", || client.info("rl_waiters") == "1");
    set_clock(&server, -1);
    client.check("RL.ACQUIRE lapsing 1 2s ID b BLOCK 10m", "1 1 0 0 * 1");
    client.check("RL.RELEASE held a", "1");
    assert!(early.receive().starts_with("1 1 0 0 "));
}

/// A primary with the true time, and a replica whose clock is off.
fn pair(hours: i64) -> (Server, Server) {
    let (primary, replica) = (start(), start());
    set_clock(&replica, hours);
    replica.replica_of(&primary);
    (primary, replica)
}

#[test]
fn a_replica_an_hour_behind_takes_over_with_the_same_usage() {
    let (primary, replica) = pair(-1);
    let long = Limits::spend(&mut primary.client(), "30m");
    let short = Limits::spend(&mut primary.client(), "1s");
    replica.wait_synced(&primary);
    let mut client = replica.client();
    long.assert_denied(&mut client, "RL.PEEK", HOUR / 2);
    client.check("REPLICAOF NO ONE", "OK");
    long.assert_denied(&mut client, "RL.ALL", HOUR / 2);
    short.wait_allowed(&mut client);
}

#[test]
fn a_replica_an_hour_ahead_takes_over_an_hour_later() {
    let (primary, replica) = pair(1);
    let long = Limits::spend(&mut primary.client(), "1d");
    let short = Limits::spend(&mut primary.client(), "30m");
    replica.wait_synced(&primary);
    let mut client = replica.client();
    client.check("REPLICAOF NO ONE", "OK");
    long.assert_denied(&mut client, "RL.ALL", 23 * HOUR);
    short.wait_allowed(&mut client);
}

#[test]
fn a_replica_holds_the_primarys_state_whatever_either_clock_does() {
    for hours in [-1, 1] {
        let (primary, replica) = pair(hours);
        let mut client = primary.client();
        for (round, step) in [0, -1, 1, 0].into_iter().enumerate() {
            set_clock(&primary, step);
            for name in ALGORITHMS {
                // To a replica that is ahead, the short-lived keys look expired all along.
                for period in ["30m", "1d"] {
                    let line = format!("RL.ALL {name}:{period} {name} 9 {period} ID {round}");
                    client.check(&line, "1 9 * * * 1 1 ok");
                }
            }
            replica.wait_synced(&primary);
            let digest = client.run("DEBUG DIGEST");
            replica.client().check("DEBUG DIGEST", &digest);
        }
    }
}
