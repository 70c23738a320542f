//! The files of tests/cases, under conditions that must not change one reply.

use redis_rl_test_support::{Client, Server, workspace_root};

use crate::common::ClientExt;
use crate::common::script::{Step, assert_none, files, read_cases};
use crate::common::snapshot::Snapshot;

fn each_file() -> impl Iterator<Item = Vec<Step>> {
    let paths = files("tests/cases", "txt");
    assert!(!paths.is_empty());
    paths.into_iter().map(|path| read_cases(&path))
}

fn run(
    steps: &[Step],
    client: &mut Client,
    mut after_each: impl FnMut(&mut Client, &Step),
) -> Vec<String> {
    let mut mismatches = Vec::new();
    for step in steps {
        mismatches.extend(step.mismatch(client));
        after_each(client, step);
    }
    mismatches
}

fn run_all(config: &str, connect: fn(&Server) -> Client, after_each: fn(&mut Client, &Step)) {
    let mismatches: Vec<_> = each_file()
        .flat_map(|steps| {
            let server = Server::builder().config(config).start();
            run(&steps, &mut connect(&server), after_each)
        })
        .collect();
    assert_none(&mismatches);
}

/// Whether a line is worth a save and a load.
fn may_write(step: &Step) -> bool {
    !step.expected.starts_with("ERR")
}

#[test]
fn in_resp2() {
    run_all("", Server::client, |_, _| {});
}

#[test]
fn in_resp3() {
    run_all("", Server::client_resp3, |_, _| {});
}

#[test]
fn with_the_rdb_reloaded_after_each_line() {
    run_all("", Server::client, |client, step| {
        if may_write(step) {
            client.check("DEBUG RELOAD", "OK");
        }
    });
}

#[test]
fn with_the_aof_replayed_after_each_line() {
    run_all(
        "appendonly yes\nappendfsync no",
        Server::client,
        |client, step| {
            if may_write(step) {
                client.check("DEBUG LOADAOF", "OK");
            }
        },
    );
}

#[test]
fn with_a_replica_equal_after_each_line() {
    let (primary, replica) = (Server::start(), Server::start());
    replica.replica_of(&primary);
    let mut copy = replica.client();
    for steps in each_file() {
        let mut client = primary.client();
        client.check("FLUSHALL", "OK");
        for name in client.query::<Vec<String>>("RL.POLICY LIST") {
            client.check(&format!("RL.POLICY DEL {name}"), "1");
        }
        let mut offset = 0;
        let mismatches = run(&steps, &mut client, |client, step| {
            let changes = client.changes();
            if changes != std::mem::replace(&mut offset, changes) {
                client.check("WAIT 1 0", "1");
            }
            assert_eq!(
                client.run("DEBUG DIGEST"),
                copy.run("DEBUG DIGEST"),
                "{}",
                step.place
            );
        });
        assert_none(&mismatches);
        Snapshot::take(&mut primary.client()).assert_held_by(&mut copy);
    }
}

/// An empty `TZDIR` would be passed over for the usual places, so it holds one stray file.
#[test]
fn on_a_host_without_zone_files() {
    let server = Server::builder()
        .env("TZDIR", "zones")
        .file("zones/Nowhere", "TZif")
        .start();
    let steps = read_cases(&workspace_root().join("tests/cases/calendar.txt"));
    assert_none(&run(&steps, &mut server.client(), |_, _| {}));
}
