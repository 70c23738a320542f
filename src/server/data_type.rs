//! The data type of limiter keys. Its value is a boxed [`Stored`].

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr, slice};

use redis_module::raw;
use redis_rl_core::{Stored, encoding};

use super::context::APPLY;
use super::{Ctx, Held, Name, dispose, guarded, log_warning, policy_storage};
use crate::tables::waiters;

static HANDLE: AtomicPtr<raw::RedisModuleType> = AtomicPtr::new(ptr::null_mut());

#[inline]
pub fn handle() -> *mut raw::RedisModuleType {
    HANDLE.load(Ordering::Relaxed)
}

pub fn register(ctx: Ctx<'_>) -> Result<(), String> {
    let mut methods = raw::RedisModuleTypeMethods {
        version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
        rdb_load: Some(rdb_load),
        rdb_save: Some(rdb_save),
        aof_rewrite: Some(aof_rewrite),
        mem_usage: Some(mem_usage),
        digest: Some(digest),
        free: Some(free),
        aux_load: Some(policy_storage::aux_load),
        aux_save: Some(policy_storage::aux_save),
        aux_save_triggers: raw::REDISMODULE_AUX_BEFORE_RDB as c_int,
        free_effort: Some(free_effort),
        unlink: None,
        copy: Some(copy),
        defrag: Some(defrag),
        mem_usage2: None,
        free_effort2: None,
        unlink2: Some(unlink),
        copy2: None,
        aux_save2: Some(policy_storage::aux_save_if_any),
    };
    // SAFETY: called during the load; the server copies the methods.
    let handle = unsafe {
        api!(RedisModule_CreateDataType)(
            ctx.raw,
            c"redis-rl0".as_ptr(),
            encoding::VERSION.into(),
            &mut methods,
        )
    };
    HANDLE.store(handle, Ordering::Relaxed);
    if handle.is_null() {
        Err("the data type's name is taken".into())
    } else {
        Ok(())
    }
}

/// # Safety
/// `value` must be a value of this type that outlives `'v`, as every callback's is.
unsafe fn stored<'v>(value: *const c_void) -> &'v Stored {
    // SAFETY: the caller's promise.
    unsafe { &*value.cast() }
}

fn into_value(stored: Option<Stored>) -> *mut c_void {
    stored.map_or(ptr::null_mut(), |stored| {
        Box::into_raw(Box::new(stored)).cast()
    })
}

/// Reads one string from an RDB or a `RESTORE` payload, and passes it to `decode`.
///
/// # Safety
/// `io` must be the one that a load callback was given.
pub(super) unsafe fn load<T>(
    io: *mut raw::RedisModuleIO,
    decode: impl FnOnce(&[u8]) -> Result<T, encoding::Damaged>,
) -> Option<T> {
    let mut length = 0;
    // SAFETY: the module handles I/O errors, so a short read gives null. Otherwise the buffer is
    // ours, `length` bytes long, and freed once.
    unsafe {
        let buffer = api!(RedisModule_LoadStringBuffer)(io, &mut length);
        if buffer.is_null() {
            return None;
        }
        let bytes = slice::from_raw_parts(buffer.cast(), length);
        let decoded = guarded(|| decode(bytes).map_err(log_warning).ok());
        api!(RedisModule_Free)(buffer.cast());
        decoded.flatten()
    }
}

/// # Safety
/// `io` must be the one that a save callback was given.
pub(super) unsafe fn save(io: *mut raw::RedisModuleIO, bytes: &[u8]) {
    // SAFETY: the caller's promise; the bytes are copied.
    unsafe { api!(RedisModule_SaveStringBuffer)(io, bytes.as_ptr().cast(), bytes.len()) };
}

// The payload has its own version, so the server's copy of the number is not needed.
unsafe extern "C" fn rdb_load(io: *mut raw::RedisModuleIO, _version: c_int) -> *mut c_void {
    // SAFETY: this is a load callback.
    into_value(unsafe { load(io, |bytes| encoding::decode_state(bytes).map(Stored::from)) })
}

unsafe extern "C" fn rdb_save(io: *mut raw::RedisModuleIO, value: *mut c_void) {
    // SAFETY: this is a save callback, with a value of this type.
    guarded(|| unsafe { save(io, &encoding::encode_state(&stored(value).state())) });
}

