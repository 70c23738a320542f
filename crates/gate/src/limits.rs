//! A configuration at work: each of its limits with a limiter.

use redis_rl_client::{Client, Error, Limiter};

use crate::config::{Config, Connection, Counting, LimitConfig};
use crate::metrics::{LimitCounters, Metrics};
use crate::request::{Request, Unreadable};

pub struct Limits {
    pub config: Config,
    pub client: Client,
    /// One for each of the configuration's limits.
    limiters: Vec<(Limiter, LimitCounters)>,
}

/// A limit that covers a request, and the request's key under it.
pub struct Match<'a> {
    pub config: &'a LimitConfig,
    pub limiter: &'a Limiter,
    pub counters: &'a LimitCounters,
    pub key: String,
}

impl Limits {
    /// Keeps what has not changed since `before`, for a limiter holds quota and the last known usage.
    pub fn new(config: Config, metrics: &Metrics, before: Option<&Self>) -> Result<Self, Error> {
        let before = before.filter(|before| before.config.connection == config.connection);
        let client = match before {
            Some(before) => before.client.clone(),
            None => client(&config.connection)?,
        };
        let limiters = config.limits.iter().map(|limit| {
            let kept = before.and_then(|before| before.limiter_for(limit));
            let limiter = kept.unwrap_or_else(|| limiter(&client, limit.counting.clone()));
            (limiter, metrics.of_limit(&limit.name))
        });
        Ok(Self {
            limiters: limiters.collect(),
            config,
            client,
        })
    }

    pub fn matching(&self, request: &Request) -> Result<Vec<Match<'_>>, Unreadable> {
        let mut matches = Vec::new();
        for (config, (limiter, counters)) in self.config.limits.iter().zip(&self.limiters) {
            if config.scope.covers(request)? {
                matches.push(Match {
                    config,
                    limiter,
                    counters,
                    key: config.key.key(&config.stem, request)?,
                });
            }
        }
        Ok(matches)
    }

    /// How many keys the limiters remember.
    pub fn keys(&self) -> usize {
        self.limiters
            .iter()
            .map(|(limiter, _)| limiter.keys())
            .sum()
    }

    fn limiter_for(&self, limit: &LimitConfig) -> Option<Limiter> {
        let same = |own: &LimitConfig| own.stem == limit.stem && own.counting == limit.counting;
        let index = self.config.limits.iter().position(same)?;
        Some(self.limiters[index].0.clone())
    }
}

fn client(connection: &Connection) -> Result<Client, Error> {
    Client::builder(&connection.url)
        .deadline(connection.timeout)
        .instances(connection.instances)
        .build()
}

fn limiter(client: &Client, counting: Counting) -> Limiter {
    let mut builder = client
        .limiter(counting.limit)
        .mode(counting.mode)
        .on_outage(counting.outage)
        .max_keys(counting.max_keys as usize);
    if let Some(rule) = counting.assume {
        builder = builder.assume(rule.into());
    }
    builder.build()
}
