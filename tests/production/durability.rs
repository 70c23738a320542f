//! No acknowledged charge is lost when the server is killed at a random moment.
//! `RL_KILLS` sets the number of rounds; `make test-crash` runs 100.

use std::thread::sleep;
use std::time::Duration;
use std::{env, fs};

use redis_rl_test_support::{Client, Load, Meter, Server, wait_until};

/// Kills the server again and again under loads, in some rounds during a rewrite.
/// Asserts that no charge counts twice, and says how many acknowledged ones were lost.
fn kill_repeatedly(fsync: &str, load: fn(Client, Vec<Meter>) -> Load, label: &str) -> u64 {
    let config = format!("appendonly yes\nappendfsync {fsync}");
    let mut server = Server::builder().config(config).start();
    let rounds = env::var("RL_KILLS").map_or(4, |text| text.parse().expect("a number"));
    let mut random = fastrand::Rng::with_seed(9);
    server.client().check(Meter::POLICY, "OK");
    let mut meters = [Meter::all("a"), Meter::all("b")].concat();
    let (mut total, mut lost) = (0, 0);
    for round in 0..rounds {
        // A connection for each meter, so that many charges are in flight.
        let start = |meter| load(server.client(), vec![meter]);
        let loads: Vec<_> = meters.into_iter().map(start).collect();
        wait_until("every connection has charged", || {
            loads.iter().all(|load| load.acknowledged() > 0)
        });
        if round % 2 == 1 {
            let mut client = server.client();
            let preamble = if round % 4 == 1 { "no" } else { "yes" };
            client.check(&format!("CONFIG SET aof-use-rdb-preamble {preamble}"), "OK");
            assert!(client.run("BGREWRITEAOF").starts_with("Background"));
        }
        // The server notices within 100 ms that a rewrite has ended, so kills fall on both sides.
        sleep(Duration::from_micros(random.u64(..200_000)));
        server.restart();

        total += loads.iter().map(Load::acknowledged).sum::<u64>();
        meters = loads.into_iter().flat_map(Load::stop).collect();
        let mut client = server.client();
        lost += Meter::lost(&mut meters, |line| client.run(line));
    }
    println!("{label}: {rounds} kills lost {lost} of {total} acknowledged charges");
    lost
}

#[test]
fn appendfsync_always_loses_no_acknowledged_charge() {
    assert_eq!(kill_repeatedly("always", Load::on, "appendfsync always"), 0);
}

#[test]
fn appendfsync_everysec_counts_no_charge_twice() {
    kill_repeatedly("everysec", Load::on, "appendfsync everysec");
}

#[test]
fn waitaof_loses_no_confirmed_charge() {
    let probe = Server::start();
    let mut client = probe.client();
    if client.info("redis_version").starts_with("7.0.") {
        return client.check("WAITAOF 1 0 0", "ERR unknown command");
    }
    let confirmed = |client, meters| Load::confirmed(client, meters, "WAITAOF 1 0 0");
    assert_eq!(kill_repeatedly("everysec", confirmed, "WAITAOF"), 0);
}

#[test]
fn a_snapshot_loses_exactly_the_charges_after_it() {
    let mut server = Server::start();
    let mut client = server.client();
    client.check(Meter::POLICY, "OK");
    let mut meters = Meter::all("m");
    Meter::fill(&mut meters, 5, |line| client.run(line));
    client.check("SAVE", "OK");
    Meter::fill(&mut meters, 3, |line| client.run(line));
    server.restart();
    let mut client = server.client();
    for meter in &mut meters {
        assert_eq!(meter.audit(|line| client.run(line)), 3);
    }
}

#[test]
fn a_retry_with_the_same_id_after_a_crash_is_not_charged_twice() {
    const CHARGE: &str = "RL.FIXED quota 10 1mo COST 4 ID order-1";
    let server = Server::builder().config("appendonly yes\nappendfsync always");
    let mut server = server.start();
    server
        .client()
        .check(&format!("{CHARGE} AT 0"), "1 10 6 0 * 4");
    server.restart();
    server
        .client()
        .check(&format!("{CHARGE} AT 9"), "1 10 6 0 * 0");
}

#[test]
fn a_server_that_could_not_keep_a_charge_takes_none_and_still_peeks() {
    let server = Server::builder().config("min-replicas-to-write 1").start();
    let mut client = server.client();
    client.check("RL.FIXED k 5 1h", "NOREPLICAS");
    client.check("RL.PEEK k FIXED 5 1h", "1 5 5 0 0 0 1 ok");

    client.check("CONFIG SET min-replicas-to-write 0 save '3600 1'", "OK");
    // A snapshot cannot be renamed onto a directory.
    fs::create_dir(server.dir().join("dump.rdb")).unwrap();
    client.run("BGSAVE");
    wait_until("the save fails", || {
        client.info("rdb_last_bgsave_status") == "err"
    });
    client.check("RL.FIXED k 5 1h", "MISCONF");
    client.check("RL.PEEK k FIXED 5 1h", "1 5 5 0 0 0 1 ok");
}