unsafe extern "C" fn aof_rewrite(
    io: *mut raw::RedisModuleIO,
    key: *mut raw::RedisModuleString,
    value: *mut c_void,
) {
    // SAFETY: this is a rewrite callback, with a key's name and a value of this type. The format
    // takes a buffer, its length and a string.
    guarded(|| unsafe {
        if policy_storage::is_carrier(Name::new(key)) {
            return policy_storage::emit(io);
        }
        let payload = encoding::encode_whole(&stored(value).state());
        api!(RedisModule_EmitAOF)(
            io,
            APPLY.as_ptr(),
            c"bs".as_ptr(),
            payload.as_ptr(),
            payload.len(),
            key,
        );
    });
}

unsafe extern "C" fn mem_usage(value: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type.
    guarded(|| unsafe { stored(value) }.size()).unwrap_or(0)
}

unsafe extern "C" fn digest(digest: *mut raw::RedisModuleDigest, value: *mut c_void) {
    // SAFETY: the server passes its digest and a value of this type; the bytes are only read.
    guarded(|| unsafe {
        let bytes = encoding::encode_state(&stored(value).state());
        api!(RedisModule_DigestAddStringBuffer)(digest, bytes.as_ptr().cast(), bytes.len());
        api!(RedisModule_DigestEndSequence)(digest);
    });
}

/// May run on any thread.
unsafe extern "C" fn free(value: *mut c_void) {
    if value.is_null() {
        return;
    }
    // SAFETY: the server gives back a box that it was given, once.
    let value = unsafe { Box::from_raw(value.cast::<Stored>()) };
    guarded(|| {
        let allocations = value.allocations();
        dispose(value, allocations);
    });
}

unsafe extern "C" fn free_effort(_key: *mut raw::RedisModuleString, value: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type.
    guarded(|| unsafe { stored(value) }.allocations()).unwrap_or(1)
}

/// The key is being deleted, renamed, moved or overwritten, which frees its slots for waiters.
unsafe extern "C" fn unlink(place: *mut raw::RedisModuleKeyOptCtx, _value: *const c_void) {
    // SAFETY: the server unlinks with its lock held, and the name lives through the callback.
    guarded(|| unsafe {
        let ctx = Ctx::detached(Held::assume());
        if waiters::any(ctx.held) {
            let name = Name::new(api!(RedisModule_GetKeyNameFromOptCtx)(place));
            waiters::wake(
                ctx,
                api!(RedisModule_GetDbIdFromOptCtx)(place),
                name.bytes(),
            );
        }
    });
}

unsafe extern "C" fn copy(
    _from: *mut raw::RedisModuleString,
    _to: *mut raw::RedisModuleString,
    value: *const c_void,
) -> *mut c_void {
    // SAFETY: the server passes a value of this type.
    into_value(guarded(|| unsafe { stored(value) }.clone()))
}

/// Moves the value and the one block behind it, which is all that most keys have.
unsafe extern "C" fn defrag(
    ctx: *mut raw::RedisModuleDefragCtx,
    _key: *mut raw::RedisModuleString,
    value: *mut *mut c_void,
) -> c_int {
    // SAFETY: each block came from the server's allocator through a `Box`, and nothing else points
    // to it. The server either leaves it, or copies it and frees the old one; so each box is taken
    // apart first and rebuilt, without being dropped, from wherever its block now is.
    unsafe {
        let moved = |block: *mut c_void| match api!(RedisModule_DefragAlloc)(ctx, block) {
            new if new.is_null() => block,
            new => new,
        };
        *value = moved(*value);
        match &mut *(*value).cast::<Stored>() {
            Stored::Bundle(_, bytes) | Stored::Packed(bytes) if !bytes.is_empty() => {
                let old = Box::into_raw(mem::take(bytes));
                *bytes = Box::from_raw(ptr::slice_from_raw_parts_mut(
                    moved(old.cast()).cast(),
                    old.len(),
                ));
            }
            Stored::Slide(_, log) => rebox(log, moved),
            Stored::Whole(state) => rebox(state, moved),
            _ => {}
        }
    }
    0
}

/// # Safety
/// `moved` must give back the block, or a copy of it from the same allocator, and must not panic.
unsafe fn rebox<T>(place: &mut Box<T>, moved: impl Fn(*mut c_void) -> *mut c_void) {
    // SAFETY: the box that is read out is overwritten without being dropped.
    unsafe {
        let old = Box::into_raw(ptr::read(place));
        ptr::write(place, Box::from_raw(moved(old.cast()).cast()));
    }
}
