//! Errors, each with the code that clients tell it by.

use redis_rl_core::encoding::Damaged;
use redis_rl_core::{Algorithm, BadInput, Unfit};

use crate::server::{Access, Ctx, Key, Name};
use crate::tables::stats;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("ERR {0}")]
    Input(#[from] BadInput),
    #[error("{code} {0}", code = if *.0 == Unfit::WrongType { "WRONGTYPE" } else { "ERR" })]
    Unfit(#[from] Unfit),
    #[error("WRONGTYPE {0}")]
    WrongType(BadInput),
    #[error("ERR {0}")]
    Damaged(#[from] Damaged),
    #[error("NOPOLICY {0}")]
    NoPolicy(BadInput),
    #[error(
        "OOM command not allowed when used memory > 'maxmemory': it needs a new key, receipt or lease"
    )]
    OutOfMemory,
}

impl Error {
    #[cold]
    pub fn no_policy(name: &[u8]) -> Self {
        let complaint = "is not defined on this server; RL.POLICY LIST shows those that are, and \
                         RL.POLICY SET defines one. In a call the key comes before the policy";
        Self::NoPolicy(BadInput::about("policy", name, complaint))
    }

    /// Names the key behind a `WRONGTYPE`, and what it holds. Each key comes with the algorithm
    /// that the call wanted of it, or with none for a policy. They must all be closed.
    #[cold]
    pub fn naming<'c>(
        self,
        ctx: Ctx<'c>,
        keys: impl IntoIterator<Item = (Name<'c>, Option<Algorithm>)>,
    ) -> Self {
        let Self::Unfit(Unfit::WrongType) = self else {
            return self;
        };
        let misfit = |(name, wanted)| {
            let held = match Key::open(ctx, name, Access::Read).value() {
                Ok(stored) => match stored?.state().algorithm() {
                    held if held == wanted => return None,
                    Some(algorithm) => format!("the usage of a {} rule", algorithm.keyword()),
                    None => "the usage of policies".into(),
                },
                Err(_) => "a value that is not a limiter's".into(),
            };
            let complaint = format_args!("holds {held}; use another key, or DEL this one");
            Some(BadInput::about("key", name.bytes(), complaint))
        };
        keys.into_iter()
            .find_map(misfit)
            .map_or(self, Self::WrongType)
    }

    #[cold]
    pub fn reply(self, ctx: Ctx<'_>) {
        stats::count_error(ctx.held);
        ctx.reply_error(self);
    }
}
