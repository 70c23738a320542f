//! No acknowledged charge is lost when the server is killed at a random moment.
//! `RL_KILLS` sets the number of rounds; `make test-crash` runs 100.

use std::env;
use std::thread::sleep;
use std::time::Duration;

use redis_rl_test_support::{Client, Load, Meter, Server};

/// Kills the server again and again under `durable` loads, in some rounds during a rewrite.
fn kill_repeatedly(mut server: Server, durable: fn(Client, Vec<Meter>) -> Load) {
    let rounds = env::var("RL_KILLS").map_or(4, |text| text.parse().expect("a number"));
    let mut random = fastrand::Rng::with_seed(9);
    server.client().check(Meter::POLICY, "OK");
    let mut meters = [Meter::all("a"), Meter::all("b")].concat();
    let mut total = 0;
    for round in 0..rounds {
        // A connection for each meter, so that many charges are in flight.
        let start = |meter| durable(server.client(), vec![meter]);
        let loads: Vec<_> = meters.into_iter().map(start).collect();
        loads.iter().for_each(|load| load.advance(1));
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
        let lost = Meter::lost(&mut meters, |line| client.run(line));
        assert_eq!(lost, 0, "round {round}");
    }
    println!("{rounds} kills lost none of {total} acknowledged charges");
}

#[test]
fn appendfsync_always_loses_no_acknowledged_charge() {
    let server = Server::builder().config("appendonly yes\nappendfsync always");
    kill_repeatedly(server.start(), Load::on);
}

#[test]
fn waitaof_loses_no_confirmed_charge() {
    let server = Server::builder().config("appendonly yes\nappendfsync everysec");
    let server = server.start();
    if server.client().info("redis_version").starts_with("7.0.") {
        server
            .client()
            .check("WAITAOF 1 0 0", "ERR unknown command");
        return;
    }
    kill_repeatedly(server, |client, meters| {
        Load::confirmed(client, meters, "WAITAOF 1 0 0")
    });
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
