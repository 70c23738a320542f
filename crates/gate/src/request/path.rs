//! Paths, read so that no respelling escapes a limit.
//!
//! The gate cannot know how the service behind the gateway reads a path. So it takes two
//! spellings for the same wherever a common server does, and matches if any reading could.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode;

/// A path segment: decoded, in lower case, and without its `;parameters`.
type Segment = Vec<u8>;

#[derive(Debug)]
pub struct Path {
    /// As written, less empty segments and `.`; each `..` is still there.
    segments: Vec<Segment>,
    /// Servers disagree on what some `..` or `;` removes, as in `/a//../b` and `/a;x%2fb`.
    doubtful: bool,
}

impl Path {
    pub fn new(target: &[u8]) -> Self {
        let mut segments = Vec::new();
        let mut doubtful = false;
        // For each part between real slashes that still stands: whether it is one segment for all.
        let mut standing = Vec::new();
        // A server that decodes last takes `%2e%2e` for a name, which a later `..` removes.
        let mut encoded_dots = false;
        for part in path_of(target).split(|&byte| byte == b'/') {
            let start = segments.len();
            let text = decoded(part);
            let plain = is_plain(part, &text);
            segments.extend(names(&text).map(<[u8]>::to_ascii_lowercase));
            // Parameters end at an encoded slash for some servers, and run past it for others.
            let mut parameters = text.iter().skip_while(|&&byte| byte != b';');
            doubtful |= parameters.any(is_slash);
            doubtful |= encoded_dots && part == b"..";
            encoded_dots |= part.contains(&b'%') && percent_decode(part).all(|byte| byte == b'.');
            if segments[start..].iter().any(|segment| segment == b"..") {
                // Servers agree on anything above the root.
                let root = standing.len() <= 1;
                doubtful |= !plain || (!root && standing.pop() == Some(false));
            } else if segments.len() > start || !plain || part.is_empty() {
                standing.push(plain && !part.is_empty());
            }
        }
        Self { segments, doubtful }
    }

    /// The one spelling of the path, unless servers resolve it in different ways.
    pub fn resolved(&self) -> Option<Vec<u8>> {
        let mut kept: Vec<&[u8]> = vec![b""];
        for segment in &self.segments {
            if segment == b".." {
                kept.truncate((kept.len() - 1).max(1));
            } else {
                kept.push(segment);
            }
        }
        if kept.len() == 1 {
            kept.push(b"");
        }
        (!self.doubtful).then(|| kept.join(&b'/'))
    }
}

/// A request target without its scheme, host and query.
fn path_of(target: &[u8]) -> &[u8] {
    let mut parts = target.split(|byte| b"?#".contains(byte));
    let target = parts.next().unwrap_or_default();
    let mut parts = target.splitn(4, |&byte| byte == b'/');
    match (parts.next(), parts.next(), parts.next()) {
        (Some([.., b':']), Some([]), Some(authority)) => {
            let start = target.iter().position(|&byte| byte == b'/').unwrap_or(0);
            &target[start + 2 + authority.len()..]
        }
        _ => target,
    }
}

/// A proxy may decode a path, and the service again.
fn decoded(part: &[u8]) -> Vec<u8> {
    percent_decode(&Cow::from(percent_decode(part))).collect()
}

/// Whether all servers take the part, `text` when decoded, for the same one segment.
fn is_plain(part: &[u8], text: &[u8]) -> bool {
    let is_cut = |byte| is_slash(byte) || *byte == b';';
    percent_decode(part).eq(text.iter().copied()) && !text.iter().any(is_cut)
}

fn names(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let pieces = text.split(is_slash);
    let names = pieces.filter_map(|piece| piece.split(|&byte| byte == b';').next());
    names.filter(|name| !matches!(name, [] | [b'.']))
}

fn is_slash(byte: &u8) -> bool {
    matches!(byte, b'/' | b'\\')
}

/// The start of a path, up to the end of a word: `/login` covers `/login/x` and `/login.json`,
/// but not `/logins`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix(Vec<Segment>);

impl Prefix {
    pub fn matches(&self, path: &Path) -> bool {
        // However a server treats `..` and `;`, the segments that it keeps stay in their order.
        let may_skip = path.doubtful || path.segments.iter().any(|segment| segment == b"..");
        let reach = if may_skip { usize::MAX } else { 1 };
        let mut segments = path.segments.iter();
        self.0.iter().enumerate().all(|(index, wanted)| {
            let is_last = index + 1 == self.0.len();
            let mut candidates = segments.by_ref().take(reach);
            candidates.any(|segment| match segment.strip_prefix(&wanted[..]) {
                Some([]) => true,
                Some([next, ..]) => is_last && !continues_word(*next),
                None => false,
            })
        })
    }
}

