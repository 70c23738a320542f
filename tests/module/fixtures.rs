//! The files of tests/fixtures: what earlier releases stored still loads, with the same answers.

use std::fs;
use std::path::{Path, PathBuf};

use redis::Value;
use redis_rl_core::encoding::VERSION;
use redis_rl_test_support::{Client, Server, workspace_root};

use crate::common::script::{assert_none, files, read_cases};
use crate::common::{ClientExt, connect};
use crate::persistence::{AOF, NO_PREAMBLE, quick};

/// The one key that was charged by the server's clock, for a hundred years.
const EXPIRING: &str = "clock";

fn directory(version: u8) -> PathBuf {
    workspace_root().join(format!("tests/fixtures/v{version}"))
}

fn versions() -> impl Iterator<Item = PathBuf> {
    (1..=VERSION).map(directory)
}

#[track_caller]
fn run(script: &Path, client: &mut Client) {
    let steps = read_cases(script);
    assert_none(&Vec::from_iter(
        steps.iter().filter_map(|step| step.mismatch(client)),
    ));
}

/// Starts a server with each version's `file` in the place of its own.
fn loads(file: &str, place: &str, config: &str) {
    for version in versions() {
        let contents = fs::read(version.join(file)).unwrap();
        let server = Server::builder()
            .config(config)
            .file(place, contents)
            .start();
        let mut client = server.client();
        assert!(client.query::<i64>(&format!("TTL {EXPIRING}")) > 0);
        run(&version.join("answers.txt"), &mut client);
    }
}

#[test]
fn an_rdb_loads() {
    loads("dump.rdb", "dump.rdb", "");
}

#[test]
fn an_aof_of_changes_loads() {
    loads("changes.aof", "appendonly.aof", AOF);
}

#[test]
fn a_rewritten_aof_loads() {
    loads("rewritten.aof", "appendonly.aof", AOF);
}

#[test]
fn dump_payloads_are_restored() {
    for version in versions() {
        let (_server, mut client) = connect();
        let calls = read_cases(&version.join("calls.txt"))
            .into_iter()
            .map(|step| step.command);
        client.run_all(calls.filter(|call| call.starts_with("RL.POLICY")));
        for path in files(version.join("keys"), "dump") {
            let key = path.file_stem().unwrap().as_encoded_bytes();
            let payload = fs::read(&path).unwrap();
            assert_eq!(client.call(&[b"RESTORE", key, b"0", &payload]), Value::Okay);
        }
        run(&version.join("answers.txt"), &mut client);
    }
}

#[test]
fn the_answers_are_those_of_a_server_that_loaded_nothing() {
    for version in versions() {
        let (_server, mut client) = connect();
        run(&version.join("calls.txt"), &mut client);
        run(&version.join("answers.txt"), &mut client);
    }
}

#[test]
#[ignore = "writes the fixtures of a new format"]
fn write_the_current_version() {
    let target = directory(VERSION);
    let server = quick().config(AOF).config(NO_PREAMBLE).start();
    let mut client = server.client();
    run(&target.join("calls.txt"), &mut client);

    fs::create_dir(target.join("keys")).expect("a version is written only once");
    for key in client.query::<Vec<String>>("KEYS *") {
        if key != EXPIRING {
            client.check(&format!("PERSIST {key}"), "1");
        }
        let payload: Vec<u8> = client.query(&format!("DUMP {key}"));
        fs::write(target.join(format!("keys/{key}.dump")), payload).unwrap();
    }
    let keep =
        |file: &str, name: &str| fs::copy(server.dir().join(file), target.join(name)).unwrap();
    client.check("SAVE", "OK");
    keep("dump.rdb", "dump.rdb");
    keep("appendonlydir/appendonly.aof.1.incr.aof", "changes.aof");
    client.rewrite_aof();
    keep("appendonlydir/appendonly.aof.2.base.aof", "rewritten.aof");
}
