//! Keys and policies through each kind of sync and failover, and what replicas are sent.

use redis_rl_test_support::{Builder, Client, Server, wait_until};

use crate::common::snapshot::Snapshot;
use crate::common::{ClientExt, KINDS, charge_each_kind, survival};
use crate::persistence::{AOF, NO_PREAMBLE, quick};

/// Without pings, only data moves the replication offset.
pub const NO_PINGS: &str = "repl-ping-replica-period 3600\nrepl-timeout 7200";

struct Pair {
    primary: Server,
    replica: Server,
}

impl Pair {
    fn start(builder: &Builder) -> Self {
        let (primary, replica) = (builder.start(), builder.start());
        replica.replica_of(&primary);
        Self { primary, replica }
    }

    fn catch_up(&self) {
        self.replica.wait_synced(&self.primary);
    }

    /// Promotes the replica and makes the old primary follow it.
    fn switch(&mut self) {
        self.replica.client().check("REPLICAOF NO ONE", "OK");
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.replica.replica_of(&self.primary);
    }

    fn survives(self, upheaval: impl Fn(&mut Self)) {
        survival::survives(self, |pair| &pair.primary, upheaval);
    }
}

/// Moves to a new server by a full sync, which must also drop what that server held.
fn survives_a_full_sync(config: &str) {
    let builder = quick().config(config);
    survival::survives(
        builder.start(),
        |server| server,
        |server| {
            let successor = builder.start();
            let mut client = successor.client();
            client.check("RL.POLICY SET stale FIXED 1 1s", "OK");
            client.check("RL.POLICY SET draw FIXED 1 1s", "OK");
            successor.replica_of(server);
            client.check("REPLICAOF NO ONE", "OK");
            *server = successor;
        },
    );
}

#[test]
fn full_sync_through_files() {
    survives_a_full_sync("repl-diskless-sync no");
}

#[test]
fn full_sync_loaded_from_the_socket_into_an_empty_server() {
    survives_a_full_sync("repl-diskless-sync yes\nrepl-diskless-load on-empty-db");
}

#[test]
fn full_sync_loaded_from_the_socket_beside_the_old_data() {
    survives_a_full_sync("repl-diskless-sync yes\nrepl-diskless-load swapdb");
}

#[test]
fn a_promoted_replica() {
    Pair::start(&quick()).survives(|pair| {
        pair.catch_up();
        pair.switch();
    });
}

#[test]
fn a_coordinated_failover() {
    Pair::start(&quick()).survives(|pair| {
        let mut old = pair.primary.client();
        old.check("FAILOVER", "OK");
        wait_until("the roles swap", || {
            old.info("role") == "slave" && old.info("master_failover_state") == "no-failover"
        });
        std::mem::swap(&mut pair.primary, &mut pair.replica);
        pair.catch_up();
    });
}

#[test]
fn a_partial_sync_after_time_away() {
    let pair = Pair::start(&quick().config(NO_PINGS));
    // A replica that follows a closed port keeps its place in the stream.
    let nowhere = redis_rl_test_support::Port::reserve();
    let go_away = |pair: &Pair| {
        pair.replica
            .client()
            .check(&format!("REPLICAOF 127.0.0.1 {}", nowhere.number()), "OK");
    };
    go_away(&pair);
    pair.survives(|pair| {
        let mut primary = pair.primary.client();
        let partial_syncs = primary.info_number("sync_partial_ok");
        pair.replica.replica_of(&pair.primary);
        assert_eq!(primary.info_number("sync_partial_ok"), partial_syncs + 1);
        pair.switch();
        go_away(pair);
    });
}

#[test]
fn the_end_of_a_chain_of_replicas() {
    let builder = quick().config("repl-diskless-sync no");
    let chain = [builder.start(), builder.start(), builder.start()];
    chain[1].replica_of(&chain[0]);
    chain[2].replica_of(&chain[1]);
    survival::survives(
        chain,
        |chain| &chain[0],
        |chain| {
            chain[2].wait_synced(&chain[0]);
            chain.reverse();
            chain[0].client().check("REPLICAOF NO ONE", "OK");
            chain[1].replica_of(&chain[0]);
            chain[2].replica_of(&chain[1]);
        },
    );
}

