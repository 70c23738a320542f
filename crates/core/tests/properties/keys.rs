//! The core, driven as a server drives it.

use redis_rl_core::encoding::encode_state;
use redis_rl_core::{Change, Decision, Limit, Request, State, Target, Unfit, When, decide_all};

use crate::call::{Act, Against, Answer, Ask, Call, Reply};
use crate::model::Model;

pub const KEYS: usize = 4;

/// Each with the number of its key.
pub type Changes<'a> = Vec<(usize, Change<'a>)>;

#[derive(Clone, Default)]
pub struct Keys(pub [State; KEYS]);

impl Keys {
    pub fn run<'a>(&mut self, call: &'a Call) -> (Reply, Changes<'a>) {
        let (reply, changes) = decide(self.0.each_ref(), call);
        for (key, change) in &changes {
            self.0[*key].apply(change).unwrap();
        }
        (reply, changes)
    }

    pub fn answer(&mut self, call: &Call) -> Answer {
        self.run(call).0.answer().expect("a decision")
    }

    /// The answer that `call` would get.
    pub fn probe(&self, call: &Call) -> Answer {
        decide(self.0.each_ref(), call)
            .0
            .answer()
            .expect("a decision")
    }

    pub fn bytes(&self) -> [Vec<u8>; KEYS] {
        self.0.each_ref().map(encode_state)
    }
}

/// The core and the model, side by side.
#[derive(Default)]
pub struct Pair {
    pub keys: Keys,
    pub model: Model,
}

impl Pair {
    /// Both must give the same reply, write the same keys, and keep them equally long.
    pub fn run(&mut self, call: &Call) -> Reply {
        let (reply, changes) = self.keys.run(call);
        let (expected, written) = self.model.run(call);
        assert_eq!(reply, expected, "the core (left) and the model on {call:?}");
        let changed: Vec<_> = changes.iter().map(|(key, _)| *key).collect();
        assert_eq!(changed, written, "the keys written by {call:?}");
        for key in written {
            let lifetime = i128::from(self.keys.0[key].lifetime().micros());
            assert_eq!(
                lifetime,
                self.model.lifetime(key),
                "the lifetime after {call:?}"
            );
        }
        reply
    }
}

pub fn decide<'a>(states: [&State; KEYS], call: &'a Call) -> (Reply, Changes<'a>) {
    let on = |key: &usize, change: Option<Change<'a>>| Vec::from_iter(change.map(|c| (*key, c)));
    let decided = match &call.act {
        Act::Ask(ask) => rule_on(states, ask, call.when),
        Act::Release { key, id } => (states[*key].release(id.as_bytes(), call.when))
            .map(|change| (Reply::Released(change.is_some()), on(key, change))),
        Act::Ban {
            key,
            policy,
            length,
        } => (states[*key].ban(policy.as_bytes(), *length, call.when))
            .map(|change| (Reply::Ok, on(key, change))),
    };
    decided.unwrap_or_else(|unfit| (Reply::Error(unfit), Vec::new()))
}

/// Decides by every route that the core offers, and checks that they agree.
fn rule_on<'a>(
    states: [&State; KEYS],
    ask: &'a Ask,
    when: When,
) -> Result<(Reply, Changes<'a>), Unfit> {
    let targets = Vec::from_iter(ask.clauses.iter().map(|clause| Target {
        state: states[clause.key],
        limit: match &clause.against {
            Against::Rule(spec) => Limit::Rule(&spec.rule),
            Against::Policy(spec) => Limit::Policy {
                name: spec.name.as_bytes(),
                policy: &spec.policy,
            },
        },
        cost: clause.cost,
        queued: 0,
    }));
    let request = request(ask, when);
    let ruling = decide_all(&targets, &request, true)?;
    let verdict = ruling.verdict;
    let brief = decide_all(&targets, &request, false)?;
    assert_eq!(
        (brief.verdict, &brief.effects),
        (verdict, &ruling.effects),
        "without DETAIL"
    );
    if let [
        Target {
            state,
            limit: Limit::Rule(rule),
            cost,
            ..
        },
    ] = targets[..]
    {
        let (decision, change) = state.decide(rule, &Request { cost, ..request })?;
        assert_eq!(
            (decision, &change),
            (verdict.decision, &ruling.effects[0].0),
            "alone"
        );
    }

    let rows = ruling
        .rows
        .iter()
        .map(|row| (answer(row.decision), row.limit.into(), row.period.0.into()));
    let reply = Reply::Ruled {
        answer: answer(verdict.decision),
        position: verdict.position,
        reason: verdict.reason,
        rows: rows.collect(),
    };
    let effects = ask.clauses.iter().zip(ruling.effects);
    let changes = effects.filter_map(|(clause, (change, _))| Some((clause.key, change?)));
    Ok((reply, changes.collect()))
}

pub fn request(ask: &Ask, when: When) -> Request<'_> {
    Request {
        mode: ask.mode,
        id: ask.id.as_deref().map(str::as_bytes),
        receipt_ttl: ask.receipt_ttl,
        peek: ask.peek,
        ..Request::new(when)
    }
}

pub fn answer(decision: Decision) -> Answer {
    let integers = decision.to_integers();
    assert!(
        integers
            .iter()
            .all(|integer| (-1..1 << 53).contains(integer)),
        "{integers:?}"
    );
    assert_eq!(Decision::from_integers(integers), Some(decision));
    let [allowed, limit, remaining, wait, reset, granted] = integers.map(i128::from);
    Answer {
        allowed: allowed == 1,
        limit,
        remaining,
        wait,
        reset,
        granted,
    }
}
