//! The gate as a gateway and an operator meet it: the real program, over HTTP, on real servers.

mod answers;
mod configuration;
mod examples;
mod keys;
mod lifecycle;
mod matching;
mod outage;
mod support;
mod tls;
