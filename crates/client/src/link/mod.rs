//! The way to the servers: routing, deadlines, and what may be sent twice.
//!
//! The `redis` crate's Cluster client sends any command again after a broken connection, which
//! would charge twice. So routing is done here, over one of its multiplexed connections per node.

mod node;
mod source;
mod topology;
mod url;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use redis::{Cmd, FromRedisValue, Value};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Failure};
use node::{Context, Node, refusal};
use topology::Topology;
pub use topology::slot;
pub use url::check_url;

const RETRY_PAUSE: Duration = Duration::from_millis(2);
const ERRAND_PAUSE: Duration = Duration::from_millis(100);
/// Well within a receipt's life, after which a repeated command would charge again.
pub const ERRAND_LIFE: Duration = Duration::from_secs(60);
const MAX_ERRANDS: usize = 10_000;
/// The most connections that wait in a blocking command.
const MAX_BLOCKED: usize = 64;

/// Whether running a command twice does no more than running it once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resend {
    Never,
    Safe,
}

pub fn read<T: FromRedisValue>(value: Value) -> Result<T, Error> {
    T::from_redis_value(value).map_err(|_| Error::unreadable())
}

pub struct Link {
    context: Arc<Context>,
    topology: Arc<Topology>,
    errands: watch::Sender<usize>,
    blocked: Semaphore,
    _follower: AbortOnDropHandle<()>,
}

impl Link {
    pub fn start(url: &str, deadline: Duration) -> Result<Arc<Self>, Error> {
        let address = url::parse(url)?;
        let context = Arc::new(Context {
            runtime: Handle::try_current().map_err(Error::input)?,
            deadline,
            is_cluster: false.into(),
            down: 0.into(),
            stale: Default::default(),
        });
        let topology = Arc::new(Topology::start(address, &context)?);
        Ok(Arc::new(Self {
            _follower: AbortOnDropHandle::new(context.runtime.spawn(topology.clone().follow())),
            context,
            topology,
            errands: watch::Sender::new(0),
            blocked: Semaphore::new(MAX_BLOCKED),
        }))
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.context.runtime.spawn(task);
    }