/// Starts the replica again from its own AOF, as the primary.
fn survives_in_a_replicas_aof(before_the_kill: fn(&mut Client)) {
    let builder = quick()
        .config(AOF)
        .config(NO_PREAMBLE)
        .config("repl-diskless-sync no");
    Pair::start(&builder).survives(|pair| {
        pair.catch_up();
        let mut replica = pair.replica.client();
        replica.wait_for_children();
        before_the_kill(&mut replica);
        pair.replica.restart();
        pair.switch();
    });
}

#[test]
fn a_replicas_aof() {
    survives_in_a_replicas_aof(|_| {});
}

#[test]
fn a_replicas_aof_rewritten_without_the_preamble() {
    survives_in_a_replicas_aof(Client::rewrite_aof);
}

#[test]
fn a_failed_diskless_load_leaves_the_old_policies() {
    let primary = quick()
        .config("rdbcompression no\nrdb-key-save-delay 20000")
        .start();
    let replica = quick()
        .config("repl-diskless-load swapdb\nloading-process-events-interval-bytes 1024")
        .start();
    let (mut source, mut client) = (primary.client(), replica.client());
    source.check("DEBUG POPULATE 3000 filler 20000", "OK");
    source.check("RL.POLICY SET theirs FIXED 1 1s", "OK");
    source.check("RL.POLICY SET plan FIXED 1 1s", "OK");
    charge_each_kind(&mut client);
    client.check("RL.POLICY MODE plan deny", "OK");
    let before = Snapshot::take(&mut client);

    client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "OK");
    wait_until("the load is under way", || {
        client
            .try_info("loading_loaded_bytes")
            .is_some_and(|bytes| bytes.len() > 5)
    });
    source.check("CONFIG SET requirepass no-second-try", "OK");
    source.run("CLIENT KILL TYPE replica");
    wait_until("the load fails", || client.info("loading") == "0");
    before.assert_held_by(&mut client);
}

#[test]
fn what_changes_nothing_is_not_sent() {
    let pair = Pair::start(&quick().config(AOF).config(NO_PINGS));
    let mut client = pair.primary.client();
    charge_each_kind(&mut client);
    client.run_all(
        [
            "RL.FIXED fixed 5 1h COST 2 ID a",
            "RL.POLICY SET strict FIXED 0 1h PENALTY 1h",
            "RL.BAN policy strict 1h",
            "CL.THROTTLE cell 0 1 3600",
        ]
        .map(String::from),
    );
    let mut written = |call: &str| {
        let mut position = || ["master_repl_offset", "aof_current_size"].map(|it| client.info(it));
        let before = position();
        let reply = pair.primary.client().run(call);
        assert_eq!(position(), before, "{call} => {reply}");
    };
    for (key, rule) in KINDS {
        written(&format!("RL.ALL {key} {rule} COST 5 ID b"));
        written(&format!(
            "RL.ALL new TOKEN 1 1s AND {key} {rule} COST 5 ID b"
        ));
        written(&format!("RL.ALL {key} {rule} SETTLE nobody"));
        written(&format!("RL.ALL {key} {rule} AND new TOKEN 1 1 ID b"));
        written(&format!("RL.PEEK {key} {rule}"));
        written(&format!("RL.INFO {key}"));
    }
    for call in [
        "RL.TOKEN token 1 1h",
        "RL.LEAKY leaky 1 1h",
        "RL.SLIDE slide 1 1h",
        "RL.FIXED fixed 1 1h",
        "RL.TOKEN token 1 1h COST 0",
        "RL.TOKEN slide 1 1h",
        "RL.FIXED fixed 5 1h ID a",
        "RL.FIXED fixed 5 1h COST 2 SETTLE a",
        "RL.ACQUIRE lease 1 1h ID b",
        "RL.ACQUIRE lease 1 1h ID b BLOCK 1ms",
        "RL.RELEASE lease b",
        "RL.EACH 2 token token TOKEN 1 1h",
        "RL.CHECK policy strict",
        "CL.THROTTLE cell 0 1 3600",
        "RL.POLICY DEL nothing",
        "RL.POLICY SET plan FIXED 1 1",
    ] {
        written(call);
    }
}

