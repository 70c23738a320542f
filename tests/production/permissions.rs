//! ACL key patterns hold for every key of every command, and the manual's users have the rights
//! that it says.

use redis_rl_test_support::{Client, KEYED_CALLS_POLICY, Server, keyed_calls};

use crate::manual;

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

/// The module's commands that `user` may run, as the server lists them but without `rl.`.
fn rights(client: &mut Client, user: &str) -> String {
    let mut names: Vec<String> = client.query("COMMAND LIST FILTERBY MODULE rl");
    names.sort();
    let mut calls = keyed_calls("limits:1");
    calls.extend(
        [
            "RL.APPLY payload limits:1",
            "RL.POLICY DEL p",
            "RL.POLICY GET p",
            "RL.POLICY HELP",
            "RL.POLICY LIST",
            "RL.POLICY MODE p deny",
            KEYED_CALLS_POLICY,
            "RL.STATS",
            "RL.TOP",
        ]
        .map(String::from),
    );
    names.retain(|name| {
        let words = name.to_uppercase().replace('|', " ");
        let call = calls.iter().find(|call| call.starts_with(&words)).unwrap();
        name != "rl.policy" && client.run(&format!("ACL DRYRUN {user} {call}")) == "OK"
    });
    names.join(" ").replace("rl.", "")
}

#[test]
fn the_manuals_users_have_the_rights_that_it_says() {
    const APP: &str = "cl.throttle acquire all check each fixed info leaky peek \
        policy|get policy|help policy|list release slide token";
    let server = Server::start();
    let mut client = server.client();
    for line in manual::block("By name", "text").lines() {
        client.check(line, "OK");
    }
    assert_eq!(rights(&mut client, "app"), APP);
    assert_eq!(
        rights(&mut client, "viewer"),
        "info peek policy|get policy|list stats"
    );
    assert_eq!(
        rights(&mut client, "operator"),
        "ban info peek policy|del policy|get policy|help policy|list policy|mode policy|set \
         stats top"
    );

    let reply = client.run(manual::block("By category", "text"));
    let has_category = client.run("ACL CAT").contains("ratelimit");
    assert_eq!(reply == "OK", has_category, "{reply}");
    assert_eq!(rights(&mut client, "app"), APP);
}

#[test]
fn taking_admin_away_protects_policies_only_since_7_2() {
    let server = Server::start();
    let mut client = server.client();
    let is_7_0 = client.info("redis_version").starts_with("7.0.");
    client.check("ACL SETUSER broad on ~* +@all -@admin -@dangerous", "OK");
    assert_eq!(rights(&mut client, "broad").contains("policy|mode"), is_7_0);

    let rules = manual::block("Broad users on Redis 7.0", "text");
    client.check(rules, "OK");
    let rights = rights(&mut client, "broad");
    for name in ["apply", "policy|set", "policy|mode", "policy|del", "top"] {
        assert!(!rights.contains(name), "{rights}");
    }
    assert!(rights.contains("token"), "{rights}");
}
