//! A cache of pages of blobs, for reads that are too small to be worth a request or a system call each.

use std::collections::HashMap;
use std::fmt;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use feedline_core::Result;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, GuardResult};

use crate::blob::{Blob, copy_ranges};
use crate::range::length;

/// How long to wait for another thread's page before asking whether it is still wanted.
const POLL: Duration = Duration::from_millis(20);

/// A blob's id, and a page's number within it.
type Key = (u64, u64);
type Page = Arc<Vec<u8>>;

#[derive(Clone)]
struct ByLength;

impl Weighter<Key, Page> for ByLength {
    fn weight(&self, _: &Key, page: &Page) -> u64 {
        page.len().max(1) as u64
    }
}

/// Keeps pages of blobs up to a budget in bytes. Threads that want the same page read it once.
pub struct PageCache {
    cache: Cache<Key, Page, ByLength>,
    page_bytes: u64,
}

impl PageCache {
    /// The longest range that it serves. Pages overlap by this much, so that none is cut in two.
    pub const MAX_RANGE_BYTES: usize = 512;

    /// An empty cache of at most `bytes` bytes, in pages of `page_bytes`.
    pub fn new(bytes: u64, page_bytes: u64) -> Self {
        let cache = Cache::with_weighter((bytes / page_bytes) as usize, bytes, ByLength);
        Self { cache, page_bytes }
    }

    /// Raises the budget to `bytes`, if it is less.
    pub fn reserve(&self, bytes: u64) {
        if bytes > self.cache.capacity() {
            self.cache.set_capacity(bytes);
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
        let key = |(blob, range): &(&Blob, Range<u64>)| (blob.id, range.start / self.page_bytes);
        let cached: Vec<_> = ranges.iter().map(|range| self.cache.get(&key(range))).collect();
        let missing = ranges.iter().zip(&cached).filter(|(_, page)| page.is_none());
        let loaded =
            self.load(missing.map(|(range, _)| (key(range), range.0)).collect(), still_wanted)?;
        let found = ranges.iter().zip(&cached).map(|(range, page)| {
            let page = page.as_ref().unwrap_or_else(|| &loaded[&key(range)]);
            &page[(range.1.start % self.page_bytes) as usize..][..length(&range.1)]
        });
        let found: Vec<&[u8]> = found.collect();
        // Independent loads first, so that the CPU's cache misses overlap.
        let lines = found.iter().flat_map(|bytes| bytes.iter().step_by(64).chain(bytes.last()));
        black_box(lines.fold(0, |all, byte| all ^ byte));
        for bytes in found {
            let to = out.split_off_mut(..bytes.len()).expect("the buffer holds all ranges");
            to.copy_from_slice(bytes);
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
                match self.cache.get_value_or_guard(key, Some(std::mem::take(&mut wait))) {
                    GuardResult::Value(page) => drop(loaded.insert(*key, page)),
                    GuardResult::Guard(claim) => {
                        let end = (key.1 + 1) * self.page_bytes + Self::MAX_RANGE_BYTES as u64;
                        ranges.push((blob, key.1 * self.page_bytes..end.min(blob.size()?)));
                        claims.push((*key, claim));
                    }
                    GuardResult::Timeout => {}
                }
            }
            // Requests to a store are made together. A file's page is read straight into its place.
            let mut claims = claims.into_iter();
            for ranges in ranges.chunk_by(|a, b| a.0.is_remote() && b.0.is_remote()) {
                let mut bytes = vec![0; ranges.iter().map(|(_, range)| length(range)).sum()];
                copy_ranges(ranges, &mut bytes, still_wanted)?;
                let pages = match ranges {
                    [_] => vec![bytes],
                    _ => {
                        let mut rest = &bytes[..];
                        let mut cut = |range| rest.split_off(..length(range)).unwrap_or_default();
                        ranges.iter().map(|(_, range)| cut(range).to_vec()).collect()
                    }
                };
                for (page, (key, claim)) in pages.into_iter().map(Arc::new).zip(&mut claims) {
                    // It fails only if the claim was evicted meanwhile.
                    let _ = claim.insert(Arc::clone(&page));
                    loaded.insert(key, page);
                }
            }
            missing.retain(|key, _| !loaded.contains_key(key));
            wait = POLL;
        }
        Ok(loaded)
    }
}

impl fmt::Debug for PageCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PageCache").field("bytes", &self.cache.weight()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Location;

    #[test]
    fn ranges_across_pages_are_whole_and_the_budget_holds() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let stored: Vec<u8> = (0..100_001).map(|at| (at % 251) as u8).collect();
        std::fs::write(&file, &stored).unwrap();
        let blob = Blob::new(&Location::new(file.path()).unwrap());
        let cache = PageCache::new(20_000, 1000);
        let starts = (0..2000).map(|number| number * 7919 % 99_500).chain([100_001 - 500]);
        let ranges: Vec<_> = starts.map(|start| (&blob, start..start + 500)).collect();
        for ranges in ranges.chunks(30) {
            let mut out = vec![0; 500 * ranges.len()];
            cache.copy_ranges(ranges, &mut out, &|| Ok(())).unwrap();
            for (bytes, (_, range)) in out.chunks(500).zip(ranges) {
                assert_eq!(bytes, &stored[range.start as usize..range.end as usize]);
            }
            assert!((1..=20_000).contains(&cache.cache.weight()));
        }
    }
}
