//! Reads ranges through the cache, so that the processes that share it fetch each block once.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::time::{Duration, Instant};

use feedline_core::Result;
use twox_hash::XxHash3_128;

use super::object::{Object, download, download_exact};
use crate::cache::Shared;
use crate::cache::block::{self, BLOCK_BYTES, stored_bytes};
use crate::cache::lock::{Claim, Lock};
use crate::cache::space::Reservation;
use crate::range::length;

/// The most blocks that one call holds in memory.
const MAX_CLAIMS: usize = 32;
const POLL: Duration = Duration::from_millis(2);
/// After this long with no progress, a read stops waiting for the process that is fetching a block.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

type Request<'a> = (&'a Object, Range<u64>);

/// A block of an object, and what is wanted of it.
struct Block<'a> {
    object: &'a Object,
    cache: &'a Shared,
    key: u128,
    range: Range<u64>,
    /// Each with its request's number.
    wanted: Vec<(usize, Range<u64>)>,
}

/// The bytes of each request, as they come in.
struct Bodies<'a> {
    requests: &'a [Request<'a>],
    bytes: Vec<Vec<u8>>,
}

impl Bodies<'_> {
    fn place(&mut self, (request, range): &(usize, Range<u64>)) -> &mut [u8] {
        let start = range.start - self.requests[*request].1.start;
        &mut self.bytes[*request][start as usize..][..length(range)]
    }
}

impl Block<'_> {
    fn read_cached(&self, bodies: &mut Bodies<'_>) -> bool {
        File::open(self.cache.space.path(self.key)).is_ok_and(|file| {
            self.wanted.iter().all(|part| block::read(&file, self.key, &part.1, bodies.place(part)))
        })
    }

    fn stored_bytes(&self) -> u64 {
        stored_bytes(self.range.end - self.range.start)
    }
}

