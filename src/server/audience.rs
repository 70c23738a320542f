//! Whether anything reads the stream of changes: an AOF, a replica, or a backlog kept for one.
//!
//! Handing a change to the server costs a third of a call, even when the server then drops it. So
//! while provably nothing reads the stream, a change is only counted towards the next save.
//!
//! A new reader needs a snapshot first, and reads only what follows it. Every event that can bring
//! a snapshot or a new role therefore ends the silence at once; only a look at the server's whole
//! state begins it again.

use std::cell::Cell;
use std::ffi::CStr;

use redis_module::raw;

use super::{Ctx, Held, Local, OK};

static SILENT: Local<Cell<bool>> = Local::new(Cell::new(false));

/// After any of these there may be a reader.
pub(super) const EVENTS: [u64; 6] = [
    raw::REDISMODULE_EVENT_FORK_CHILD,
    raw::REDISMODULE_EVENT_PERSISTENCE,
    raw::REDISMODULE_EVENT_LOADING,
    raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
    raw::REDISMODULE_EVENT_REPLICA_CHANGE,
    raw::REDISMODULE_EVENT_CONFIG,
];

pub(super) fn assume_readers(held: Held) {
    SILENT.get(held).set(false);
}

/// Called several times a second.
pub(super) fn look(ctx: Ctx<'_>) {
    // In Cluster a slot's migration reads the stream too.
    let busy = raw::REDISMODULE_CTX_FLAGS_AOF
        | raw::REDISMODULE_CTX_FLAGS_SLAVE
        | raw::REDISMODULE_CTX_FLAGS_CLUSTER
        | raw::REDISMODULE_CTX_FLAGS_LOADING
        | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING
        | raw::REDISMODULE_CTX_FLAGS_ACTIVE_CHILD;
    let alone = ctx.flags() & busy == 0
        && all_zero(
            ctx,
            c"replication",
            &[c"repl_backlog_active", c"connected_slaves"],
        );
    SILENT.get(ctx.held).set(alone);
}

/// False also if the section of `INFO` lacks one of the fields.
fn all_zero(ctx: Ctx<'_>, section: &CStr, fields: &[&CStr]) -> bool {
    // SAFETY: the context is valid; the information is read while it lives, and freed once.
    unsafe {
        let info = api!(RedisModule_GetServerInfo)(ctx.raw, section.as_ptr());
        let zero = fields.iter().all(|field| {
            let mut status = OK;
            let value =
                api!(RedisModule_ServerInfoGetFieldSigned)(info, field.as_ptr(), &mut status);
            status == OK && value == 0
        });
        api!(RedisModule_FreeServerInfo)(ctx.raw, info);
        zero
    }
}

impl Ctx<'_> {
    #[inline]
    pub fn has_readers(self) -> bool {
        !SILENT.get(self.held).get()
    }

    /// Marks the data as needing a save. Only in a command, and only while there are no readers:
    /// the server is handed the call itself, and drops it.
    #[inline]
    pub fn count_change(self) {
        self.replicate_verbatim();
    }
}
