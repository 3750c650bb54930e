//! The entries of remote indexes, fetched a page at a time and kept up to a limit.
//!
//! A whole index would not do: on many ranks, each reads only a block or two of any one shard.

use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};

use feedline_core::Result;
use feedline_storage::{Location, Object, fetch};
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::index::{ENTRY_BYTES, Entry, INDEX_SUFFIX};
use crate::shard::Shard;

/// A page is 20 KiB, which is 2% of a block.
const PAGE_ENTRIES: u32 = 1024;
const MOST_PAGES: usize = 2048;

/// A shard's number, and a page's within its index.
type Key = (usize, u32);
type Page = Arc<[Entry]>;
/// Set by the one thread that fetches the page, to nothing if that failed.
type Slot = Arc<OnceLock<Option<Page>>>;

#[derive(Debug, Default)]
pub(crate) struct Pages(Mutex<HashMap<Key, Slot>>);

/// The pages that one read uses, which stay although [`Pages`] may drop them.
pub(crate) struct Held<'a> {
    all: &'a Pages,
    shards: &'a [Shard],
    still_wanted: &'a dyn Fn() -> Result<()>,
    pages: HashMap<Key, Page>,
}

/// The slots that a thread has taken on. Whoever waits for them is let go however it ends.
struct Claims(Vec<(Key, Slot)>);

impl Drop for Claims {
    fn drop(&mut self) {
        self.0.iter().for_each(|(_, slot)| drop(slot.set(None)));
    }
}

impl Pages {
    pub(crate) fn hold<'a>(
        &'a self,
        shards: &'a [Shard],
        still_wanted: &'a dyn Fn() -> Result<()>,
    ) -> Held<'a> {
        Held { all: self, shards, still_wanted, pages: HashMap::new() }
    }

    /// The slot of each key, and those of them that nobody has fetched or is fetching.
    fn claim(&self, keys: &[Key]) -> (Vec<Slot>, Claims) {
        let (mut all, mut claims) = (self.0.lock(), Claims(Vec::new()));
        if all.len() > MOST_PAGES {
            all.clear();
        }
        let slot = |key: &Key| match all.get(key).filter(|slot| !matches!(slot.get(), Some(None))) {
            Some(slot) => Arc::clone(slot),
            None => {
                let slot = Slot::default();
                all.insert(*key, Arc::clone(&slot));
                claims.0.push((*key, Arc::clone(&slot)));
                slot
            }
        };
        (keys.iter().map(slot).collect(), claims)
    }
}

impl Held<'_> {
    /// Gets the pages of these entries, each given by its shard's number and its own.
    pub(crate) fn load(&mut self, entries: impl Iterator<Item = (usize, u32)>) -> Result<()> {
        let mut keys: Vec<Key> =
            entries.map(|(shard, entry)| (shard, entry / PAGE_ENTRIES)).collect();
        keys.sort_unstable();
        keys.dedup();
        while !keys.is_empty() {
            (self.still_wanted)()?;
            let (slots, claims) = self.all.claim(&keys);
            // Before any wait, so that no two threads wait for each other.
            self.fetch(claims)?;
            let come =
                keys.iter().zip(slots).filter_map(|(key, slot)| Some((*key, slot.wait().clone()?)));
            self.pages.extend(come);
            keys.retain(|key| !self.pages.contains_key(key));
        }
        Ok(())
    }

    fn fetch(&self, claims: Claims) -> Result<()> {
        let mut indexes = HashMap::new();
        for &((number, _), _) in &claims.0 {
            let Shard { file, summary, .. } = &self.shards[number];
            if let Location::Url(url) = file.location().with_ending(INDEX_SUFFIX) {
                // `index` may write it again, and an entry's seal shows whether it still fits.
                indexes.insert(number, Object::unchecked(url).with_size(summary.index_bytes()));
            }
        }
        let range = |&((number, page), _): &(Key, Slot)| {
            let first = u64::from(page) * u64::from(PAGE_ENTRIES);
            let summary = &self.shards[number].summary;
            let end = summary.entries.min(first + u64::from(PAGE_ENTRIES));
            let start = if page == 0 { 0 } else { summary.entry_offset(first) };
            (&indexes[&number], start..summary.entry_offset(end))
        };
        let fetched = fetch(&claims.0.iter().map(range).collect::<Vec<_>>(), self.still_wanted);
        let fetched = fetched.map_err(|error| match error.cause().map(io::Error::kind) {
            Some(ErrorKind::NotFound | ErrorKind::Other) => error.cure("the manifest says that this index is there; upload it, or run `feedline index --keep-indexes`"),
            _ => error,
        })?;
        for (at, &((number, page), ref slot)) in claims.0.iter().enumerate() {
            let (shard, mut bytes) = (&self.shards[number], fetched.get(at));
            // A shard and its index may both have been replaced since the manifest was written.
            if page == 0 {
                let rest = bytes.strip_prefix(&shard.summary.to_bytes()[..]);
                bytes = rest.ok_or_else(|| shard.changed())?;
            }
            let entries = bytes.as_chunks::<ENTRY_BYTES>().0.iter();
            let _ = slot.set(Some(entries.map(Entry::from_bytes).collect()));
        }
        Ok(())
    }

    /// Entry `number` of shard `shard`, as its index has it.
    pub(crate) fn entry(&mut self, shard: usize, number: u32) -> Result<Entry> {
        let key = (shard, number / PAGE_ENTRIES);
        if !self.pages.contains_key(&key) {
            self.load([(shard, number)].into_iter())?;
        }
        Ok(self.pages[&key][(number % PAGE_ENTRIES) as usize])
    }
}
