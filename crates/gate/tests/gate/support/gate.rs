//! A running `rl-gate`.

use std::fs;
use std::process::Command;

use redis_rl_test_support::{Server, wait_until};
use rustix::process::Signal;

use super::{Process, Request};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_rl-gate");

pub struct Gate {
    pub process: Process,
    /// The first lines of the file.
    head: String,
}

impl Gate {
    /// `settings` is the file without `listen`, `redis` and `timeout`.
    pub fn start(server: &Server, settings: &str) -> Self {
        Self::start_on(&server.url(), settings)
    }

    pub fn start_on(url: &str, settings: &str) -> Self {
        Self::start_as(Command::new(PROGRAM), url, settings)
    }

    pub fn start_as(mut command: Command, url: &str, settings: &str) -> Self {
        // A busy machine is not to look like an outage.
        let own = settings.contains("timeout =");
        let timeout = if own { "" } else { "timeout = '20s'" };
        let mut head = String::new();
        let process = Process::start(|dir, port| {
            head = format!("listen = '127.0.0.1:{port}'\nredis = '{url}'\n{timeout}\n");
            fs::write(dir.join("gate.toml"), format!("{head}{settings}")).unwrap();
            command.args(["--config", "gate.toml"]);
            command
        });
        Self { process, head }
    }

    pub fn get(&self, path: &str) -> Request {
        Request::new(self.process.port(), &format!("GET {path}"))
    }

    pub fn check(&self) -> Request {
        self.get("/check")
    }

    /// A check as a gateway sends it for a request such as `POST example.com /login`.
    pub fn ask(&self, request: &str) -> Request {
        let names = ["X-Forwarded-Method", "X-Forwarded-Host", "X-Forwarded-Uri"];
        let headers = names.into_iter().zip(request.split(' '));
        headers.fold(self.check(), |ask, (name, value)| ask.header(name, value))
    }

    /// The value of one series, such as `rl_gate_checks_total{outcome="allowed"}`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> u64 {
        let page = self.get("/metrics").send().body;
        let mut lines = page.lines();
        let value = lines.find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        let value = value.unwrap_or_else(|| panic!("no {series} in\n{page}"));
        value.parse().unwrap()
    }

    pub fn checks(&self, outcome: &str) -> u64 {
        self.metric(&format!("rl_gate_checks_total{{outcome=\"{outcome}\"}}"))
    }

    /// Replaces the settings, sends SIGHUP, and waits until the gate has read them.
    pub fn reload(&self, settings: &str) {
        self.reload_file(&format!("{}{settings}", self.head));
    }

    pub fn reload_file(&self, file: &str) {
        let reloads = || self.process.log().matches("reloaded").count();
        let before = reloads();
        fs::write(self.process.file("gate.toml"), file).unwrap();
        self.process.signal(Signal::HUP);
        wait_until("the gate reads its file", || reloads() > before);
    }
}

/// The names of all keys, sorted.
pub fn keys(server: &Server) -> Vec<String> {
    let mut keys: Vec<String> = server.client().query("KEYS *");
    keys.sort();
    keys
}
