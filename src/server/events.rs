//! The server's events, and the module's section of `INFO`.

use std::ffi::{c_int, c_void};

use redis_module::raw;

use super::{Ctx, Held, OK, audience, c_text, guarded, policy_storage};
use crate::tables::{policies, stats, waiters};

pub fn subscribe(ctx: Ctx<'_>) -> Result<(), String> {
    let events = [
        raw::REDISMODULE_EVENT_FLUSHDB,
        raw::REDISMODULE_EVENT_SWAPDB,
        raw::REDISMODULE_EVENT_CRON_LOOP,
    ];
    // SAFETY: called during the load, with callbacks of the right types.
    let accepted = unsafe {
        events.into_iter().chain(audience::EVENTS).all(|id| {
            let event = raw::RedisModuleEvent { id, dataver: 1 };
            api!(RedisModule_SubscribeToServerEvent)(ctx.raw, event, Some(on_event)) == OK
        }) && api!(RedisModule_RegisterInfoFunc)(ctx.raw, Some(info)) == OK
    };
    if accepted {
        Ok(())
    } else {
        Err("the server refused a subscription to its events".into())
    }
}

unsafe extern "C" fn on_event(
    ctx: *mut raw::RedisModuleCtx,
    event: raw::RedisModuleEvent,
    subevent: u64,
    _data: *mut c_void,
) {
    // SAFETY: events come with a context, on the main thread or in a child that has one thread.
    let ctx = unsafe { Ctx::new(ctx) };
    if audience::EVENTS.contains(&event.id) {
        audience::assume_readers(ctx.held);
    }
    guarded(|| match (event.id, subevent) {
        (raw::REDISMODULE_EVENT_CRON_LOOP, _) => {
            audience::look(ctx);
            stats::age(ctx.held);
            waiters::check_timer(ctx);
        }
        (raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_SUBEVENT_LOADING_ENDED) => {
            policies::end_load(ctx.held, true);
            waiters::wake_all(ctx);
        }
        (raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_SUBEVENT_LOADING_FAILED) => {
            policies::end_load(ctx.held, false);
        }
        (
            raw::REDISMODULE_EVENT_LOADING,
            raw::REDISMODULE_SUBEVENT_LOADING_RDB_START
            | raw::REDISMODULE_SUBEVENT_LOADING_AOF_START
            | raw::REDISMODULE_SUBEVENT_LOADING_REPL_START,
        ) => policies::begin_load(ctx.held),
        (raw::REDISMODULE_EVENT_PERSISTENCE, raw::REDISMODULE_SUBEVENT_PERSISTENCE_AOF_START) => {
            policy_storage::add_carrier(ctx);
        }
        (raw::REDISMODULE_EVENT_FLUSHDB | raw::REDISMODULE_EVENT_SWAPDB, _) => {
            waiters::wake_all(ctx)
        }
        _ => {}
    });
}

unsafe extern "C" fn info(info: *mut raw::RedisModuleInfoCtx, for_crash_report: c_int) {
    // A crash may come from any thread, at any point of a change to the tables.
    if for_crash_report != 0 {
        return;
    }
    // SAFETY: `INFO` runs with the lock held. The server copies each name.
    guarded(|| unsafe {
        if api!(RedisModule_InfoAddSection)(info, c"".as_ptr()) == OK {
            for (name, value) in
                crate::commands::inspect::info_fields(Ctx::detached(Held::assume()))
            {
                api!(RedisModule_InfoAddFieldULongLong)(info, c_text(name).as_ptr(), value);
            }
        }
    });
}
