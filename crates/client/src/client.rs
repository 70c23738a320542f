//! The connection to Redis, and the calls that span limiters.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis_rl_core::Units;
use tokio::time::timeout_at;

use crate::call::{self, Receipt};
use crate::engine::Engine;
use crate::limit::checked_name;
use crate::link::Link;
use crate::{Charge, Error, Limit, LimiterBuilder, Outcome, limiter};

const LONGEST_DEADLINE: Duration = Duration::from_secs(3600);

/// The settings of a [`Client`]; see [`Client::builder`].
#[must_use]
pub struct ClientBuilder {
    url: String,
    deadline: Duration,
    instances: u32,
}

impl ClientBuilder {
    /// How long a call waits for Redis before it is decided as in an outage: 100 ms by default.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// How many processes share the limits: 1 by default. In an outage each takes that part.
    pub fn instances(mut self, instances: u32) -> Self {
        self.instances = instances;
        self
    }

    /// Starts connecting in the background, on the current tokio runtime. It does not wait for
    /// Redis, so a service can start during an outage.
    pub fn build(self) -> Result<Client, Error> {
        if self.deadline.is_zero() || self.deadline > LONGEST_DEADLINE {
            return Err(Error::input(
                "the deadline must be above 0 and at most 1h, as in 100ms",
            ));
        }
        if self.instances == 0 {
            return Err(Error::input("instances must be at least 1"));
        }
        Ok(Client(Arc::new(Shared {
            link: Link::start(&self.url, self.deadline)?,
            instances: self.instances.into(),
            engines: Mutex::default(),
        })))
    }
}

/// A connection to one server, to a primary under Sentinel, or to a Cluster. Clones share it.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    link: Arc<Link>,
    instances: Units,
    engines: Mutex<Vec<Weak<Engine>>>,
}

impl Client {
    /// The settings of a client for `url`:
    ///
    /// | URL | |
    /// |---|---|
    /// | `redis://[user:password@]host[:port][/db]` | one server, or one node of a Cluster |
    /// | `redis+cluster://[user:password@]host:port,host:port` | several nodes of a Cluster |
    /// | `redis+sentinel://[user:password@]host:port,host:port/service[/db]` | Sentinels |
    /// | `unix:///path/to/socket` | one server |
    ///
    /// With the feature `tls`, `rediss` may stand for `redis`. Sentinels that have credentials of
    /// their own get them from `?sentinel_username=...&sentinel_password=...`.
    pub fn builder(url: impl Into<String>) -> ClientBuilder {
        ClientBuilder {
            url: url.into(),
            deadline: Duration::from_millis(100),
            instances: 1,
        }
    }

    /// A client with the default settings, once it is [`ready`](Self::ready).
    pub async fn connect(url: impl Into<String>) -> Result<Self, Error> {
        let client = Self::builder(url).build()?;
        client.ready().await?;
        Ok(client)
    }

    /// Succeeds if a server answers, takes the credentials and has the module.
    pub async fn ready(&self) -> Result<(), Error> {
        self.link().ready().await
    }

    /// Whether some server is known to be away, so that calls on its keys do not wait for it.
    pub fn is_degraded(&self) -> bool {
        self.link().any_down()
    }

    /// The settings of a limiter for `limit`.
    pub fn limiter(&self, limit: Limit) -> LimiterBuilder {
        LimiterBuilder::new(self.clone(), limit, self.0.instances)
    }

    /// Makes all of `charges`, or none. There may be 32, on distinct keys, of limiters in any
    /// modes, and in Cluster on any slots.
    ///
    /// ```no_run
    /// # use redis_rl_client::{Client, Error, Limiter};
    /// # async fn example(client: Client, calls: Limiter, bytes: Limiter) -> Result<(), Error> {
    /// let charges = [calls.charge("{acme}:calls"), bytes.charge("{acme}:bytes").cost(4096)];
    /// let outcome = client.check_all(&charges).await?;
    /// # Ok(()) }
    /// ```
    pub async fn check_all(&self, charges: &[Charge<'_>]) -> Result<Outcome, Error> {
        match charges {
            [charge] if Arc::ptr_eq(self.link(), &charge.engine.link) => charge.check().await,
            _ => self.decide(charges, Receipt::None).await,
        }
    }

    /// As [`check_all`](Self::check_all), but a call that repeats `id` is allowed without being
    /// charged again. The server decides it in every mode. The id must be the service's own, never
    /// an end user's.
    pub async fn check_once(
        &self,
        id: &(impl AsRef<[u8]> + ?Sized),
        charges: &[Charge<'_>],
    ) -> Result<Outcome, Error> {
        let id = checked_name("the id", id.as_ref())?;
        self.decide(charges, Receipt::Given(id)).await
    }

    /// [`Charge::until_allowed`] for several charges together.
    pub async fn until_allowed(
        &self,
        charges: &[Charge<'_>],
        within: Duration,
    ) -> Result<Outcome, Error> {
        limiter::until_allowed(within, || self.check_all(charges)).await
    }

    /// Gives back prefetched quota, and sends reports, releases and corrections. Call it before
    /// the process ends. It gives up after a second and five deadlines.
    pub async fn flush(&self) {
        let engines: Vec<_> = self
            .0
            .engines
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let (link, (done, finished)) = (self.link().clone(), tokio::sync::oneshot::channel());
        // In a task of its own, because a round that is cut short would leave keys busy.
        self.link().spawn(async move {
            join_all(engines.iter().map(|engine| engine.round(true))).await;
            if !link.any_down() {
                link.errands_done().await;
            }
            let _ = done.send(());
        });
        let _ = timeout_at(self.link().patient_deadline(), finished).await;
    }

    async fn decide(&self, charges: &[Charge<'_>], receipt: Receipt<'_>) -> Result<Outcome, Error> {
        tokio::task::consume_budget().await;
        Ok(call::decide(self.link(), charges, receipt).await?.0)
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.0.link
    }

    pub(crate) fn register(&self, engine: &Arc<Engine>) {
        let mut engines = self.0.engines.lock();
        engines.retain(|engine| engine.strong_count() > 0);
        engines.push(Arc::downgrade(engine));
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
