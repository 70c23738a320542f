//! A program that a test runs in a directory of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use redis_rl_test_support::{Port, wait_for, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// It is ended when dropped, and its log is shown if the test fails.
pub struct Process {
    child: Child,
    port: Port,
    dir: TempDir,
}

impl Process {
    /// Runs the command that `prepare` makes for a directory and a port, until it listens there.
    pub fn start(prepare: impl FnOnce(&Path, u16) -> Command) -> Self {
        let port = Port::reserve();
        let dir = TempDir::with_prefix("rl-gate-").unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let mut command = prepare(dir.path(), port.number());
        let child = command
            .current_dir(&dir)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let mut process = Self { child, port, dir };
        wait_until("the program listens", || {
            assert_eq!(process.ended(), None, "{command:?} ended");
            process.listens()
        });
        process
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn addr(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    pub fn listens(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port())).is_ok()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the program ends", || self.ended())
    }

    fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.ended().is_none() {
            // nginx ends its workers only if it is asked to end.
            self.signal(Signal::TERM);
            let start = Instant::now();
            while self.ended().is_none() && start.elapsed() < Duration::from_secs(5) {
                sleep(Duration::from_millis(5));
            }
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        if thread::panicking() {
            eprintln!("the log of {}:\n{}", self.addr(), self.log());
        }
    }
}
