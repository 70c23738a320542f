//! Traffic that goes on in the background while a test disturbs the servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use redis::ConnectionLike;

use crate::{Client, Meter, flatten, wait_until};

/// A load ends by itself after this many rounds, well before a meter is full.
const ROUNDS: usize = 100_000;

/// One connection that charges its meters in turn, until it is stopped or gets no reply.
pub struct Load {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Vec<Meter>>>,
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicU64,
    stop: AtomicBool,
}

impl Load {
    /// `send` gives `None` when the charge was not acknowledged.
    pub fn start(
        mut meters: Vec<Meter>,
        mut send: impl FnMut(&str) -> Option<String> + Send + 'static,
    ) -> Self {
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        let thread = thread::spawn(move || {
            let count = meters.len();
            for turn in 0..ROUNDS * count {
                if shared.stop.load(Relaxed) || !meters[turn % count].charge(&mut send) {
                    break;
                }
                shared.acknowledged.fetch_add(1, Relaxed);
            }
            meters
        });
        Self {
            progress,
            thread: Some(thread),
        }
    }

    /// A load that lasts as long as its connection.
    pub fn on(mut client: Client, meters: Vec<Meter>) -> Self {
        Self::start(meters, move |line| try_run(&mut client, line))
    }

    /// A load that takes a charge as acknowledged only once `barrier`, such as `WAIT 1 0`, has
    /// answered with 1.
    pub fn confirmed(mut client: Client, meters: Vec<Meter>, barrier: &'static str) -> Self {
        Self::start(meters, move |line| {
            let reply = try_run(&mut client, line)?;
            let confirmed = try_run(&mut client, barrier)?.starts_with('1');
            confirmed.then_some(reply)
        })
    }

    pub fn acknowledged(&self) -> u64 {
        self.progress.acknowledged.load(Relaxed)
    }

    /// Waits until `count` more charges have been acknowledged.
    #[track_caller]
    pub fn advance(&self, count: u64) {
        let goal = self.acknowledged() + count;
        wait_until("the load advances", || {
            let ended = self.thread.as_ref().is_none_or(JoinHandle::is_finished);
            assert!(!ended, "the load has ended");
            self.acknowledged() >= goal
        });
    }

    pub fn stop(mut self) -> Vec<Meter> {
        self.progress.stop.store(true, Relaxed);
        let thread = self.thread.take().expect("only this takes it");
        thread.join().expect("every reply was a charge")
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.progress.stop.store(true, Relaxed);
    }
}

/// The flattened reply, or `None` if the server is gone or no longer a primary.
fn try_run(client: &mut Client, line: &str) -> Option<String> {
    let mut command = redis::Cmd::new();
    command.arg(line.split(' ').collect::<Vec<_>>());
    let reply = flatten(&client.connection().req_command(&command).ok()?);
    (!reply.starts_with("READONLY")).then_some(reply)
}
