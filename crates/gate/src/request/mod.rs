//! The end user's request, as the gateway describes it.
//!
//! A gateway passes on every header that it does not set itself, so an end user can write any of
//! the others. The gate therefore reads one name for each fact and has no second choice: the four
//! below, which Traefik always sets and the nginx example sets too. A fact that a limit needs and
//! the gateway left out is an error, so that the gap shows at the first request.

pub mod address;
pub mod host;
pub mod path;

use std::cell::OnceCell;

use axum::http::{HeaderMap, HeaderName};

use address::Address;
use host::Host;
use path::Path;

pub const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const URI: HeaderName = HeaderName::from_static("x-forwarded-uri");

/// Why a request cannot be counted. No text of the request goes in here, as it is logged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the gateway sent no {0} header; in nginx, add: proxy_set_header {0} {1};")]
    Missing(HeaderName, &'static str),
    #[error("the request has more than one {0}")]
    Repeated(HeaderName),
    #[error("the path has a .. or ; that servers resolve in different ways")]
    DoubtfulPath,
}

/// Each fact is read when a limit first asks for it.
pub struct Request<'a> {
    pub address: Address,
    headers: &'a HeaderMap,
    host: OnceCell<Host>,
    path: OnceCell<Path>,
}

impl<'a> Request<'a> {
    pub fn new(address: Address, headers: &'a HeaderMap) -> Self {
        Self {
            address,
            headers,
            host: OnceCell::new(),
            path: OnceCell::new(),
        }
    }

    pub fn method(&self) -> Result<&'a [u8], Unreadable> {
        self.forwarded(METHOD, "$request_method")
    }

    pub fn host(&self) -> Result<&Host, Unreadable> {
        let text = self.forwarded(HOST, "$host")?;
        if text.contains(&b',') {
            return Err(Unreadable::Repeated(HOST));
        }
        Ok(self.host.get_or_init(|| Host::new(text)))
    }

    pub fn path(&self) -> Result<&Path, Unreadable> {
        let target = self.forwarded(URI, "$request_uri")?;
        Ok(self.path.get_or_init(|| Path::new(target)))
    }

    /// The header's value, which is empty without the header.
    ///
    /// Of two values some services read the first and some the last, and CGI and WSGI read
    /// `X_Api_Key` as `X-Api-Key`. So a second value, in either spelling, is refused.
    pub fn header(&self, name: &HeaderName) -> Result<&'a [u8], Unreadable> {
        fn spelling(name: &HeaderName) -> impl Iterator<Item = u8> {
            let bytes = name.as_str().bytes();
            bytes.map(|byte| if byte == b'_' { b'-' } else { byte })
        }
        let same = |other: &HeaderName| spelling(other).eq(spelling(name));
        let headers = self.headers.iter();
        let values = headers.filter_map(|(other, value)| same(other).then_some(value.as_bytes()));
        only(values, name)
    }

    fn forwarded(&self, name: HeaderName, variable: &'static str) -> Result<&'a [u8], Unreadable> {
        let values = self.headers.get_all(&name).iter();
        match only(values.map(|value| value.as_bytes()), &name)? {
            [] => Err(Unreadable::Missing(name, variable)),
            value => Ok(value),
        }
    }
}

fn only<'a>(
    mut values: impl Iterator<Item = &'a [u8]>,
    name: &HeaderName,
) -> Result<&'a [u8], Unreadable> {
    let first = values.next().unwrap_or_default();
    if values.any(|value| value != first) {
        return Err(Unreadable::Repeated(name.clone()));
    }
    Ok(first)
}
