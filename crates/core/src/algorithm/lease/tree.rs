//! Leases in order of their end, in an AVL tree whose nodes carry the totals below them.
//!
//! The totals tell what is held at any moment, and when enough will have lapsed, in O(log n) and
//! without removing anything: a denial may not write.

use std::cmp::Ordering;

use crate::receipt::Digest;
use crate::{Time, Units};

#[derive(Clone, Debug)]
pub struct Lease {
    pub id: Box<[u8]>,
    pub digest: Digest,
    pub amount: Units,
    pub ends: Time,
}

type Key = (Time, Digest);

impl Lease {
    fn key(&self) -> Key {
        (self.ends, self.digest)
    }
}

const EARLIER: usize = 0;
const LATER: usize = 1;

#[derive(Clone, Debug)]
struct Node {
    lease: Lease,
    children: [Tree; 2],
}

/// The totals sit beside the pointer, so that rebalancing reads no node off its own path.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    root: Option<Box<Node>>,
    /// Lapsed leases are in it too, so it may pass the largest usage.
    amount: u128,
    count: u32,
    height: u8,
}

impl Tree {
    pub const NODE_SIZE: usize = size_of::<Node>();

    pub const fn new() -> Self {
        Self {
            root: None,
            amount: 0,
            count: 0,
            height: 0,
        }
    }

    fn around(node: Box<Node>) -> Self {
        let [earlier, later] = &node.children;
        Self {
            amount: earlier.amount + later.amount + u128::from(node.lease.amount),
            count: earlier.count + later.count + 1,
            height: earlier.height.max(later.height) + 1,
            root: Some(node),
        }
    }

    /// Lifts the child on `side` above `node`.
    fn rotated(mut node: Box<Node>, side: usize) -> Self {
        let Some(mut child) = node.children[side].root.take() else {
            return Self::around(node);
        };
        node.children[side] = std::mem::take(&mut child.children[1 - side]);
        child.children[1 - side] = Self::around(node);
        Self::around(child)
    }

    fn balanced(mut node: Box<Node>) -> Self {
        let lean = |node: &Node, side: usize| {
            node.children[side]
                .height
                .saturating_sub(node.children[1 - side].height)
        };
        let Some(side) = [EARLIER, LATER]
            .into_iter()
            .find(|&side| lean(&node, side) > 1)
        else {
            return Self::around(node);
        };
        if let Some(child) = node.children[side]
            .root
            .take_if(|child| lean(child, 1 - side) > 0)
        {
            node.children[side] = Self::rotated(child, 1 - side);
        }
        Self::rotated(node, side)
    }

    /// The lease's key must not be in the tree.
    pub fn insert(&mut self, lease: Lease) {
        *self = match self.root.take() {
            None => Self::around(Box::new(Node {
                lease,
                children: Default::default(),
            })),
            Some(mut node) => {
                node.children[usize::from(lease.key() > node.lease.key())].insert(lease);
                Self::balanced(node)
            }
        };
    }

    pub fn remove(&mut self, key: Key) -> Option<Lease> {
        let mut node = self.root.take()?;
        let removed = match key.cmp(&node.lease.key()) {
            Ordering::Less => node.children[EARLIER].remove(key),
            Ordering::Greater => node.children[LATER].remove(key),
            Ordering::Equal => {
                let later = &mut node.children[LATER];
                let Some(next) = later
                    .first()
                    .map(Lease::key)
                    .and_then(|key| later.remove(key))
                else {
                    *self = std::mem::take(&mut node.children[EARLIER]);
                    return Some(node.lease);
                };
                Some(std::mem::replace(&mut node.lease, next))
            }
        };
        *self = Self::balanced(node);
        removed
    }

    /// The nodes on the path from the root that `turn` steers.
    fn path(&self, turn: impl Fn(&Node) -> usize) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.root.as_deref(), move |node| {
            node.children[turn(node)].root.as_deref()
        })
    }

    pub fn get(&self, key: Key) -> Option<&Lease> {
        let path = self.path(|node| usize::from(key > node.lease.key()));
        path.map(|node| &node.lease)
            .find(|lease| lease.key() == key)
    }

    pub fn first(&self) -> Option<&Lease> {
        self.path(|_| EARLIER).last().map(|node| &node.lease)
    }

    pub fn last(&self) -> Option<&Lease> {
        self.path(|_| LATER).last().map(|node| &node.lease)
    }

    /// The nodes that, with their later subtrees, make up all that ends after `time`; latest first.
    fn cover(&self, time: Option<Time>) -> impl Iterator<Item = &Node> {
        let counts = move |node: &Node| Some(node.lease.ends) > time;
        self.path(move |node| usize::from(!counts(node)))
            .filter(move |node| counts(node))
    }

    /// The number and total amount of the leases that end after `time`.
    pub fn after(&self, time: Time) -> (usize, u128) {
        self.cover(Some(time))
            .fold((0, 0), |(count, amount), node| {
                let later = &node.children[LATER];
                (
                    count + 1 + later.count as usize,
                    amount + u128::from(node.lease.amount) + later.amount,
                )
            })
    }

    pub fn ending_after(&self, time: Option<Time>) -> impl Iterator<Item = &Lease> {
        let mut pending: Vec<&Node> = self.cover(time).collect();
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(node.children[LATER].cover(None));
            Some(&node.lease)
        })
    }

    /// The lease whose end brings the total down to `level`, unless it is there already.
    pub fn leaving(&self, level: Units) -> Option<&Lease> {
        let (mut level, mut node) = (u128::from(level), self.root.as_deref()?);
        loop {
            let later = node.children[LATER].amount;
            let side = if later > level {
                LATER
            } else if let Some(rest) = level.checked_sub(later + u128::from(node.lease.amount)) {
                level = rest;
                EARLIER
            } else {
                return Some(&node.lease);
            };
            node = node.children[side].root.as_deref()?;
        }
    }
}
