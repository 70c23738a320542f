//! The three forms of URL: one server, Sentinels and Cluster seeds.

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

use crate::Error;

const FORMS: &str = "write it as redis://host:6379, redis+cluster://host:6379,host:6379 or \
                     redis+sentinel://host:26379,host:26379/service";

pub enum Address {
    /// One server, or the seeds of a Cluster. A server says which it is.
    Servers(Vec<ConnectionInfo>),
    Sentinels {
        sentinels: Vec<ConnectionInfo>,
        service: String,
        /// The primary's credentials and database.
        template: Box<ConnectionInfo>,
    },
}

/// Checks a URL's form, without connecting. See [`Client::builder`](crate::Client::builder).
pub fn check_url(url: &str) -> Result<(), Error> {
    parse(url).map(drop)
}

/// A URL may hold a password, so no message repeats it.
fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::input(format_args!("the Redis URL is wrong ({cause}); {FORMS}"))
}

fn server(url: &str) -> Result<ConnectionInfo, Error> {
    let info = url.into_connection_info().map_err(wrong)?;
    #[cfg(feature = "tls")]
    if let ConnectionAddr::TcpTls { .. } = info.addr() {
        // In a program that links two providers and has chosen none, rustls would panic.
        #[allow(
            deprecated,
            reason = "ring builds with a C compiler alone, and quickly"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
    }
    // Only in RESP3 does the library tell of a closed connection before a command is lost on it.
    let settings = info.redis_settings().clone();
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    Ok(info
        .set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3))
        .set_tcp_settings(tcp))
}

pub fn parse(url: &str) -> Result<Address, Error> {
    let url = url.trim();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let (scheme, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
    if matches!(scheme, "rediss" | "valkeys") && !cfg!(feature = "tls") {
        return Err(Error::input(
            "a TLS URL needs the feature `tls` of redis-rl-client",
        ));
    }
    if !matches!(kind, "cluster" | "sentinel") {
        return Ok(Address::Servers(vec![server(url)?]));
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let hosts = hosts.split(',').map(str::trim);
    if kind == "cluster" {
        let seeds = hosts.map(|host| server(&format!("{scheme}://{user}{host}/{path}")));
        return seeds.collect::<Result<_, _>>().map(Address::Servers);
    }

    let (service, db) = path.split_once('/').unwrap_or((path, ""));
    if service.is_empty() {
        return Err(wrong("it names no Sentinel service"));
    }
    let (mut name, mut password) = ("", "");
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("sentinel_username", value)) => name = value,
            Some(("sentinel_password", value)) => password = value,
            _ => return Err(wrong("it takes sentinel_username and sentinel_password")),
        }
    }
    let sentinel = |host: &str| {
        let has_port = host.contains(':') && !host.ends_with(']');
        let port = if has_port { "" } else { ":26379" };
        server(&format!("{scheme}://{name}:{password}@{host}{port}"))
    };
    Ok(Address::Sentinels {
        sentinels: hosts.map(sentinel).collect::<Result<_, _>>()?,
        service: service.into(),
        template: server(&format!("{scheme}://{user}primary/{db}"))?.into(),
    })
}

/// The server at `host` and `port`, reached as `template` is.
pub fn relocated(template: &ConnectionInfo, new_host: &str, new_port: u16) -> ConnectionInfo {
    let mut addr = template.addr().clone();
    match &mut addr {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
            // A node that does not know its own address means the one that it was reached at.
            if !new_host.is_empty() {
                *host = new_host.into();
            }
            *port = new_port;
        }
        _ => addr = ConnectionAddr::Tcp(new_host.into(), new_port),
    }
    template.clone().set_addr(addr)
}
