//! Host names, and patterns for them.

use std::fmt;
use std::str::FromStr;

/// In lower case, without a port or a final dot: gateways route all those spellings alike.
#[derive(Debug)]
pub struct Host(Vec<u8>);

impl Host {
    pub fn new(text: &[u8]) -> Self {
        let position = |wanted| text.iter().position(|&byte| byte == wanted);
        let end = match text {
            [b'[', ..] => position(b']').map(|bracket| bracket + 1),
            _ => position(b':'),
        };
        let mut name = &text[..end.unwrap_or(text.len())];
        while let [rest @ .., b'.'] = name {
            name = rest;
        }
        Self(name.to_ascii_lowercase())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// A name, or `*.` and a name for all that lie below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPattern(String);

impl HostPattern {
    pub fn matches(&self, host: &Host) -> bool {
        match self.0.strip_prefix('*') {
            Some(suffix) => host.0.ends_with(suffix.as_bytes()),
            None => host.0 == self.0.as_bytes(),
        }
    }
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pattern = text.trim_end_matches('.').to_ascii_lowercase();
        let name = pattern.strip_prefix("*.").unwrap_or(&pattern);
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if name.is_empty() || name.starts_with('.') || !name.bytes().all(is_name) {
            return Err(
                "write the name alone, in ASCII and without scheme, port or path, as in \
                 \"api.example.com\" or \"*.example.com\"",
            );
        }
        Ok(Self(pattern))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
