//! The rules, algorithms and stored encoding of redis-rl, with no server and no clock.
//!
//! A decision is a pure function of usage, rule, request and time. Deciding reads a [`State`] and
//! yields a [`Decision`] and perhaps a [`Change`]; committing applies the change.
//!
//! ```
//! use redis_rl_core::{Request, Rule, State, Time, When};
//!
//! let rule: Rule = "TOKEN 2 1s CAPACITY 5".parse()?;
//! let request = Request::new(When::At(Time::from_millis(0)));
//! let mut state = State::default();
//!
//! let (decision, change) = state.decide(&rule, &request)?;
//! if let Some(change) = change {
//!     state.apply(&change)?;
//! }
//! assert_eq!(decision.to_integers(), [1, 5, 4, 0, 500, 1]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod account;
mod algorithm;
mod calendar;
mod change;
mod clock;
mod decision;
mod digest;
pub mod encoding;
mod error;
pub mod grammar;
mod meter;
mod modes;
mod policy;
mod receipt;
mod request;
mod rule;
mod several;
mod signature;
mod state;
mod stored;
mod summary;
mod time;
mod top;

pub use calendar::load_zones;
pub use change::Change;
pub use clock::When;
pub use decision::{Decision, Reason, Row, Verdict, Wait};
pub use error::{BadInput, Unfit};
pub use policy::{Policy, PolicyMode, PolicyRule};
pub use request::{Mode, Request};
pub use rule::{Algorithm, Period, Rule};
pub use several::{Limit, Ruling, Tally, Target, decide_all};
pub use state::{Discarded, State};
pub use stored::{Charge, Committed, Open, Stored};
pub use summary::{AccountSummary, Holdings, LeaseSummary, MeterSummary, Summary};
pub use time::{Millis, Span, Time};
pub use top::Top;

/// An amount of whatever a rule limits: requests, tokens, bytes, slots.
pub type Units = u64;

/// The largest limit, capacity or cost.
pub const MAX_UNITS: Units = 1_000_000_000_000_000;
/// Forced charges pile up to here and no further.
const MAX_USAGE: Units = 1 << 62;
/// The longest id or policy name, in bytes.
pub const MAX_NAME: usize = 256;
/// The most rules in a call or a policy, and the most policies live in one key.
pub const MAX_RULES: usize = 32;
/// The most keys in one `RL.EACH`.
pub const MAX_KEYS: usize = 10_000;
/// The most policies in a server.
pub const MAX_POLICIES: usize = 100_000;
/// The most receipts that a rule's usage keeps.
pub const MAX_RECEIPTS: usize = 100_000;
