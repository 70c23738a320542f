//! Keys and policies through each way of saving and starting again.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use redis_rl_test_support::{Builder, Server, wait_until};

use crate::common::snapshot::{EXPIRY_SLACK, Snapshot};
use crate::common::{ClientExt, KINDS, charge_each_kind, connect, survival};

/// With `appendfsync no` every write reaches the file before its reply, and `kill -9` loses none.
pub const AOF: &str = "appendonly yes\nappendfsync no";
pub const NO_PREAMBLE: &str = "aof-use-rdb-preamble no";

/// A server that notices a finished child process soon.
pub fn quick() -> Builder {
    Server::builder().config("hz 100")
}

fn survives(builder: Builder, upheaval: impl Fn(&mut Server)) {
    survival::survives(builder.start(), |server| server, upheaval);
}

fn rewrite_and_restart(server: &mut Server) {
    server.client().rewrite_aof();
    server.restart();
}

/// Replaces `server` by a new one that starts from a copy of its AOF.
pub fn start_from_aof(server: &mut Server, builder: Builder) {
    let files = fs::read_dir(server.dir().join("appendonlydir"))
        .unwrap()
        .map(Result::unwrap);
    let builder = files.fold(builder.config(AOF), |builder, file| {
        let name = std::path::Path::new("appendonlydir").join(file.file_name());
        builder.file(name, fs::read(file.path()).unwrap())
    });
    *server = builder.start();
}

#[test]
fn rdb_reloaded_in_place() {
    survives(quick(), |server| {
        server.client().check("DEBUG RELOAD", "OK")
    });
}

#[test]
fn rdb_saved_in_the_background() {
    survives(quick(), |server| {
        let mut client = server.client();
        client.check("BGSAVE", "Background saving started");
        client.wait_for_children();
        server.restart();
    });
}

#[test]
fn rdb_saved_at_shutdown() {
    survives(quick().config("save 3600 1"), |server| {
        assert!(server.shutdown().success());
        server.restart();
    });
}

#[test]
fn aof_replayed_after_a_kill() {
    survives(quick().config(AOF), Server::restart);
}

#[test]
fn aof_rewritten_with_the_preamble() {
    survives(quick().config(AOF), rewrite_and_restart);
}

#[test]
fn aof_rewritten_without_the_preamble() {
    survives(quick().config(AOF).config(NO_PREAMBLE), rewrite_and_restart);
}

#[test]
fn aof_rewritten_twice_and_again_after_a_restart() {
    survives(quick().config(AOF).config(NO_PREAMBLE), |server| {
        server.client().rewrite_aof();
        rewrite_and_restart(server);
        rewrite_and_restart(server);
    });
}

#[test]
fn aof_rewritten_while_writes_are_paused() {
    survives(quick().config(AOF).config(NO_PREAMBLE), |server| {
        server.client().check("CLIENT PAUSE 600000 WRITE", "OK");
        rewrite_and_restart(server);
    });
}

#[test]
fn aof_rewritten_from_a_transaction() {
    survives(quick().config(AOF).config(NO_PREAMBLE), |server| {
        let mut client = server.client();
        client.run_all(["MULTI", "BGREWRITEAOF", "EXEC"].map(String::from));
        client.wait_for_children();
        server.restart();
    });
}

#[test]
fn aof_switched_on_while_running() {
    let builder = quick().config(NO_PREAMBLE).config("appendfsync no");
    survives(builder.clone(), |server| {
        let mut client = server.client();
        client.check("CONFIG SET appendonly yes", "OK");
        client.wait_for_children();
        start_from_aof(server, builder.clone());
        server.client().check("CONFIG SET appendonly no", "OK");
    });
}

#[test]
fn aof_written_once_while_switched_off() {
    let builder = quick().config(NO_PREAMBLE);
    survives(builder.clone(), |server| {
        server.client().rewrite_aof();
        start_from_aof(server, builder.clone());
        server.client().check("CONFIG SET appendonly no", "OK");
    });
}

