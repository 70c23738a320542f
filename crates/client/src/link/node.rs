//! One server: its shared connection, and the task that notices an outage and probes for its end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ConnectionInfo, PushInfo, PushKind, Value};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::source::Source;
use crate::error::{Error, Failure};

/// After this many missed deadlines in a row, calls stop waiting.
const MISSES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// Calls that may queue for the socket before they wait for each other.
const QUEUE: usize = 1024;

pub const PROBE_KEY: &[u8] = b"redis-rl:probe";

/// A write that changes nothing. Unlike `PING`, it fails on a server that cannot take charges.
pub fn probe() -> Cmd {
    redis::cmd("RL.RELEASE").arg(PROBE_KEY).arg("-").take()
}

/// What the nodes of one client share.
pub struct Context {
    pub runtime: Handle,
    pub deadline: Duration,
    /// Set before any node of a Cluster is up.
    pub is_cluster: AtomicBool,
    /// How many nodes are in an outage.
    pub down: AtomicUsize,
    /// The slot map may be out of date.
    pub stale: Notify,
}

impl Context {
    /// A handshake takes several round trips.
    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(1) + self.deadline * 5
    }
}

pub struct Session {
    connection: MultiplexedConnection,
    info: ConnectionInfo,
    misses: AtomicU32,
    ended: CancellationToken,
}

impl Session {
    async fn open(info: ConnectionInfo) -> Result<Self, Error> {
        let ended = CancellationToken::new();
        let token = ended.clone();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_pipeline_buffer_size(QUEUE)
            .set_push_sender(move |push: PushInfo| {
                if push.kind == PushKind::Disconnection {
                    token.cancel();
                }
                Ok::<(), ()>(())
            });
        let connect = async {
            redis::Client::open(info.clone())?
                .get_multiplexed_async_connection_with_config(&config)
                .await
        };
        Ok(Self {
            connection: connect.await.map_err(|error| Error::from_redis(&error))?,
            info,
            misses: AtomicU32::new(0),
            ended,
        })
    }

    pub fn info(&self) -> &ConnectionInfo {
        &self.info
    }

    /// A connection of its own to the same server, for a command that blocks.
    pub async fn fork(&self) -> Result<Self, Error> {
        Self::open(self.info.clone()).await
    }

    /// An error reply is a `Value::ServerError`, unless it tells of an outage.
    pub async fn send(&self, cmd: &Cmd, asking: bool, deadline: Instant) -> Result<Value, Failure> {
        let mut connection = self.connection.clone();
        let exchange = async {
            if !asking {
                return connection.send_packed_command(cmd).await;
            }
            let mut both = redis::pipe();
            both.cmd("ASKING").add_command(cmd.clone());
            let mut replies = Box::pin(connection.send_packed_commands(&both, 1, 1)).await?;
            Ok(replies.pop().unwrap_or(Value::Nil))
        };
        let reply = match timeout_at(deadline, exchange).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(_)) => {
                self.ended.cancel();
                return Err(Failure::Unknown);
            }
            Err(_) => {
                self.miss();
                return Err(Failure::Unknown);
            }
        };
        if let Err(error @ Error::Unavailable(_)) = refusal(&reply) {
            self.miss();
            return Err(Failure::NotRun(error));
        }
        self.misses.store(0, Relaxed);
        Ok(reply)
    }

    fn miss(&self) {
        if self.misses.fetch_add(1, Relaxed) + 1 >= MISSES {
            self.ended.cancel();
        }
    }
}

/// The error that `reply` is, if it is one.
pub fn refusal(reply: &Value) -> Result<(), Error> {
    match reply {
        Value::ServerError(error) => Err(Error::from_reply(
            error.code(),
            error.details().unwrap_or_default(),
        )),
        _ => Ok(()),
    }
}

enum Status {
    /// Calls wait, each up to its deadline.
    Connecting,
    Up(Arc<Session>),
    /// Calls fail at once.
    Down(Error),
}

pub struct Node {
    status: watch::Receiver<Status>,
    _keeper: AbortOnDropHandle<()>,
}

