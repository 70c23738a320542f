//! Digests of ids, and a map from them that never stalls to grow.

use std::collections::HashMap;

use foldhash::fast::RandomState;

/// Stands for an id, so that a receipt's size does not depend on it. Part of the stored encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(pub u64, pub u64);

impl Digest {
    pub fn of(id: &[u8]) -> Self {
        let hash = siphasher::sip128::SipHasher13::new().hash(id);
        Self(hash.h1, hash.h2)
    }

    /// Linear hashing: one more shard takes half of one other's digests, and the rest stay put.
    fn shard(self, shards: usize) -> usize {
        let span = shards.next_power_of_two();
        let index = self.0 as usize & (span - 1);
        if index < shards {
            index
        } else {
            index - span / 2
        }
    }
}

/// One hash table would move all its entries in the call that makes it grow.
const SHARD_SIZE: usize = 512;

#[derive(Clone, Debug)]
pub(crate) struct DigestMap<V> {
    shards: Vec<HashMap<Digest, V, RandomState>>,
    len: usize,
}

impl<V> DigestMap<V> {
    pub const fn new() -> Self {
        Self {
            shards: Vec::new(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_size(&self) -> usize {
        let slots: usize = self
            .shards
            .iter()
            .map(|shard| shard.capacity() * 8 / 7 + 1)
            .sum();
        slots * (size_of::<(Digest, V)>() + 1) + size_of_val(&self.shards[..])
    }

    pub fn get(&self, id: Digest) -> Option<&V> {
        self.shards.get(id.shard(self.shards.len()))?.get(&id)
    }

    pub fn get_mut(&mut self, id: Digest) -> Option<&mut V> {
        let index = id.shard(self.shards.len());
        self.shards.get_mut(index)?.get_mut(&id)
    }

    pub fn insert(&mut self, id: Digest, value: V) -> Option<V> {
        if self.len >= self.shards.len() * SHARD_SIZE {
            self.add_shard();
        }
        let index = id.shard(self.shards.len());
        let old = self.shards[index].insert(id, value);
        self.len += usize::from(old.is_none());
        old
    }

    fn add_shard(&mut self) {
        let new = self.shards.len();
        if new == 0 {
            self.shards = Vec::from([HashMap::default()]);
            return;
        }
        let source = &mut self.shards[Digest(new as u64, 0).shard(new)];
        let moved = source
            .extract_if(|id, _| id.shard(new + 1) == new)
            .collect();
        source.shrink_to_fit();
        self.shards.push(moved);
    }

    pub fn remove(&mut self, id: Digest) -> Option<V> {
        let index = id.shard(self.shards.len());
        let shard = self.shards.get_mut(index)?;
        let old = shard.remove(&id)?;
        if shard.len() * 8 < shard.capacity() && shard.capacity() > 8 {
            shard.shrink_to_fit();
        }
        self.len -= 1;
        Some(old)
    }
}

impl<V> Default for DigestMap<V> {
    fn default() -> Self {
        Self::new()
    }
}
