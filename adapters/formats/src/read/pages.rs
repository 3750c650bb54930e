//! Decoded pages, for the lanes that read the same compressed file or group of rows.
//!
//! A place in a shard is a byte of the decompressed file, or a row.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use antidote::{Mutex, RwLock};
use feedline_core::Result;
use feedline_storage::StillWanted;

use crate::groups::RecordBuffer;

/// A page holds about this much.
pub(super) const PAGE_BYTES: u64 = 256 << 10;
/// Streams that wait for their next read. Each team of lanes has one, or a few once they drift.
const MAX_STREAMS: usize = 128;
const LOCKS: usize = 251;

/// What some adjacent places of a shard hold.
pub(super) struct Page {
    pub(super) places: Range<u64>,
    pub(super) records: RecordBuffer,
}

impl Page {
    fn footprint(&self) -> u64 {
        let RecordBuffer { bytes, ends } = &self.records;
        (size_of::<Self>() + bytes.capacity() + size_of_val(&ends[..])) as u64
    }
}

/// Decodes the page that starts at a place.
pub(super) type Decode = Box<dyn FnMut(u64) -> Result<Page> + Send>;

/// The pages of one group, or of one file, in their order.
pub(super) struct PageStream {
    shard: usize,
    /// The places that are still to come.
    left: Range<u64>,
    decode: Option<Decode>,
    current: Option<Arc<Page>>,
    /// The check of whichever request reads now, since a stream may outlive a loader.
    still_wanted: Arc<Mutex<StillWanted>>,
}

impl PageStream {
    pub(super) fn open(
        shard: usize,
        places: Range<u64>,
        still_wanted: &StillWanted,
        open: impl FnOnce(StillWanted) -> Result<Decode>,
    ) -> Result<Self> {
        let still_wanted = Arc::new(Mutex::new(Arc::clone(still_wanted)));
        let current = Arc::clone(&still_wanted);
        let decode = open(Arc::new(move || current.lock()()))?;
        Ok(Self { shard, left: places, decode: Some(decode), current: None, still_wanted })
    }

    /// Whether it can give the page with this place.
    pub(super) fn reaches(&self, shard: usize, place: u64) -> bool {
        let start = self.current.as_ref().map_or(self.left.start, |page| page.places.start);
        self.shard == shard && (start..self.left.end).contains(&place)
    }

    /// The page with `place`, which it must reach. `decoded` sees each page on the way there.
    pub(super) fn advance_to(
        &mut self,
        place: u64,
        still_wanted: &StillWanted,
        mut decoded: impl FnMut(&Arc<Page>),
    ) -> Result<Arc<Page>> {
        *self.still_wanted.lock() = Arc::clone(still_wanted);
        while let Some(decode) = self.decode.as_mut().filter(|_| self.left.start <= place) {
            still_wanted()?;
            let page = Arc::new(decode(self.left.start)?);
            self.left.start = page.places.end;
            self.decode.take_if(|_| self.left.is_empty());
            decoded(self.current.insert(page));
        }
        Ok(Arc::clone(self.current.as_ref().expect("the stream reaches the place")))
    }
}

#[derive(Default)]
struct Held {
    /// By the shard and the first place.
    pages: BTreeMap<(usize, u64), Arc<Page>>,
    oldest_first: VecDeque<(usize, u64)>,
    bytes: u64,
}

/// The newest pages of a set, and the streams that they came from.
pub(super) struct SharedPages {
    held: RwLock<Held>,
    streams: Mutex<VecDeque<PageStream>>,
    /// A thread holds a group's lock while it decodes, so that others wait and find its pages.
    locks: Box<[Mutex<()>]>,
}

impl Default for SharedPages {
    fn default() -> Self {
        let locks = (0..LOCKS).map(|_| Mutex::new(())).collect();
        Self { held: RwLock::new(Held::default()), streams: Mutex::default(), locks }
    }
}

impl SharedPages {
    /// The page with this place, if it is held.
    pub(super) fn get(&self, shard: usize, place: u64) -> Option<Arc<Page>> {
        let held = self.held.read();
        let (_, page) = held.pages.range((shard, 0)..=(shard, place)).next_back()?;
        page.places.contains(&place).then(|| Arc::clone(page))
    }

    /// Decodes up to `place` of the group that starts at `group`, and holds the newest `capacity`
    /// bytes of pages. `open` starts a stream, if none can reach the place.
    pub(super) fn decode(
        &self,
        (shard, group, place): (usize, u64, u64),
        capacity: u64,
        still_wanted: &StillWanted,
        open: impl FnOnce() -> Result<PageStream>,
    ) -> Result<Arc<Page>> {
        let _lock =
            self.locks[(shard as u64).wrapping_mul(97).wrapping_add(group) as usize % LOCKS].lock();
        if let Some(page) = self.get(shard, place) {
            return Ok(page);
        }
        let mut streams = self.streams.lock();
        let reaching = (0..streams.len()).filter(|&at| streams[at].reaches(shard, place));
        let nearest = reaching.max_by_key(|&at| streams[at].left.start);
        let waiting = nearest.and_then(|at| streams.remove(at));
        drop(streams);

        let mut stream = waiting.map_or_else(open, Ok)?;
        let page =
            stream.advance_to(place, still_wanted, |page| self.hold(shard, page, capacity))?;
        if !stream.left.is_empty() {
            let mut streams = self.streams.lock();
            streams.push_back(stream);
            if streams.len() > MAX_STREAMS {
                streams.pop_front();
            }
        }
        Ok(page)
    }

    fn hold(&self, shard: usize, page: &Arc<Page>, capacity: u64) {
        let Held { pages, oldest_first, bytes } = &mut *self.held.write();
        let key = (shard, page.places.start);
        *bytes += page.footprint();
        match pages.insert(key, Arc::clone(page)) {
            Some(same) => *bytes -= same.footprint(),
            None => oldest_first.push_back(key),
        }
        while *bytes > capacity
            && let Some(oldest) = oldest_first.pop_front()
        {
            *bytes -= pages.remove(&oldest).map_or(0, |page| page.footprint());
        }
    }
}

impl fmt::Debug for SharedPages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedPages").field("bytes", &self.held.read().bytes).finish()
    }
}
