//! The options that the module declares to the server.

use std::cell::Cell;

use redis_module::raw;

use super::{Ctx, Local};

/// Valkey's `CLUSTER MIGRATESLOTS` refuses to run unless every module sets this option.
const HANDLE_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;

/// The server takes all options in one call, so these go with every change of one.
static STANDING: Local<Cell<u32>> = Local::new(Cell::new(0));

pub fn declare(ctx: Ctx<'_>) {
    // SAFETY: the function takes no arguments, and is called only if the server has it.
    let known = unsafe { raw::RedisModule_GetModuleOptionsAll.map_or(0, |all| all()) };
    STANDING.get(ctx.held).set(
        raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
            | known.cast_unsigned() & HANDLE_ATOMIC_SLOT_MIGRATION,
    );
    signal_on_close(ctx, false);
}

/// Whether closing a key that is open to write tells `WATCH` and client tracking.
#[inline(always)]
pub fn signal_on_close(ctx: Ctx<'_>, signal: bool) {
    let quiet = if signal {
        0
    } else {
        raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
    };
    let options = STANDING.get(ctx.held).get() | quiet;
    // SAFETY: the context is valid.
    unsafe { api!(RedisModule_SetModuleOptions)(ctx.raw, options.cast_signed()) };
}
