//! The `rl.receipt-ttl` setting.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use redis_module::raw;
use redis_rl_core::{Request, Span, grammar};

use super::context::new_string;
use super::{Ctx, ERR, Held, Local, Name, OK, c_text, guarded};

static RECEIPT_TTL: Local<Cell<Span>> = Local::new(Cell::new(Request::DEFAULT_RECEIPT_TTL));
/// The value as it was given, which the server borrows for `CONFIG GET`.
static TEXT: AtomicPtr<raw::RedisModuleString> = AtomicPtr::new(ptr::null_mut());

impl Ctx<'_> {
    #[inline]
    pub fn receipt_ttl(self) -> Span {
        RECEIPT_TTL.get(self.held).get()
    }
}

pub fn register(ctx: Ctx<'_>) -> Result<(), String> {
    let default = c_text(Request::DEFAULT_RECEIPT_TTL);
    // SAFETY: called during the load; the server copies the name and the default.
    let accepted = unsafe {
        api!(RedisModule_RegisterStringConfig)(
            ctx.raw,
            c"receipt-ttl".as_ptr(),
            default.as_ptr(),
            raw::REDISMODULE_CONFIG_DEFAULT,
            Some(get),
            Some(set),
            None,
            ptr::null_mut(),
        ) == OK
            && api!(RedisModule_LoadConfigs)(ctx.raw) == OK
    };
    if accepted {
        Ok(())
    } else {
        Err("rl.receipt-ttl must be a duration, as in 10m".into())
    }
}

unsafe extern "C" fn get(_name: *const c_char, _: *mut c_void) -> *mut raw::RedisModuleString {
    TEXT.load(Ordering::Relaxed)
}

unsafe extern "C" fn set(
    _name: *const c_char,
    value: *mut raw::RedisModuleString,
    _: *mut c_void,
    error: *mut *mut raw::RedisModuleString,
) -> c_int {
    // SAFETY: the server holds its lock, keeps `value` alive through the call, and frees the error.
    // It holds on to no text that `get` gave it, so the old one may be freed.
    guarded(|| unsafe {
        let text = Name::new(value).bytes();
        match grammar::duration("rl.receipt-ttl", text, false) {
            Ok(ttl) => {
                RECEIPT_TTL.get(Held::assume()).set(ttl);
                let old = TEXT.swap(new_string(text), Ordering::Relaxed);
                if !old.is_null() {
                    api!(RedisModule_FreeString)(ptr::null_mut(), old);
                }
                OK
            }
            Err(complaint) => {
                *error = new_string(complaint.to_string().as_bytes());
                ERR
            }
        }
    })
    .unwrap_or(ERR)
}
