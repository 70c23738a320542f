//! gate.toml.

mod limit;
mod section;

use std::fmt;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::http::StatusCode;
use ipnet::IpNet;
use redis_rl_core::{BadInput, grammar};
use toml::de::DeTable;

use crate::key::Name;
use crate::request::address::Proxies;
pub use limit::{Counting, LimitConfig};
use section::{Mistake, Section};

const SETTINGS: &[&str] = &[
    "listen",
    "redis",
    "trusted_proxies",
    "deny_status",
    "timeout",
    "instances",
    "prefix",
];
const LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
const TIMEOUT: Duration = Duration::from_millis(100);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Config {
    pub listen: SocketAddr,
    pub connection: Connection,
    pub proxies: Proxies,
    /// Stands in for the status of every refusal.
    pub deny_status: Option<StatusCode>,
    pub limits: Vec<LimitConfig>,
}

/// All that a client is made from. It is not `Debug`, as the URL may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Connection {
    pub url: String,
    pub timeout: Duration,
    pub instances: u32,
}

impl Config {
    /// An error has the form `file:line: cause`.
    pub fn load(file: &Path) -> anyhow::Result<Self> {
        let name = file.display();
        let bytes = fs::read(file).with_context(|| format!("cannot read {name}"))?;
        Self::parse(&bytes).map_err(|Mistake { offset, cause }| {
            let line = bytes[..offset].split(|&byte| byte == b'\n').count();
            anyhow!("{name}:{line}: {cause}")
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self, Mistake> {
        let text = str::from_utf8(bytes)?;
        let table = DeTable::parse(text).map_err(|error| Mistake::of_syntax(text, &error))?;
        let top = Section::top(table.get_ref());
        if let Some(stranger) = top.stranger(&[SETTINGS, &["limit"]].concat()) {
            let advice = if limit::SETTINGS.contains(&stranger) {
                "this belongs below a line [[limit]]".to_owned()
            } else {
                format!("unknown; write {} or [[limit]]", SETTINGS.join(", "))
            };
            return Err(top.mistake(stranger, advice));
        }
        let prefix = top.get("prefix")?.unwrap_or_else(Name::default_prefix);
        // Read first: a setting that has slipped below a [[limit]] is misplaced, not missing.
        let limits = limit::read_all(&top, &prefix)?;
        if top.list_length("redis").is_some() {
            let advice = "write one URL; for several nodes, \"redis+cluster://a:6379,b:6379\"";
            return Err(top.mistake("redis", advice));
        }
        let url = top.get_with("redis", url)?;
        let deny_status = top.get_with("deny_status", |text| match text {
            "429" => Ok(None),
            "403" => Ok(Some(StatusCode::FORBIDDEN)),
            _ => Err("write 403 for nginx, or 429"),
        });
        Ok(Self {
            listen: top.get_with("listen", listen)?.unwrap_or(LISTEN),
            connection: Connection {
                url: url
                    .ok_or_else(|| top.missing("redis", "redis = \"redis://127.0.0.1:6379\""))?,
                timeout: top.get_with("timeout", timeout)?.unwrap_or(TIMEOUT),
                instances: top.get_with("instances", count)?.unwrap_or(1),
            },
            proxies: Proxies(top.list("trusted_proxies", network)?),
            deny_status: deny_status?.flatten(),
            limits,
        })
    }
}

/// What the gate has understood, for `--check`.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "listens on {}", self.listen)?;
        for network in &self.proxies.0 {
            writeln!(f, "believes X-Forwarded-For from {network}")?;
        }
        self.limits.iter().try_for_each(|it| writeln!(f, "{it}"))
    }
}

fn listen(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    let local = port.map(|port| SocketAddr::new(LISTEN.ip(), port));
    local.or_else(|_| text.parse()).map_err(|_| {
        "write an address and a port: \"127.0.0.1:8080\", or \"0.0.0.0:8080\" for all interfaces"
    })
}

fn url(text: &str) -> Result<String, String> {
    let ends_in_port = |(_, port): (&str, &str)| port.parse::<u16>().is_ok();
    let is_bare = !text.contains('/') && text.rsplit_once(':').is_some_and(ends_in_port);
    let url = format!("{}{text}", if is_bare { "redis://" } else { "" });
    redis_rl_client::check_url(&url).map_err(|error| error.to_string())?;
    Ok(url)
}

fn timeout(text: &str) -> Result<Duration, BadInput> {
    let span = grammar::duration("the time", text.as_bytes(), false)?;
    let timeout = Duration::from(span);
    if timeout > LONGEST_TIMEOUT {
        return Err(BadInput::new(
            "gateways wait a minute at most; write less, as in \"100ms\"",
        ));
    }
    Ok(timeout)
}

fn count(text: &str) -> Result<u32, &'static str> {
    let count = text.parse().ok().filter(|&count| count > 0);
    count.ok_or("write a whole number, 1 or more")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let single = text.parse::<IpAddr>().map(|it| it.to_canonical().into());
    match single.or_else(|_| text.parse::<IpNet>()) {
        Ok(network) if network.prefix_len() > 0 => Ok(network.trunc()),
        Ok(_) => Err("this would let any end user choose an address; name your proxies only"),
        Err(_) => Err("write addresses or networks, as in [\"127.0.0.1\", \"10.0.0.0/8\"]"),
    }
}
