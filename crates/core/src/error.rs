//! What can go wrong before a decision is made.

use std::fmt::Display;

use crate::MAX_RULES;

/// An argument that is missing, misspelt or out of range. The text names it and shows a valid form.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(Box<str>);

impl BadInput {
    #[cold]
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string().into())
    }

    /// A complaint about the `word` that was given for the argument `name`.
    #[cold]
    pub fn about(name: &str, word: &[u8], complaint: impl Display) -> Self {
        Self::new(format_args!("{name} {} {complaint}", Self::quote(word)))
    }

    /// A user's bytes as they may appear in a message: short, printable and on one line.
    pub fn quote(word: &[u8]) -> String {
        let (shown, rest) = word.split_at(word.len().min(64));
        let more = if rest.is_empty() { "" } else { "..." };
        format!("'{}{more}'", shown.escape_ascii())
    }
}

/// A call that is well formed, but does not suit the key or the policy that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("the key holds another algorithm or type; use another key, or DEL this one")]
    WrongType,
    #[error("a LEASE rule needs the call's ID, as in ID job-17")]
    LeaseNeedsId,
    #[error("PARTIAL does not go with a policy in which a rule has its own COST")]
    PartialWithOwnCost,
    #[error("the key already has {MAX_RULES} live policies; use another key for this one")]
    TooManyPolicies,
}
