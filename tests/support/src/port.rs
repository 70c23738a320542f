//! Loopback ports that no other test takes.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A cluster node's bus listens this far above its port.
const BUS_OFFSET: u16 = 10_000;
/// Ports and their bus ports stay below the range that the kernel gives to outgoing connections.
const FIRST: u16 = 12_000;

/// A free TCP port with a free cluster bus port, reserved until dropped.
///
/// The reservation is a UDP socket of the same number. It holds across test processes, and while
/// a server is down between a kill and a restart.
pub struct Port {
    number: u16,
    _reservation: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let random = RandomState::new();
        let is_free = |number| TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok();
        (0..1000)
            .find_map(|attempt| {
                let number = FIRST + (random.hash_one(attempt) % u64::from(BUS_OFFSET)) as u16;
                let _reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                (is_free(number) && is_free(number + BUS_OFFSET)).then_some(Self {
                    number,
                    _reservation,
                })
            })
            .expect("a free loopback port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}
