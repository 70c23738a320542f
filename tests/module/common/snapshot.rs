//! All that a server holds, to compare with another server or a later time.

use std::collections::BTreeMap;

use redis_rl_test_support::Client;

use super::ClientExt;

/// How much longer than its contents a key may live, in milliseconds.
pub const EXPIRY_SLACK: i64 = 2000;

pub struct Snapshot {
    policies: BTreeMap<String, BTreeMap<String, String>>,
    keys: BTreeMap<String, String>,
    expiries: BTreeMap<String, i64>,
    digest: String,
}

impl Snapshot {
    pub fn take(client: &mut Client) -> Self {
        let policies: Vec<String> = client.query("RL.POLICY LIST");
        let keys: Vec<String> = client.query("KEYS *");
        Self {
            policies: ask_each(&policies, |name| {
                client.map(&format!("RL.POLICY GET '{name}'"))
            }),
            keys: ask_each(&keys, |key| client.run(&format!("RL.INFO '{key}'"))),
            expiries: ask_each(&keys, |key| client.query(&format!("PEXPIRETIME '{key}'"))),
            digest: client.run("DEBUG DIGEST"),
        }
    }

    /// Asserts that the server behind `client` holds the same.
    #[track_caller]
    pub fn assert_held_by(&self, client: &mut Client) {
        let other = Self::take(client);
        assert_eq!(self.policies, other.policies, "the policies differ");
        for (key, contents) in &self.keys {
            assert_eq!(Some(contents), other.keys.get(key), "{key} differs");
            let (expiry, other) = (self.expiries[key], other.expiries[key]);
            assert!(
                (expiry - other).abs() <= EXPIRY_SLACK,
                "{key} expires at {other}, not {expiry}"
            );
        }
        assert!(
            self.keys.keys().eq(other.keys.keys()),
            "keys appeared: {:?}",
            other.keys.keys()
        );
        assert_eq!(self.digest, other.digest, "the digests differ");
    }
}

fn ask_each<T>(names: &[String], mut ask: impl FnMut(&str) -> T) -> BTreeMap<String, T> {
    names.iter().map(|name| (name.clone(), ask(name))).collect()
}
