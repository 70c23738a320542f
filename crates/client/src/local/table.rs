//! The keys of one limiter, in bounded memory.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::Notify;

use super::{Entry, Knowledge};

/// About what an entry takes; a long key counts as several.
const ENTRY_BYTES: usize = 512;

fn weight(key: &[u8]) -> usize {
    1 + key.len() / ENTRY_BYTES
}

#[derive(Clone)]
struct ByKeyLength;

impl Weighter<Arc<[u8]>, Arc<Entry>> for ByKeyLength {
    fn weight(&self, key: &Arc<[u8]>, _: &Arc<Entry>) -> u64 {
        weight(key) as u64
    }
}

/// Entries that owe the server something. They stay here when the cache drops them.
#[derive(Default)]
struct Agenda {
    entries: HashMap<Arc<[u8]>, Arc<Entry>>,
    weight: usize,
}

pub struct Table {
    /// Keys that are used again outlast a flood of keys that are used once.
    cache: Cache<Arc<[u8]>, Arc<Entry>, ByKeyLength>,
    agenda: Mutex<Agenda>,
    capacity: usize,
    enlisted: Notify,
}

impl Table {
    pub fn new(capacity: usize) -> Self {
        Self {
            cache: Cache::with_weighter(capacity, capacity as u64, ByKeyLength),
            agenda: Mutex::default(),
            capacity,
            enlisted: Notify::new(),
        }
    }

    pub fn entry(&self, key: &[u8]) -> Arc<Entry> {
        self.cache.get(key).unwrap_or_else(|| {
            let listed = self.agenda.lock().entries.get(key).cloned();
            let entry = listed.unwrap_or_else(|| Arc::new(Entry::new(key)));
            let key = entry.key.clone();
            let Ok::<_, std::convert::Infallible>(entry) =
                self.cache.get_or_insert_with(&key, || Ok(entry));
            entry
        })
    }

    pub fn len(&self) -> usize {
        self.cache.len()
    }

    /// Puts `entry` on the agenda, if there is room. `knowledge` is the entry's own.
    pub fn enlist(&self, entry: &Arc<Entry>, knowledge: &mut Knowledge) -> bool {
        if !knowledge.listed {
            let mut agenda = self.agenda.lock();
            let new_weight = agenda.weight + weight(&entry.key);
            if new_weight <= self.capacity && !agenda.entries.contains_key(&entry.key) {
                agenda.entries.insert(entry.key.clone(), entry.clone());
                agenda.weight = new_weight;
                knowledge.listed = true;
                self.enlisted.notify_one();
            }
        }
        knowledge.listed
    }

    pub fn discharge(&self, entry: &Entry, knowledge: &mut Knowledge) {
        if std::mem::take(&mut knowledge.listed) {
            let mut agenda = self.agenda.lock();
            agenda.entries.remove(&entry.key);
            agenda.weight -= weight(&entry.key);
        }
    }

    pub fn agenda(&self) -> Vec<Arc<Entry>> {
        self.agenda.lock().entries.values().cloned().collect()
    }

    pub fn has_agenda(&self) -> bool {
        self.agenda.lock().weight > 0
    }

    /// Returns once there is something on the agenda.
    pub async fn agenda_begun(&self) {
        while !self.has_agenda() {
            self.enlisted.notified().await;
        }
    }
}
