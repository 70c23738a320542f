//! Which requests a limit applies to.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::request::host::HostPattern;
use crate::request::path::Prefix;
use crate::request::{Request, Unreadable};

/// A request has to match one entry of each set that is not empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub methods: BTreeSet<Method>,
    pub hosts: BTreeSet<HostPattern>,
    pub paths: BTreeSet<Prefix>,
}

impl Scope {
    pub fn covers(&self, request: &Request) -> Result<bool, Unreadable> {
        // All three are read, so that a header which the gateway leaves out shows at once.
        Ok(any(&self.methods, || request.method(), Method::matches)?
            & any(&self.hosts, || request.host(), HostPattern::matches)?
            & any(&self.paths, || request.path(), Prefix::matches)?)
    }
}

fn any<Pattern, Fact: Copy>(
    patterns: &BTreeSet<Pattern>,
    read: impl FnOnce() -> Result<Fact, Unreadable>,
    matches: impl Fn(&Pattern, Fact) -> bool,
) -> Result<bool, Unreadable> {
    if patterns.is_empty() {
        return Ok(true);
    }
    let fact = read()?;
    Ok(patterns.iter().any(|pattern| matches(pattern, fact)))
}

/// Key names are made from this text, so changing it would reset all usage.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.methods.iter().try_for_each(|it| write!(f, "{it} "))?;
        self.hosts.iter().try_for_each(|it| write!(f, "{it} "))?;
        self.paths.iter().try_for_each(|it| write!(f, "{it} "))
    }
}

/// One of the known methods: a misspelt one would make a limit that never applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Method(&'static str);

const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE \
                       PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH";

impl Method {
    /// Services answer HEAD by running GET's handler.
    fn matches(&self, method: &[u8]) -> bool {
        method.eq_ignore_ascii_case(self.0.as_bytes())
            || (self.0 == "GET" && method.eq_ignore_ascii_case(b"HEAD"))
    }
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut known = METHODS.split(' ');
        let method = known.find(|method| method.eq_ignore_ascii_case(text));
        method.map(Self).ok_or(
            "write an HTTP method, as in \"POST\", or a list, as in [\"POST\", \"PUT\"]; \
             leave it out for all methods",
        )
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
