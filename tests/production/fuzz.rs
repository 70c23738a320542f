//! The fuzz targets from a fixed seed, and the same damaged inputs sent to a real server.
//! `RL_FUZZ_SEED` picks other inputs.

use std::{env, fs};

use redis::Value;
use redis_rl_fuzzing::{Mutator, arguments, calls, encoding, payloads, scripts};
use redis_rl_test_support::{Client, Server, flatten};

fn mutator() -> Mutator {
    Mutator::new(env::var("RL_FUZZ_SEED").map_or(1, |text| text.parse().expect("a number")))
}

/// Damage that is always or never noticed would test only half of the code.
#[track_caller]
fn assert_mixed(accepted: usize, tried: usize) {
    let share = accepted * 100 / tried;
    assert!((5..95).contains(&share), "{accepted} of {tried} accepted");
}

#[test]
fn damaged_arguments_break_no_invariant() {
    let (mut mutator, mut accepted, mut tried) = (mutator(), 0, 0);
    for script in (0..1500).flat_map(|_| scripts()) {
        let script = mutator.script(script);
        tried += calls(&script).count();
        accepted += arguments(&script);
    }
    assert_mixed(accepted, tried);
}

#[test]
fn a_damaged_payload_that_decodes_is_safe_to_decide_on() {
    let (mut mutator, seeds) = (mutator(), payloads().all());
    assert!(seeds.iter().all(|seed| encoding(seed)));
    let damaged = (0..60).flat_map(|_| &seeds).map(|seed| mutator.bytes(seed));
    assert_mixed(
        damaged.filter(|bytes| encoding(bytes)).count(),
        60 * seeds.len(),
    );
}

/// A primary whose replica, and whose own reload, must agree with it at the end.
struct Subject {
    primary: Server,
    replica: Server,
    client: Client,
}

impl Subject {
    fn start() -> Self {
        let server = Server::builder().config("rdbcompression no");
        let (primary, replica) = (server.start(), server.start());
        replica.replica_of(&primary);
        let client = primary.client();
        Self {
            primary,
            replica,
            client,
        }
    }

    /// Says whether the call was answered without an error.
    fn call(&mut self, call: &[&[u8]]) -> bool {
        // In a transaction nothing waits.
        let waits = call.iter().any(|word| word.eq_ignore_ascii_case(b"BLOCK"));
        let reply = if waits {
            self.client.check("MULTI", "OK");
            self.client.call(call);
            self.client.value("EXEC")
        } else {
            self.client.call(call)
        };
        !matches!(reply, Value::ServerError(_))
    }

    /// Runs a script's calls on what `k` holds, and keeps the outcome for the final comparison.
    fn run(&mut self, script: &[u8], round: usize) -> usize {
        let accepted = calls(script).filter(|call| self.call(call)).count();
        self.client.run("PERSIST k");
        self.client.run(&format!("RENAME k kept:{round}"));
        self.client.run("DEL l m");
        accepted
    }

    fn finish(mut self) {
        // Keys that expire meanwhile would make the digests differ. `SCAN` deletes those that
        // have lapsed already, which `KEYS` would only hide.
        let (cursor, keys): (u64, Vec<Vec<u8>>) = self.client.query("SCAN 0 COUNT 1000000");
        assert_eq!(cursor, 0);
        for key in keys {
            self.client.call(&[&b"PERSIST"[..], &key]);
        }
        self.replica.wait_synced(&self.primary);
        let digest = self.client.run("DEBUG DIGEST");
        self.replica.client().check("DEBUG DIGEST", &digest);
        self.client.check("DEBUG RELOAD", "OK");
        self.client.check("DEBUG DIGEST", &digest);
        // A clean exit lets valgrind look for leaks.
        assert!(self.replica.shutdown().success() && self.primary.shutdown().success());
    }
}

#[test]
fn the_server_survives_damaged_arguments() {
    let (mut subject, mut mutator) = (Subject::start(), mutator());
    let (mut accepted, mut tried) = (0, 0);
    for (round, script) in (0..200).flat_map(|_| scripts()).enumerate() {
        let script = mutator.script(script);
        tried += calls(&script).count();
        accepted += subject.run(&script, round);
    }
    assert_mixed(accepted, tried);
    subject.finish();
}

