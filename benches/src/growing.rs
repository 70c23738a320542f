//! The kinds of key that grow, each filled by one call per millisecond of `AT` time.

use crate::load::{Load, Times};
use crate::traffic::{Keys, Order, Pipeline};

#[derive(Clone, Copy, PartialEq)]
pub enum Growing {
    Log,
    Leases,
    Receipts,
}

/// Entries last `size` milliseconds, so a filled key loses one for each that it gains.
#[derive(Clone, Copy)]
pub struct GrowingKey {
    pub kind: Growing,
    pub size: u64,
}

/// The `AT` of a turn, as `AT 1$n` spells it.
pub fn at(turn: u64) -> String {
    format!("AT 1{turn:012}")
}

impl Growing {
    pub const ALL: [Self; 3] = [Self::Log, Self::Leases, Self::Receipts];

    pub fn huge(self) -> u64 {
        if self == Self::Log {
            1_000_000
        } else {
            100_000
        }
    }

    pub fn entries(self) -> &'static str {
        match self {
            Self::Log => "log entries",
            Self::Leases => "leases",
            Self::Receipts => "receipts",
        }
    }
}

impl GrowingKey {
    /// The command, the algorithm, and a limit and period with room to spare.
    fn rule(self) -> (&'static str, &'static str, String) {
        let twice = format!("{} {}ms", self.size * 2, self.size);
        match self.kind {
            Growing::Log => ("RL.SLIDE", "SLIDE", twice),
            Growing::Leases => ("RL.ACQUIRE", "LEASE", twice),
            Growing::Receipts => ("RL.TOKEN", "TOKEN", "100000000 1000d".to_owned()),
        }
    }

    /// The call up to its options.
    pub fn call(self) -> String {
        let (command, _, rate) = self.rule();
        format!("{command} key {rate}")
    }

    pub fn peek(self) -> String {
        let (_, algorithm, rate) = self.rule();
        format!("RL.PEEK key {algorithm} {rate}")
    }

    /// The call that adds an entry, but for its time.
    pub fn adding(self) -> String {
        self.call()
            + if self.kind == Growing::Log {
                ""
            } else {
                " ID r$n"
            }
    }

    /// Adds entries to an empty key.
    pub fn empty(self) -> Load {
        Load::new("", &format!("{} AT 1$n", self.adding()))
            .after(
                Times::Exactly(1),
                &format!("CONFIG SET rl.receipt-ttl {}ms", self.size),
            )
            .keys(Keys::new(self.size, Order::Uniform))
            .pipeline(Pipeline::ORDERED)
    }

    /// Goes on adding entries to a filled key.
    pub fn filled(self) -> Load {
        let load = self.empty();
        let fill = load.traffic.commands[0].clone();
        load.after(Times::Exactly(self.size), &fill)
            .first_turn(self.size)
    }
}

/// Sets one of many policies.
pub const SET_POLICY: &str = "RL.POLICY SET p$n TOKEN 60000 1h";
pub const POLICIES: u64 = 100_000;