    /// The deadline of a call that starts now.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.context.deadline
    }

    /// The deadline of a command that no request is waiting for.
    pub fn patient_deadline(&self) -> Instant {
        Instant::now() + self.context.connect_timeout()
    }

    pub fn any_down(&self) -> bool {
        self.context.down.load(Relaxed) > 0
    }

    pub fn is_down(&self, key: &[u8]) -> bool {
        self.any_down() && self.topology.node_for(key).is_down()
    }

    /// Before the first connection that is not known, and then this waits for it.
    pub async fn is_cluster(&self, deadline: Instant) -> bool {
        if !self.context.is_cluster.load(Relaxed) {
            let _ = self.topology.any_node().session(deadline).await;
        }
        self.context.is_cluster.load(Relaxed)
    }

    /// Waits for a server to answer as one with the module does.
    pub async fn ready(&self) -> Result<(), Error> {
        let deadline = self.patient_deadline();
        loop {
            let connected = self.topology.any_node().session(deadline).await;
            let error = match connected {
                Ok(_) => break,
                Err(error) => error,
            };
            // Another seed may be about to answer.
            if self.topology.any_node().is_down() || Instant::now() >= deadline {
                return Err(error);
            }
        }
        let probe = node::probe();
        match self
            .send(node::PROBE_KEY, &probe, Resend::Safe, deadline)
            .await
        {
            // A user need not have the right to the probe's key.
            Ok(_) | Err(Failure::Refused(Error::NoPermission(_))) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Runs `cmd` on the owner of `key`.
    pub async fn send(
        &self,
        key: &[u8],
        cmd: &Cmd,
        resend: Resend,
        deadline: Instant,
    ) -> Result<Value, Failure> {
        let mut redirect: Option<(Arc<Node>, bool)> = None;
        let mut may_have_run = false;
        let mut redirects = 0;
        let error = loop {
            let (node, asking) = redirect
                .take()
                .unwrap_or_else(|| (self.topology.node_for(key), false));
            let session = match node.session(deadline).await {
                Ok(_) if Instant::now() >= deadline => {
                    break Error::Unavailable("the deadline has passed".into());
                }
                Ok(session) => session,
                Err(error) => break error,
            };
            let error = match session.send(cmd, asking, deadline).await {
                Ok(Value::ServerError(error)) => error,
                Ok(reply) => return Ok(reply),
                Err(Failure::Unknown) if resend == Resend::Safe && Instant::now() < deadline => {
                    may_have_run = true;
                    sleep_until(deadline.min(Instant::now() + RETRY_PAUSE)).await;
                    continue;
                }
                Err(Failure::NotRun(error)) => break error,
                Err(failure) => return Err(failure),
            };
            let (code, text) = (error.code(), error.details().unwrap_or_default());
            match code {
                "MOVED" | "ASK" => {
                    let target = text.split_once(' ').and_then(|(_, to)| to.rsplit_once(':'));
                    let (host, port) = target.ok_or_else(Error::unreadable)?;
                    let port = port.parse().map_err(|_| Error::unreadable())?;
                    let owner = url::relocated(session.info(), host, port);
                    redirect = Some((self.topology.node_at(owner), code == "ASK"));
                    if code == "MOVED" {
                        self.context.stale.notify_one();
                    }
                    redirects += 1;
                }
                "TRYAGAIN" => {}
                _ => break Error::from_reply(code, text),
            }
            // Nodes that send a call round in circles need a moment to agree.
            if redirect.is_none() || redirects > 2 {
                sleep_until(deadline.min(Instant::now() + RETRY_PAUSE)).await;
            }
        };
        match error.into() {
            Failure::NotRun(_) if may_have_run => Err(Failure::Unknown),
            failure => Err(failure),
        }
    }

    /// Runs a command that blocks, on a connection of its own. It follows no redirection.
    pub async fn send_apart(
        &self,
        key: &[u8],
        cmd: &Cmd,
        deadline: Instant,
    ) -> Result<Value, Failure> {
        let permit = self.blocked.try_acquire();
        let _permit = permit.map_err(|_| Error::Unavailable("too many calls wait".into()))?;
        let shared = self.topology.node_for(key).session(deadline).await?;
        let own = timeout_at(deadline, shared.fork()).await;
        let own = own.map_err(|_| Error::Unavailable("still connecting".into()))??;
        let reply = own.send(cmd, false, deadline).await?;
        refusal(&reply)?;
        Ok(reply)
    }

    /// Runs a command that has no key on one primary.
    pub async fn send_any(&self, cmd: &Cmd, deadline: Instant) -> Result<Value, Error> {
        send_to(&self.topology.any_node(), cmd, deadline).await
    }

    /// Runs a command that has no key on every primary that can be reached, and fails if one cannot.
    pub async fn send_all(&self, cmd: &Cmd) -> Result<Vec<Value>, Error> {
        let primaries = self.topology.primaries().await?;
        let deadline = self.patient_deadline();
        let sends = primaries.iter().map(|node| send_to(node, cmd, deadline));
        join_all(sends).await.into_iter().collect()
    }

    /// Runs a command that is safe to repeat. If the server is away, it becomes an errand.
    pub async fn deliver(
        self: &Arc<Self>,
        key: &[u8],
        cmd: Cmd,
        deadline: Instant,
    ) -> Result<(), Error> {
        match self.send(key, &cmd, Resend::Safe, deadline).await {
            Ok(_) => {}
            Err(Failure::Refused(error)) => return Err(error),
            Err(_) => self.errand(key, cmd),
        }
        Ok(())
    }

    /// Runs a command that is safe to repeat in the background, trying until it is answered.
    pub fn errand(self: &Arc<Self>, key: &[u8], cmd: Cmd) {
        let admitted = self.errands.send_if_modified(|count| {
            let room = *count < MAX_ERRANDS;
            *count += usize::from(room);
            room
        });
        if !admitted {
            return tracing::debug!("too many corrections are waiting for Redis; dropped one");
        }
        let (link, key) = (self.clone(), key.to_vec());
        self.spawn(async move {
            let ends = Instant::now() + ERRAND_LIFE;
            loop {
                match link.send(&key, &cmd, Resend::Safe, link.deadline()).await {
                    Ok(_) => break,
                    Err(Failure::Refused(error)) => {
                        break tracing::warn!(%error, "Redis refused a correction");
                    }
                    Err(_) if Instant::now() >= ends => break,
                    Err(_) => sleep(ERRAND_PAUSE).await,
                }
            }
            link.errands.send_modify(|count| *count -= 1);
        });
    }

    pub async fn errands_done(&self) {
        let _ = self.errands.subscribe().wait_for(|&count| count == 0).await;
    }
}

async fn send_to(node: &Node, cmd: &Cmd, deadline: Instant) -> Result<Value, Error> {
    let session = node.session(deadline).await?;
    let reply = session.send(cmd, false, deadline).await?;
    refusal(&reply).map(|()| reply)
}
