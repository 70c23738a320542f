//! The answers to `/check`, `/healthz` and `/metrics`.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use axum::Router;
use axum::extract::{self, ConnectInfo, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use redis_rl_client::{Error, Outcome};

use crate::config::Config;
use crate::limits::{Limits, Match};
use crate::metrics::{self, Metrics};
use crate::request::{FOR, Request, Unreadable};
use crate::warning::Warning;

/// The real status of a refusal that goes out with `deny_status`.
const STATUS: HeaderName = HeaderName::from_static("rl-status");

pub struct Gate {
    pub limits: ArcSwap<Limits>,
    pub metrics: Metrics,
    untrusted: Warning,
    unreadable: Warning,
    failed: Warning,
}

impl Gate {
    pub fn new(config: Config) -> Result<Self, Error> {
        let metrics = Metrics::new();
        Ok(Self {
            limits: ArcSwap::from_pointee(Limits::new(config, &metrics, None)?),
            metrics,
            untrusted: Warning::default(),
            unreadable: Warning::default(),
            failed: Warning::default(),
        })
    }

    pub fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route("/check", any(check))
            .route("/healthz", get(health))
            .route("/metrics", get(metrics))
            .fallback((StatusCode::NOT_FOUND, "ask /check, /healthz or /metrics\n"))
            .with_state(self)
    }

    fn read<'a>(
        &self,
        limits: &'a Limits,
        peer: IpAddr,
        headers: &HeaderMap,
    ) -> Result<Vec<Match<'a>>, Unreadable> {
        let proxies = &limits.config.proxies;
        let matches = limits.matching(&Request::new(proxies.sender(peer, headers), headers))?;
        let by_address = matches.iter().any(|it| it.config.key.uses_address());
        if by_address && headers.contains_key(FOR) != proxies.contain(peer) {
            let advice = if proxies.contain(peer) {
                "it sent no X-Forwarded-For; in nginx, add: \
                 proxy_set_header X-Forwarded-For $remote_addr;"
            } else {
                "its X-Forwarded-For is ignored; if it is your gateway, add it to trusted_proxies"
            };
            (self.untrusted).log(format_args!(
                "all from {peer} counts as one address: {advice}"
            ));
        }
        Ok(matches)
    }

    async fn decide(&self, limits: &Limits, matches: &[Match<'_>]) -> Response {
        let start = Instant::now();
        let charges = matches.iter().map(|it| it.limiter.charge(&it.key));
        let outcome = match limits.client.check_all(&charges.collect::<Vec<_>>()).await {
            Ok(outcome) => outcome,
            Err(error) => {
                self.metrics.checks.error.inc();
                self.failed.log(format_args!("cannot decide: {error}"));
                return StatusCode::INTERNAL_SERVER_ERROR.into_response();
            }
        };
        let seconds = start.elapsed().as_secs_f64();
        self.metrics.decision_seconds.observe(seconds);
        self.count(&outcome, matches);
        if outcome.allowed() && !outcome.hold().is_zero() {
            tokio::time::sleep(outcome.hold()).await;
        }
        let mut response = outcome.status().into_response();
        outcome.write_headers(response.headers_mut());
        response
    }

    fn count(&self, outcome: &Outcome, matches: &[Match]) {
        let checks = &self.metrics.checks;
        let counter = match outcome.status() {
            StatusCode::OK => &checks.allowed,
            StatusCode::TOO_MANY_REQUESTS => &checks.limited,
            _ => &checks.unavailable,
        };
        counter.inc();
        if outcome.degraded {
            self.metrics.degraded.inc();
        }
        if outcome.allowed() {
            for limit in matches {
                limit.counters.allowed.inc();
            }
        } else {
            matches[outcome.binding].counters.denied.inc();
        }
    }
}

async fn check(
    State(gate): State<Arc<Gate>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: extract::Request,
) -> Response {
    let limits = gate.limits.load_full();
    let response = match gate.read(&limits, peer.ip(), request.headers()) {
        Ok(matches) if matches.is_empty() => {
            gate.metrics.checks.unmatched.inc();
            StatusCode::OK.into_response()
        }
        Ok(matches) => gate.decide(&limits, &matches).await,
        Err(cause) => {
            gate.metrics.checks.unreadable.inc();
            gate.unreadable.log(format_args!("refused: {cause}"));
            (StatusCode::BAD_REQUEST, format!("{cause}\n")).into_response()
        }
    };
    match limits.config.deny_status {
        Some(status) => with_deny_status(response, status),
        None => response,
    }
}

/// nginx takes any refusal but 401 and 403 for a failure of the gate.
fn with_deny_status(mut response: Response, status: StatusCode) -> Response {
    let real = response.status();
    if real != StatusCode::OK && real != StatusCode::INTERNAL_SERVER_ERROR {
        *response.status_mut() = status;
        response.headers_mut().insert(STATUS, real.as_u16().into());
    }
    response
}

/// An outage is no reason to restart a gate or to take it out of service: it is made for one.
async fn health(State(gate): State<Arc<Gate>>) -> (StatusCode, String) {
    match gate.limits.load_full().client.ready().await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(Error::Unavailable(_)) => (StatusCode::OK, "degraded\n".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}

async fn metrics(State(gate): State<Arc<Gate>>) -> impl IntoResponse {
    gate.metrics.keys.set(gate.limits.load().keys() as i64);
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], gate.metrics.page())
}
