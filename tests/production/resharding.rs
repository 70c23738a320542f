//! Slots that move, key by key or at once, with no usage lost or doubled.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use redis_rl_test_support::{Cluster, Load, Meter, Router, wait_until};

use crate::manual;

/// Starts the move that the server does by itself, or says that it has none (before Redis 8.4).
fn start_atomic_move(cluster: &Cluster, slot: u16, to: usize) -> bool {
    let help = cluster.client(to).run("CLUSTER HELP");
    if help.contains("MIGRATESLOTS") {
        let target = cluster.id(to);
        let line = format!("CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {target}");
        cluster.client(cluster.owner(slot)).check(&line, "OK");
    } else if help.contains("MIGRATION IMPORT") {
        let line = format!("CLUSTER MIGRATION IMPORT {slot} {slot}");
        // The last move's clean-up may still be running.
        wait_until("the import starts", || {
            !cluster.client(to).run(&line).starts_with("ERR")
        });
    } else {
        let version = cluster.client(to).info("redis_version");
        assert!(version.as_str() < "8.4", "{version} has no atomic move");
        return false;
    }
    true
}

/// Moves a slot in the newest way that the server has.
fn move_natively(cluster: &Cluster, slot: u16, to: usize) {
    if start_atomic_move(cluster, slot, to) {
        wait_until("the slot changes hands", || cluster.owner(slot) == to);
        cluster.wait_agreed();
    } else {
        cluster.move_slot(slot, to);
    }
}

fn move_key_by_key(cluster: &Cluster, slot: u16, to: usize) {
    cluster.begin_move(slot, to);
    while cluster.move_keys(slot, to, 1) > 0 {}
    cluster.finish_move(slot, to);
}

fn reshard_under_load(move_slot: fn(&Cluster, u16, usize), replicas: usize) {
    let cluster = Cluster::start(3, replicas);
    cluster.check_primaries(Meter::POLICY, "OK");
    let router = || Router::new(cluster.node(0).addr());
    let mut idle = Meter::all("{b}idle");
    let mut auditor = router();
    Meter::fill(&mut idle, 200, |line| auditor.run(line));
    let loads = ["{b}1", "{b}2", "{c}"].map(|prefix| {
        let mut router = router();
        Load::start(Meter::all(prefix), move |line| Some(router.run(line)))
    });

    for (tag, to) in [("b", 1), ("c", 2), ("b", 2), ("b", 0)] {
        loads.iter().for_each(|load| load.advance(60));
        move_slot(&cluster, cluster.slot(tag), to);
    }
    loads.iter().for_each(|load| load.advance(60));

    let mut meters: Vec<_> = loads.into_iter().flat_map(Load::stop).chain(idle).collect();
    assert_eq!(Meter::lost(&mut meters, |line| auditor.run(line)), 0);
    assert!(auditor.redirections() > 0);
    for meter in &meters {
        let (key, rule) = (meter.key(), meter.rule());
        let owner = cluster.owner(cluster.slot(key));
        for replica in cluster.replicas(owner) {
            cluster.node(replica).wait_synced(cluster.node(owner));
            let mut reader = cluster.client(replica);
            reader.check("READONLY", "OK");
            assert_eq!(meter.usage(|line| reader.run(line)), meter.sent, "{key}");
        }
        // The expiry and the first charge's receipt have come along.
        let mut client = cluster.client(owner);
        assert!(client.query::<i64>(&format!("TTL {key}")) > 0, "{key}");
        let retry = format!("RL.ALL {key} {rule} ID r0");
        let reply = client.run(&retry);
        assert_eq!(reply.split(' ').nth(5), Some("0"), "{retry}: {reply}");
    }
}

#[test]
fn moving_key_by_key_under_load_keeps_every_count() {
    reshard_under_load(move_key_by_key, 1);
}

#[test]
fn the_servers_own_migration_under_load_keeps_every_count() {
    reshard_under_load(move_natively, 1);
}

/// The migration is then the only reader of the module's changes.
#[test]
fn the_servers_own_migration_keeps_every_count_without_replicas() {
    reshard_under_load(move_natively, 0);
}

/// Waiters are served from a timer, outside any command, so their charges reach a slot's next
/// owner by another road than the others.
#[test]
fn a_contended_lease_has_one_holder_while_its_slot_moves() {
    let cluster = Cluster::start(3, 0);
    let (holders, turns) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let done = AtomicBool::new(false);
    let contend = |name: usize| {
        let mut router = Router::new(cluster.node(0).addr());
        for turn in (0..100_000).take_while(|_| !done.load(SeqCst)) {
            let reply = router.run(&format!("RL.ACQUIRE b 1 1h ID {name}:{turn} BLOCK 30s"));
            assert!(reply.starts_with("1 1 0 0 "), "{reply}");
            assert_eq!(holders.fetch_add(1, SeqCst), 0);
            thread::sleep(Duration::from_millis(1));
            holders.fetch_sub(1, SeqCst);
            assert_eq!(router.run(&format!("RL.RELEASE b {name}:{turn}")), "1");
            turns.fetch_add(1, SeqCst);
        }
    };
    thread::scope(|scope| {
        for name in 0..3 {
            scope.spawn(move || contend(name));
        }
        for round in 1..=8 {
            let move_slot = [move_natively, move_key_by_key][round % 2];
            move_slot(&cluster, cluster.slot("b"), round % 3);
            let goal = turns.load(SeqCst) + 10;
            wait_until("the lease changes hands", || turns.load(SeqCst) >= goal);
        }
        done.store(true, SeqCst);
    });
}