#[test]
fn changes_made_during_a_rewrite_win_over_it() {
    for preamble in ["yes", "no"] {
        let mut server = quick()
            .config(AOF)
            .config(format!("aof-use-rdb-preamble {preamble}"))
            .start();
        let mut client = server.client();
        charge_each_kind(&mut client);
        client.check("RL.POLICY SET gone TOKEN 1 1s", "OK");
        client.check("CONFIG SET rdb-key-save-delay 30000", "OK");
        let changes = [
            "BGREWRITEAOF",
            "RL.POLICY DEL gone",
            "RL.RELEASE lease a",
            "RL.CHECK policy plan",
        ];
        client.run_all(changes.map(String::from));
        client.check("RL.POLICY MODE plan deny", "OK");
        client.wait_for_children();
        client.run("DEL lease");
        let before = Snapshot::take(&mut client);
        server.restart();
        before.assert_held_by(&mut server.client());
    }
}

#[test]
fn a_rewrite_adds_no_keys_and_brings_back_no_flushed_ones() {
    let mut server = quick().config(AOF).config(NO_PREAMBLE).start();
    let mut client = server.client();
    charge_each_kind(&mut client);
    client.check("FLUSHALL", "OK");
    client.check("SELECT 5", "OK");
    client.check("RL.CHECK elsewhere plan", "1 5 4 0 3600000 1 1 ok");
    rewrite_and_restart(&mut server);
    let mut client = server.client();
    client.check("DBSIZE", "0");
    client.check("SELECT 5", "OK");
    client.check("KEYS *", "elsewhere");
    client.check("RL.CHECK elsewhere plan", "1 5 3 0 * 1 1 ok");
}

/// Replaying calls would start their periods anew; obeying a key's first expiry would lose its start.
#[test]
fn an_aof_replayed_later_keeps_the_times_of_its_charges() {
    let mut server = quick().config(AOF).start();
    let mut client = server.client();
    charge_each_kind(&mut client);
    let charged = client.now();
    let prolonged = [
        "MULTI",
        "RL.SLIDE log 5 200ms",
        "RL.SLIDE log 5 1h",
        "RL.ACQUIRE pool 5 200ms ID a",
        "RL.ACQUIRE pool 5 1h ID a",
        "EXEC",
    ];
    client.run_all(prolonged.map(String::from));
    let before = Snapshot::take(&mut client);
    client.check("RL.FIXED brief 5 200ms", "1 5 4 0 200 1");
    server.kill();
    sleep(Duration::from_millis(300 + EXPIRY_SLACK.unsigned_abs()));
    server.restart();

    let mut client = server.client();
    client.check("EXISTS brief", "0");
    before.assert_held_by(&mut client);
    for (key, rule) in KINDS {
        let elapsed = client.now() - charged;
        let decision = client.decide(&format!("RL.PEEK {key} {rule}"));
        assert_eq!(decision.remaining, 4, "{key}");
        assert!(
            decision.reset <= 3_600_002 - elapsed,
            "{key}: {decision:?} after {elapsed} ms"
        );
    }
}

#[test]
fn a_save_point_keeps_a_kill_switch() {
    let mut server = quick().start();
    let mut client = server.client();
    client.check("RL.POLICY SET draw FIXED 3 1d", "OK");
    client.check("SAVE", "OK");
    client.check("RL.POLICY MODE draw deny", "OK");
    client.check("CONFIG SET save '1 1'", "OK");
    wait_until("the save point is reached", || client.changes() == 0);
    server.restart();
    server
        .client()
        .check("RL.CHECK u draw", "0 3 0 -1 0 0 1 mode");
}

#[test]
fn loading_an_older_rdb_drops_newer_policies() {
    let (_server, mut client) = connect();
    client.check("SAVE", "OK");
    client.check("RL.POLICY SET newer FIXED 3 1d", "OK");
    client.check("DEBUG RELOAD NOSAVE", "OK");
    client.check("RL.POLICY LIST", "");
}

#[test]
fn an_rdb_with_nothing_of_ours_loads_without_the_module() {
    let (server, mut client) = connect();
    charge_each_kind(&mut client);
    client.run_all(["FLUSHALL", "RL.POLICY DEL plan", "SET text hello", "SAVE"].map(String::from));
    let rdb = fs::read(server.dir().join("dump.rdb")).unwrap();
    match Server::builder()
        .without_module()
        .file("dump.rdb", rdb)
        .try_start()
    {
        Ok(plain) => plain.client().check("GET text", "hello"),
        // Before 7.2 a module that may ever save policies leaves its mark in every RDB.
        Err(log) => assert!(
            !client.is_at_least(7, 2) && log.contains("AUX module data"),
            "{log}"
        ),
    }
}
