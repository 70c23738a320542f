//! One call of every command that takes a key, for tests that must leave none out.

/// `$` stands for the key.
const CALLS: [&str; 13] = [
    "RL.TOKEN $ 5 1h",
    "RL.LEAKY $ 5 1h",
    // By the clock its reset varies: a charge is stamped with the next whole millisecond.
    "RL.SLIDE $ 5 1h AT 0",
    "RL.FIXED $ 5 1h",
    "RL.ACQUIRE $ 5 1h ID a",
    "RL.RELEASE $ a",
    "RL.ALL $ TOKEN 5 1h",
    "RL.PEEK $ TOKEN 5 1h",
    "RL.EACH 1 $ TOKEN 5 1h",
    "RL.CHECK $ p",
    "RL.BAN $ p 1h",
    "RL.INFO $",
    "CL.THROTTLE $ 4 5 3600",
];

/// The policy that [`keyed_calls`] name.
pub const KEYED_CALLS_POLICY: &str = "RL.POLICY SET p FIXED 5 1h";

/// Each is valid on a key that does not exist yet.
pub fn keyed_calls(key: &str) -> Vec<String> {
    CALLS.iter().map(|call| call.replace('$', key)).collect()
}

/// Whether a call leaves a missing key missing.
pub fn creates_no_key(call: &str) -> bool {
    ["RL.RELEASE", "RL.PEEK", "RL.INFO"]
        .iter()
        .any(|name| call.starts_with(name))
}
