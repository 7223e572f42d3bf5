//! The KV cache: a pool of blocks, which keep their contents until the pool needs them again.
//!
//! Only blocks that another prompt could match are tracked singly. The rest of a request is a
//! count, so nothing here costs more for a larger cache.

use std::collections::HashMap;

use super::Prefix;
use crate::Profile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Key {
    #[default]
    None,
    /// One block: the name of the text up to its end, and its position.
    Shared(u64, u32),
    /// The blocks that one request left behind, which only it can match, after a preemption.
    Own(u64),
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    key: Key,
    blocks: u32,
    users: u32,
    older: usize,
    newer: usize,
}

/// One request's hold on the cache.
#[derive(Debug)]
pub(super) struct Lease {
    serial: u64,
    prefix: Prefix,
    /// Leading blocks that other prompts could match.
    shareable: u32,
    shared: u32,
    own: u32,
}

#[derive(Debug)]
pub(super) struct KvCache {
    block_size: u32,
    total: u32,
    caching: bool,
    /// Blocks that hold nothing worth keeping. They are taken first.
    empty: u32,
    /// Blocks in entries without users.
    evictable: u32,
    index: HashMap<Key, usize>,
    /// Entries without users form a ring in order of last use, which entry 0 closes.
    entries: Vec<Entry>,
    vacant: Vec<usize>,
    leases: u64,
}

impl KvCache {
    pub fn new(profile: &Profile) -> Self {
        Self {
            block_size: profile.block_size,
            total: profile.num_gpu_blocks_override,
            caching: profile.enable_prefix_caching,
            empty: profile.num_gpu_blocks_override,
            evictable: 0,
            index: HashMap::new(),
            entries: vec![Entry::default()],
            vacant: Vec::new(),
            leases: 0,
        }
    }

    /// The share of blocks that requests hold.
    pub fn usage(&self) -> f64 {
        f64::from(self.total - self.free()) / f64::from(self.total)
    }

    /// A hold on nothing yet.
    pub fn lease(&mut self, prefix: Prefix, prompt_tokens: u32) -> Lease {
        self.leases += 1;
        let named = if self.caching { prefix.tokens() } else { 0 };
        Lease {
            serial: self.leases,
            prefix,
            shareable: named.min(prompt_tokens) / self.block_size,
            shared: 0,
            own: 0,
        }
    }

    /// If all `tokens` would fit, takes the cached ones and says how many those are.
    pub fn admit(&mut self, lease: &mut Lease, tokens: u32) -> Option<u32> {
        // The last token is always computed, because the next one is sampled from it.
        let most = lease.shareable.min((tokens - 1) / self.block_size);
        let (mut hits, mut in_use) = (0, 0);
        while hits < most
            && let Some(&slot) = self.index.get(&self.key(lease, hits))
        {
            hits += 1;
            in_use += u32::from(self.entries[slot].users > 0);
        }
        if tokens.div_ceil(self.block_size) - in_use > self.free() {
            return None;
        }
        for block in 0..hits {
            self.pin(self.index[&self.key(lease, block)]);
        }
        lease.shared = hits;
        if let Some(&slot) = self.index.get(&Key::Own(lease.serial)) {
            let left = self.entries[slot].blocks;
            self.evict(slot, left);
            if hits == lease.shareable {
                self.empty -= left;
                lease.own = left;
            }
        }
        Some((lease.shared + lease.own) * self.block_size)
    }

    /// Makes the lease cover `tokens`, or fails and changes nothing.
    pub fn grow(&mut self, lease: &mut Lease, tokens: u32) -> bool {
        let held = lease.shared + lease.own;
        if tokens > held * self.block_size {
            let more = tokens.div_ceil(self.block_size) - held;
            if more > self.free() {
                return false;
            }
            while self.empty < more {
                let oldest = self.entries[0].newer;
                self.evict(oldest, self.entries[oldest].blocks.min(more - self.empty));
            }
            self.empty -= more;
            lease.own += more;
        }
        while lease.shared < lease.shareable && (lease.shared + 1) * self.block_size <= tokens {
            let key = self.key(lease, lease.shared);
            if let Some(&twin) = self.index.get(&key) {
                self.pin(twin);
                self.empty += 1;
            } else {
                self.insert(key, 1);
            }
            lease.shared += 1;
            lease.own -= 1;
        }
        true
    }

    /// Gives everything back, from the end, so that a prompt's beginning stays cached longest.
    pub fn release(&mut self, lease: &mut Lease, computed: u32) {
        let full = computed / self.block_size - lease.shared;
        let kept = if self.caching { full } else { 0 };
        self.empty += lease.own - kept;
        if kept > 0 {
            let slot = self.insert(Key::Own(lease.serial), kept);
            self.unpin(slot);
        }
        for block in (0..lease.shared).rev() {
            self.unpin(self.index[&self.key(lease, block)]);
        }
        (lease.shared, lease.own) = (0, 0);
    }

    fn free(&self) -> u32 {
        self.empty + self.evictable
    }

    fn key(&self, lease: &Lease, block: u32) -> Key {
        Key::Shared(lease.prefix.name((block + 1) * self.block_size - 1), block)
    }

    /// A new entry, with one user.
    fn insert(&mut self, key: Key, blocks: u32) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() - 1
        });
        self.entries[slot] = Entry { key, blocks, users: 1, ..Entry::default() };
        self.index.insert(key, slot);
        slot
    }

    fn pin(&mut self, slot: usize) {
        if self.entries[slot].users == 0 {
            self.unlink(slot);
            self.evictable -= self.entries[slot].blocks;
        }
        self.entries[slot].users += 1;
    }

    fn unpin(&mut self, slot: usize) {
        let newest = self.entries[0].older;
        let entry = &mut self.entries[slot];
        entry.users -= 1;
        if entry.users == 0 {
            self.evictable += entry.blocks;
            (entry.older, entry.newer) = (newest, 0);
            self.entries[newest].newer = slot;
            self.entries[0].older = slot;
        }
    }

    /// Empties the last `blocks` of an entry without users.
    fn evict(&mut self, slot: usize, blocks: u32) {
        self.entries[slot].blocks -= blocks;
        self.evictable -= blocks;
        self.empty += blocks;
        if self.entries[slot].blocks == 0 {
            self.unlink(slot);
            self.index.remove(&self.entries[slot].key);
            self.vacant.push(slot);
        }
    }

    fn unlink(&mut self, slot: usize) {
        let Entry { older, newer, .. } = self.entries[slot];
        self.entries[older].newer = newer;
        self.entries[newer].older = older;
    }
}
