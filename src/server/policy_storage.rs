//! How policies get into RDB files and AOF rewrites.
//!
//! An RDB, and an AOF's RDB preamble, hold them as auxiliary data. A rewrite without the preamble
//! asks modules only about keys. So the process that rewrites adds a carrier key to its own copy of
//! the data, and when it is asked about that key, writes the policies' commands. They are then in
//! the base file itself, even if writes are paused or the AOF is off. The server's own data never
//! has the key.

use std::ffi::c_int;

use redis_module::raw;
use redis_rl_core::{State, encoding};

use super::context::with_string;
use super::data_type::{load, save};
use super::{Access, Ctx, ERR, Held, Key, Name, OK, guarded};
use crate::tables::policies;

/// The carrier's name, in a process that has added one. It is random, so it replaces no user's key.
static CARRIER: std::sync::OnceLock<[u8; 32]> = std::sync::OnceLock::new();

fn with_carrier(held: Held, work: impl FnOnce(&mut Key<'_>)) {
    if let Some(name) = CARRIER.get() {
        with_string(name, |name| {
            work(&mut Key::open(Ctx::detached(held), name, Access::Write))
        });
    }
}

pub fn add_carrier(ctx: Ctx<'_>) {
    if ctx.flags() & raw::REDISMODULE_CTX_FLAGS_IS_CHILD == 0 || policies::count(ctx.held) == 0 {
        return;
    }
    let mut name = [0; 32];
    // SAFETY: the server fills exactly the buffer that it is given.
    unsafe { api!(RedisModule_GetRandomBytes)(name.as_mut_ptr(), name.len()) };
    CARRIER.get_or_init(|| name);
    with_carrier(ctx.held, |key| key.set_value(State::default().into()));
}

pub fn is_carrier(key: Name<'_>) -> bool {
    CARRIER.get().is_some_and(|name| name == key.bytes())
}

/// # Safety
/// `io` must be the one that a rewrite callback was given.
pub unsafe fn emit(io: *mut raw::RedisModuleIO) {
    // SAFETY: only the rewriting process gets here, and it has one thread.
    let held = unsafe { Held::assume() };
    for (name, policy) in policies::table(held).iter() {
        let rules = policy.to_string();
        for (verb, text) in [(c"SET", rules.as_str()), (c"MODE", policy.mode.name())] {
            // SAFETY: the format takes a C string and two buffers, each with its length.
            unsafe {
                api!(RedisModule_EmitAOF)(
                    io,
                    c"RL.POLICY".as_ptr(),
                    c"cbb".as_ptr(),
                    verb.as_ptr(),
                    name.as_ptr(),
                    name.len(),
                    text.as_ptr(),
                    text.len(),
                );
            }
        }
    }
}

pub unsafe extern "C" fn aux_save(io: *mut raw::RedisModuleIO, _when: c_int) {
    // SAFETY: this is a save callback: on the main thread, or in a child that has one thread.
    guarded(|| unsafe {
        let held = Held::assume();
        // This rewrite has a preamble, which would save the carrier as a key.
        with_carrier(held, |key| key.delete());
        save(io, &encoding::encode_policies(policies::table(held).iter()));
    });
}

/// Redis 7.2 and later call this one. If it writes nothing, the file needs no module to load.
pub unsafe extern "C" fn aux_save_if_any(io: *mut raw::RedisModuleIO, when: c_int) {
    // SAFETY: as for `aux_save`.
    guarded(|| unsafe {
        if policies::count(Held::assume()) > 0 {
            aux_save(io, when);
        }
    });
}

pub unsafe extern "C" fn aux_load(
    io: *mut raw::RedisModuleIO,
    _version: c_int,
    _when: c_int,
) -> c_int {
    // SAFETY: this is a load callback, on the main thread.
    let loaded = unsafe {
        let held = Held::assume();
        load(io, |bytes| {
            encoding::decode_policies(bytes).map(|loaded| policies::restore(held, loaded))
        })
    };
    if loaded.is_some() { OK } else { ERR }
}