#[test]
fn a_half_moved_slot_charges_all_keys_or_none() {
    const BOTH: &str = "RL.ALL {b}1 FIXED 5 1h AND {b}2 FIXED 5 1h AT 0";
    let cluster = Cluster::start(3, 0);
    cluster.check_primaries("RL.POLICY SET p FIXED 5 1h AND SLIDE 9 1h", "OK");
    let (mut source, slot) = (cluster.client(0), cluster.slot("b"));
    source.check(BOTH, "1 5 4 0 3600000 1 1 ok");

    cluster.begin_move(slot, 1);
    assert_eq!(cluster.move_keys(slot, 1, 1), 1);
    source.check(BOTH, "TRYAGAIN");
    source.check("RL.EACH 2 {b}1 {b}2 FIXED 5 1h AT 0", "TRYAGAIN");
    // Keys that exist nowhere yet are held up too. A policy has one key, and is not.
    let (mut target, fresh) = (cluster.client(1), "RL.EACH 2 {b}8 {b}9 FIXED 5 1h");
    source.check(fresh, "ASK");
    target.check("ASKING", "OK");
    target.check(fresh, "TRYAGAIN");
    let mut router = Router::new(cluster.node(0).addr());
    assert_eq!(router.run("RL.CHECK {b}3 p AT 0"), "1 5 4 0 3600000 1 1 ok");

    assert_eq!(cluster.move_keys(slot, 1, 9), 1);
    cluster.finish_move(slot, 1);
    assert_eq!(router.run(BOTH), "1 5 3 0 3600000 1 1 ok");
}

#[test]
fn a_new_shard_keeps_usage_until_it_is_given_the_policies() {
    let mut cluster = Cluster::start(3, 0);
    cluster.check_primaries("RL.POLICY SET login FIXED 2 1h PENALTY 1d", "OK");
    cluster.check_primaries("RL.POLICY SET 'a \\ *' FIXED 1 1d ALIGN Asia/Tokyo", "OK");
    cluster.check_primaries("RL.POLICY MODE 'a \\ *' deny", "OK");
    let mut router = Router::new(cluster.node(0).addr());
    assert!(router.run("RL.CHECK b login AT 0").starts_with("1 2 1 "));
    assert_eq!(router.run("RL.BAN c login 1d AT 0"), "OK");

    let shard = cluster.add_shard();
    move_key_by_key(&cluster, cluster.slot("b"), shard);
    move_natively(&cluster, cluster.slot("c"), shard);
    let mut client = cluster.client(shard);
    client.check("RL.CHECK b login AT 0", "NOPOLICY");
    client.check("RL.FIXED {b}2 2 1h AT 0", "1 2 1 0 3600000 1");

    let (from, to) = (cluster.node(1).url(), cluster.node(shard).url());
    manual::run("A new shard", [("from", from), ("to", to)]);
    client.check("RL.CHECK b login AT 0", "1 2 0 0 3600000 1 1 ok");
    client.check("RL.CHECK c login AT 0", "0 2 0 86400000 0 0 1 banned");
    let get = "RL.POLICY GET 'a \\ *'";
    client.check(get, &cluster.client(1).run(get));
}

fn waiter_follows_its_slot(move_slot: fn(&Cluster, u16, usize)) {
    let cluster = Cluster::start(3, 0);
    // No tag, a tag, and a name that no tag can spell.
    for key in ["b", "x{c}y", "a}b"] {
        let slot = cluster.slot(key);
        let (from, to) = (cluster.owner(slot), (cluster.owner(slot) + 1) % 3);
        let start_waiting = |node| {
            let (mut waiter, mut observer) = (cluster.client(node), cluster.client(node));
            waiter.send(&format!("RL.ACQUIRE {key} 1 1h ID waiter BLOCK 1h"));
            wait_until("the call waits", || observer.info("rl_waiters") == "1");
            waiter
        };
        let mut source = cluster.client(from);
        source.check(&format!("RL.ACQUIRE {key} 1 1h ID holder"), "1 1 0 0 * 1");
        let mut waiter = start_waiting(from);

        // The key leaves the source, which must not look like room.
        move_slot(&cluster, slot, to);
        let reply = waiter.receive();
        let target = cluster.node(to).addr();
        let redirected = ["MOVED", "ASK"].map(|code| format!("{code} {slot} {target}"));
        assert!(redirected.contains(&reply), "{key}: {reply}");
        wait_until("the key and the waiter are gone", || {
            source.run(&format!("CLUSTER COUNTKEYSINSLOT {slot}")) == "0"
                && source.info("rl_waiters") == "0"
        });

        let mut waiter = start_waiting(to);
        let release = format!("RL.RELEASE {key} holder");
        cluster.client(to).check(&release, "1");
        assert!(waiter.receive().starts_with("1 1 0 0 "));
    }
}

#[test]
fn a_waiter_is_redirected_when_its_key_migrates() {
    waiter_follows_its_slot(|cluster, slot, to| {
        cluster.begin_move(slot, to);
        assert_eq!(cluster.move_keys(slot, to, 9), 1);
        // A real resharding takes its time here, and the module's timers run meanwhile.
        thread::sleep(Duration::from_millis(300));
        assert_eq!(cluster.move_keys(slot, to, 9), 0, "the key came back");
        cluster.finish_move(slot, to);
    });
}

#[test]
fn a_waiter_is_redirected_by_the_servers_own_migration() {
    waiter_follows_its_slot(move_natively);
}
