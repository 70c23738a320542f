//! ACL key patterns hold for every key of every command.

use redis_rl_test_support::{Client, KEYED_CALLS_POLICY, Server, keyed_calls};

fn log_in(server: &Server, rules: &str) -> Client {
    let mut client = server.client();
    client.check(KEYED_CALLS_POLICY, "OK");
    client.check(&format!("ACL SETUSER user reset on >secret {rules}"), "OK");
    client.check("AUTH user secret", "OK");
    client
}

fn is_refused(client: &mut Client, call: &str) -> bool {
    client.run(call).starts_with("NOPERM")
}

#[test]
fn a_key_outside_the_pattern_is_refused_wherever_it_stands() {
    let server = Server::start();
    let mut user = log_in(&server, "+@all ~app:*");
    for stranger in ["other", "AND", "ID"] {
        let later = [
            "RL.ALL app:1 TOKEN 5 1h CAPACITY 9 COST 2 AND $ FIXED 5 1h",
            "RL.ALL app:1 POLICY p AND app:2 SLIDE 5 1h AND $ LEASE 5 1h ID a",
            "RL.PEEK app:1 FIXED 5 1d ALIGN UTC AND $ FIXED 5 1h",
            "RL.EACH 3 app:1 app:2 $ FIXED 5 1h",
            "RL.APPLY payload app:1 $",
        ];
        let later = later.map(|call| call.replace('$', stranger));
        for call in keyed_calls(stranger).into_iter().chain(later) {
            user.check(&call, "NOPERM");
            let scripted = user.run(&format!("EVAL 'return redis.call(unpack(ARGV))' 0 {call}"));
            assert!(scripted.contains("key"), "{call}: {scripted}");
        }
    }
    user.check("DBSIZE", "0");
    for call in keyed_calls("app:1") {
        assert!(!is_refused(&mut user, &call), "{call}");
        user.run("DEL app:1");
    }
    // Ids and policy names are not keys.
    user.check("RL.ALL app:1 POLICY p ID AND", "1 5 4 0 * 1 1 ok");
}

#[test]
fn read_permission_allows_peeking_only() {
    let server = Server::start();
    let mut user = log_in(&server, "+@all %R~app:*");
    for call in keyed_calls("app:1") {
        let reads = call.starts_with("RL.PEEK") || call.starts_with("RL.INFO");
        assert_eq!(is_refused(&mut user, &call), !reads, "{call}");
    }
}

#[test]
fn write_permission_alone_reveals_no_usage() {
    let server = Server::start();
    let mut user = log_in(&server, "+@all %W~app:*");
    for call in keyed_calls("app:1") {
        if !call.starts_with("RL.BAN") && !call.starts_with("RL.RELEASE") {
            user.check(&call, "NOPERM");
        }
    }
}
