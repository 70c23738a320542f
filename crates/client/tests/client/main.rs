//! The client against real servers on loopback.

mod cluster;
mod common;
mod errors;
mod estimates;
mod exact;
mod examples;
#[cfg(feature = "tower")]
mod http;
mod leases;
mod lost_replies;
mod outages;
mod prefetch;
mod relay;
mod report;
mod sentinel;
mod together;