fn continues_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(&byte) || !byte.is_ascii()
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // As a prefix, `/api/*` says what `/api` does.
        let text = match text.trim_end_matches('*') {
            start if start.ends_with('/') => start,
            _ => text,
        };
        let segments = Path::new(text.as_bytes()).segments;
        if !text.starts_with('/') {
            Err("a path begins with /, as in \"/api\"")
        } else if text.contains(['*', '{', '$', '(', '?', '#', ',', '|', ' '])
            || text.contains("/:")
            || segments.iter().any(|segment| segment == b"..")
        {
            Err(
                "write a plain prefix with no pattern or query, as in \"/api\", or a list, as in \
                 [\"/login\", \"/signup\"]",
            )
        } else {
            Ok(Self(segments))
        }
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.0.join(&b'/').escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(prefix: &str, target: &str) -> bool {
        let prefix: Prefix = prefix.parse().unwrap();
        prefix.matches(&Path::new(target.as_bytes()))
    }

    fn resolved(target: &str) -> Option<String> {
        let path = Path::new(target.as_bytes()).resolved()?;
        Some(String::from_utf8(path).unwrap())
    }

    #[test]
    fn respellings_match_and_resolve_alike() {
        for target in [
            "/api/login/",
            "//api///login",
            "/./api/./login",
            "/x/../api/login",
            "//x/../api/login",
            "/../../api/login",
            "/x/%2e%2E/api/login",
            "/%61pi%2Flogin",
            "/%2561pi/login",
            "/API/Login",
            "/api\\login",
            "/api;v=1/login;jsessionid=2",
            "/api/login?next=/../..",
            "/api/login#x",
            "http://example.com/api/login",
            "api/login",
        ] {
            assert!(matches("/api/login", target), "{target}");
            assert_eq!(resolved(target).unwrap(), "/api/login", "{target}");
        }
    }

    #[test]
    fn a_path_that_servers_resolve_differently_matches_and_has_no_one_spelling() {
        for target in [
            "/api//../login",
            "/x/a%2fb/../../api/login",
            "/x/..;/api/login",
            "/api;x%2fy/login",
            "/api/%2e/../login",
            "/x%2f..%2fapi/login",
            "/api/login/..%2f..%2fx",
            "/api/login/%252e%252e/x",
        ] {
            assert!(matches("/api/login", target), "{target}");
            assert_eq!(resolved(target), None, "{target}");
        }
    }

    #[test]
    fn a_prefix_ends_with_a_word() {
        for prefix in ["/login", "/login/", "/Login/*"] {
            for target in ["/login", "/login/x", "/login.json", "/login%00"] {
                assert!(matches(prefix, target), "{prefix} {target}");
            }
            for target in ["/", "/logins", "/login-help", "/x/login", "/x?/login"] {
                assert!(!matches(prefix, target), "{prefix} {target}");
            }
        }
        assert!(!matches("/a/b", "/a.x/b"));
        assert!(matches("/", "*"));
        assert!(matches("/café", "/caf%C3%A9"));
        assert_eq!(resolved("/a/..").unwrap(), "/");
    }

    /// How a server might read a path, by which of the usual liberties it takes.
    fn served(target: &str, [decode, merge, cut, resolve]: [bool; 4]) -> String {
        let target = target.replace("%2f", if decode { "/" } else { "%2f" });
        let mut kept = Vec::new();
        for segment in target[1..].split('/') {
            match segment.split(|c| cut && c == ';').next().unwrap() {
                "" if merge => {}
                "." if resolve => {}
                ".." if resolve => drop(kept.pop()),
                segment => kept.push(segment),
            }
        }
        format!("/{}/", kept.join("/"))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_server_reads_a_path_in_a_way_that_escapes(
            target in r"/(a|b|\.\.|\.|)(;p)?((/|/|/|%2f)(a|b|\.\.|\.|)(;p)?){0,6}",
            [decode, merge, cut, resolve] in any::<[bool; 4]>(),
        ) {
            let reached = served(&target, [decode, merge, cut, resolve]);
            prop_assert!(!reached.starts_with("/a/b/") || matches("/a/b", &target));
            let reached = resolved(&served(&target, [decode, merge, cut, true]));
            prop_assert!(resolved(&target).is_none_or(|path| Some(path) == reached));
        }
    }
}
