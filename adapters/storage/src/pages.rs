//! A cache of pages of blobs, for reads that are too small to be worth a request or a system call each.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use feedline_core::Result;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, GuardResult};

use crate::blob::{Blob, copy_ranges, length};

const PAGE_BYTES: u64 = 24 << 10;
/// How long to wait for another thread's page before asking whether it is still wanted.
const POLL: Duration = Duration::from_millis(20);

/// A blob's id, and a page's number within it.
type Key = (u64, u64);
type Page = Arc<[u8]>;

#[derive(Clone)]
struct ByLength;

impl Weighter<Key, Page> for ByLength {
    fn weight(&self, _: &Key, page: &Page) -> u64 {
        page.len().max(1) as u64
    }
}

/// Keeps pages of blobs up to a budget in bytes. Threads that want the same page read it once.
pub struct PageCache(Cache<Key, Page, ByLength>);

impl PageCache {
    /// The longest range that it serves. Pages overlap by this much, so that none is cut in two.
    pub const MAX_RANGE_BYTES: usize = 512;

    /// An empty cache of at most `bytes` bytes.
    pub fn new(bytes: u64) -> Self {
        Self(Cache::with_weighter((bytes / PAGE_BYTES) as usize, bytes, ByLength))
    }

    /// Raises the budget to `bytes`, if it is less.
    pub fn reserve(&self, bytes: u64) {
        if bytes > self.0.capacity() {
            self.0.set_capacity(bytes);
        }
    }

    /// As [`copy_ranges`], for ranges within their blobs of up to [`Self::MAX_RANGE_BYTES`].
    ///
    /// # Panics
    ///
    /// On any other range, or if `out` is shorter than the ranges together.
    pub fn copy_ranges(
        &self,
        ranges: &[(&Blob, Range<u64>)],
        mut out: &mut [u8],
        still_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let key = |(blob, range): &(&Blob, Range<u64>)| (blob.id, range.start / PAGE_BYTES);
        let cached: Vec<_> = ranges.iter().map(|range| self.0.get(&key(range))).collect();
        let missing = ranges.iter().zip(&cached).filter(|(_, page)| page.is_none());
        let loaded =
            self.load(missing.map(|(range, _)| (key(range), range.0)).collect(), still_wanted)?;
        for (range, page) in ranges.iter().zip(&cached) {
            let page = page.as_ref().unwrap_or_else(|| &loaded[&key(range)]);
            let bytes = out.split_off_mut(..length(&range.1)).expect("the buffer holds all ranges");
            bytes.copy_from_slice(&page[(range.1.start % PAGE_BYTES) as usize..][..bytes.len()]);
        }
        Ok(())
    }

    /// Reads the pages that no other thread is reading, and only then waits for the rest, so that
    /// no two threads wait for each other.
    fn load(
        &self,
        mut missing: HashMap<Key, &Blob>,
        still_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<HashMap<Key, Page>> {
        let (mut loaded, mut wait) = (HashMap::new(), Duration::ZERO);
        while !missing.is_empty() {
            still_wanted()?;
            let (mut claims, mut ranges) = (Vec::new(), Vec::new());
            for (key, &blob) in &missing {
                match self.0.get_value_or_guard(key, Some(std::mem::take(&mut wait))) {
                    GuardResult::Value(page) => drop(loaded.insert(*key, page)),
                    GuardResult::Guard(claim) => {
                        let end = (key.1 + 1) * PAGE_BYTES + Self::MAX_RANGE_BYTES as u64;
                        ranges.push((blob, key.1 * PAGE_BYTES..end.min(blob.size()?)));
                        claims.push((*key, claim));
                    }
                    GuardResult::Timeout => {}
                }
            }
            let mut bytes = vec![0; ranges.iter().map(|(_, range)| length(range)).sum()];
            copy_ranges(&ranges, &mut bytes, still_wanted)?;
            let mut bytes = &bytes[..];
            for ((key, claim), (_, range)) in claims.into_iter().zip(&ranges) {
                let page = Page::from(bytes.split_off(..length(range)).unwrap_or_default());
                // It fails only if the claim was evicted meanwhile.
                let _ = claim.insert(Arc::clone(&page));
                loaded.insert(key, page);
            }
            missing.retain(|key, _| !loaded.contains_key(key));
            wait = POLL;
        }
        Ok(loaded)
    }
}

impl fmt::Debug for PageCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PageCache").field("bytes", &self.0.weight()).finish()
    }
}
