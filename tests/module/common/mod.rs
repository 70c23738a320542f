//! What these tests share beyond starting a server.

pub mod script;
pub mod snapshot;
pub mod survival;
pub mod traffic;

use std::collections::BTreeMap;
use std::sync::Barrier;
use std::thread;

use redis::Value;
use redis_rl_test_support::{Client, Server, flatten, wait_until};

/// The four rate algorithms, as rules and commands spell them.
pub const ALGORITHMS: [&str; 4] = ["TOKEN", "LEAKY", "SLIDE", "FIXED"];

/// The six integers that begin a deciding command's reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub allowed: bool,
    pub limit: i64,
    pub remaining: i64,
    pub wait: i64,
    pub reset: i64,
    pub granted: i64,
}

impl Decision {
    #[track_caller]
    pub fn parse(reply: &str) -> Self {
        let numbers: Vec<i64> = reply
            .split(' ')
            .map_while(|word| word.parse().ok())
            .collect();
        let [allowed, limit, remaining, wait, reset, granted, ..] = numbers[..] else {
            panic!("not a decision: {reply}");
        };
        Self {
            allowed: allowed == 1,
            limit,
            remaining,
            wait,
            reset,
            granted,
        }
    }
}

pub trait ClientExt {
    fn decide(&mut self, line: &str) -> Decision;
    /// A reply that is a map, with each value flattened.
    fn map(&mut self, line: &str) -> BTreeMap<String, String>;
    /// Runs the lines in one pipeline; none may fail.
    fn run_all(&mut self, lines: impl IntoIterator<Item = String>);
    /// The server's clock, in Unix milliseconds.
    fn now(&mut self) -> i64;
    /// How many changes the server has counted towards its next save.
    fn changes(&mut self) -> i64;
    /// Whether the server has what this version of Redis added for modules. Valkey has it all.
    fn is_at_least(&mut self, major: u32, minor: u32) -> bool;
    /// Rewrites the AOF and waits until the new one is in place.
    fn rewrite_aof(&mut self);
    /// Waits until no save or rewrite runs or is due.
    fn wait_for_children(&mut self);
}

impl ClientExt for Client {
    #[track_caller]
    fn decide(&mut self, line: &str) -> Decision {
        Decision::parse(&self.run(line))
    }

    #[track_caller]
    fn map(&mut self, line: &str) -> BTreeMap<String, String> {
        let map: BTreeMap<String, Value> = self.query(line);
        map.into_iter()
            .map(|(name, value)| (name, flatten(&value)))
            .collect()
    }

    #[track_caller]
    fn run_all(&mut self, lines: impl IntoIterator<Item = String>) {
        let mut pipeline = redis::pipe();
        for line in lines {
            let mut command = redis::Cmd::new();
            command.arg(line.split(' ').collect::<Vec<_>>());
            pipeline.add_command(command);
        }
        pipeline
            .exec(self.connection())
            .expect("every line succeeds");
    }

    fn now(&mut self) -> i64 {
        let (seconds, micros): (i64, i64) = self.query("TIME");
        seconds * 1000 + micros / 1000
    }

    fn changes(&mut self) -> i64 {
        self.info_number("rdb_changes_since_last_save")
    }

    fn is_at_least(&mut self, major: u32, minor: u32) -> bool {
        let version = self.info("redis_version");
        let version: Vec<u32> = version
            .split('.')
            .map(|part| part.parse().unwrap())
            .collect();
        self.try_info("valkey_version").is_some() || version >= vec![major, minor]
    }

    fn rewrite_aof(&mut self) {
        self.wait_for_children();
        let reply = self.run("BGREWRITEAOF");
        assert!(reply.starts_with("Background"), "{reply}");
        self.wait_for_children();
        assert_eq!(self.info("aof_last_bgrewrite_status"), "ok");
    }

    fn wait_for_children(&mut self) {
        let flags = [
            "rdb_bgsave_in_progress",
            "aof_rewrite_in_progress",
            "aof_rewrite_scheduled",
        ];
        wait_until("saving ends", || {
            let info = self.run("INFO persistence");
            flags.iter().all(|flag| info.contains(&format!("{flag}:0")))
        });
    }
}

/// A server and a connection to it. Bind both: dropping the server ends it.
pub fn connect() -> (Server, Client) {
    let server = Server::start();
    let client = server.client();
    (server, client)
}

/// Runs `work` on `count` connections at once, and returns what each gave.
pub fn in_parallel<T: Send>(
    server: &Server,
    count: usize,
    work: impl Fn(usize, &mut Client) -> T + Sync,
) -> Vec<T> {
    let clients: Vec<_> = (0..count).map(|_| server.client()).collect();
    let (start, work) = (&Barrier::new(count), &work);
    thread::scope(|scope| {
        let threads: Vec<_> = (clients.into_iter().enumerate())
            .map(|(index, mut client)| {
                scope.spawn(move || {
                    start.wait();
                    work(index, &mut client)
                })
            })
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// Calls that leave an hour's usage in each kind of key, named after its kind.
pub const ONE_OF_EACH_KIND: [&str; 7] = [
    "RL.POLICY SET plan FIXED 5 1h",
    "RL.TOKEN token 1 1h CAPACITY 5",
    "RL.LEAKY leaky 1 1h CAPACITY 5",
    "RL.SLIDE slide 5 1h",
    "RL.FIXED fixed 5 1h",
    "RL.ACQUIRE lease 5 1h ID a",
    "RL.CHECK policy plan",
];

/// Each key of [`ONE_OF_EACH_KIND`], and its rule.
pub const KINDS: [(&str, &str); 6] = [
    ("token", "TOKEN 1 1h CAPACITY 5"),
    ("leaky", "LEAKY 1 1h CAPACITY 5"),
    ("slide", "SLIDE 5 1h"),
    ("fixed", "FIXED 5 1h"),
    ("lease", "LEASE 5 1h"),
    ("policy", "POLICY plan"),
];

pub fn charge_each_kind(client: &mut Client) {
    client.run_all(ONE_OF_EACH_KIND.map(String::from));
}
