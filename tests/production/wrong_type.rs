//! Keys of the server's own types, the newest included, are refused and left as they were.

use redis_rl_test_support::{KEYED_CALLS_POLICY, Meter, Server, keyed_calls};

const MAKERS: [&str; 8] = [
    "SET k text",
    "PFADD k a",
    "RPUSH k a",
    "SADD k a",
    "ZADD k 1 a",
    "GEOADD k 1 1 a",
    "HSET k a b",
    "XADD k * a b",
];
/// The vector set, and the array that Redis 8.8 added.
const NEWEST_MAKERS: [&str; 2] = ["VADD k VALUES 2 1 2 a", "ARSET k 0 a"];

#[test]
fn every_command_refuses_every_other_type() {
    let server = Server::start();
    let mut client = server.client();
    client.check(KEYED_CALLS_POLICY, "OK");
    let has_newest = client.info("redis_version").as_str() >= "8.8";
    let newest = NEWEST_MAKERS.into_iter().filter(|_| has_newest);
    for maker in MAKERS.into_iter().chain(newest) {
        client.run("DEL k");
        client.run(maker);
        client.check("EXISTS k", "1");
        let before = client.value("DUMP k");
        for call in keyed_calls("k") {
            client.check(&call, "WRONGTYPE");
        }
        client.check("RL.ALL fresh FIXED 5 1h AND k FIXED 5 1h", "WRONGTYPE");
        client.check("EXISTS fresh", "0");
        assert_eq!(client.value("DUMP k"), before, "{maker}");
        client.check("TTL k", "-1");
    }
}

#[test]
fn the_servers_commands_refuse_a_limiter_key() {
    let server = Server::start();
    let mut client = server.client();
    client.check(Meter::POLICY, "OK");
    let mut meters = Meter::all("k");
    Meter::fill(&mut meters, 2, |line| client.run(line));
    for meter in &meters {
        for call in ["GET $", "INCR $", "RPUSH $ a", "HSET $ a b", "ZCARD $"] {
            client.check(&call.replace('$', meter.key()), "WRONGTYPE");
        }
    }
    assert_eq!(Meter::lost(&mut meters, |line| client.run(line)), 0);
}

#[test]
fn the_list_of_keyed_calls_leaves_no_command_out() {
    let server = Server::start();
    let mut names: Vec<String> = server.client().query("COMMAND LIST FILTERBY MODULE rl");
    let keyless = ["RL.POLICY", "RL.STATS", "RL.TOP"];
    let calls = keyed_calls("k");
    names.retain(|name| {
        let name = name.to_uppercase();
        !calls.iter().any(|call| call.starts_with(&name))
            && !keyless.iter().any(|known| name.starts_with(known))
    });
    // The internal command has tests of its own.
    assert_eq!(names.concat().to_uppercase(), "RL.APPLY");
}
