//! What to send to a server, and what its replies must say.

use std::rc::Rc;

/// Commands sent in turn. In their text `$k` stands for a drawn key number and `$n` for the
/// number of the turn, both as twelve digits; so `k$k` is a 13-byte name and `AT 1$n` a clock
/// that gains a millisecond a turn.
#[derive(Clone)]
pub struct Traffic {
    pub commands: Vec<String>,
    pub expect: Expect,
    pub keys: Keys,
    pub calls: u64,
    pub first_turn: u64,
    pub pipeline: Pipeline,
}

impl Traffic {
    /// One command, `calls` times over, on every key in turn. Only an error reply is wrong.
    pub fn repeat(command: &str, calls: u64, keys: &Keys) -> Self {
        Self {
            commands: vec![command.to_owned()],
            expect: Expect::NoError,
            keys: Keys {
                order: Order::InTurn,
                ..keys.clone()
            },
            calls,
            first_turn: 0,
            pipeline: Pipeline::ORDERED,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pipeline {
    pub connections: usize,
    pub depth: u64,
}

impl Pipeline {
    pub const DEEP: Self = Self {
        connections: 50,
        depth: 64,
    };
    pub const NONE: Self = Self {
        connections: 50,
        depth: 1,
    };
    /// One connection keeps calls in order. It is deeper, so that waking the server counts as little.
    pub const ORDERED: Self = Self {
        connections: 1,
        depth: 512,
    };
}

#[derive(Clone)]
pub struct Keys {
    pub count: u64,
    pub order: Order,
    /// The numbers to use in place of `0..count`.
    pub numbers: Option<Rc<[u64]>>,
}

#[derive(Clone, Copy)]
pub enum Order {
    Uniform,
    /// The key of rank r is drawn about 1/r as often as the first.
    Skewed,
    InTurn,
}

impl Keys {
    pub const fn new(count: u64, order: Order) -> Self {
        Self {
            count,
            order,
            numbers: None,
        }
    }

    /// The same endless series of key numbers on every run.
    pub fn draws(&self) -> impl FnMut() -> u64 {
        let mut random = fastrand::Rng::with_seed(1);
        let mut drawn = 0;
        move || {
            let rank = match self.order {
                Order::Uniform => random.u64(..self.count),
                Order::Skewed => (self.count as f64).powf(random.f64()) as u64 - 1,
                Order::InTurn => drawn % self.count,
            };
            drawn += 1;
            self.numbers
                .as_ref()
                .map_or(rank, |numbers| numbers[rank as usize])
        }
    }
}

/// A condition on the integers of a reply, nested arrays flattened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    NoError,
    At {
        position: usize,
        value: i64,
    },
    /// Every row of `width` integers begins with 1.
    AllowedRows {
        width: usize,
    },
}

impl Expect {
    pub const ALLOWED: Self = Self::At {
        position: 0,
        value: 1,
    };
    pub const DENIED: Self = Self::At {
        position: 0,
        value: 0,
    };
    /// `CL.THROTTLE` answers whether it limited the call.
    pub const UNTHROTTLED: Self = Self::At {
        position: 0,
        value: 0,
    };

    pub const fn granted(value: i64) -> Self {
        Self::At { position: 5, value }
    }

    pub fn holds(self, reply: &[i64]) -> bool {
        match self {
            Self::NoError => true,
            Self::At { position, value } => reply.get(position) == Some(&value),
            Self::AllowedRows { width } => {
                !reply.is_empty() && reply.chunks(width).all(|row| row[0] == 1)
            }
        }
    }
}