impl Node {
    pub fn start(source: Source, context: &Arc<Context>) -> Arc<Self> {
        let (sender, status) = watch::channel(Status::Connecting);
        let keeper = Keeper {
            name: source.name(),
            status: sender,
            context: context.clone(),
            down_since: None,
        };
        Arc::new(Self {
            status,
            _keeper: AbortOnDropHandle::new(context.runtime.spawn(keeper.run(source))),
        })
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.status.borrow(), Status::Up(_))
    }

    pub fn is_down(&self) -> bool {
        matches!(*self.status.borrow(), Status::Down(_))
    }

    pub async fn session(&self, deadline: Instant) -> Result<Arc<Session>, Error> {
        let settled = |status: &Status| match status {
            Status::Up(session) if !session.ended.is_cancelled() => Some(Ok(session.clone())),
            Status::Down(error) => Some(Err(error.clone())),
            _ => None,
        };
        let mut found = settled(&self.status.borrow());
        if found.is_none() {
            let mut status = self.status.clone();
            let change = status.wait_for(|status| {
                found = settled(status);
                found.is_some()
            });
            let _ = Box::pin(timeout_at(deadline, change)).await;
        }
        found.unwrap_or_else(|| Err(Error::Unavailable("still connecting".into())))
    }
}

struct Keeper {
    name: String,
    status: watch::Sender<Status>,
    context: Arc<Context>,
    down_since: Option<Instant>,
}

impl Keeper {
    async fn run(mut self, mut source: Source) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.connect(&mut source).await {
                Ok(session) => {
                    pause = FIRST_PAUSE;
                    self.serve(Arc::new(session), &mut source).await;
                }
                Err(error) => {
                    self.fail(error);
                    // Spread out, so that a fleet does not return as one.
                    sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    async fn connect(&mut self, source: &mut Source) -> Result<Session, Error> {
        let context = self.context.clone();
        let recovering = self.down_since.is_some();
        let attempt = async {
            let session = Session::open(source.locate().await?).await?;
            greet(&session, &context).await?;
            if recovering {
                let deadline = Instant::now() + context.deadline;
                session.send(&probe(), false, deadline).await?;
            }
            Ok(session)
        };
        let silent = || Error::Unavailable("it does not answer".into());
        let mut attempt = std::pin::pin!(timeout(context.connect_timeout(), attempt));
        let finished = match timeout(context.deadline * MISSES, &mut attempt).await {
            Ok(finished) => finished,
            Err(_) => {
                self.fail(silent());
                attempt.await
            }
        };
        finished.map_err(|_| silent())?
    }

    async fn serve(&mut self, session: Arc<Session>, source: &mut Source) {
        if let Some(since) = self.down_since.take() {
            self.context.down.fetch_sub(1, Relaxed);
            tracing::info!(server = self.name, outage = ?since.elapsed(), "Redis is back");
        }
        self.status.send_replace(Status::Up(session.clone()));
        self.context.stale.notify_one();
        tokio::select! {
            () = session.ended.cancelled() => {}
            () = source.moved_from(session.info.addr()) => {}
        }
        if session.misses.load(Relaxed) >= MISSES {
            self.fail(Error::Unavailable("calls in a row have failed".into()));
        } else {
            self.status.send_replace(Status::Connecting);
        }
    }

    fn fail(&mut self, error: Error) {
        if self.down_since.is_none() {
            self.down_since = Some(Instant::now());
            self.context.down.fetch_add(1, Relaxed);
            tracing::warn!(server = self.name, %error, "Redis is away; probing in the background");
        }
        self.status.send_replace(Status::Down(error));
        self.context.stale.notify_one();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if self.down_since.is_some() {
            self.context.down.fetch_sub(1, Relaxed);
        }
    }
}

/// Learns what kind of server this is.
async fn greet(session: &Session, context: &Context) -> Result<(), Error> {
    let deadline = Instant::now() + context.connect_timeout();
    let hello = session.send(&redis::cmd("HELLO"), false, deadline).await?;
    refusal(&hello)?;
    let fields: HashMap<String, Value> = super::read(hello)?;
    match fields.get("mode") {
        Some(Value::BulkString(mode)) if mode == b"cluster" => {
            context.is_cluster.store(true, Relaxed);
        }
        Some(Value::BulkString(mode)) if mode == b"sentinel" => {
            return Err(Error::input(
                "the URL names a Sentinel; write it as redis+sentinel://host:26379/service",
            ));
        }
        _ => {}
    }
    Ok(())
}
