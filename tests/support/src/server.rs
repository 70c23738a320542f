//! One server process, with its own port and directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Builder, Client, Port, wait_for, wait_until};

/// What a server and a Sentinel log once they listen.
const READY: [&str; 2] = ["Ready to accept connections", "Sentinel ID is"];
/// What a crashing server and a panicking module log.
const FAULTS: [&str; 2] = ["BUG REPORT START", "panic"];

/// A running server. Dropping it kills it, and fails the test if it crashed or the module panicked.
pub struct Server {
    command: Command,
    process: Option<Process>,
    port: Port,
    dir: TempDir,
}

struct Process {
    child: Child,
    /// The server itself, which is not the child under a wrapper that forks.
    pid: Pid,
}

impl Server {
    /// Starts a server with the module and no persistence.
    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn launch(builder: &Builder) -> Result<Self, String> {
        let port = Port::reserve();
        let dir = TempDir::with_prefix("redis-rl-").expect("a temporary directory");
        let command = builder.prepare(dir.path(), port.number());
        let mut server = Self {
            command,
            process: None,
            port,
            dir,
        };
        server.spawn()?;
        Ok(server)
    }

    fn spawn(&mut self) -> Result<(), String> {
        let earlier = self.log().len();
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.log_file());
        let log = log.expect("a writable directory");
        let child = self
            .command
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("a spare file descriptor"))
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.command.get_program()));
        self.process = Some(Process {
            pid: Pid::from_child(&child),
            child,
        });
        let pid = wait_for("the server starts", || {
            if !self.is_running() {
                return Some(Err(self.log().split_off(earlier)));
            }
            ready_pid(&self.log()[earlier..]).map(Ok)
        });
        match (pid, &mut self.process) {
            (Ok(pid), Some(process)) => process.pid = pid,
            (outcome, process) => {
                *process = None;
                outcome?;
            }
        }
        Ok(())
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `127.0.0.1:port`
    pub fn addr(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.addr())
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn pid(&self) -> u32 {
        self.process().pid.as_raw_nonzero().get().unsigned_abs()
    }

    /// All that the server has printed, over all its restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    /// A new RESP2 connection.
    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(&self.url())
    }

    /// A new RESP3 connection.
    #[track_caller]
    pub fn client_resp3(&self) -> Client {
        Client::connect(&format!("{}/?protocol=resp3", self.url()))
    }

    pub fn is_running(&mut self) -> bool {
        self.process
            .as_mut()
            .is_some_and(|process| matches!(process.child.try_wait(), Ok(None)))
    }

    /// `kill -9`. The directory and the port stay, for `restart`.
    pub fn kill(&mut self) {
        if self.is_running() {
            // It may have ended by itself this instant.
            let _ = kill_process(self.process().pid, Signal::KILL);
        }
        if let Some(mut process) = self.process.take() {
            process.child.wait().expect("the server is our child");
        }
    }

    /// Asks the server to end, as a service manager does, and waits for it.
    pub fn shutdown(&mut self) -> std::process::ExitStatus {
        self.signal(Signal::TERM);
        wait_until("the server ends", || !self.is_running());
        let mut process = self.process.take().expect("it was signalled above");
        process.child.wait().expect("the server is our child")
    }

    /// Kills the server if it runs, and starts it again on the same directory and port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        if let Err(log) = self.spawn() {
            panic!("the server did not start again:\n{log}");
        }
    }

    /// SIGSTOP: connections stay open and nothing answers.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Makes this server a replica of `primary`, and waits until it has caught up.
    #[track_caller]
    pub fn replica_of(&self, primary: &Server) {
        self.client()
            .check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "OK");
        self.wait_synced(primary);
    }

    /// Waits until this replica has applied all that `primary` has done so far.
    #[track_caller]
    pub fn wait_synced(&self, primary: &Server) {
        let (mut replica, mut primary) = (self.client(), primary.client());
        wait_until("the replica's link is up", || {
            replica.try_info("master_link_status").as_deref() == Some("up")
                && replica.info("master_replid") == primary.info("master_replid")
        });
        let offset = primary.info_number("master_repl_offset");
        wait_until("the replica catches up", || {
            replica.info_number("slave_repl_offset") >= offset
        });
    }

    fn process(&self) -> &Process {
        self.process
            .as_ref()
            .expect("the server has not been killed")
    }

    fn signal(&self, signal: Signal) {
        kill_process(self.process().pid, signal).expect("the server runs");
    }

    fn log_file(&self) -> PathBuf {
        self.dir().join("server.log")
    }
}

/// The process id that starts the log line which says that the server is ready.
fn ready_pid(log: &str) -> Option<Pid> {
    let line = log
        .lines()
        .find(|line| READY.iter().any(|ready| line.contains(ready)))?;
    Pid::from_raw(line.split_once(':')?.0.parse().ok()?)
}

impl Drop for Server {
    fn drop(&mut self) {
        let was_killed = self.process.as_mut().is_some_and(|process| {
            matches!(process.child.try_wait(), Ok(Some(status)) if status.code().is_none())
        });
        self.kill();
        let log = self.log();
        let faulted = was_killed || FAULTS.iter().any(|fault| log.contains(fault));
        if !thread::panicking() {
            assert!(
                !faulted,
                "the server crashed or the module panicked:\n{log}"
            );
        } else if faulted {
            eprintln!("the server crashed or the module panicked:\n{log}");
        } else {
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(15)..].join("\n");
            eprintln!("the log of {} ends:\n{tail}", self.addr());
        }
    }
}
