//! Counters for `INFO rl`, and the keys denied most for `RL.TOP`.

use std::cell::{Cell, LazyCell, RefCell};
use std::time::{Duration, Instant};

use redis_rl_core::{Algorithm, Top};

use crate::server::{Held, Local};

/// `RL.TOP` covers the running span of this length and the one before it.
const GENERATION: Duration = Duration::from_secs(60);

struct Stats {
    /// For each algorithm: denied, allowed.
    decisions: [[Cell<u64>; 2]; Algorithm::ALL.len()],
    errors: Cell<u64>,
    top: LazyCell<RefCell<Top>>,
    generation_began: Cell<Option<Instant>>,
}

static STATS: Local<Stats> = Local::new(Stats {
    decisions: [const { [const { Cell::new(0) }; 2] }; Algorithm::ALL.len()],
    errors: Cell::new(0),
    top: LazyCell::new(RefCell::default),
    generation_began: Cell::new(None),
});

#[inline]
fn counter(held: Held, algorithm: Algorithm, allowed: bool) -> &'static Cell<u64> {
    &STATS.get(held).decisions[algorithm as usize][usize::from(allowed)]
}

#[inline]
pub fn count_decision(held: Held, algorithm: Algorithm, allowed: bool) {
    counter(held, algorithm, allowed).update(|count| count + 1);
}

/// Counts the answer to one rule for one key.
#[inline]
pub fn count_answer(held: Held, key: &[u8], algorithm: Algorithm, allowed: bool) {
    count_decision(held, algorithm, allowed);
    if !allowed {
        count_denied_key(held, key);
    }
}

pub fn decisions(held: Held, algorithm: Algorithm, allowed: bool) -> u64 {
    counter(held, algorithm, allowed).get()
}

pub fn count_error(held: Held) {
    STATS.get(held).errors.update(|count| count + 1);
}

pub fn errors(held: Held) -> u64 {
    STATS.get(held).errors.get()
}

pub fn top(held: Held) -> &'static RefCell<Top> {
    &STATS.get(held).top
}

#[inline(never)]
pub fn count_denied_key(held: Held, key: &[u8]) {
    top(held).borrow_mut().count(key);
}

/// Called several times a second, so that no decision has to look at this clock.
pub fn age(held: Held) {
    let began = &STATS.get(held).generation_began;
    if began
        .get()
        .is_none_or(|began| began.elapsed() >= GENERATION)
    {
        began.set(Some(Instant::now()));
        top(held).borrow_mut().rotate();
    }
}
