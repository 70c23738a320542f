//! Errors, each with the code that clients tell it by.

use redis_rl_core::encoding::Damaged;
use redis_rl_core::{BadInput, Unfit};

use crate::server::Ctx;
use crate::tables::stats;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("ERR {0}")]
    Input(#[from] BadInput),
    #[error("{code} {0}", code = if *.0 == Unfit::WrongType { "WRONGTYPE" } else { "ERR" })]
    Unfit(#[from] Unfit),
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
                         RL.POLICY SET defines one";
        Self::NoPolicy(BadInput::about("policy", name, complaint))
    }

    #[cold]
    pub fn reply(self, ctx: Ctx<'_>) {
        stats::count_error(ctx.held);
        ctx.reply_error(self);
    }
}
