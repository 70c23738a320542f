//! A limit with its mode and outage behaviour, and the calls on one key.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis_rl_core::{Policy, Units};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::call::{self, Receipt};
use crate::engine::Engine;
use crate::limit::Wording;
use crate::local::Table;
use crate::rules::Terms;
use crate::{Client, Error, Limit, Mode, Outage, Outcome};

/// The settings of a [`Limiter`]; see [`Client::limiter`].
#[must_use]
pub struct LimiterBuilder {
    client: Client,
    limit: Limit,
    mode: Mode,
    terms: Terms,
    max_keys: usize,
    assumed: Option<Policy>,
}

impl LimiterBuilder {
    pub(crate) fn new(client: Client, limit: Limit, instances: Units) -> Self {
        Self {
            client,
            limit,
            mode: Mode::default(),
            terms: Terms {
                instances,
                allowance: 0.1,
                outage: None,
            },
            max_keys: 200_000,
            assumed: None,
        }
    }

    /// Where calls are decided. The default is [`Mode::Exact`].
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// What to do while Redis is away. The default is [`Outage::Local`], and for a limit with a
    /// `LEASE` rule [`Outage::Deny`].
    pub fn on_outage(mut self, outage: Outage) -> Self {
        self.terms.outage = Some(outage);
        self
    }

    /// In report mode, the part of the limit that a process may admit beyond what it has
    /// reported: from 0 to 1, and a tenth by default.
    pub fn allowance(mut self, part: f64) -> Self {
        self.terms.allowance = part.clamp(0.0, 1.0);
        self
    }

    /// How many keys are remembered: 200,000 by default. Beyond that the least used are forgotten.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys.max(1);
        self
    }

    /// The rules to take a policy for until the server has shown it. Without them, a process that
    /// starts during an outage has no rules to apply, and [`Outage::Local`] denies.
    pub fn assume(mut self, policy: Policy) -> Self {
        self.assumed = Some(policy);
        self
    }

    /// Makes the limiter. It does not wait for Redis.
    pub fn build(self) -> Limiter {
        let engine = Arc::new(Engine {
            link: self.client.link().clone(),
            wording: Wording::of(&self.limit),
            limit: self.limit,
            mode: self.mode,
            terms: self.terms,
            table: Table::new(self.max_keys),
            rules: Default::default(),
            primed: CancellationToken::new(),
        });
        engine.set_rules(
            engine
                .limit
                .rule()
                .cloned()
                .map(Policy::from)
                .or(self.assumed),
        );
        self.client.register(&engine);
        let dropped = CancellationToken::new();
        engine.link.spawn(engine.clone().keep(dropped.clone()));
        Limiter {
            engine,
            _keeper: Arc::new(dropped.drop_guard()),
        }
    }
}

/// Applies one limit to any number of keys.
///
/// It holds what this process knows about those keys, so make it once and clone it. When the last
/// clone is dropped, it settles up with the server in the background.
#[derive(Clone)]
pub struct Limiter {
    pub(crate) engine: Arc<Engine>,
    _keeper: Arc<DropGuard>,
}

impl Limiter {
    /// Charges `key` one unit, if it fits.
    ///
    /// ```no_run
    /// # async fn example(limiter: redis_rl_client::Limiter) -> Result<(), redis_rl_client::Error> {
    /// let outcome = limiter.check("user:42").await?;
    /// if !outcome.allowed() {
    ///     println!("try again in {:?}", outcome.retry_after());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn check<'a>(
        &'a self,
        key: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> impl Future<Output = Result<Outcome, Error>> + Send + 'a {
        self.charge(key).check()
    }

    /// A charge of one unit to `key`. Give it a [`cost`](Charge::cost), make it alone, or make it
    /// with others in [`Client::check_all`].
    pub fn charge<'a>(&'a self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Charge<'a> {
        Charge {
            engine: &self.engine,
            key: key.as_ref(),
            cost: 1,
        }
    }

    /// What it enforces.
    pub fn limit(&self) -> &Limit {
        &self.engine.limit
    }

    /// How many keys it remembers now.
    pub fn keys(&self) -> usize {
        self.engine.table.len()
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Limiter({}, {})", self.engine.limit, self.engine.mode)
    }
}

/// A key, its limiter and a cost; see [`Limiter::charge`].
#[derive(Clone, Copy)]
#[must_use = "nothing is charged until it is checked"]
pub struct Charge<'a> {
    pub(crate) engine: &'a Arc<Engine>,
    pub(crate) key: &'a [u8],
    pub(crate) cost: Units,
}

impl Charge<'_> {
    /// Charges `cost` units in place of one.
    pub fn cost(self, cost: Units) -> Self {
        Self { cost, ..self }
    }

    /// Makes the charge, if it fits.
    pub async fn check(self) -> Result<Outcome, Error> {
        // A caller that never has to wait must still let the background work run.
        tokio::task::consume_budget().await;
        if let Some(outcome) = call::decide_at_once(&self) {
            return Ok(outcome);
        }
        // Boxed, so that the future of a local decision stays small.
        let (outcome, _) =
            Box::pin(call::decide(&self.engine.link, &[self], Receipt::None)).await?;
        Ok(outcome)
    }

    /// Waits until the charge is made and the work may start, which includes a `LEAKY` hold.
    /// It gives the denial as soon as the charge cannot be made `within` that time.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # async fn example(limiter: redis_rl_client::Limiter) -> Result<(), redis_rl_client::Error> {
    /// let outcome = limiter.charge("mail").until_allowed(Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn until_allowed(self, within: Duration) -> Result<Outcome, Error> {
        until_allowed(within, || self.check()).await
    }
}

impl fmt::Debug for Charge<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key.escape_ascii();
        write!(f, "Charge({key} {} COST {})", self.engine.limit, self.cost)
    }
}

pub(crate) async fn until_allowed<F: Future<Output = Result<Outcome, Error>>>(
    within: Duration,
    check: impl Fn() -> F,
) -> Result<Outcome, Error> {
    let start = Instant::now();
    loop {
        let mut outcome = check().await?;
        match outcome.retry_after() {
            Some(wait) if start.elapsed() + wait <= within => {
                sleep(wait.max(Duration::from_millis(1))).await;
            }
            _ if outcome.hold().is_zero() => return Ok(outcome),
            _ => {
                sleep(outcome.hold()).await;
                outcome.decision.wait = redis_rl_core::Wait::NONE;
                return Ok(outcome);
            }
        }
    }
}
