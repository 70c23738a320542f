//! What a call can fail with. An outage is not among it: that gives a degraded decision.

use redis::{ErrorKind, RedisError};
use redis_rl_core::BadInput;

/// A fault in the call or in the set-up, which trying again does not cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A URL, rule, cost or name that cannot be used.
    #[error(transparent)]
    Input(#[from] BadInput),
    /// The server has no policy of that name.
    #[error("NOPOLICY {0}")]
    NoPolicy(String),
    /// The key holds another algorithm, or another Redis type.
    #[error("WRONGTYPE {0}")]
    WrongType(String),
    /// The server refused the credentials, the command or the key.
    #[error("no permission: {0}")]
    NoPermission(String),
    /// The server does not know the module's commands.
    #[error("the server has not loaded redis-rl; start it with --loadmodule libredis_rl.so")]
    NoModule,
    /// Any other refusal, such as `OOM`.
    #[error("the server refused: {0}")]
    Server(String),
    /// No server answered. Only calls that decide nothing fail with this.
    #[error("Redis is unavailable: {0}")]
    Unavailable(String),
}

/// A server that answers with one of these cannot decide anything for now.
const OUTAGE_CODES: [&str; 7] = [
    "LOADING",
    "BUSY",
    "MASTERDOWN",
    "CLUSTERDOWN",
    "READONLY",
    "MISCONF",
    "NOREPLICAS",
];

impl Error {
    pub(crate) fn input(message: impl std::fmt::Display) -> Self {
        BadInput::new(message).into()
    }

    pub(crate) fn from_reply(code: &str, text: &str) -> Self {
        let whole = || format!("{code} {text}");
        match code {
            "NOPOLICY" => Self::NoPolicy(text.into()),
            "WRONGTYPE" => Self::WrongType(text.into()),
            "NOPERM" | "NOAUTH" | "WRONGPASS" | "DENIED" => Self::NoPermission(whole()),
            "ERR" if text.starts_with("unknown command") => Self::NoModule,
            "ERR" if text.starts_with("max number of clients") => Self::Unavailable(whole()),
            _ if OUTAGE_CODES.contains(&code) => Self::Unavailable(whole()),
            _ => Self::Server(whole()),
        }
    }

    pub(crate) fn from_redis(error: &RedisError) -> Self {
        match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) => Self::NoPermission(error.to_string()),
            (ErrorKind::InvalidClientConfig, _) => Self::input(error),
            (ErrorKind::RESP3NotSupported, _) => Self::NoModule,
            (_, Some(code)) => Self::from_reply(code, error.detail().unwrap_or_default()),
            _ => Self::Unavailable(error.to_string()),
        }
    }

    pub(crate) fn unreadable() -> Self {
        Self::Server("its reply is not one of redis-rl's".into())
    }
}

/// Why a command got no answer.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// The server is away, and has not run the command.
    NotRun(Error),
    /// The command was sent, and may have run or may yet run.
    Unknown,
    /// The server is there, and said no.
    Refused(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(_) => Self::NotRun(error),
            _ => Self::Refused(error),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotRun(error) | Failure::Refused(error) => error,
            Failure::Unknown => Self::Unavailable("a command was sent and not answered".into()),
        }
    }
}
