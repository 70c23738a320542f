//! Blocked clients and timers.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::Duration;

use redis_module::raw;

use super::context::with_string;
use super::{Ctx, ERR, OK, guarded};
use crate::tables::waiters;

/// A client that waits for its reply. The handle is valid until [`Blocked::answer`] or one of the
/// callbacks here, each of which takes it out of the table of waiters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blocked(*mut raw::RedisModuleBlockedClient);

// SAFETY: the handle is used only with the server's lock held.
unsafe impl Send for Blocked {}

/// A name in `key`'s Cluster slot that no key has.
///
/// Only a client that is blocked on a key is redirected when its slot moves. But each signal for
/// that key would call back every waiter, so they block on a neighbour that is never signalled.
fn neighbour(key: &[u8]) -> Vec<u8> {
    const SUFFIX: &[u8] = b"\0rl-waiter";
    let tag = key
        .iter()
        .position(|&byte| byte == b'{')
        .map(|open| &key[open + 1..]);
    if tag.is_some_and(|tag| tag.iter().position(|&byte| byte == b'}') > Some(0)) {
        [key, SUFFIX].concat()
    } else if key.is_empty() || key.contains(&b'}') {
        // No hash tag can spell this one.
        key.to_vec()
    } else {
        [b"{", key, b"}", SUFFIX].concat()
    }
}

impl Blocked {
    /// Blocks the calling client with no timeout: the server's own fire up to 100 ms late.
    pub fn new(ctx: Ctx<'_>, key: &[u8]) -> Self {
        // SAFETY: the context is a command's, and the server keeps its own reference to the name.
        with_string(&neighbour(key), |mut name| unsafe {
            let client = api!(RedisModule_BlockClientOnKeys)(
                ctx.raw,
                Some(signalled),
                Some(unblocked),
                None,
                0,
                &mut name.0,
                1,
                ptr::null_mut(),
            );
            api!(RedisModule_SetDisconnectCallback)(client, Some(gone));
            Self(client)
        })
    }

    /// Lets `reply` write the client's reply, and unblocks it.
    pub fn answer(self, _: Ctx<'_>, reply: impl FnOnce(Ctx<'_>)) {
        // SAFETY: the handle is valid and the lock is held. The context is freed after its last use.
        unsafe {
            let ctx = api!(RedisModule_GetThreadSafeContext)(self.0);
            reply(Ctx::new(ctx));
            api!(RedisModule_FreeThreadSafeContext)(ctx);
            api!(RedisModule_UnblockClient)(self.0, ptr::null_mut());
        }
    }
}

/// Waiters are served by the timer alone, in their order.
unsafe extern "C" fn signalled(
    _: *mut raw::RedisModuleCtx,
    _: *mut *mut raw::RedisModuleString,
    _: c_int,
) -> c_int {
    ERR
}

/// Called for `CLIENT UNBLOCK`, and after [`Blocked::answer`], when there is nothing left to do.
unsafe extern "C" fn unblocked(
    ctx: *mut raw::RedisModuleCtx,
    _: *mut *mut raw::RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the server passes the blocked client's context, with its lock held.
    guarded(|| unsafe {
        let client = Blocked(api!(RedisModule_GetBlockedClientHandle)(ctx));
        crate::commands::lease::interrupt(Ctx::new(ctx), client);
    });
    OK
}

/// The client disconnected, or the server answered it: with a redirection, or on losing its role.
unsafe extern "C" fn gone(
    ctx: *mut raw::RedisModuleCtx,
    client: *mut raw::RedisModuleBlockedClient,
) {
    // SAFETY: the server passes a context, with its lock held.
    guarded(|| waiters::leave(unsafe { Ctx::new(ctx) }, Blocked(client)));
}

/// A pending call of `lease::serve_due`. It must be forgotten, not stopped, once it has fired.
pub struct Timer(raw::RedisModuleTimerID);

impl Timer {
    pub fn start(ctx: Ctx<'_>, after: Duration) -> Self {
        let millis = after.as_micros().div_ceil(1000) as i64;
        // SAFETY: the context is valid, and the callback takes no data.
        Self(unsafe {
            api!(RedisModule_CreateTimer)(ctx.raw, millis, Some(fired), ptr::null_mut())
        })
    }

    pub fn stop(self, ctx: Ctx<'_>) {
        // SAFETY: the context is valid, and the timer is not the one that is running.
        unsafe { api!(RedisModule_StopTimer)(ctx.raw, self.0, ptr::null_mut()) };
    }
}

unsafe extern "C" fn fired(ctx: *mut raw::RedisModuleCtx, _: *mut c_void) {
    // SAFETY: the server passes a context, on its main thread.
    guarded(|| crate::commands::lease::serve_due(unsafe { Ctx::new(ctx) }));
}
