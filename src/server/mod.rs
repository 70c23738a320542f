//! A small safe layer over the module API, and the only unsafe code in the project.
//!
//! It uses the `redis-module` crate's raw bindings: the crate's wrappers allocate for every argument
//! and reply. Every function that the server calls goes through [`guarded`].

#![warn(clippy::undocumented_unsafe_blocks)]

/// A function of the module API. The load refuses a server that lacks one that is used this way.
macro_rules! api {
    ($name:ident) => {{
        let function = redis_module::raw::$name;
        function.expect("the server has this function")
    }};
}

mod audience;
mod blocking;
mod command;
mod config;
mod context;
mod data_type;
mod disposal;
mod events;
mod key;
mod load;
mod local;
mod options;
mod policy_storage;
mod reply;
mod spec;

use std::ffi::{CString, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use blocking::{Blocked, Timer};
pub use command::{Call, Command, Entry};
pub use context::{Ctx, Db, Name};
pub use disposal::dispose;
pub use key::{Access, Key};
pub use local::{Held, Local};
pub use spec::{Arg, Keys, Spec};

/// Memory that the module takes counts towards `maxmemory`.
#[global_allocator]
static ALLOCATOR: redis_module::alloc::RedisAlloc = redis_module::alloc::RedisAlloc;

const OK: c_int = redis_module::raw::REDISMODULE_OK as c_int;
const ERR: c_int = redis_module::raw::REDISMODULE_ERR as c_int;

/// Runs `work`, and gives `None` if it panicked: unwinding into the server would abort it.
#[inline(always)]
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Users' bytes are escaped before they get into a message, so it has no NUL.
fn c_text(text: impl ToString) -> CString {
    CString::new(text.to_string()).unwrap_or_default()
}

fn log_warning(message: impl ToString) {
    let message = c_text(message);
    // SAFETY: the context may be null, and the format takes the one C string that follows it.
    unsafe {
        api!(RedisModule_Log)(
            std::ptr::null_mut(),
            c"warning".as_ptr(),
            c"rl: %s".as_ptr(),
            message.as_ptr(),
        );
    }
}
