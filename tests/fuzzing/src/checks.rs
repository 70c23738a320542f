//! The invariants.

use redis_rl_core::encoding::{decode_policies, decode_state, encode_policies, encode_state};
use redis_rl_core::{BadInput, Decision, Policy, State, Stored};

/// Whatever a key comes to hold, it can be saved and loaded again, and rests in memory unchanged.
pub fn state(state: &State) {
    let bytes = encode_state(state);
    let loaded = decode_state(&bytes).expect("what was saved loads");
    assert_eq!(encode_state(&loaded), bytes, "loading changes nothing");
    state.summary();
    let stored = Stored::from(loaded);
    assert_eq!(encode_state(&stored.state()), bytes, "nor does packing");
}

pub fn policy(policy: &Policy) {
    let bytes = encode_policies([(&b"p"[..], policy)].into_iter());
    let loaded = decode_policies(&bytes).unwrap_or_else(|_| panic!("{policy} does not load"));
    assert_eq!(&loaded[0].1, policy);
}

pub fn decision(decision: Decision) {
    let integers = decision.to_integers();
    assert!(
        integers.iter().all(|n| (-1..1 << 53).contains(n)),
        "{decision:?}"
    );
    assert!(decision.remaining <= decision.limit, "{decision:?}");
}

/// A line break in an error reply would let an argument forge the next reply.
pub fn error(error: &BadInput) {
    let text = error.to_string();
    assert!(
        text.len() < 1000 && !text.contains(['\r', '\n', '\0']),
        "{text:?}"
    );
}
