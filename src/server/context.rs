//! The server's context for one callback, and its strings.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, ptr, slice};

use redis_module::raw;
use redis_rl_core::Time;

use super::Held;

/// The internal command that carries changes to replicas and the AOF.
pub(super) const APPLY: &CStr = c"RL.APPLY";

/// A context of the module's own, for callbacks that are given none.
pub(super) static DETACHED: AtomicPtr<raw::RedisModuleCtx> = AtomicPtr::new(ptr::null_mut());

/// A database's number.
pub type Db = c_int;

#[derive(Clone, Copy)]
pub struct Ctx<'c> {
    pub(super) raw: *mut raw::RedisModuleCtx,
    pub held: Held,
    callback: PhantomData<&'c ()>,
}

/// A string of the server's that lives for `'c`: an argument, or a key's name.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Name<'c>(
    pub(super) *mut raw::RedisModuleString,
    PhantomData<&'c [u8]>,
);

impl<'c> Name<'c> {
    /// # Safety
    /// The string must stay alive and unchanged for `'c`.
    pub(super) unsafe fn new(string: *const raw::RedisModuleString) -> Self {
        Self(string.cast_mut(), PhantomData)
    }

    #[inline]
    pub fn bytes(self) -> &'c [u8] {
        let mut length = 0;
        // SAFETY: the string lives for 'c, and the server gives its buffer and that buffer's length.
        unsafe {
            let start = api!(RedisModule_StringPtrLen)(self.0, &mut length);
            slice::from_raw_parts(start.cast(), length)
        }
    }
}

impl<'c> Ctx<'c> {
    /// # Safety
    /// `raw` must stay valid for `'c`, and the server's lock held.
    #[inline]
    pub(super) unsafe fn new(raw: *mut raw::RedisModuleCtx) -> Self {
        // SAFETY: the caller holds the lock.
        let held = unsafe { Held::assume() };
        Self {
            raw,
            held,
            callback: PhantomData,
        }
    }

    pub(super) fn detached(_: Held) -> Self {
        // SAFETY: it is made before any callback is registered and never freed; the lock is held.
        unsafe { Self::new(DETACHED.load(Ordering::Relaxed)) }
    }

    pub(super) fn flags(self) -> u32 {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetContextFlags)(self.raw) }.cast_unsigned()
    }

    /// The wall clock. The server's cached time is too coarse for a fast, shallow bucket.
    #[inline]
    pub fn now(self) -> Time {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the call only fills in `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &mut time) };
        let seconds = u64::try_from(time.tv_sec).unwrap_or(0);
        Time::from_micros(seconds * 1_000_000 + u64::from(time.tv_nsec as u32 / 1000))
    }

    /// Whether the server is over `maxmemory` and will not evict.
    pub fn out_of_memory(self) -> bool {
        let excuses = raw::REDISMODULE_CTX_FLAGS_EVICT
            | raw::REDISMODULE_CTX_FLAGS_LOADING
            | raw::REDISMODULE_CTX_FLAGS_REPLICATED;
        let flags = self.flags();
        flags & raw::REDISMODULE_CTX_FLAGS_OOM != 0 && flags & excuses == 0
    }

    /// Whether the server evicts keys at `maxmemory`. Limiter keys have a TTL, so any policy may take them.
    pub fn evicts(self) -> bool {
        self.flags() & raw::REDISMODULE_CTX_FLAGS_EVICT != 0
    }

    /// False inside `MULTI`, a script or another module's call.
    pub fn may_block(self) -> bool {
        let forbidding = raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING
            | raw::REDISMODULE_CTX_FLAGS_MULTI
            | raw::REDISMODULE_CTX_FLAGS_LUA;
        self.flags() & forbidding == 0
    }

    /// Whether a timer may write to `key`. The server checks this for commands but not for timers,
    /// and a write while writes are paused trips one of its assertions.
    pub fn may_write(self, key: Name<'_>) -> bool {
        let flags = self.flags();
        // SAFETY: takes no arguments.
        let paused = unsafe { api!(RedisModule_AvoidReplicaTraffic)() } != 0;
        !paused
            && flags & raw::REDISMODULE_CTX_FLAGS_READONLY == 0
            && (flags & raw::REDISMODULE_CTX_FLAGS_CLUSTER == 0 || self.serves(key))
    }

    /// Whether a command for `key` would run on this Cluster node, and not be redirected.
    fn serves(self, key: Name<'_>) -> bool {
        // SAFETY: the format takes the one string that follows it, and a reply is freed once.
        unsafe {
            let reply = api!(RedisModule_Call)(self.raw, c"EXISTS".as_ptr(), c"s".as_ptr(), key.0);
            if reply.is_null() {
                // A server that has renamed the command cannot be asked.
                return io::Error::last_os_error().kind() == io::ErrorKind::NotFound;
            }
            api!(RedisModule_FreeCallReply)(reply);
        }
        true
    }

    pub fn db(self) -> Db {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetSelectedDb)(self.raw) }
    }

    /// Runs `work` with `bytes` as a key's name in `db`. Not for a client's context, whose
    /// database it would change.
    pub fn with_name<T>(self, db: Db, bytes: &[u8], work: impl FnOnce(Name<'_>) -> T) -> T {
        // SAFETY: the context is valid, and a database that does not exist is refused.
        unsafe { api!(RedisModule_SelectDb)(self.raw, db) };
        with_string(bytes, work)
    }

    /// Sends changes to replicas and the AOF, and marks the data as needing a save.
    #[inline]
    pub fn replicate_changes(self, payload: &[u8], keys: &[Name<'_>]) {
        let replicate = |format: &CStr, keys: *const Name<'_>, count: usize| {
            // SAFETY: "b" takes a buffer and its length; then "s" takes a string, or "v" an array
            // of strings (`Name` is transparent) and its length. A spare argument is not read.
            unsafe {
                let (start, length) = (payload.as_ptr(), payload.len());
                api!(RedisModule_Replicate)(
                    self.raw,
                    APPLY.as_ptr(),
                    format.as_ptr(),
                    start,
                    length,
                    keys,
                    count,
                );
            }
        };
        match keys {
            // An array costs the server a reallocation.
            [key] => replicate(c"bs", key.0.cast(), 0),
            _ => replicate(c"bv", keys.as_ptr(), keys.len()),
        }
    }

    pub fn replicate_delete(self, key: Name<'_>) {
        // SAFETY: the format takes the one string that follows it.
        unsafe { api!(RedisModule_Replicate)(self.raw, c"DEL".as_ptr(), c"s".as_ptr(), key.0) };
    }

    /// Replicates the running command as it was given. Only for those that read no clock.
    pub fn replicate_verbatim(self) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.raw) };
    }
}

/// Runs `work` with a server string that holds `bytes`.
pub(super) fn with_string<T>(bytes: &[u8], work: impl FnOnce(Name<'_>) -> T) -> T {
    // SAFETY: the string is freed only after `work`, which cannot keep it; the server takes its own
    // reference to a string that it keeps.
    unsafe {
        let string = new_string(bytes);
        let result = work(Name::new(string));
        api!(RedisModule_FreeString)(ptr::null_mut(), string);
        result
    }
}

pub(super) fn new_string(bytes: &[u8]) -> *mut raw::RedisModuleString {
    // SAFETY: the bytes are copied, and a string may be made without a context.
    unsafe { api!(RedisModule_CreateString)(ptr::null_mut(), bytes.as_ptr().cast(), bytes.len()) }
}
