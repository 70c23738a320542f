//! Ids for receipts and leases.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::ops::Deref;

/// 128 bits in hex, drawn from the system's randomness, so that no two processes share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id([u8; 32]);

impl Id {
    pub fn random() -> Self {
        let (random, mut text) = (RandomState::new(), [0; 32]);
        let (high, low) = (random.hash_one(0), random.hash_one(1));
        write!(&mut text[..], "{high:016x}{low:016x}").expect("the digits fit");
        Self(text)
    }
}

impl Deref for Id {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