/// The bytes of each of `requests`, which are sorted by object and by start.
pub(super) fn read(
    requests: &[Request<'_>],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Vec<u8>>> {
    let keys = keys(requests, still_wanted)?;
    let (mut pending, mut direct) = split(requests, &keys);
    let bytes = requests.iter().map(|(_, range)| vec![0; length(range)]).collect();
    let (mut bodies, mut progressed) = (Bodies { requests, bytes }, Instant::now());
    while !pending.is_empty() || !direct.is_empty() {
        let (before, mut claims) = (pending.len(), Vec::new());
        for block in std::mem::take(&mut pending) {
            if claims.len() == MAX_CLAIMS {
                pending.push(block);
                continue;
            } else if block.read_cached(&mut bodies) {
                continue;
            }
            let Block { cache, key, ref range, .. } = block;
            let is_late = progressed.elapsed() > LONGEST_WAIT;
            let claim = || cache.locks.claim(key, range.start / BLOCK_BYTES, is_late);
            match cache.space.attempt(claim) {
                Some(Claim::Taken) => pending.push(block),
                // The lock's last holder may have stored it just now.
                Some(Claim::Won(_)) if block.read_cached(&mut bodies) => {}
                Some(Claim::Won(lock))
                    if let Some(room) = cache.space.reserve(block.stored_bytes()) =>
                {
                    claims.push((block, lock, room));
                }
                _ => direct.extend(block.wanted),
            }
        }
        fetch(claims, std::mem::take(&mut direct), &mut bodies, still_wanted)?;
        if pending.len() < before {
            progressed = Instant::now();
        } else if !pending.is_empty() {
            still_wanted()?;
            std::thread::sleep(POLL);
        }
    }
    Ok(bodies.bytes)
}

/// Fetches and stores the claimed blocks, and fetches the `direct` parts of requests as they are.
fn fetch(
    claims: Vec<(Block<'_>, Lock, Reservation<'_>)>,
    mut direct: Vec<(usize, Range<u64>)>,
    bodies: &mut Bodies<'_>,
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<()> {
    direct.dedup_by(|(request, range), (earlier, joined)| {
        let adjoins = request == earlier && range.start == joined.end;
        joined.end = if adjoins { range.end } else { joined.end };
        adjoins
    });
    let blocks = claims.iter().map(|(block, ..)| (block.object, block.range.clone()));
    let parts = direct.iter().map(|(request, range)| (bodies.requests[*request].0, range.clone()));
    let ranges: Vec<_> = blocks.chain(parts).collect();
    if ranges.is_empty() {
        return Ok(());
    }
    let mut pieces = download_exact(&ranges, still_wanted)?.into_iter();
    for ((block, _lock, _room), piece) in claims.into_iter().zip(&mut pieces) {
        for part in &block.wanted {
            let bytes = &piece.bytes[(part.1.start - piece.start) as usize..][..length(&part.1)];
            bodies.place(part).copy_from_slice(bytes);
        }
        // An index may have been written again, which is no error.
        if block.object.has_seen(&piece.version) {
            let write = |file: &File| block::write(file, block.key, piece.start, &piece.bytes);
            block.cache.space.store(block.key, block.stored_bytes(), write);
        }
    }
    direct.iter().zip(pieces).for_each(|(part, it)| bodies.place(part).copy_from_slice(&it.bytes));
    Ok(())
}

/// An object's cache, the name of its version there, and its size.
type Key<'a> = (&'a Shared, u128, u64);

/// The key of each of the objects that have a cache. It asks for the versions that are not yet known.
fn keys<'a>(
    requests: &[Request<'a>],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<HashMap<*const Object, Key<'a>>> {
    let objects = requests.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).map(|same| same[0].0);
    let name = |object: &Object| XxHash3_128::oneshot(object.url().with_secrets().as_bytes());
    let objects = objects.filter_map(|it| Some((it, &*it.url().cache()?.0, name(it))));
    let (objects, mut unknown): (Vec<_>, _) = (objects.collect(), Vec::new());
    for &(object, cache, name) in objects.iter().filter(|(object, ..)| object.version().is_none()) {
        match cache.versions.get(&name) {
            Some(version) => object.assume(&version)?,
            None => unknown.push((object, 0..1)),
        }
    }
    if !unknown.is_empty() {
        download(&unknown, still_wanted)?;
    }
    let key = |(object, cache, name): (&'a Object, &'a Shared, u128)| {
        let version = object.version()?;
        let (size, tag, modified) = (version.size, &version.tag, version.modified);
        let run = (tag.is_none() && modified.is_none()).then_some(cache.run);
        let key =
            XxHash3_128::oneshot(format!("{name} {size} {tag:?} {modified:?} {run:?}").as_bytes());
        if !cache.versions.contains_key(&name) {
            cache.space.mark_used(key);
            cache.versions.insert(name, version);
        }
        Some((std::ptr::from_ref(object), (cache, key, size)))
    };
    Ok(objects.into_iter().filter_map(key).collect())
}

/// The blocks that the requests touch, and the requests that go past every cache.
fn split<'a>(
    requests: &[Request<'a>],
    keys: &HashMap<*const Object, Key<'a>>,
) -> (Vec<Block<'a>>, Vec<(usize, Range<u64>)>) {
    let (mut blocks, mut direct) = (Vec::<Block<'a>>::new(), Vec::new());
    for (request, (object, range)) in requests.iter().enumerate() {
        let key = keys.get(&std::ptr::from_ref(*object)).filter(|(.., size)| range.end <= *size);
        let Some(&(cache, key, size)) = key else {
            direct.push((request, range.clone()));
            continue;
        };
        for number in range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES) {
            let whole = number * BLOCK_BYTES..size.min((number + 1) * BLOCK_BYTES);
            let part = (request, range.start.max(whole.start)..range.end.min(whole.end));
            match blocks.last_mut() {
                Some(last) if last.key == key && last.range == whole => last.wanted.push(part),
                _ => blocks.push(Block { object, cache, key, range: whole, wanted: vec![part] }),
            }
        }
    }
    (blocks, direct)
}