#[test]
fn a_change_to_a_large_key_is_as_small_as_any() {
    let pair = Pair::start(&quick().config(NO_PINGS));
    let mut client = pair.primary.client();
    client.check("RL.POLICY SET plan SLIDE 99999 1h AND LEASE 99999 1h", "OK");
    for rule in [
        "SLIDE 99999 1h",
        "TOKEN 99999 1d",
        "LEASE 99999 1h",
        "POLICY plan",
    ] {
        let charge = |index: u32| format!("RL.ALL key {rule} ID {index:05} AT {index}");
        let bytes_sent = |client: &mut Client, index: u32| {
            [
                charge(index),
                format!(
                    "RL.ALL key {rule} COST 0 SETTLE {:05} AT {index}",
                    index / 2
                ),
            ]
            .map(|call| {
                let before = client.info_number("master_repl_offset");
                assert!(client.decide(&call).allowed, "{call}");
                client.info_number("master_repl_offset") - before
            })
        };
        client.run("DEL key");
        client.run_all((0..4).map(charge));
        let small = bytes_sent(&mut client, 4);
        client.run_all((5..5000).map(charge));
        let large = bytes_sent(&mut client, 5000);
        for (small, large) in small.into_iter().zip(large) {
            assert!(
                small > 0 && large <= small + 40,
                "{rule}: {small} bytes, then {large}"
            );
        }
        pair.catch_up();
        assert_eq!(
            client.run("DEBUG DIGEST"),
            pair.replica.client().run("DEBUG DIGEST"),
            "{rule}"
        );
    }
}

#[test]
fn a_replica_that_lags_gets_the_primarys_times() {
    let pair = Pair::start(&quick());
    let mut client = pair.primary.client();
    pair.replica.freeze();
    charge_each_kind(&mut client);
    client.check("CL.THROTTLE cell 4 1 3600 3", "0 5 2 -1 10800");
    client.check("CL.THROTTLE cell 4 1 3600 -1", "0 5 3 -1 *");
    let later = client.now() + 50;
    wait_until("time passes", || client.now() > later);
    pair.replica.thaw();
    pair.catch_up();
    Snapshot::take(&mut client).assert_held_by(&mut pair.replica.client());
}

#[test]
fn a_waiters_lease_reaches_the_replica_in_its_own_database() {
    let pair = Pair::start(&quick());
    let [mut holder, mut waiter, mut copy] =
        [&pair.primary, &pair.primary, &pair.replica].map(|server| {
            let mut client = server.client();
            client.check("SELECT 2", "OK");
            client
        });
    holder.check("RL.ACQUIRE pool 1 1h ID a", "1 1 0 0 3600000 1");
    waiter.send("RL.ACQUIRE pool 1 100ms ID b BLOCK 1m");
    waiter.send("RL.ACQUIRE pool 1 1h ID c BLOCK 1m");
    wait_until("it waits", || holder.info_number("rl_waiters") == 1);
    holder.check("RL.RELEASE pool a", "1");
    assert_eq!(
        [waiter.receive(), waiter.receive()],
        ["1 1 0 0 100 1", "1 1 0 0 3600000 1"]
    );
    pair.catch_up();
    Snapshot::take(&mut holder).assert_held_by(&mut copy);
}

#[test]
fn a_replica_answers_peeks_and_refuses_changes() {
    let pair = Pair::start(&quick());
    charge_each_kind(&mut pair.primary.client());
    pair.catch_up();
    let mut replica = pair.replica.client();
    for (key, rule) in KINDS {
        replica.check(&format!("RL.PEEK {key} {rule}"), "1 5 4 * * 0 1 ok");
        replica.check(
            &format!("RL.PEEK {key} {rule} COST 5"),
            "0 5 4 * * 0 1 limit",
        );
        replica.check(&format!("RL.ALL {key} {rule} ID b"), "READONLY");
    }
    for change in crate::common::ONE_OF_EACH_KIND.into_iter().chain([
        "RL.POLICY MODE plan deny",
        "RL.POLICY DEL plan",
        "RL.BAN policy plan 1m",
        "RL.RELEASE lease a",
        "RL.EACH 1 token TOKEN 1 1s",
        "CL.THROTTLE cell 1 1 1",
    ]) {
        replica.check(change, "READONLY");
    }
    replica.check("RL.POLICY LIST", "plan");
    assert_eq!(
        replica.info_number("rl_token_allowed"),
        0,
        "only a server's own decisions count"
    );
}
