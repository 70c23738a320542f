//! The keys denied most, counted approximately in fixed memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

const GROUPS: usize = 256;
const SLOTS_PER_GROUP: usize = 4;
/// Longer names are counted apart, but shown cut to this length.
const NAME_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u64,
    count: u64,
}

struct Generation {
    groups: Vec<[Slot; SLOTS_PER_GROUP]>,
    names: Vec<Vec<u8>>,
}

/// A key's hash picks a group of slots. A key that has no slot there wears down the weakest one and
/// takes it at zero, so frequent keys stay, and a count is never too high.
pub struct Top {
    hasher: RandomState,
    /// The current generation, then the one before.
    generations: [Generation; 2],
}

impl Default for Top {
    fn default() -> Self {
        let generation = || Generation {
            groups: vec![Default::default(); GROUPS],
            names: vec![Vec::new(); GROUPS * SLOTS_PER_GROUP],
        };
        Self {
            hasher: RandomState::default(),
            generations: [generation(), generation()],
        }
    }
}

impl Top {
    const CAPACITY: usize = 2 * GROUPS * SLOTS_PER_GROUP;

    pub fn count(&mut self, key: &[u8]) {
        let hash = self.hasher.hash_one(key);
        let group = hash as usize % GROUPS;
        let Generation { groups, names } = &mut self.generations[0];
        let slots = &mut groups[group];
        if let Some(slot) = slots.iter_mut().find(|slot| slot.hash == hash) {
            slot.count += 1;
        } else if let Some((index, weakest)) = slots
            .iter_mut()
            .enumerate()
            .min_by_key(|(_, slot)| slot.count)
        {
            if weakest.count > 1 {
                weakest.count -= 1;
            } else {
                *weakest = Slot { hash, count: 1 };
                let name = &mut names[group * SLOTS_PER_GROUP + index];
                name.clear();
                name.extend_from_slice(&key[..key.len().min(NAME_BYTES)]);
            }
        }
    }

    /// Forgets the older generation and starts a new one.
    pub fn rotate(&mut self) {
        self.generations.swap(0, 1);
        self.generations[0].groups.fill(Default::default());
    }

    /// Up to `count` keys with their counts in both generations, highest first.
    pub fn most(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut totals = HashMap::with_capacity_and_hasher(Self::CAPACITY, RandomState::default());
        for Generation { groups, names } in &self.generations {
            for (slot, name) in groups
                .iter()
                .flatten()
                .zip(names)
                .filter(|(s, _)| s.count > 0)
            {
                totals.entry(slot.hash).or_insert((name.as_slice(), 0)).1 += slot.count;
            }
        }
        let mut most: Vec<_> = totals.into_values().collect();
        most.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
        most.truncate(count);
        most
    }
}
