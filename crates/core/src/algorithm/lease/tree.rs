//! Leases in order of their end, in a B-tree whose nodes carry the totals below them.
//!
//! The totals tell what is held at any moment, and when enough will have lapsed, in O(log n) and
//! without removing anything: a denial may not write. Nodes are dropped when empty and never
//! merged, which keeps the height logarithmic in the number of leases ever taken.

use crate::digest::Digest;
use crate::{Time, Units};

/// A node is split on reaching this many items.
const WIDTH: usize = 32;

/// Ordered by its end, and then by its id's digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lease {
    pub ends: Time,
    pub digest: Digest,
    pub amount: Units,
}

#[derive(Clone, Debug)]
enum Node {
    Leaf(Vec<Lease>),
    /// No child is empty.
    Branch(Vec<Tree>),
}

#[derive(Clone, Debug)]
pub struct Tree {
    node: Node,
    last: Option<Lease>,
    /// Lapsed leases are in it too, so it may pass the largest usage.
    amount: u128,
    count: usize,
}

/// The later half, if `items` has become too many.
fn overflow<T>(items: &mut Vec<T>) -> Option<Vec<T>> {
    let later = (items.len() >= WIDTH).then(|| items.split_off(WIDTH / 2))?;
    items.shrink_to_fit();
    Some(later)
}

fn take<T>(items: &mut Vec<T>, index: usize) {
    items.remove(index);
    if items.len() * 8 <= items.capacity() {
        items.shrink_to(items.len() * 2);
    }
}

impl Tree {
    pub const fn new() -> Self {
        Self {
            node: Node::Leaf(Vec::new()),
            last: None,
            amount: 0,
            count: 0,
        }
    }

    fn of(node: Node) -> Self {
        let (amount, count) = match &node {
            Node::Leaf(leases) => (
                leases.iter().map(|lease| u128::from(lease.amount)).sum(),
                leases.len(),
            ),
            Node::Branch(children) => (
                children.iter().map(|child| child.amount).sum(),
                children.iter().map(|child| child.count).sum(),
            ),
        };
        Self {
            last: node.last(),
            node,
            amount,
            count,
        }
    }

    /// The lease must not be in the tree.
    pub fn insert(&mut self, lease: Lease) {
        if let Some(later) = self.insert_below(lease) {
            let earlier = std::mem::take(self);
            *self = Self::of(Node::Branch(vec![earlier, later]));
        }
    }

    /// Gives the node's new later sibling, if it had to split.
    fn insert_below(&mut self, lease: Lease) -> Option<Self> {
        // A new lease nearly always ends last.
        let is_last = self.last < Some(lease);
        self.last = self.last.max(Some(lease));
        self.amount += u128::from(lease.amount);
        self.count += 1;
        let later = match &mut self.node {
            Node::Leaf(leases) => {
                let index = if is_last {
                    leases.len()
                } else {
                    leases.partition_point(|&other| other < lease)
                };
                leases.insert(index, lease);
                Node::Leaf(overflow(leases)?)
            }
            Node::Branch(children) => {
                let index = if is_last {
                    children.len() - 1
                } else {
                    child_for(children, lease)
                };
                let sibling = children[index].insert_below(lease)?;
                children.insert(index + 1, sibling);
                Node::Branch(overflow(children)?)
            }
        };
        let later = Self::of(later);
        self.last = self.node.last();
        self.amount -= later.amount;
        self.count -= later.count;
        Some(later)
    }

    /// The lease must be in the tree.
    pub fn remove(&mut self, lease: Lease) {
        self.remove_below(lease);
        while let Node::Branch(children) = &mut self.node
            && children.len() < 2
        {
            *self = children.pop().unwrap_or_default();
        }
    }

    fn remove_below(&mut self, lease: Lease) {
        match &mut self.node {
            Node::Leaf(leases) => {
                // A scan lets the cache fetch the whole leaf at once, which halving does not.
                let index = leases.iter().take_while(|&&other| other < lease).count();
                take(leases, index);
            }
            Node::Branch(children) => {
                let index = child_for(children, lease);
                children[index].remove_below(lease);
                if children[index].count == 0 {
                    take(children, index);
                }
            }
        }
        if self.last == Some(lease) {
            self.last = self.node.last();
        }
        self.amount -= u128::from(lease.amount);
        self.count -= 1;
    }

