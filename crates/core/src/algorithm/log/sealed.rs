//! A log's full chunks, with sums that make every search and refund O(log n).
//!
//! Chunks are numbered from 1 as they come. Each carries the total of the `reach(number)` chunks
//! that begin with it. That is a Fenwick tree facing forwards: no sum needs an earlier chunk, so
//! old ones can simply be dropped.

use std::collections::VecDeque;

use super::chunk::{Chunk, Entry, Stamp};
use crate::Units;

/// Chunks freed by one call. The call that finds a million entries expired must not free them all.
const FREED_AT_ONCE: usize = 64;

#[derive(Clone, Debug)]
struct Node {
    chunk: Chunk,
    sum: Units,
}

#[derive(Clone, Debug)]
pub struct Sealed {
    nodes: VecDeque<Node>,
    /// The number of the front node.
    front: usize,
    /// The number of the first chunk that counts. Those before it are waiting to be freed.
    head: usize,
    total: Units,
}

fn reach(number: usize) -> usize {
    number & number.wrapping_neg()
}

impl Sealed {
    pub fn total(&self) -> Units {
        self.total
    }

    /// The chunks that count, oldest first.
    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.nodes
            .range(self.head - self.front..)
            .map(|node| &node.chunk)
    }

    pub fn allocations(&self) -> usize {
        self.nodes.len()
    }

    pub fn heap_size(&self) -> usize {
        let bytes: usize = self.nodes.iter().map(|node| node.chunk.heap_size()).sum();
        size_of::<Self>() + bytes + self.nodes.capacity() * size_of::<Node>()
    }

    fn end(&self) -> usize {
        self.front + self.nodes.len()
    }

    fn node(&self, number: usize) -> Option<&Node> {
        self.nodes.get(number - self.front)
    }

    fn sum(&self, number: usize) -> Units {
        self.node(number).map_or(0, |node| node.sum)
    }

    /// The total of the chunks from `number` on.
    fn suffix(&self, mut number: usize) -> Units {
        if number == self.head {
            return self.total;
        }
        let mut total = 0;
        while let Some(node) = self.node(number) {
            total += node.sum;
            number += reach(number);
        }
        total
    }

    /// Passes every sum that covers chunk `number` through `adjust`.
    fn adjust(&mut self, mut number: usize, adjust: impl Fn(Units) -> Units) {
        self.total = adjust(self.total);
        while number >= self.head {
            let node = &mut self.nodes[number - self.front];
            node.sum = adjust(node.sum);
            number -= reach(number);
        }
    }

    /// The number of the first chunk with an entry at or after `stamp`, or else `end`.
    #[inline]
    fn seek(&self, stamp: Stamp) -> usize {
        let before = |node: &Node| node.chunk.newest() < Some(stamp);
        if !self.node(self.head).is_some_and(before) {
            return self.head;
        }
        // Stamps rise among the chunks that count; one waiting to be freed may hold any.
        let (mut low, mut high) = (self.head + 1, self.end());
        while low < high {
            let middle = low.midpoint(high);
            if self.node(middle).is_some_and(before) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    pub fn push(&mut self, mut chunk: Chunk) {
        chunk.shrink();
        let (number, amount) = (self.end(), chunk.total());
        if self.nodes.len() == self.nodes.capacity() {
            // Doubling would leave as much unused as all the entries take.
            self.nodes.reserve_exact(self.nodes.len() / 4 + 1);
        }
        self.nodes.push_back(Node { chunk, sum: 0 });
        self.adjust(number, |sum| sum + amount);
    }

    #[inline]
    pub fn total_from(&self, from: Stamp) -> Units {
        let number = self.seek(from);
        self.node(number).map_or(0, |node| {
            self.suffix(number) - node.chunk.total_before(from)
        })
    }

    pub fn amount_at(&self, stamp: Stamp) -> Units {
        self.node(self.seek(stamp))
            .map_or(0, |node| node.chunk.amount_at(stamp))
    }

    pub fn deduct(&mut self, taken: Entry) {
        let number = self.seek(taken.stamp);
        if let Some(node) = self.nodes.get_mut(number - self.front) {
            let amount = node.chunk.deduct(taken);
            self.adjust(number, |sum| sum - amount);
        }
    }

    /// Drops the entries before `from`.
    #[inline]
    pub fn trim(&mut self, from: Stamp) {
        let head = self.seek(from);
        self.total = self.suffix(head);
        self.head = head;
        if let Some(node) = self.nodes.get_mut(head - self.front) {
            let amount = node.chunk.trim(from);
            self.adjust(head, |sum| sum - amount);
        }
        let freed = (self.head - self.front).min(FREED_AT_ONCE);
        if freed > 0 {
            self.nodes.drain(..freed);
            self.front += freed;
            if self.nodes.len() <= self.nodes.capacity() / 4 {
                self.nodes.shrink_to_fit();
            }
        }
    }

    /// The entry that brings the running sum to `amount`, which is not 0.
    pub fn reaching(&self, mut amount: Units) -> Option<Entry> {
        let mut number = self.head;
        while self.node(number)?.sum < amount {
            amount -= self.sum(number);
            number += reach(number);
        }
        // It lies among the chunks of this sum: halve them until the first one has it.
        let (mut width, mut sum) = (reach(number), self.sum(number));
        while self.node(number)?.chunk.total() < amount {
            width /= 2;
            let second = self.sum(number + width);
            sum -= second;
            if sum < amount {
                amount -= sum;
                (number, sum) = (number + width, second);
            }
        }
        self.node(number)?.chunk.reaching(amount)
    }
}

impl Default for Sealed {
    fn default() -> Self {
        Self {
            nodes: VecDeque::new(),
            front: 1,
            head: 1,
            total: 0,
        }
    }
}
