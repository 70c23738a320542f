//! What a failover under Sentinel keeps and what it loses. `--nocapture` shows the figures.

use std::env;

use redis_rl_test_support::{Load, Meter, Sentinel, Server, wait_until};

/// Four connections that charge as fast as they are answered.
fn plain_loads(server: &Server, round: usize) -> [Load; 4] {
    let loads =
        [0, 1, 2, 3].map(|n| Load::on(server.client(), Meter::all(&format!("{round}:{n}"))));
    loads.iter().for_each(|load| load.advance(300));
    loads
}

/// Stops the loads, and returns how many charges were acknowledged and how many `heir` lacks.
fn audit(loads: impl IntoIterator<Item = Load>, heir: &Server) -> (u64, u64) {
    let mut meters: Vec<_> = loads.into_iter().flat_map(Load::stop).collect();
    let acknowledged = meters.iter().map(|meter| meter.acknowledged).sum();
    let mut client = heir.client();
    let lost = Meter::lost(&mut meters, |line| client.run(line));
    (acknowledged, lost)
}

fn start() -> Sentinel {
    let group = Sentinel::start();
    group.primary().client().check(Meter::POLICY, "OK");
    group.replica().wait_synced(group.primary());
    group
}

#[test]
fn a_charge_confirmed_by_wait_survives_a_crash() {
    let rounds = env::var("RL_FAILOVERS").map_or(2, |text| text.parse().expect("a number"));
    let mut group = start();
    let (mut all_confirmed, mut all_plain, mut losses) = (0, 0, Vec::new());
    for round in 0..rounds {
        let meters = Meter::all(&format!("{round}:confirmed"));
        let confirmed = Load::confirmed(group.primary().client(), meters, "WAIT 1 0");
        let plain = plain_loads(group.primary(), round);
        confirmed.advance(50);
        group.crash();

        let (confirmed, lost) = audit([confirmed], group.primary());
        assert_eq!(lost, 0);
        let (plain, lost) = audit(plain, group.primary());
        all_confirmed += confirmed;
        all_plain += plain;
        losses.push(lost);
        group.rejoin();
    }
    println!("WAIT: {rounds} failovers lost 0 of {all_confirmed} confirmed charges");
    println!("no WAIT: {rounds} failovers lost {losses:?} of {all_plain} acknowledged charges");
}

#[test]
fn a_crash_loses_exactly_what_the_replica_had_not_received() {
    const LEASE: &str = "RL.ACQUIRE lock 1 1h ID";
    let mut group = start();
    let mut client = group.primary().client();
    let mut meters = Meter::all("m");
    Meter::fill(&mut meters, 20, |line| client.run(line));
    client.check("WAIT 1 0", "1");

    group.replica().freeze();
    client.check("CLIENT KILL TYPE replica", "1");
    Meter::fill(&mut meters, 7, |line| client.run(line));
    client.check(&format!("{LEASE} first"), "1 1 0 0 * 1");
    client.check("WAIT 1 50", "0");
    group.kill_primary();
    group.replica().thaw();
    group.promote();

    let mut client = group.primary().client();
    for meter in &mut meters {
        assert_eq!(meter.audit(|line| client.run(line)), 7);
    }
    // So a lease is no consensus lock: this one now has two holders.
    client.check(&format!("{LEASE} second"), "1 1 0 0 * 1");
    client.check(&format!("{LEASE} first"), "0 1 0 * * 0");
}

#[test]
fn sentinel_failover_doubles_nothing_but_loses_what_the_old_primary_still_takes() {
    let mut group = start();
    let loads = plain_loads(group.primary(), 0);
    group.fail_over();
    let (acknowledged, lost) = audit(loads, group.primary());
    println!("SENTINEL FAILOVER: lost {lost} of {acknowledged} charges");
    assert!(0 < lost && lost < acknowledged, "{lost} of {acknowledged}");
}

#[test]
fn sentinel_failover_with_writes_paused_loses_nothing() {
    let mut group = start();
    let loads = plain_loads(group.primary(), 0);
    let mut old = group.primary().client();
    old.check("CLIENT PAUSE 60000 WRITE", "OK");
    group.replica().wait_synced(group.primary());
    let failover = format!("SENTINEL FAILOVER {}", Sentinel::SERVICE);
    let mut sentinel = group.sentinel().client();
    wait_until("the failover starts", || sentinel.run(&failover) == "OK");
    group.wait_promoted();
    // Sentinel's own order to follow is a transaction, which the pause may hold up.
    old.run(&format!("REPLICAOF 127.0.0.1 {}", group.primary().port()));
    group.replica().client().check("CLIENT UNPAUSE", "OK");
    let (acknowledged, lost) = audit(loads, group.primary());
    println!("SENTINEL FAILOVER, writes paused: lost {lost} of {acknowledged} charges");
    assert_eq!(lost, 0);
}
