//! The load entry.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use redis_module::raw;

use super::context::DETACHED;
use super::{Ctx, ERR, OK, config, data_type, events, guarded, log_warning, options};

/// 7.0.5, the first whose `SetAbsExpire` works. Anything newer is detected by its function, never
/// by a version: Valkey reports 7.2.4.
const OLDEST_SERVER: c_int = 0x07_00_05;

/// As `MODULE LIST` shows it: 1.2.3 is 10203.
fn version() -> c_int {
    let parts = env!("CARGO_PKG_VERSION").split(['.', '-']).take(3);
    parts.fold(0, |version, part| version * 100 + part.parse().unwrap_or(0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RedisModule_OnLoad(
    ctx: *mut raw::RedisModuleCtx,
    _argv: *mut *mut raw::RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the server passes a context, on its main thread. Nothing may allocate before `Init`
    // has found the server's allocator.
    let ctx = unsafe {
        let api_version = raw::REDISMODULE_APIVER_1 as c_int;
        if raw::Export_RedisModule_Init(ctx, c"rl".as_ptr(), version(), api_version) != OK {
            return ERR;
        }
        Ctx::new(ctx)
    };
    let loaded = guarded(|| load(ctx, argc).map_err(log_warning));
    if loaded == Some(Ok(())) { OK } else { ERR }
}

fn load(ctx: Ctx<'_>, arguments: c_int) -> Result<(), String> {
    // SAFETY: the function takes no arguments, and is called only if the server has it.
    let server = unsafe { raw::RedisModule_GetServerVersion.map(|version| version()) };
    if server < Some(OLDEST_SERVER) {
        return Err(
            "this server is too old: the module needs Redis 7.0.5 or later, or Valkey".into(),
        );
    }
    if arguments > 0 {
        return Err(
            "loadmodule takes no arguments; settings are lines of their own, as in \
                    rl.receipt-ttl 10m"
                .into(),
        );
    }
    std::panic::set_hook(Box::new(|panic| log_warning(panic)));
    options::declare(ctx);

    // A bad setting fails the load, so it comes before anything that the server cannot take back.
    config::register(ctx)?;
    super::command::register(ctx, crate::COMMANDS)?;
    // After the likely refusals, because nothing would free this memory.
    redis_rl_core::load_zones();
    // SAFETY: called during the load.
    DETACHED.store(
        unsafe { api!(RedisModule_GetDetachedThreadSafeContext)(ctx.raw) },
        Ordering::Relaxed,
    );
    data_type::register(ctx)?;
    events::subscribe(ctx)
}
