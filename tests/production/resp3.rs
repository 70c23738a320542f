//! RESP3 gets the same decisions as RESP2, and real maps.

use redis::Value;
use redis_rl_test_support::{KEYED_CALLS_POLICY, Server, flatten, keyed_calls};

#[test]
fn decisions_are_the_same_in_both_protocols() {
    let server = Server::start();
    let (mut old, mut new) = (server.client(), server.client_resp3());
    old.check(KEYED_CALLS_POLICY, "OK");
    let detailed = [
        "RL.ALL k POLICY p AND l SLIDE 0 1h DETAIL".to_owned(),
        "RL.EACH 2 k k LEAKY 1 1h DETAIL AT 0".to_owned(),
    ];
    for call in keyed_calls("k").into_iter().chain(detailed) {
        let [old, new] = [&mut old, &mut new].map(|client| {
            client.run("DEL k");
            client.value(&call)
        });
        assert_eq!(old, new, "{call}");
    }
}

#[test]
fn maps_are_maps_in_resp3_and_flat_arrays_in_resp2() {
    let server = Server::start();
    let (mut old, mut new) = (server.client(), server.client_resp3());
    old.check(KEYED_CALLS_POLICY, "OK");
    old.run("RL.CHECK k p");
    old.run("RL.ACQUIRE pool 1 1h ID a");
    for call in [
        "RL.INFO k",
        "RL.INFO pool",
        "RL.POLICY GET p",
        "RL.STATS p",
        "RL.STATS",
    ] {
        let (old, new) = (old.value(call), new.value(call));
        assert!(matches!(old, Value::Array(_)), "{call}: {old:?}");
        assert!(matches!(new, Value::Map(_)), "{call}: {new:?}");
        assert_eq!(flatten(&old), flatten(&new));
    }
}
