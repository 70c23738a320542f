//! Valid inputs to start from.

use std::sync::LazyLock;

use redis_rl_core::encoding::{encode_policies, encode_state, encode_whole};
use redis_rl_core::{Holdings, State};

use crate::Keyspace;

/// Each script works on the key `k`, with one algorithm or with policies.
pub fn scripts() -> impl Iterator<Item = &'static [u8]> {
    let scripts = include_str!("../calls.txt").trim().split("\n\n");
    scripts.map(str::as_bytes)
}

/// Those that do not just get `WRONGTYPE` from this state.
pub fn scripts_for(state: &State) -> impl Iterator<Item = &'static [u8]> {
    let algorithm = |state: &State| match state.summary().holdings {
        Holdings::Plain(meter) => Some(meter.algorithm),
        Holdings::Policies(_) => None,
    };
    let wanted = algorithm(state);
    let scripts = scripts().zip(FINAL_STATES.iter());
    scripts.filter_map(move |(script, left)| (algorithm(left) == wanted).then_some(script))
}

static FINAL_STATES: LazyLock<Vec<State>> = LazyLock::new(|| {
    let final_state = |script| {
        let mut keyspace = Keyspace::default();
        keyspace.run(script);
        keyspace.keys[&b"k"[..]].clone()
    };
    scripts().map(final_state).collect()
});

/// What each script leaves in `k`, and an empty state.
pub fn final_states() -> impl Iterator<Item = State> {
    FINAL_STATES.iter().cloned().chain([State::default()])
}

/// All that the scripts encode on their way.
#[derive(Default)]
pub struct Payloads {
    /// As in an RDB file or a `DUMP`.
    pub states: Vec<Vec<u8>>,
    /// As `RL.APPLY` takes them for one key.
    pub records: Vec<Vec<u8>>,
    pub policies: Vec<Vec<u8>>,
}

impl Payloads {
    pub fn all(self) -> Vec<Vec<u8>> {
        [self.states, self.records, self.policies].concat()
    }
}

pub fn payloads() -> Payloads {
    let mut payloads = Payloads::default();
    for script in scripts() {
        let mut keyspace = Keyspace::default();
        for call in script.split(|&byte| byte == b'\n') {
            keyspace.run(call);
            payloads
                .states
                .extend(keyspace.keys.get(&b"k"[..]).map(encode_state));
        }
        payloads
            .records
            .extend(keyspace.keys.values().map(encode_whole));
        payloads.records.extend(keyspace.changes);
        if !keyspace.policies.is_empty() {
            let policies = keyspace.policies.iter();
            let policies = policies.map(|(name, policy)| (&name[..], policy));
            payloads.policies.push(encode_policies(policies));
        }
    }
    payloads
}