#[test]
fn the_server_survives_damaged_changes() {
    let (mut subject, mut mutator) = (Subject::start(), mutator());
    let (seeds, scripts): (_, Vec<_>) = (payloads().records, scripts().collect());
    let mut accepted = 0;
    for round in 0..1500 {
        let script = *mutator.pick(&scripts);
        for call in calls(script).take(round % 4) {
            subject.call(&call);
        }
        let seed = mutator.pick(&seeds);
        accepted += usize::from(subject.call(&[b"RL.APPLY", &mutator.bytes(seed), b"k"]));
        subject.run(script, round);
    }
    assert_mixed(accepted, 1500);
    subject.finish();
}

/// What `DUMP` puts round a value: the type and the module's id before it, and after it the
/// format's version and a checksum.
fn envelope(client: &mut Client) -> (Vec<u8>, Vec<u8>) {
    client.run("RL.FIXED sample 1 1h");
    let dump: Vec<u8> = client.query("DUMP sample");
    (dump[..10].to_vec(), dump[dump.len() - 10..].to_vec())
}

/// A module's value of one string: an opcode, the length in 14 bits, the bytes and an end mark.
fn framed(state: &[u8]) -> Vec<u8> {
    let length = (0x4000 | state.len() as u16).to_be_bytes();
    [&[5][..], &length, state, &[0]].concat()
}

#[test]
fn the_server_survives_damaged_dumps() {
    let (mut subject, mut mutator) = (Subject::start(), mutator());
    for server in [&subject.primary, &subject.replica] {
        // Whoever forges a payload can forge its checksum too.
        let skip = "DEBUG SET-SKIP-CHECKSUM-VALIDATION 1";
        server.client().check(skip, "OK");
    }
    let (head, tail) = envelope(&mut subject.client);
    let (seeds, scripts): (_, Vec<_>) = (payloads().states, scripts().collect());
    let mut accepted = 0;
    for round in 0..1500 {
        let seed = mutator.pick(&seeds);
        let value = match round % 4 {
            0 => mutator.bytes(&framed(seed)),
            _ => framed(&mutator.bytes(seed)),
        };
        let dump = [&head[..], &value, &tail].concat();
        if subject.call(&[b"RESTORE", b"k", b"0", &dump]) {
            accepted += 1;
            subject.run(&scripts.join(&b'\n'), round);
        }
    }
    assert_mixed(accepted, 1500);
    subject.finish();
}

#[test]
fn a_damaged_snapshot_loads_or_is_refused_without_a_crash() {
    let builder = Server::builder().config("rdbcompression no\nrdbchecksum no");
    let source = builder.start();
    let mut client = source.client();
    let script = scripts().last().unwrap();
    calls(script).for_each(|call| drop(client.call(&call)));
    client.check("SAVE", "OK");
    let snapshot = fs::read(source.dir().join("dump.rdb")).unwrap();

    // Only the module's own bytes are damaged: the policy's text, and the value of `k`.
    let dump: Vec<u8> = client.query("DUMP k");
    let parts = [
        &b"TOKEN 5 1m COST 1 AND SLIDE"[..],
        &dump[14..dump.len() - 11],
    ];
    let places = parts.into_iter().flat_map(|part| {
        let start = snapshot.windows(part.len()).position(|bytes| bytes == part);
        start.unwrap()..start.unwrap() + part.len()
    });
    let (places, mut mutator): (Vec<_>, _) = (places.collect(), mutator());
    let mut loaded = 0;
    for _ in 0..30 {
        let mut damaged = snapshot.clone();
        damaged[*mutator.pick(&places)] ^= mutator.pick(&[1, 0x10, 0x80, 0xff]);
        // A server that crashed fails the test when it is dropped, here or in `try_start`.
        if let Ok(server) = builder.clone().file("dump.rdb", damaged).try_start() {
            loaded += 1;
            let mut client = server.client();
            calls(script).for_each(|call| drop(client.call(&call)));
            assert_eq!(flatten(&client.value("PING")), "PONG");
        }
    }
    assert_mixed(loaded, 30);
}
