//! Commands: how they are registered, and the way in from the server.

use std::ffi::{CStr, c_int};
use std::slice;

use redis_module::raw;
use smallvec::SmallVec;

use super::spec::Spec;
use super::{Ctx, Name, OK, c_text, guarded, log_warning};
use crate::commands::Error;

/// The module's own ACL category, on servers that take one (7.4 and later).
const CATEGORY: &CStr = c"ratelimit";

/// One call of a command. The arguments are those after its name, and after a subcommand's.
pub struct Call<'c> {
    pub ctx: Ctx<'c>,
    pub args: &'c [&'c [u8]],
    /// The same arguments, as the server's strings.
    pub names: &'c [Name<'c>],
}

pub trait Command {
    const SPEC: Spec;
    /// How many words name the command.
    const WORDS: usize = 1;

    /// Replies unless it fails.
    fn run(call: &Call<'_>) -> Result<(), Error>;

    /// The places of the keys among `args`, where they vary. This may run
    /// on one of the server's I/O threads.
    fn keys(_args: &[&[u8]]) -> Vec<usize> {
        Vec::new()
    }
}

unsafe extern "C" fn enter<C: Command>(
    ctx: *mut raw::RedisModuleCtx,
    argv: *mut *mut raw::RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the server passes `argc` strings that outlive the call, and `Name` is transparent.
    let words: &[Name<'_>] = unsafe { slice::from_raw_parts(argv.cast(), argc as usize) };
    let names = words.get(C::WORDS..).unwrap_or_default();
    // SAFETY: the context is valid.
    let wants_keys =
        C::SPEC.keys.vary() && unsafe { api!(RedisModule_IsKeysPositionRequest)(ctx) } != 0;
    let finished = guarded(|| {
        let mut args = SmallVec::<[&[u8]; 40]>::new();
        args.extend(names.iter().map(|name| name.bytes()));
        if wants_keys {
            for index in C::keys(&args) {
                let (place, flags) = ((C::WORDS + index) as c_int, C::SPEC.key_flags() as c_int);
                // SAFETY: this is a request for the keys, and the place is that of an argument.
                unsafe { api!(RedisModule_KeyAtPosWithFlags)(ctx, place, flags) };
            }
            return;
        }
        // SAFETY: a command runs with the server's lock held.
        let ctx = unsafe { Ctx::new(ctx) };
        if let Err(error) = C::run(&Call {
            ctx,
            args: &args,
            names,
        }) {
            error.reply(ctx);
        }
    });
    if finished.is_none() && !wants_keys {
        // SAFETY: as above.
        unsafe { Ctx::new(ctx) }
            .reply_error("ERR a fault in the rl module; the server's log has the details");
    }
    OK
}

/// A line in the table of commands.
pub struct Entry {
    spec: Spec,
    run: raw::RedisModuleCmdFunc,
    subcommands: &'static [Entry],
    optional: bool,
}

impl Entry {
    pub const fn of<C: Command>() -> Self {
        Self {
            spec: C::SPEC,
            run: Some(enter::<C>),
            subcommands: &[],
            optional: false,
        }
    }

    pub const fn container(spec: Spec, subcommands: &'static [Entry]) -> Self {
        Self {
            spec,
            run: None,
            subcommands,
            optional: false,
        }
    }

    /// The module loads without this command if another one has its name.
    pub const fn unless_taken(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }
}

pub fn register(ctx: Ctx<'_>, entries: &[Entry]) -> Result<(), String> {
    // SAFETY: called during the load, and only if the server has the function.
    let has_category = unsafe {
        raw::RedisModule_AddACLCategory.is_some_and(|add| add(ctx.raw, CATEGORY.as_ptr()) == OK)
    };
    for entry in entries {
        let name = entry.spec.name.to_string_lossy();
        let flags = entry.spec.all_flags();
        // SAFETY: called during the load; the server copies the name and the flags.
        let created = unsafe {
            api!(RedisModule_CreateCommand)(
                ctx.raw,
                entry.spec.name.as_ptr(),
                entry.run,
                flags.as_ptr(),
                0,
                0,
                0,
            )
        };
        if created != OK && entry.optional {
            log_warning(format_args!(
                "another module has {name}, so this one goes without it"
            ));
            continue;
        } else if created != OK {
            return Err(format!("another module has the command {name}"));
        }
        let parent = describe(ctx, &name, &entry.spec, has_category)?;
        for sub in entry.subcommands {
            let flags = sub.spec.all_flags();
            // SAFETY: as above, and `parent` is the command just made.
            unsafe {
                api!(RedisModule_CreateSubcommand)(
                    parent,
                    sub.spec.name.as_ptr(),
                    sub.run,
                    flags.as_ptr(),
                    0,
                    0,
                    0,
                );
            }
            describe(
                ctx,
                &format!("{name}|{}", sub.spec.name.to_string_lossy()),
                &sub.spec,
                has_category,
            )?;
        }
    }
    Ok(())
}

/// Gives a command its documentation, its keys and its ACL categories.
fn describe(
    ctx: Ctx<'_>,
    name: &str,
    spec: &Spec,
    has_category: bool,
) -> Result<*mut raw::RedisModuleCommand, String> {
    let own = CATEGORY.to_string_lossy();
    let categories: Vec<_> = spec
        .categories
        .split(' ')
        .filter(|&c| has_category || c != own)
        .collect();
    let categories = c_text(categories.join(" "));
    // SAFETY: called during the load. The server copies the categories and all of the information.
    unsafe {
        let command = api!(RedisModule_GetCommand)(ctx.raw, c_text(name).as_ptr());
        let accepted = !command.is_null()
            && spec.with_info(|info| api!(RedisModule_SetCommandInfo)(command, info)) == OK
            && raw::RedisModule_SetCommandACLCategories
                .is_none_or(|set| set(command, categories.as_ptr()) == OK);
        if accepted {
            Ok(command)
        } else {
            Err(format!("the server refused the command {name}"))
        }
    }
}
