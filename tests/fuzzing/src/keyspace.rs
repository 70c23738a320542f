//! Takes parsed calls through the core as the module does: decide, commit, replicate.

use std::collections::BTreeMap;

use redis_rl_core::encoding::{Record, append_change, decode_records, encode_state};
use redis_rl_core::grammar::{self, Named, Options};
use redis_rl_core::{Algorithm, BadInput, Change, Limit, Policy, PolicyMode, Request, Rule};
use redis_rl_core::{Span, State, Target, Time, Units, When, decide_all};

use crate::checks;

pub struct Keyspace {
    pub keys: BTreeMap<Vec<u8>, State>,
    pub policies: BTreeMap<Vec<u8>, Policy>,
    /// What went to replicas.
    pub changes: Vec<Vec<u8>>,
    now: Time,
}

impl Default for Keyspace {
    fn default() -> Self {
        Self {
            keys: BTreeMap::new(),
            policies: BTreeMap::new(),
            changes: Vec::new(),
            now: Time::from_micros(1_700_000_000_000_123),
        }
    }
}

type Commits<'a> = Vec<(&'a [u8], Change<'a>)>;
type Clause<'c, 'a> = (&'a [u8], &'c Named<'a>, Option<Units>);

impl Keyspace {
    /// With `state` in the key `k`.
    pub fn holding(state: &State, now: Time) -> Self {
        Self {
            keys: [(b"k".to_vec(), state.clone())].into(),
            now,
            ..Self::default()
        }
    }

    /// Says how many calls were well formed.
    pub fn run(&mut self, script: &[u8]) -> usize {
        let well_formed = |call: &Vec<&[u8]>| {
            // The input steers the clock too, mostly forward.
            let step = Span::from_micros(100_003 * (call.concat().len() as u64 % 8));
            self.now = self.now + step - Span::from_millis(150);
            let outcome = self.call(call[0], &call[1..]);
            outcome.inspect_err(checks::error).is_ok()
        };
        crate::calls(script).filter(well_formed).count()
    }

    fn call(&mut self, name: &[u8], args: &[&[u8]]) -> Result<(), BadInput> {
        let single = |algorithm| grammar::single(algorithm, args);
        let call = match name {
            b"RL.TOKEN" => single(Algorithm::Token)?,
            b"RL.LEAKY" => single(Algorithm::Leaky)?,
            b"RL.SLIDE" => single(Algorithm::Slide)?,
            b"RL.FIXED" => single(Algorithm::Fixed)?,
            b"RL.ACQUIRE" => grammar::acquire(args)?,
            _ => return self.other_call(name, args),
        };
        self.decide(args[0], &call.rule, &self.request(&call.options));
        Ok(())
    }

    fn other_call(&mut self, name: &[u8], args: &[&[u8]]) -> Result<(), BadInput> {
        match (name, args) {
            (b"CL.THROTTLE", _) => {
                let call = grammar::throttle(args)?;
                let mut request = Request::new(self.when(None));
                (request.cost, request.mode) = (Some(call.cost), call.mode);
                self.decide(args[0], &call.rule, &request);
            }
            (b"RL.ALL" | b"RL.PEEK", _) => {
                let peek = name == b"RL.PEEK";
                let call = grammar::several(args, peek)?;
                assert!(call.clauses.iter().all(|c| args[c.key_index] == c.key));
                let clauses = call.clauses.iter().map(|c| (c.key, &c.rule, c.cost));
                self.decide_all(&clauses.collect::<Vec<_>>(), &call.options, peek);
            }
            (b"RL.CHECK", _) => {
                let (policy, options) = grammar::check(args)?;
                let clause = (args[0], &Named::Policy(policy), options.cost);
                self.decide_all(&[clause], &options, false);
            }
            (b"RL.EACH", _) => {
                let call = grammar::batch(args)?;
                for key in &args[1..=call.keys] {
                    self.decide_all(
                        &[(key, &call.rule, call.options.cost)],
                        &call.options,
                        false,
                    );
                }
            }
            (b"RL.RELEASE", _) => {
                let call = grammar::release(args)?;
                let change = self.state(args[0]).release(call.what, self.when(call.at));
                self.commit(args[0], change.ok().flatten());
            }
            (b"RL.BAN", _) => {
                let call = grammar::ban(args)?;
                let (policy, length) = call.what;
                let change = self.state(args[0]).ban(policy, length, self.when(call.at));
                self.commit(args[0], change.ok().flatten());
            }
            (b"RL.POLICY", [b"SET", name, rules @ ..]) => {
                let policy = grammar::policy(rules)?;
                checks::policy(&policy);
                self.policies.insert(name.to_vec(), policy);
            }
            (b"RL.POLICY", [b"MODE", name, mode]) => {
                if let Some(policy) = self.policies.get_mut(*name) {
                    policy.mode = PolicyMode::from_name(mode).unwrap_or_default();
                }
            }
            _ => return Err(BadInput::new("not a call that the core parses")),
        }
        Ok(())
    }

    fn when(&self, at: Option<Time>) -> When {
        at.map_or(When::Clock(self.now), When::At)
    }

    fn request<'a>(&self, options: &Options<'a>) -> Request<'a> {
        Request {
            cost: options.cost,
            mode: options.mode,
            id: options.id,
            ..Request::new(self.when(options.at))
        }
    }

    fn state(&self, key: &[u8]) -> State {
        self.keys.get(key).cloned().unwrap_or_default()
    }

    fn decide(&mut self, key: &[u8], rule: &Rule, request: &Request<'_>) {
        if let Ok((decision, change)) = self.state(key).decide(rule, request) {
            checks::decision(decision);
            self.commit(key, change);
        }
    }

    fn decide_all(&mut self, clauses: &[Clause<'_, '_>], options: &Options<'_>, peek: bool) {
        let policies = std::mem::take(&mut self.policies);
        let request = Request {
            peek,
            ..self.request(options)
        };
        for (key, change) in self
            .rule_on(clauses, &policies, &request)
            .unwrap_or_default()
        {
            assert!(!peek, "a peek changes nothing");
            self.commit(key, Some(change));
        }
        self.policies = policies;
    }

    /// `None` if a policy is unknown or the call does not suit a key.
    fn rule_on<'a>(
        &self,
        clauses: &[Clause<'a, 'a>],
        policies: &'a BTreeMap<Vec<u8>, Policy>,
        request: &Request<'a>,
    ) -> Option<Commits<'a>> {
        let states: Vec<_> = clauses.iter().map(|(key, ..)| self.state(key)).collect();
        let mut targets = Vec::new();
        for (&(_, named, cost), state) in clauses.iter().zip(&states) {
            let limit = match named {
                Named::Rule(rule) => Limit::Rule(rule),
                Named::Policy(name) => Limit::Policy {
                    name,
                    policy: policies.get(*name)?,
                },
            };
            targets.push(Target {
                state,
                limit,
                cost,
                queued: 0,
            });
        }
        let ruling = decide_all(&targets, request, true).ok()?;
        checks::decision(ruling.verdict.decision);
        ruling
            .rows
            .iter()
            .for_each(|row| checks::decision(row.decision));
        let effects = clauses.iter().zip(ruling.effects);
        let commits = effects.filter_map(|(clause, (change, _))| Some((clause.0, change?)));
        Some(commits.collect())
    }

    /// Applies the change, and its encoded form to a replica of the key, which must end up equal.
    fn commit(&mut self, key: &[u8], change: Option<Change<'_>>) {
        let Some(change) = change else { return };
        let state = self.keys.entry(key.to_vec()).or_default();
        let mut replica = state.clone();
        state.apply(&change).expect("a change suits its key");
        checks::state(state);

        let mut payload = Vec::new();
        append_change(&mut payload, &change, self.now + state.lifetime());
        match decode_records(&payload, 1).as_deref() {
            Ok([Record::Change { change, .. }]) => drop(replica.apply(change)),
            other => panic!("{change:?} reaches a replica as {other:?}"),
        }
        assert_eq!(encode_state(&replica), encode_state(state));
        self.changes.push(payload);
    }
}
