//! Seeded property tests of the core, through its public API. One binary, to link once.
//!
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try other and more cases than CI does.

mod call;
mod keys;
mod model;
mod script;

mod answers;
mod calendar;
mod clock;
mod extremes;
mod grammar;
mod large;
mod policies;
mod promises;
mod storage;
mod top;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless the environment asks for others.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    }
}
