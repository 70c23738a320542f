//! What `COMMAND DOCS` and `COMMAND INFO` say of a command.

use std::ffi::{CStr, c_int};
use std::{mem, ptr};

use redis_module::raw;

use super::c_text;

#[derive(Clone, Copy)]
pub struct Spec {
    pub name: &'static CStr,
    pub summary: &'static CStr,
    pub complexity: &'static CStr,
    pub flags: &'static str,
    /// ACL categories, on servers that give modules any (7.2 and later).
    pub categories: &'static str,
    /// What a Cluster client should do with a command that has no key.
    pub tips: Option<&'static CStr>,
    /// As Redis counts it. It is kept low, so that a missing argument gets the module's own message.
    pub arity: c_int,
    pub keys: Keys,
    pub args: &'static [Arg],
}

/// Where a command's keys are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    None,
    First,
    AllButFirst,
    /// The first argument says how many follow it.
    Counted,
    /// The first argument is one; only parsing finds the others.
    Found,
}

#[derive(Clone, Copy)]
pub struct Arg {
    name: &'static CStr,
    kind: raw::RedisModuleCommandArgType,
    token: Option<&'static CStr>,
    flags: u32,
    parts: &'static [Arg],
}

impl Arg {
    const fn new(name: &'static CStr, kind: raw::RedisModuleCommandArgType) -> Self {
        Self {
            name,
            kind,
            token: None,
            flags: 0,
            parts: &[],
        }
    }

    pub const KEY: Self = Self::new(
        c"key",
        raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY,
    );

    pub const fn text(name: &'static CStr) -> Self {
        Self::new(
            name,
            raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING,
        )
    }

    pub const fn integer(name: &'static CStr) -> Self {
        Self::new(
            name,
            raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
        )
    }

    /// A keyword that stands alone.
    pub const fn word(token: &'static CStr) -> Self {
        Self::new(
            token,
            raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
        )
        .after(token)
    }

    pub const fn one_of(name: &'static CStr, parts: &'static [Arg]) -> Self {
        Self {
            parts,
            ..Self::new(
                name,
                raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF,
            )
        }
    }

    pub const fn block(name: &'static CStr, parts: &'static [Arg]) -> Self {
        Self {
            parts,
            ..Self::new(
                name,
                raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK,
            )
        }
    }

    pub const fn after(self, token: &'static CStr) -> Self {
        Self {
            token: Some(token),
            ..self
        }
    }

    pub const fn optional(self) -> Self {
        Self {
            flags: self.flags | raw::REDISMODULE_CMD_ARG_OPTIONAL,
            ..self
        }
    }

    /// It may be repeated, with its keyword if it has one.
    pub const fn repeated(self) -> Self {
        let token = if self.token.is_some() {
            raw::REDISMODULE_CMD_ARG_MULTIPLE_TOKEN
        } else {
            0
        };
        Self {
            flags: self.flags | raw::REDISMODULE_CMD_ARG_MULTIPLE | token,
            ..self
        }
    }
}

fn or_null(text: Option<&CStr>) -> *const std::ffi::c_char {
    text.map_or(ptr::null(), CStr::as_ptr)
}

/// `args` as the array, ended by zeros, that the server takes. `arrays` keeps it alive.
fn raw_args(
    args: &[Arg],
    arrays: &mut Vec<Vec<raw::RedisModuleCommandArg>>,
) -> *mut raw::RedisModuleCommandArg {
    if args.is_empty() {
        return ptr::null_mut();
    }
    // SAFETY: the struct is integers and pointers, for which zero is valid.
    let zeroed: raw::RedisModuleCommandArg = unsafe { mem::zeroed() };
    let convert = |arg: &Arg| raw::RedisModuleCommandArg {
        name: arg.name.as_ptr(),
        type_: arg.kind,
        key_spec_index: if arg.kind == Arg::KEY.kind { 0 } else { -1 },
        token: or_null(arg.token),
        flags: arg.flags.cast_signed(),
        subargs: raw_args(arg.parts, arrays),
        ..zeroed
    };
    let mut array: Vec<_> = args.iter().map(convert).chain([zeroed]).collect();
    let start = array.as_mut_ptr();
    arrays.push(array);
    start
}

impl Spec {
    pub(super) fn key_flags(&self) -> u32 {
        if self.flags.contains("readonly") {
            raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS
        } else {
            raw::REDISMODULE_CMD_KEY_RW
                | raw::REDISMODULE_CMD_KEY_ACCESS
                | raw::REDISMODULE_CMD_KEY_UPDATE
        }
    }

    /// The command's one key specification, and the zeros that end the array.
    fn key_specs(&self) -> [raw::RedisModuleCommandKeySpec; 2] {
        // SAFETY: the struct is integers and pointers, for which zero is valid.
        let mut specs: [raw::RedisModuleCommandKeySpec; 2] = unsafe { mem::zeroed() };
        let spec = &mut specs[0];
        spec.flags = self.key_flags().into();
        spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
        spec.bs.index.pos = 1;
        spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
        spec.fk.range.keystep = 1;
        match self.keys {
            Keys::None | Keys::First => {}
            Keys::AllButFirst => (spec.bs.index.pos, spec.fk.range.lastkey) = (2, -1),
            // This makes the server ask the command.
            Keys::Found => spec.flags |= u64::from(raw::REDISMODULE_CMD_KEY_INCOMPLETE),
            Keys::Counted => {
                spec.find_keys_type =
                    raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
                (spec.fk.keynum.firstkey, spec.fk.keynum.keystep) = (1, 1);
            }
        }
        specs
    }

    /// Passes `work` the server's form of this, which is valid until it returns.
    pub(super) fn with_info<T>(&self, work: impl FnOnce(&raw::RedisModuleCommandInfo) -> T) -> T {
        let version = raw::RedisModuleCommandInfoVersion {
            version: 1,
            sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
            sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
            sizeof_arg: size_of::<raw::RedisModuleCommandArg>(),
        };
        let (mut key_specs, mut arrays) = (self.key_specs(), Vec::new());
        work(&raw::RedisModuleCommandInfo {
            version: &version,
            summary: self.summary.as_ptr(),
            complexity: self.complexity.as_ptr(),
            since: c"0.1.0".as_ptr(),
            history: ptr::null_mut(),
            tips: or_null(self.tips),
            arity: self.arity,
            key_specs: if self.keys == Keys::None {
                ptr::null_mut()
            } else {
                key_specs.as_mut_ptr()
            },
            args: raw_args(self.args, &mut arrays),
        })
    }

    /// The flags to register the command with.
    pub(super) fn all_flags(&self) -> std::ffi::CString {
        let getkeys = self.keys.vary().then_some("getkeys-api");
        c_text(
            self.flags
                .split_whitespace()
                .chain(getkeys)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

impl Keys {
    /// Whether the server has to ask the command where its keys are.
    pub(super) const fn vary(self) -> bool {
        matches!(self, Self::Counted | Self::Found)
    }
}
