//! A limiter key that counts: nothing drains from it during a test, so its usage is the number of
//! charges that the server holds.

/// One an hour, this many refill within the 100 years that a bucket may take.
const ROOM: u64 = 800_000;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Token,
    Leaky,
    Slide,
    Fixed,
    Lease,
    Policy,
}

#[derive(Clone, Debug)]
pub struct Meter {
    key: String,
    kind: Kind,
    serial: u64,
    /// Charges that were sent, whether or not a reply came.
    pub sent: u64,
    pub acknowledged: u64,
}

impl Meter {
    /// Has to be run on every primary before the meters are charged.
    pub const POLICY: &str =
        "RL.POLICY SET meter TOKEN 1 1h CAPACITY 800000 AND SLIDE 800000 1h AND FIXED 800000 1h";

    /// One meter of each kind, named `prefix:Token` and so on.
    pub fn all(prefix: &str) -> Vec<Self> {
        use Kind::*;
        let meter = |kind| Self {
            key: format!("{prefix}:{kind:?}"),
            kind,
            serial: 0,
            sent: 0,
            acknowledged: 0,
        };
        [Token, Leaky, Slide, Fixed, Lease, Policy]
            .map(meter)
            .into()
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    /// The rule as `RL.ALL` takes it.
    pub fn rule(&self) -> String {
        match self.kind {
            Kind::Token => format!("TOKEN 1 1h CAPACITY {ROOM}"),
            Kind::Leaky => format!("LEAKY 1 1h CAPACITY {ROOM}"),
            Kind::Slide => format!("SLIDE {ROOM} 1h"),
            Kind::Fixed => format!("FIXED {ROOM} 1h"),
            Kind::Lease => format!("LEASE {ROOM} 1h"),
            Kind::Policy => "POLICY meter".into(),
        }
    }

    /// Charges one unit through `send`, and says whether a reply came. Every third charge leaves
    /// a receipt.
    #[track_caller]
    pub fn charge(&mut self, send: impl FnOnce(&str) -> Option<String>) -> bool {
        let rule = self.rule();
        let (word, rest) = rule.split_once(' ').expect("a rule has arguments");
        let command = match self.kind {
            Kind::Lease => "ACQUIRE",
            Kind::Policy => "CHECK",
            _ => word,
        };
        let mut line = format!("RL.{command} {} {rest}", self.key);
        if matches!(self.kind, Kind::Lease) || self.serial.is_multiple_of(3) {
            line += &format!(" ID r{}", self.serial);
        }
        self.serial += 1;
        self.sent += 1;
        let Some(reply) = send(&line) else {
            return false;
        };
        assert_eq!(reply.split(' ').nth(5), Some("1"), "{line}: {reply}");
        self.acknowledged += 1;
        true
    }

    /// The charges that the server behind `run` holds.
    #[track_caller]
    pub fn usage(&self, run: impl FnOnce(&str) -> String) -> u64 {
        let reply = run(&format!("RL.PEEK {} {}", self.key, self.rule()));
        match reply.split(' ').nth(2).map(str::parse::<u64>) {
            Some(Ok(remaining)) => ROOM - remaining,
            _ => panic!("peeking at {}: {reply}", self.key),
        }
    }

    /// Asserts that the server holds no charge twice, and says how many acknowledged ones it has
    /// lost. Counting then goes on from what it holds.
    #[track_caller]
    pub fn audit(&mut self, run: impl FnOnce(&str) -> String) -> u64 {
        let usage = self.usage(run);
        assert!(usage <= self.sent, "{self:?} has a usage of {usage}");
        let lost = self.acknowledged.saturating_sub(usage);
        (self.sent, self.acknowledged) = (usage, usage);
        lost
    }

    /// Audits all the meters, and adds up what they have lost.
    #[track_caller]
    pub fn lost(meters: &mut [Self], mut run: impl FnMut(&str) -> String) -> u64 {
        meters.iter_mut().map(|meter| meter.audit(&mut run)).sum()
    }

    /// Charges each meter `count` times.
    #[track_caller]
    pub fn fill(meters: &mut [Self], count: u64, mut run: impl FnMut(&str) -> String) {
        for _ in 0..count {
            for meter in &mut *meters {
                meter.charge(|line| Some(run(line)));
            }
        }
    }
}
