//! The choices that a limiter is made with.

use std::fmt;
use std::str::FromStr;

use redis_rl_core::BadInput;

/// Where a limiter decides.
///
/// Whatever the mode, the server decides each call of a `LEAKY` or `LEASE` rule, and of a policy
/// that has one, a `PENALTY`, or a rule with its own `COST`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The server decides each call. Concurrent calls share a connection and are pipelined.
    #[default]
    Exact,
    /// Quota for busy keys is taken in batches and spent locally. All processes together never
    /// admit more than the server granted.
    Prefetch,
    /// Calls are decided locally and reported in the background. Each process may overshoot by
    /// its [`allowance`](crate::LimiterBuilder::allowance).
    Report,
}

/// What a limiter does while Redis is away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Outage {
    /// Carries on from the last known usage, with this process's
    /// [share](crate::ClientBuilder::instances) of the limit.
    #[default]
    Local,
    /// Lets everything pass.
    Allow,
    /// Refuses everything.
    Deny,
}

macro_rules! named {
    ($type:ident, $what:literal, $($variant:ident $name:literal),+) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $name),+
                })
            }
        }

        /// In any letter case.
        impl FromStr for $type {
            type Err = BadInput;

            fn from_str(text: &str) -> Result<Self, BadInput> {
                match &*text.trim().to_ascii_lowercase() {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(BadInput::about(
                        $what,
                        text.as_bytes(),
                        format_args!("is not one of {}", [$($name),+].join(", ")),
                    )),
                }
            }
        }
    };
}

named!(Mode, "mode", Exact "exact", Prefetch "prefetch", Report "report");
named!(Outage, "outage behaviour", Local "local", Allow "allow", Deny "deny");
