//! Seeded calls of every kind, with their times given, so that any two servers must answer alike.

use fastrand::Rng;

use super::ALGORITHMS;

pub const POLICIES: [&str; 3] = ["p0", "p1", "p2"];
const MODES: [&str; 6] = ["enforce", "enforce", "enforce", "shadow", "allow", "deny"];

pub struct Traffic {
    rng: Rng,
    now: i64,
}

impl Traffic {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            now: 1_800_000_000_000,
        }
    }

    /// The time of the latest call.
    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn call(&mut self) -> String {
        if self.rng.bool() {
            self.now += self.rng.i64(0..4000);
        }
        let policy = self.pick(&POLICIES);
        let (id, cost) = (self.id(), self.cost());
        let user = format!("user{}", self.rng.u8(0..2));
        let call = match self.rng.u8(0..100) {
            0..40 => {
                let (key, algorithm, rule) = self.keyed_rule();
                format!(
                    "RL.{algorithm} {key} {rule} {cost} {}",
                    self.options(algorithm)
                )
            }
            40..48 => format!("RL.ACQUIRE pool 9 {}m ID {id} {cost}", self.rng.u8(2..5)),
            48..52 => format!("RL.RELEASE {} {id}", self.pick(&["pool", &user])),
            52..62 => {
                let (key, algorithm, rule) = self.keyed_rule();
                let mode = self.pick(&["ID", "ID", "FORCE ID", "SETTLE"]);
                format!(
                    "RL.ALL {key} {algorithm} {rule} {cost} AND pool LEASE 9 3m \
                     AND {user} POLICY {policy} {mode} {id} DETAIL"
                )
            }
            62..66 => {
                let (key, algorithm, rule) = self.keyed_rule();
                format!("RL.EACH 2 {key} {key} {algorithm} {rule} DETAIL")
            }
            66..70 => format!("RL.PEEK {user} POLICY {policy} {cost} AND pool LEASE 9 3m DETAIL"),
            70..90 => {
                let mode = self.pick(&["ID", "ID", "ID", "FORCE ID", "SETTLE"]);
                format!("RL.CHECK {user} {policy} {cost} {mode} {id} DETAIL")
            }
            90..92 => format!("RL.BAN {user} {policy} {}", self.pick(&["0s", "0s", "2m"])),
            92..97 => return format!("RL.POLICY SET {policy} {}", self.policy_rules()),
            97..99 => return format!("RL.POLICY MODE {policy} {}", self.pick(&MODES)),
            _ => return format!("RL.POLICY DEL {policy}"),
        };
        format!("{call} AT {}", self.now)
    }

    /// A key, its algorithm, and that algorithm's arguments, which change from call to call.
    pub fn keyed_rule(&mut self) -> (String, &'static str, String) {
        let algorithm = self.pick(&ALGORITHMS);
        let key = format!("{}{}", algorithm.to_lowercase(), self.rng.u8(0..2));
        (key, algorithm, self.arguments(algorithm))
    }

    /// Periods are minutes long, so that no key expires by the real clock during a test.
    fn arguments(&mut self, algorithm: &str) -> String {
        let extra = match algorithm {
            "SLIDE" => self.pick(&["", "", "PRECISION 7s"]),
            "FIXED" => self.pick(&["", "", "ALIGN Asia/Kathmandu"]),
            _ => self.pick(&["", "", "CAPACITY 11"]),
        };
        format!(
            "{} {} {extra}",
            self.pick(&[7, 7, 13]),
            self.pick(&["3m", "3m", "5m"])
        )
    }

    fn policy_rules(&mut self) -> String {
        let rules: Vec<_> = (0..self.rng.u8(1..4))
            .map(|_| {
                let rule = match self.rng.choice(ALGORITHMS) {
                    Some(algorithm) if self.rng.u8(0..5) > 0 => {
                        format!("{algorithm} {}", self.arguments(algorithm))
                    }
                    _ => "LEASE 6 2m".to_owned(),
                };
                format!("{rule} {}", self.pick(&["", "", "COST 1"]))
            })
            .collect();
        format!(
            "{} {}",
            rules.join(" AND "),
            self.pick(&["", "", "PENALTY 70s"])
        )
    }

    fn options(&mut self, algorithm: &str) -> String {
        let id = self.id();
        match self.rng.u8(0..10) {
            0..3 => format!("ID {id}"),
            3..5 => format!("SETTLE {id}"),
            5 => format!("PARTIAL ID {id}"),
            6 => "FORCE".to_owned(),
            7 if algorithm == "TOKEN" => format!("RESERVE 1m ID {id}"),
            _ => String::new(),
        }
    }

    fn id(&mut self) -> String {
        format!("r{}", self.rng.u8(0..8))
    }

    fn cost(&mut self) -> &'static str {
        self.pick(&["", "", "COST 0", "COST 2", "COST 3", "COST 5"])
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
