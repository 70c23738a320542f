//! The files under examples/, each run by its real program with only the ports changed.
//!
//! `make test-examples` installs those programs and runs these tests.

mod gateways;
mod languages;
