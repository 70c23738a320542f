//! How long receipts last, and how many a key keeps. Their arithmetic is in tests/cases/modes.txt.

use redis_rl_test_support::Server;

use crate::common::{ClientExt, connect};

#[test]
fn a_receipt_keeps_the_ttl_that_was_set_at_its_charge() {
    let (_server, mut client) = connect();
    client.check("RL.FIXED k 9 1h ID long AT 0", "1 9 8 0 3600000 1");
    client.check("CONFIG SET rl.receipt-ttl 30s", "OK");
    client.check("CONFIG GET rl.receipt-ttl", "rl.receipt-ttl 30s");
    client.check("RL.FIXED k 9 1h ID short AT 0", "1 9 7 0 3600000 1");
    client.check("RL.FIXED k 9 1h ID short AT 29999", "1 9 7 0 * 0");
    client.check("RL.FIXED k 9 1h ID short AT 30000", "1 9 6 0 * 1");
    client.check("RL.FIXED k 9 1h ID long AT 599999", "1 9 6 0 * 0");
}

#[test]
fn a_bad_ttl_is_refused_and_changes_nothing() {
    let (_server, mut client) = connect();
    let default = client.run("CONFIG GET rl.receipt-ttl");
    for ttl in ["600", "0s", "-1s", "1mo", "soon", "''", "40000d"] {
        client.check(&format!("CONFIG SET rl.receipt-ttl {ttl}"), "ERR");
    }
    assert_eq!(client.run("CONFIG GET rl.receipt-ttl"), default);
    assert!(
        Server::builder()
            .config("rl.receipt-ttl 600")
            .try_start()
            .is_err()
    );
}

#[test]
fn the_ttl_is_read_from_the_configuration_file_and_written_back() {
    let mut server = Server::builder().config("rl.receipt-ttl 30s").start();
    let mut client = server.client();
    client.check("CONFIG GET rl.receipt-ttl", "rl.receipt-ttl 30s");
    client.check("CONFIG SET rl.receipt-ttl '2 hours'", "OK");
    client.check("CONFIG REWRITE", "OK");
    server.restart();
    let mut client = server.client();
    client.check("RL.TOKEN k 1 1s ID a AT 0", "1 1 0 0 1000 1");
    client.check("RL.TOKEN k 1 1s ID a AT 7199999", "1 1 1 0 0 0");
    client.check("RL.TOKEN k 1 1s ID a AT 7200000", "1 1 0 0 1000 1");
}

#[test]
fn a_replica_with_another_ttl_keeps_the_primarys_receipts() {
    let (primary, mut client) = connect();
    let replica = Server::builder().config("rl.receipt-ttl 1s").start();
    replica.replica_of(&primary);
    client.check("RL.FIXED k 9 1h ID a AT 0", "1 9 8 0 3600000 1");
    replica.wait_synced(&primary);
    let mut promoted = replica.client();
    promoted.check("REPLICAOF NO ONE", "OK");
    promoted.check("RL.FIXED k 9 1h ID a AT 599999", "1 9 8 0 * 0");
}

#[test]
fn a_key_keeps_its_newest_100_000() {
    let (_server, mut client) = connect();
    client.run_all((0..100_002).map(|id| format!("RL.FIXED k 999999 1h ID {id} AT 0")));
    for _ in 0..2 {
        assert_eq!(client.map("RL.INFO k")["receipts"], "100000");
        for (id, known) in [(0, false), (1, false), (2, true), (100_001, true)] {
            let decision = client.decide(&format!("RL.FIXED k 999999 1h SETTLE {id} AT 0"));
            assert_eq!(decision.allowed, known, "receipt {id}");
        }
        client.check("DEBUG RELOAD", "OK");
    }
    client.check(
        "RL.FIXED k 999999 1h ID newer AT 0",
        "1 999999 899996 0 3600000 1",
    );
    client.check(
        "RL.FIXED k 999999 1h SETTLE 2 AT 0",
        "0 999999 899996 -1 3600000 0",
    );
    client.check(
        "RL.FIXED k 999999 1h SETTLE 3 AT 0",
        "1 999999 899996 0 3600000 1",
    );
}
