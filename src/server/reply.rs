//! Replies, written straight into the client's buffer.

use std::ffi::{CStr, c_long};
use std::fmt::Display;

use super::{Ctx, c_text};

impl Ctx<'_> {
    #[inline]
    pub fn reply_integer(self, integer: i64) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.raw, integer) };
    }

    /// Begins an array; `length` replies must follow.
    #[inline]
    pub fn reply_array(self, length: usize) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithArray)(self.raw, length as c_long) };
    }

    /// Begins a map; `length` names and values must follow. In RESP2 it is a flat array.
    pub fn reply_map(self, length: usize) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithMap)(self.raw, length as c_long) };
    }

    pub fn reply_text(self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        // SAFETY: the context is valid, and the bytes are copied.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(self.raw, text.as_ptr().cast(), text.len())
        };
    }

    pub fn reply_status(self, status: &CStr) {
        // SAFETY: the context is valid, and the C string is copied.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.raw, status.as_ptr()) };
    }

    pub fn reply_null(self) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithNull)(self.raw) };
    }

    /// The message must begin with its code, and be on one line.
    #[cold]
    pub fn reply_error(self, message: impl Display) {
        let message = c_text(message);
        // SAFETY: the context is valid, and the C string is copied.
        unsafe { api!(RedisModule_ReplyWithError)(self.raw, message.as_ptr()) };
    }
}
