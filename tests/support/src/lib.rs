//! Real servers on loopback, for tests. Whatever goes wrong here panics, which fails the test.
//!
//! ```no_run
//! let server = Server::builder().config("appendonly yes").start();
//! server.client().check("RL.TOKEN a 2 1s AT 0", "1 2 1 0 500 1");
//! ```
//!
//! `RL_SERVER` names the server program (default `redis-server`). `RL_MODULE` names a built
//! module; without it the release build is brought up to date and used.

mod builder;
mod calls;
mod client;
mod cluster;
mod load;
mod meter;
mod module;
mod poll;
mod port;
mod router;
mod sentinel;
mod server;

pub use builder::Builder;
pub use calls::{KEYED_CALLS_POLICY, creates_no_key, keyed_calls};
pub use client::{Client, flatten, reply_matches};
pub use cluster::Cluster;
pub use load::Load;
pub use meter::Meter;
pub use module::{module_path, workspace_root};
pub use poll::{PATIENCE, wait_for, wait_until};
pub use port::Port;
pub use router::Router;
pub use sentinel::Sentinel;
pub use server::Server;
