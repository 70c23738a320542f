//! An open key.

use std::ffi::c_int;
use std::{ptr, slice};

use redis_module::raw;
use redis_rl_core::{Stored, Time, Unfit};

use super::{Ctx, Name, data_type, options};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// No two may be open for one key at a time: each lends out the value as its own.
pub struct Key<'c> {
    ctx: Ctx<'c>,
    name: Name<'c>,
    /// Null for a missing key that was opened to read, which every function here accepts.
    raw: *mut raw::RedisModuleKey,
    /// Null unless the key holds a limiter's value.
    stored: *mut Stored,
    modified: bool,
}

impl<'c> Key<'c> {
    /// Opening to write tells nobody; [`Key::mark_modified`] does.
    #[inline(always)]
    pub fn open(ctx: Ctx<'c>, name: Name<'c>, access: Access) -> Self {
        let mode = match access {
            Access::Read => raw::REDISMODULE_READ,
            Access::Write => raw::REDISMODULE_READ | raw::REDISMODULE_WRITE,
        };
        // SAFETY: the context and the name outlive the key, and a value of our type is a `Stored`.
        let (raw, stored) = unsafe {
            let raw = api!(RedisModule_OpenKey)(ctx.raw, name.0, mode as c_int);
            if api!(RedisModule_ModuleTypeGetType)(raw) == data_type::handle() {
                (
                    raw,
                    api!(RedisModule_ModuleTypeGetValue)(raw).cast::<Stored>(),
                )
            } else {
                (raw, ptr::null_mut())
            }
        };
        Self {
            ctx,
            name,
            raw,
            stored,
            modified: false,
        }
    }

    pub fn name(&self) -> Name<'c> {
        self.name
    }

    /// The number is compared raw: the crate's own conversion panics on types newer than it.
    #[inline]
    fn has_type(&self, kind: isize) -> bool {
        // SAFETY: the key is open or null.
        unsafe { api!(RedisModule_KeyType)(self.raw) as isize == kind }
    }

    /// The limiter's value, or `None` if the key does not exist.
    #[inline]
    pub fn value(&mut self) -> Result<Option<&mut Stored>, Unfit> {
        // SAFETY: the value lives until the key is replaced or deleted, which takes `&mut self`.
        if let Some(stored) = unsafe { self.stored.as_mut() } {
            Ok(Some(stored))
        } else if self.has_type(raw::REDISMODULE_KEYTYPE_EMPTY) {
            Ok(None)
        } else {
            Err(Unfit::WrongType)
        }
    }

    /// The value, if the key is a string.
    pub fn string(&self) -> Option<&[u8]> {
        self.has_type(raw::REDISMODULE_KEYTYPE_STRING).then(|| {
            let mut length = 0;
            // SAFETY: the key is a string, whose buffer lasts until the key is changed.
            unsafe {
                let mode = raw::REDISMODULE_READ as c_int;
                let start = api!(RedisModule_StringDMA)(self.raw, &mut length, mode);
                slice::from_raw_parts(start.cast(), length)
            }
        })
    }

    /// Replaces whatever the key holds, and drops its expiry. It must be open to write.
    pub fn set_value(&mut self, value: Stored) {
        self.stored = Box::into_raw(Box::new(value));
        // SAFETY: the server takes the box, and gives it back to the type's `free`.
        unsafe {
            api!(RedisModule_ModuleTypeSetValue)(self.raw, data_type::handle(), self.stored.cast())
        };
    }

    pub(super) fn delete(&mut self) {
        self.stored = ptr::null_mut();
        if !self.raw.is_null() {
            // SAFETY: the key is open, and `&mut self` ends any borrow of its value.
            unsafe { api!(RedisModule_DeleteKey)(self.raw) };
        }
    }

    #[inline]
    pub fn expiry(&self) -> Option<Time> {
        // SAFETY: the key is open; it is checked first.
        let millis =
            (!self.raw.is_null()).then(|| unsafe { api!(RedisModule_GetAbsExpire)(self.raw) })?;
        u64::try_from(millis).ok().map(Time::from_millis)
    }

    /// Does nothing unless the key exists and is open to write.
    pub fn set_expiry(&mut self, time: Time) {
        if !self.raw.is_null() {
            // SAFETY: the key is open.
            unsafe { api!(RedisModule_SetAbsExpire)(self.raw, time.millis().cast_signed()) };
        }
    }

    /// `WATCH` and client tracking are told when the key is closed.
    #[inline]
    pub fn mark_modified(&mut self) {
        self.modified = true;
    }
}

impl Drop for Key<'_> {
    /// Closing can signal the change with the value at hand; `SignalModifiedKey` looks it up again.
    #[inline(always)]
    fn drop(&mut self) {
        if self.modified {
            options::signal_on_close(self.ctx, true);
        }
        // SAFETY: the key is open or null, and is not used again.
        unsafe { api!(RedisModule_CloseKey)(self.raw) };
        if self.modified {
            options::signal_on_close(self.ctx, false);
        }
    }
}
