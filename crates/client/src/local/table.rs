//! The keys of one limiter, in bounded memory.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::convert::Infallible;
use std::hash::{Hash, Hasher};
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

/// An entry as its own key. With many keys a lookup's time goes to cache misses, and this saves one.
#[derive(Clone)]
struct Keyed(Arc<Entry>);

impl Borrow<[u8]> for Keyed {
    fn borrow(&self) -> &[u8] {
        &self.0.key
    }
}

impl Hash for Keyed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key[..].hash(state);
    }
}

impl PartialEq for Keyed {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for Keyed {}

#[derive(Clone)]
struct ByKeyLength;

impl Weighter<Keyed, Arc<Entry>> for ByKeyLength {
    fn weight(&self, _: &Keyed, entry: &Arc<Entry>) -> u64 {
        weight(&entry.key) as u64
    }
}

/// Entries that owe the server something. They stay here when the cache drops them.
#[derive(Default)]
struct Agenda {
    entries: HashSet<Keyed>,
    weight: usize,
}

pub struct Table {
    /// Keys that are used again outlast a flood of keys that are used once.
    cache: Cache<Keyed, Arc<Entry>, ByKeyLength>,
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
            let keyed = listed.unwrap_or_else(|| Keyed(Arc::new(Entry::new(key))));
            let Ok::<_, Infallible>(entry) = self
                .cache
                .get_or_insert_with(&keyed, || Ok(keyed.0.clone()));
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
            if new_weight <= self.capacity && agenda.entries.insert(Keyed(entry.clone())) {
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
            agenda.entries.remove(&*entry.key);
            agenda.weight -= weight(&entry.key);
        }
    }

    pub fn agenda(&self) -> Vec<Arc<Entry>> {
        self.agenda
            .lock()
            .entries
            .iter()
            .map(|keyed| keyed.0.clone())
            .collect()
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