    pub fn first(&self) -> Option<Lease> {
        match &self.node {
            Node::Leaf(leases) => leases.first().copied(),
            Node::Branch(children) => children[0].first(),
        }
    }

    pub fn last(&self) -> Option<Lease> {
        self.last
    }

    /// The number and total amount of the leases that end after `time`.
    pub fn after(&self, time: Time) -> (usize, u128) {
        let (mut count, mut amount, mut tree) = (self.count, self.amount, self);
        loop {
            match &tree.node {
                Node::Leaf(leases) => {
                    for lapsed in leases.iter().take_while(|lease| lease.ends <= time) {
                        count -= 1;
                        amount -= u128::from(lapsed.amount);
                    }
                    return (count, amount);
                }
                Node::Branch(children) => {
                    for child in children {
                        tree = child;
                        if child.outlasts(Some(time)) {
                            break;
                        }
                        count -= child.count;
                        amount -= child.amount;
                    }
                    if count == 0 {
                        return (0, 0);
                    }
                }
            }
        }
    }

    fn outlasts(&self, time: Option<Time>) -> bool {
        self.last.map(|last| last.ends) > time
    }

    pub fn ending_after(&self, time: Option<Time>) -> Box<dyn Iterator<Item = Lease> + '_> {
        match &self.node {
            Node::Leaf(leases) => Box::new(
                leases
                    .iter()
                    .copied()
                    .filter(move |lease| Some(lease.ends) > time),
            ),
            Node::Branch(children) => {
                let live = children.iter().filter(move |child| child.outlasts(time));
                Box::new(live.flat_map(move |child| child.ending_after(time)))
            }
        }
    }

    /// The lease whose end brings the total down to `level`, unless it is there already.
    pub fn leaving(&self, level: Units) -> Option<Lease> {
        let (mut level, mut tree) = (u128::from(level), self);
        // Walks back from the latest, past all that fits within the level.
        let mut exceeds =
            |amount: u128| level.checked_sub(amount).map(|rest| level = rest).is_none();
        loop {
            match &tree.node {
                Node::Leaf(leases) => {
                    return leases
                        .iter()
                        .copied()
                        .rfind(|lease| exceeds(lease.amount.into()));
                }
                Node::Branch(children) => {
                    tree = children.iter().rfind(|child| exceeds(child.amount))?
                }
            }
        }
    }
}

/// The first child that reaches as far as `lease`.
fn child_for(children: &[Tree], lease: Lease) -> usize {
    children
        .iter()
        .take_while(|child| child.last < Some(lease))
        .count()
}

impl Node {
    fn last(&self) -> Option<Lease> {
        match self {
            Self::Leaf(leases) => leases.last().copied(),
            Self::Branch(children) => children.last()?.last,
        }
    }
}

impl Default for Tree {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// It grows to three levels and shrinks to nothing, with ends that rise or are scattered.
        #[test]
        fn it_agrees_with_a_sorted_list(draws in prop::collection::vec(any::<u64>(), 6000), spread in prop_oneof![Just(1_u64), Just(50), Just(9000)]) {
            let (mut tree, mut list) = (Tree::new(), Vec::new());
            for (turn, draw) in (0_u64..).zip(draws) {
                let time = Time::from_micros(turn / 2 + (draw >> 8) % spread);
                if (draw % 5 > 0) == (turn < 2500) || list.is_empty() {
                    let lease = Lease { ends: time, digest: Digest(draw, turn), amount: (draw >> 40) % 4 };
                    tree.insert(lease);
                    list.insert(list.partition_point(|&other| other < lease), lease);
                } else {
                    tree.remove(list.remove((draw >> 16) as usize % list.len()));
                }
                prop_assert_eq!((tree.first(), tree.last()), (list.first().copied(), list.last().copied()));
                if turn % 16 == 0 {
                    let time = Time::from_micros((draw >> 24) % (turn / 2 + spread + 1));
                    let live = Vec::from_iter(list.iter().copied().filter(|lease| lease.ends > time));
                    let amount: u64 = live.iter().map(|lease| lease.amount).sum();
                    prop_assert_eq!(tree.after(time), (live.len(), amount.into()));
                    prop_assert_eq!(Vec::from_iter(tree.ending_after(Some(time))), live.clone());
                    let lapsed = &list[..list.len() - live.len()];
                    prop_assert_eq!(tree.leaving(amount), lapsed.iter().copied().rfind(|lease| lease.amount > 0));
                }
            }
        }
    }
}
