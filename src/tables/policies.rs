//! The server's policies, each with its counters.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;

use redis_rl_core::{BadInput, MAX_POLICIES, Policy, PolicyMode, Tally};
use smallvec::SmallVec;

use crate::commands::Error;
use crate::server::{Held, Local, dispose};

pub struct Known {
    pub policy: Policy,
    /// Calls on this server since it started, by [`Tally`].
    tallies: [Cell<u64>; 4],
}

impl Known {
    fn new(policy: Policy) -> Self {
        Self {
            policy,
            tallies: Default::default(),
        }
    }

    pub fn count(&self, tally: Tally) {
        self.tallies[tally as usize].update(|count| count + 1);
    }

    pub fn tally(&self, tally: Tally) -> u64 {
        self.tallies[tally as usize].get()
    }
}

/// A B-tree, because it lists in order and never stalls to grow. Short names lie in its nodes.
#[derive(Default)]
pub struct Table(BTreeMap<SmallVec<[u8; 24]>, Known>);

impl Table {
    pub fn find(&self, name: &[u8]) -> Result<&Known, Error> {
        self.0.get(name).ok_or_else(|| Error::no_policy(name))
    }

    /// In order of name.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&[u8], &Known)> {
        self.0.iter().map(|(name, known)| (name.as_slice(), known))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Policy)> {
        self.entries().map(|(name, known)| (name, &known.policy))
    }
}

struct Tables {
    /// The table that changes go to.
    current: Table,
    /// During a load, the table from before it. A replica goes on answering from this one while it
    /// loads in the background, and gets it back if the load fails.
    before_load: Option<Table>,
}

static TABLES: Local<RefCell<Tables>> = Local::new(RefCell::new(Tables {
    current: Table(BTreeMap::new()),
    before_load: None,
}));

/// The table to answer from.
pub fn table(held: Held) -> Ref<'static, Table> {
    Ref::map(TABLES.get(held).borrow(), |tables| {
        tables.before_load.as_ref().unwrap_or(&tables.current)
    })
}

pub fn count(held: Held) -> usize {
    table(held).0.len()
}

/// Replaces a policy's rules, and keeps its mode and its counters.
pub fn set(held: Held, name: &[u8], mut policy: Policy) -> Result<(), Error> {
    let table = &mut TABLES.get(held).borrow_mut().current.0;
    if let Some(known) = table.get_mut(name) {
        policy.mode = known.policy.mode;
        known.policy = policy;
    } else if table.len() < MAX_POLICIES {
        table.insert(name.into(), Known::new(policy));
    } else {
        let complaint = format!(
            "would be one too many: a server holds {MAX_POLICIES}; RL.POLICY DEL one first"
        );
        return Err(BadInput::about("policy", name, complaint).into());
    }
    Ok(())
}

pub fn set_mode(held: Held, name: &[u8], mode: PolicyMode) -> Result<(), Error> {
    let table = &mut TABLES.get(held).borrow_mut().current.0;
    table
        .get_mut(name)
        .ok_or_else(|| Error::no_policy(name))?
        .policy
        .mode = mode;
    Ok(())
}

/// Whether there was such a policy.
pub fn remove(held: Held, name: &[u8]) -> bool {
    TABLES
        .get(held)
        .borrow_mut()
        .current
        .0
        .remove(name)
        .is_some()
}

/// What is loaded replaces the table, so that a deleted policy stays deleted.
pub fn begin_load(held: Held) {
    let tables = &mut *TABLES.get(held).borrow_mut();
    let current = std::mem::take(&mut tables.current);
    tables.before_load.get_or_insert(current);
}

pub fn restore(held: Held, policies: Vec<(&[u8], Policy)>) {
    let known = policies
        .into_iter()
        .map(|(name, policy)| (name.into(), Known::new(policy)));
    TABLES.get(held).borrow_mut().current.0.extend(known);
}

pub fn end_load(held: Held, succeeded: bool) {
    let tables = &mut *TABLES.get(held).borrow_mut();
    if let Some(mut unwanted) = tables.before_load.take() {
        if !succeeded {
            std::mem::swap(&mut tables.current, &mut unwanted);
        }
        let allocations = unwanted.0.len();
        dispose(unwanted, allocations);
    }
}
