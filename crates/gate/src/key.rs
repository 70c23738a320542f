//! The names of the keys in Redis.
//!
//! Text from a request enters a name only as a digest of fixed length. So it cannot form a hash
//! tag or run into a neighbouring part, it shows no secret, and it cannot make a name long.

use std::fmt::{self, Write};
use std::iter;
use std::str::FromStr;

use axum::http::HeaderName;
use axum::http::header::{AUTHORIZATION, HOST};
use sha2::{Digest as _, Sha256};

use crate::request::{FOR, Request, Unreadable};

const MAX_PARTS: usize = 8;
const FORMS: &str = "write \"{ip}\", \"{header:X-Api-Key}\", \"{path}\", \"{host}\" or \
                     \"{method}\", several as in \"{ip}:{path}\", or \"all\" for one count in all";

/// What a limit counts by. Text between the braces' groups is for the reader only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Ip,
    Method,
    Host,
    Path,
    Header(HeaderName),
}

impl Template {
    pub fn uses_address(&self) -> bool {
        self.0.contains(&Part::Ip)
    }

    /// `stem`, and after a colon each part of the request.
    pub fn key(&self, stem: &str, request: &Request) -> Result<String, Unreadable> {
        let mut key = String::with_capacity(stem.len() + 33 * self.0.len());
        key.push_str(stem);
        for part in &self.0 {
            let digest = match part {
                Part::Ip => {
                    write!(key, ":{}", request.address).expect("a String takes any text");
                    continue;
                }
                Part::Method => match &*request.method()?.to_ascii_uppercase() {
                    // Services answer HEAD by running GET's handler.
                    b"HEAD" => Digest::of("GET"),
                    method => Digest::of(method),
                },
                Part::Host => Digest::of(request.host()?.as_bytes()),
                Part::Path => {
                    Digest::of(request.path()?.resolved().ok_or(Unreadable::DoubtfulPath)?)
                }
                Part::Header(AUTHORIZATION) => {
                    Digest::of(credentials(request.header(&AUTHORIZATION)?))
                }
                Part::Header(name) => Digest::of(request.header(name)?),
            };
            write!(key, ":{digest}").expect("a String takes any text");
        }
        Ok(key)
    }
}

/// Services take `Bearer x`, `bearer  x` and often a bare `x` for the same, and Base64 with or
/// without its padding.
fn credentials(authorization: &[u8]) -> &[u8] {
    let scheme_end = authorization.iter().position(u8::is_ascii_whitespace);
    let mut credentials = authorization[scheme_end.unwrap_or(0)..].trim_ascii();
    while let [rest @ .., b'='] = credentials {
        credentials = rest;
    }
    credentials
}

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if ["all", "global"].contains(&&*text.to_ascii_lowercase()) {
            return Ok(Self(Vec::new()));
        }
        // Without braces, "ip" or "$remote_addr" would put all users into one count.
        let (before, groups) = text.split_once('{').ok_or(FORMS)?;
        let parts = groups.split('{').map(|group| match group.split_once('}') {
            Some((name, after)) if !before.contains('}') && !after.contains('}') => name.parse(),
            _ => Err(FORMS),
        });
        let parts: Vec<Part> = parts.collect::<Result<_, _>>()?;
        if parts.len() > MAX_PARTS {
            return Err("a key has at most 8 parts");
        }
        Ok(Self(parts))
    }
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        match (&*text, text.split_once([':', '.'])) {
            ("ip", _) => Ok(Self::Ip),
            ("method", _) => Ok(Self::Method),
            ("host", _) => Ok(Self::Host),
            ("path", _) => Ok(Self::Path),
            (_, Some(("header", name))) => match name.trim().parse().map_err(|_| FORMS)? {
                HOST => Err("the Host header names the gate itself; write {host}"),
                name if name == FOR || name == "x-real-ip" => {
                    Err("end users can write that header; write {ip}, and set trusted_proxies")
                }
                name => Ok(Self::Header(name)),
            },
            _ => Err(FORMS),
        }
    }
}

/// Key names are made from this text, so changing it would reset all usage.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("all");
        }
        self.0.iter().try_for_each(|part| match part {
            Part::Ip => f.write_str("{ip}"),
            Part::Method => f.write_str("{method}"),
            Part::Host => f.write_str("{host}"),
            Part::Path => f.write_str("{path}"),
            Part::Header(name) => write!(f, "{{header:{name}}}"),
        })
    }
}

/// The first half of a SHA-256, which prints as 32 hexadecimal digits.
pub struct Digest(u128);

impl Digest {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        let whole = Sha256::digest(text);
        Self(u128::from_be_bytes(std::array::from_fn(|at| whole[at])))
    }

    /// The first eight digits, with a number after them if they are not free.
    pub fn name(&self, is_free: impl Fn(&Name) -> bool) -> Name {
        let digits = &self.to_string()[..8];
        let numbered = (2_u32..).map(|number| format!("{digits}-{number}"));
        let mut names = iter::once(digits.to_owned()).chain(numbered).map(Name);
        names.find(is_free).expect("few names are taken")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// A limit's name or the prefix: nothing in it can end a part of a key, a header or a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    pub fn default_prefix() -> Self {
        Self("gate".to_owned())
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if !(1..=64).contains(&text.len()) || !text.bytes().all(allowed) {
            return Err("write 1 to 64 letters, digits, dots, - or _, as in \"shop-login\"");
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
