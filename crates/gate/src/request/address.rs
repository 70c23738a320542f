//! Whose request it is.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use axum::http::HeaderMap;
use ipnet::IpNet;

use super::FOR;

/// An IPv4 address, or the /64 of an IPv6 address: one subscriber can use any address in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(IpAddr);

impl From<IpAddr> for Address {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            IpAddr::V4(address) => address.fmt(f),
            IpAddr::V6(network) => write!(f, "{network}/64"),
        }
    }
}

/// The proxies whose `X-Forwarded-For` is believed.
#[derive(Clone, Debug, Default)]
pub struct Proxies(pub Vec<IpNet>);

impl Proxies {
    pub fn contain(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.0.iter().any(|network| network.contains(&address))
    }

    /// The nearest sender that is not a trusted proxy.
    ///
    /// Each proxy appends the address that it saw, so the list is read from its end. Whatever
    /// stands before an untrusted or unreadable entry is the end user's own writing.
    pub fn sender(&self, peer: IpAddr, headers: &HeaderMap) -> Address {
        let lines = headers.get_all(FOR).iter().rev();
        let mut entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        let mut sender = peer;
        while self.contain(sender)
            && let Some(earlier) = entries.next().and_then(parse_entry)
        {
            sender = earlier;
        }
        sender.into()
    }
}

/// Some proxies add a port, brackets or a zone.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim();
    let bare = entry.trim_start_matches('[').split([']', '%']).next()?;
    let with_port = || entry.parse().ok().map(|socket: SocketAddr| socket.ip());
    bare.parse().ok().or_else(with_port)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender(peer: &str, lines: &[&str]) -> String {
        let proxies = Proxies(vec!["10.0.0.0/8".parse().unwrap()]);
        let headers = lines.iter().map(|line| (FOR, line.parse().unwrap()));
        let address = proxies.sender(peer.parse().unwrap(), &headers.collect());
        address.to_string()
    }

    #[test]
    fn the_list_is_believed_as_far_as_trusted_proxies_wrote_it() {
        for (peer, lines, expected) in [
            ("192.0.2.1", &["192.0.2.2"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["192.0.2.2"], "192.0.2.2"),
            ("::ffff:10.0.0.1", &["192.0.2.2"], "192.0.2.2"),
            ("10.0.0.1", &["192.0.2.9, 192.0.2.2, 10.0.0.2"], "192.0.2.2"),
            ("10.0.0.1", &["192.0.2.9", "192.0.2.2"], "192.0.2.2"),
            ("10.0.0.1", &["10.0.0.3,10.0.0.2"], "10.0.0.3"),
            ("10.0.0.1", &["192.0.2.9, unknown"], "10.0.0.1"),
            ("10.0.0.1", &["192.0.2.9,"], "10.0.0.1"),
        ] {
            assert_eq!(sender(peer, lines), expected, "{peer} {lines:?}");
        }
    }

    #[test]
    fn each_address_has_one_spelling() {
        for entry in ["192.0.2.2:4711", "::ffff:192.0.2.2", "[::ffff:c000:202]:80"] {
            assert_eq!(sender("10.0.0.1", &[entry]), "192.0.2.2");
        }
        for entry in [
            "2001:db8:0:1::1",
            "2001:0DB8:0:1:ffff:ffff:ffff:ffff",
            "[2001:db8:0:1::2]",
            "[2001:db8:0:1::2]:443",
            "2001:db8:0:1::2%eth0",
        ] {
            assert_eq!(sender("10.0.0.1", &[entry]), "2001:db8:0:1::/64");
        }
    }
}
