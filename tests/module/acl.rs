//! What users with few rights can and cannot do.

use redis_rl_test_support::{Client, Server};

use crate::common::{ClientExt, charge_each_kind, connect};

const DECIDING: [&str; 9] = [
    "rl.token",
    "rl.leaky",
    "rl.slide",
    "rl.fixed",
    "rl.acquire",
    "rl.release",
    "rl.all",
    "rl.each",
    "rl.check",
];
const CHANGING_POLICIES: [&str; 3] = [
    "RL.POLICY SET plan FIXED 9 1s",
    "RL.POLICY MODE plan allow",
    "RL.POLICY DEL plan",
];

fn user(server: &Server, rights: &str) -> Client {
    let mut client = server.client();
    charge_each_kind(&mut client);
    client.check(&format!("ACL SETUSER app reset on >secret {rights}"), "OK");
    client.check("AUTH app secret", "OK");
    client
}

#[test]
fn a_user_can_be_limited_to_checking_its_own_keys() {
    let server = Server::start();
    let mut app = user(&server, "~app:* +rl.check");
    app.check("RL.CHECK app:1 plan", "1 5 4 0 3600000 1 1 ok");
    for call in [
        "RL.CHECK policy plan",
        "RL.TOKEN app:2 1 1s",
        "RL.BAN app:1 plan 0s",
        "DEL app:1",
        "RL.TOP",
    ] {
        app.check(call, "NOPERM");
    }
    CHANGING_POLICIES
        .iter()
        .for_each(|call| app.check(call, "NOPERM"));
}

#[test]
fn every_key_of_a_call_is_checked() {
    let server = Server::start();
    let mut app = user(&server, "~app:* +@all");
    app.check(
        "RL.ALL app:1 TOKEN 1 1s AND app:2 POLICY plan ID AND",
        "1 1 0 0 1000 1 1 ok",
    );
    app.check("RL.EACH 2 app:3 app:4 TOKEN 1 1s", "1 1");
    for call in [
        "RL.TOKEN token 1 1s",
        "RL.ACQUIRE lease 9 1s ID b",
        "RL.RELEASE lease a",
        "RL.BAN policy plan 1h",
        "RL.INFO token",
        "CL.THROTTLE token 1 1 1",
        "RL.ALL app:5 TOKEN 1 1s AND token TOKEN 9 1s",
        "RL.ALL app:5 TOKEN 1 1s CAPACITY 2 COST 1 and AND TOKEN 9 1s",
        "RL.ALL app:5 POLICY AND AND token TOKEN 9 1s",
        "RL.PEEK app:5 TOKEN 1 1s AND token TOKEN 9 1s",
        "RL.EACH 2 app:5 token TOKEN 9 1s",
    ] {
        app.check(call, "NOPERM");
    }
    app.check("EXISTS app:5", "0");
}

#[test]
fn a_read_only_user_can_peek_but_not_charge() {
    let server = Server::start();
    let mut app = user(&server, "%R~* +@all");
    app.check(
        "RL.PEEK fixed FIXED 5 1h AND policy POLICY plan",
        "1 5 4 0 * 0 1 ok",
    );
    assert_eq!(app.map("RL.INFO fixed")["usage"], "1");
    for call in [
        "RL.FIXED fixed 5 1h",
        "RL.ALL fixed FIXED 5 1h",
        "RL.EACH 1 fixed FIXED 5 1h",
        "RL.CHECK policy plan",
    ] {
        app.check(call, "NOPERM");
    }
}

#[test]
fn subcommands_are_granted_by_name() {
    let server = Server::start();
    let mut app = user(&server, "+rl.policy|get +rl.policy|list");
    app.check("RL.POLICY LIST", "plan");
    app.check("RL.POLICY GET plan", "rules FIXED 5 1h mode enforce");
    CHANGING_POLICIES
        .iter()
        .for_each(|call| app.check(call, "NOPERM"));
}

#[test]
fn commands_have_categories_where_the_server_has_them_for_modules() {
    let (server, mut client) = connect();
    let (has_categories, has_custom_ones) = (client.is_at_least(7, 2), client.is_at_least(7, 4));
    assert_eq!(
        client
            .query::<Vec<String>>("ACL CAT")
            .contains(&"ratelimit".into()),
        has_custom_ones
    );
    if !has_categories {
        user(&server, "~* +@write").check("RL.TOKEN k 1 1s", "NOPERM");
        return;
    }

    let mut app = user(&server, "~* +@write -@dangerous");
    app.check("RL.TOKEN k 1 1s", "1 1 0 0 1000 1");
    app.check("RL.APPLY payload k", "NOPERM");
    let mut app = user(&server, "~* +@all -@admin");
    CHANGING_POLICIES
        .iter()
        .chain(&["RL.TOP"])
        .for_each(|call| app.check(call, "NOPERM"));
    app.check("RL.POLICY LIST", "plan");
    let mut app = user(&server, "~* +@read");
    app.check("RL.PEEK new TOKEN 1 1s", "1 1 1 0 0 0 1 ok");
    app.check("RL.INFO new", "nil");
    app.check("RL.TOKEN new 1 1s", "NOPERM");

    let mut categories = |command: &str| {
        let info = client.run(&format!("COMMAND INFO {command}"));
        info.split(' ')
            .filter(|word| word.starts_with('@'))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    for command in DECIDING {
        let found = categories(command);
        // As with MSET, the time of a batch grows with its keys.
        let speed = if command == "rl.each" {
            "@slow"
        } else {
            "@fast"
        };
        let has = |category: &str| found.iter().any(|it| it == category);
        assert!(
            has("@write") && has(speed) && has("@ratelimit") == has_custom_ones,
            "{command}: {found:?}"
        );
    }
    if has_custom_ones {
        let mut app = user(&server, "~* +@ratelimit");
        app.check("RL.CHECK new plan", "1 5 4 0 3600000 1 1 ok");
        app.check("RL.PEEK new POLICY plan", "1 5 4 0 * 0 1 ok");
        let others = ["RL.TOP", "RL.BAN new plan 0s", "RL.APPLY payload k"];
        CHANGING_POLICIES
            .iter()
            .chain(&others)
            .for_each(|call| app.check(call, "NOPERM"));
    }
}
