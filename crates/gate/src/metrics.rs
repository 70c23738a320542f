//! What `/metrics` shows.

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::key::Name;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Counters = Family<[(&'static str, String); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    pub checks: Checks,
    limit_allowed: Counters,
    limit_denied: Counters,
    pub degraded: Counter,
    pub decision_seconds: Histogram,
    pub keys: Gauge,
    pub config_ok: Gauge,
}

/// Each check is counted in one of these.
pub struct Checks {
    pub allowed: Counter,
    pub limited: Counter,
    pub unavailable: Counter,
    pub unmatched: Counter,
    pub unreadable: Counter,
    pub error: Counter,
}

pub struct LimitCounters {
    pub allowed: Counter,
    pub denied: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("rl_gate");
        let mut counters = |name, help| {
            let family = Counters::default();
            registry.register(name, help, family.clone());
            family
        };
        let checks = counters("checks", "Checks, by their outcome");
        let limit_allowed = counters("limit_allowed", "Requests that a limit covered and allowed");
        let limit_denied = counters("limit_denied", "Requests that a limit refused");
        let outcome = |name: &str| checks.get_or_create_owned(&[("outcome", name.to_owned())]);

        let degraded = Counter::default();
        registry.register("degraded", "Decisions made in an outage", degraded.clone());
        let decision_seconds = Histogram::new(exponential_buckets(0.000_125, 2.0, 13));
        let help = "Time to decide, without a leaky bucket's wait";
        registry.register("decision_seconds", help, decision_seconds.clone());
        let keys = Gauge::default();
        registry.register("keys", "Keys that the gate remembers", keys.clone());
        let config_ok = Gauge::default();
        config_ok.set(1);
        registry.register("config_ok", "0 after a failed reload", config_ok.clone());
        Self {
            registry,
            checks: Checks {
                allowed: outcome("allowed"),
                limited: outcome("limited"),
                unavailable: outcome("unavailable"),
                unmatched: outcome("unmatched"),
                unreadable: outcome("unreadable"),
                error: outcome("error"),
            },
            limit_allowed,
            limit_denied,
            degraded,
            decision_seconds,
            keys,
            config_ok,
        }
    }

    pub fn of_limit(&self, name: &Name) -> LimitCounters {
        let label = [("limit", name.to_string())];
        LimitCounters {
            allowed: self.limit_allowed.get_or_create_owned(&label),
            denied: self.limit_denied.get_or_create_owned(&label),
        }
    }

    pub fn page(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a String takes any text");
        page
    }
}
