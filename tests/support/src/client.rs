//! A connection that speaks in lines of text, as the case files do.

use redis::{Cmd, Connection, ConnectionLike, FromRedisValue, Value};

use crate::PATIENCE;

pub struct Client {
    connection: Connection,
}

impl Client {
    #[track_caller]
    pub fn connect(url: &str) -> Self {
        let connection = redis::Client::open(url)
            .and_then(|client| client.get_connection_with_timeout(PATIENCE))
            .expect("the server accepts a connection");
        connection
            .set_read_timeout(Some(PATIENCE))
            .expect("an open socket");
        Self { connection }
    }

    /// The connection underneath, for pipelines and typed commands.
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Runs a command line, quoted as in a shell, and returns the flattened reply.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        flatten(&self.value(line))
    }

    /// Runs a command line and asserts its reply; see [`reply_matches`].
    #[track_caller]
    pub fn check(&mut self, line: &str, expected: &str) {
        let reply = self.run(line);
        assert!(
            reply_matches(&reply, expected),
            "{line}\n  expected: {expected}\n       got: {reply}"
        );
    }

    /// Runs a command line and converts its reply, such as to `Vec<i64>`.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&mut self, line: &str) -> T {
        let value = self.value(line);
        match T::from_redis_value_ref(&value) {
            Ok(converted) => converted,
            Err(error) => panic!("{line}\n  got: {}\n  {error}", flatten(&value)),
        }
    }

    /// Runs a command line. An error reply is a `Value::ServerError`.
    #[track_caller]
    pub fn value(&mut self, line: &str) -> Value {
        self.call(&words(line))
    }

    /// Runs a command whose arguments are any bytes.
    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Value {
        self.connection
            .req_command(&command(args))
            .expect("the server answers")
    }

    /// Sends a command line without waiting for its reply, which `receive` reads.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let packed = command(&words(line)).get_packed_command();
        self.connection
            .send_packed_command(&packed)
            .expect("the server listens");
    }

    /// The next reply, flattened.
    #[track_caller]
    pub fn receive(&mut self) -> String {
        flatten(&self.connection.recv_response().expect("the server answers"))
    }

    /// A field of any `INFO` section.
    #[track_caller]
    pub fn try_info(&mut self, field: &str) -> Option<String> {
        self.run("INFO everything")
            .lines()
            .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let Some(value) = self.try_info(field) else {
            panic!("INFO has no {field}")
        };
        value
    }

    #[track_caller]
    pub fn info_number(&mut self, field: &str) -> i64 {
        self.info(field).parse().expect("a number")
    }
}

#[track_caller]
fn words(line: &str) -> Vec<String> {
    shlex::split(line).expect("balanced quotes")
}

fn command(args: &[impl AsRef<[u8]>]) -> Cmd {
    let mut command = Cmd::new();
    for arg in args {
        command.arg(arg.as_ref());
    }
    command
}

/// A reply on one line: arrays and maps flattened, nil as `nil`, an error as its whole text.
pub fn flatten(value: &Value) -> String {
    fn join<'a>(values: impl Iterator<Item = &'a Value>) -> String {
        let parts: Vec<_> = values
            .map(flatten)
            .filter(|part| !part.is_empty())
            .collect();
        parts.join(" ")
    }
    match value {
        Value::Nil => "nil".into(),
        Value::Okay => "OK".into(),
        Value::Int(number) => number.to_string(),
        Value::Double(number) => number.to_string(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::SimpleString(text) | Value::VerbatimString { text, .. } => text.clone(),
        Value::Array(items) | Value::Set(items) => join(items.iter()),
        Value::Map(pairs) => join(pairs.iter().flat_map(|(name, value)| [name, value])),
        Value::ServerError(error) => format!("{} {}", error.code(), error.details().unwrap_or("")),
        other => format!("{other:?}"),
    }
}

/// Whether a flattened reply is the expected one. An error may be given by its prefix (`ERR`,
/// `WRONGTYPE`) or its first words, and `*` stands for any one word.
pub fn reply_matches(reply: &str, expected: &str) -> bool {
    let got: Vec<_> = reply.split_whitespace().collect();
    let wanted: Vec<_> = expected.split_whitespace().collect();
    let is_error = wanted
        .first()
        .is_some_and(|code| code.len() > 2 && code.bytes().all(|byte| byte.is_ascii_uppercase()));
    (got.len() == wanted.len() || is_error && got.len() > wanted.len())
        && wanted
            .iter()
            .zip(&got)
            .all(|(wanted, got)| *wanted == "*" || wanted == got)
}
