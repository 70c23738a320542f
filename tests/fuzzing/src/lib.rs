//! What must hold for any input to the two parsers, arguments and the stored encoding.
//!
//! libFuzzer drives [`arguments`] and [`encoding`] from `fuzz/`; `tests/production/fuzz.rs`
//! drives them from a seed. A check that fails panics.

mod checks;
mod keyspace;
mod mutate;
mod seeds;

use redis_rl_core::encoding::{Record, decode_policies, decode_records, decode_state};
use redis_rl_core::{Span, State, Time};

use keyspace::Keyspace;
pub use mutate::Mutator;
pub use seeds::{Payloads, payloads, scripts};

/// A script has a call on each line, and a space between its arguments.
pub fn calls(script: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let lines = script.split(|&byte| byte == b'\n');
    lines.map(|line| line.split(|&byte| byte == b' ').collect())
}

/// Runs a script on an empty keyspace, and says how many of its calls were well formed.
pub fn arguments(script: &[u8]) -> usize {
    Keyspace::default().run(script)
}

/// Reads bytes as each kind of payload, and says whether they were one.
pub fn encoding(bytes: &[u8]) -> bool {
    let state = decode_state(bytes).map(|state| decide_on(&state));
    let policies = decode_policies(bytes).map(|policies| {
        for (_, policy) in &policies {
            checks::policy(policy);
        }
    });
    let records = (1..=3).find_map(|count| decode_records(bytes, count).ok());
    for record in records.iter().flatten() {
        match record {
            Record::Whole(state) => decide_on(state),
            // A forged change may be sent to any key.
            Record::Change { change, .. } => {
                for mut state in seeds::final_states() {
                    if state.apply(change).is_ok() {
                        decide_on(&state);
                    }
                }
            }
        }
    }
    state.is_ok() || policies.is_ok() || records.is_some()
}

/// A value that decodes must be safe to decide on: before, at and long after its own time.
fn decide_on(state: &State) {
    checks::state(state);
    let updated = state.summary().updated;
    let soon = updated + Span::from_micros(state.lifetime().micros() / 2);
    for now in [Time::ZERO, updated, soon, Time::LATEST_AT] {
        // The clock of a real server stays within the calendar.
        let now = now.min(Time::LATEST_AT);
        for script in seeds::scripts_for(state) {
            Keyspace::holding(state, now).run(script);
        }
    }
}
