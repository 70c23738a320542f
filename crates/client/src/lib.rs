//! A client for redis-rl that spares the network and keeps limiting when Redis is gone.
//!
//! ```no_run
//! use redis_rl_client::{Client, Mode};
//!
//! # async fn example() -> Result<(), redis_rl_client::Error> {
//! let client = Client::builder("redis://127.0.0.1:6379").instances(4).build()?;
//! let limiter = client.limiter("TOKEN 100 1s".parse()?).mode(Mode::Prefetch).build();
//!
//! if limiter.check("user:42").await?.allowed() {
//!     // Do the work.
//! }
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | choose where calls are decided | [`Mode`] |
//! | choose what happens while Redis is away | [`Outage`] |
//! | charge a cost, or wait for room | [`Charge`] |
//! | charge several limits, all or none | [`Client::check_all`] |
//! | correct a charge afterwards | [`Client::estimate`] |
//! | limit concurrency | [`Charge::lease`] |
//! | change policies | [`Client::policies`] |
//! | answer HTTP requests | `RateLimitLayer`, [`Outcome::write_headers`] |
//!
//! The feature `tower` (on by default) gives the layer, and `tls` gives `rediss://` URLs.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod booking;
mod call;
mod client;
mod engine;
mod error;
mod estimate;
mod headers;
mod id;
mod jobs;
mod keeper;
#[cfg(feature = "tower")]
mod layer;
mod lease;
mod limit;
mod limiter;
mod link;
mod local;
mod outage;
mod outcome;
mod policies;
mod rules;
mod settings;

pub use client::{Client, ClientBuilder};
pub use error::Error;
pub use estimate::Estimate;
#[cfg(feature = "tower")]
pub use layer::{RateLimit, RateLimitLayer};
pub use lease::Lease;
pub use limit::Limit;
pub use limiter::{Charge, Limiter, LimiterBuilder};
pub use link::check_url;
pub use outcome::{Outcome, Rows};
pub use policies::Policies;
pub use redis_rl_core::{BadInput, Decision, Millis, Policy, PolicyMode, Reason, Row, Rule};
pub use redis_rl_core::{Units, Wait};
pub use settings::{Mode, Outage};

/// The manual's examples compile.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/client.md")]
struct Manual;
