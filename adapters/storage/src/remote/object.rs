//! One object, which must stay as it is while it is read.

use std::ops::Range;
use std::time::{Duration, Instant};

use antidote::Mutex;
use feedline_core::{Error, Result};

use super::version::{Piece, Version};
use super::{Url, client};

/// A store gives its times in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);
/// What is compared of two replicas.
const PROBE_BYTES: u64 = 16 << 10;
/// Requests that are under way together take different connections, and so reach different replicas.
const PROBES_AT_ONCE: usize = 16;
const PROBE_ROUNDS: usize = 8;

/// An object to [`fetch`](super::fetch()) from. A read fails if the object has changed since an earlier
/// one, or was written to a bucket after this value was made.
#[derive(Debug)]
pub struct Object {
    url: Url,
    /// When the run came to know of it, unless it may change.
    since: Option<Instant>,
    size: Option<u64>,
    /// The first version that was read, and then those of replicas with the same bytes.
    seen: Mutex<Vec<Version>>,
}

impl Object {
    /// The object at `url`. This makes no request.
    pub fn new(url: Url) -> Self {
        Self { since: Some(Instant::now()), ..Self::unchecked(url) }
    }

    /// An object that may be written again, for a reader that checks its bytes itself.
    #[doc(hidden)]
    pub fn unchecked(url: Url) -> Self {
        Self { url, since: None, size: None, seen: Mutex::default() }
    }

    /// Takes the size from a listing or an index. A read fails if the object has another.
    #[must_use]
    pub fn with_size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// The address.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The size in bytes, which takes a request if it is not known.
    pub fn size(&self) -> Result<u64> {
        // Not a HEAD request, which a URL that was signed for GET does not allow.
        let known = self.size.or_else(|| self.version().map(|version| version.size));
        known.map_or_else(|| Ok(self.start(1)?.1), Ok)
    }

    /// The first `bytes` bytes, or all if there are fewer, and the size of the whole.
    pub(crate) fn start(&self, bytes: u64) -> Result<(Vec<u8>, u64)> {
        let Piece { bytes: mut start, version, .. } =
            download(&[(self, 0..bytes.max(1))], &|| Ok(()))?.remove(0);
        start.truncate(bytes.try_into().unwrap_or(usize::MAX));
        Ok((start, version.size))
    }

    /// The version that was first read.
    pub(crate) fn version(&self) -> Option<Version> {
        self.seen.lock().first().cloned()
    }

    /// Takes `version` as the one that was first read, unless one has been.
    pub(crate) fn assume(&self, version: &Version) -> Result<()> {
        if let Some(size) = self.size.filter(|&size| size != version.size) {
            return Err(Error::new(format!(
                "{} has {} bytes, not {size}: it was changed after it was indexed or listed",
                self.url, version.size
            ))
            .cure("restore the object, or run `feedline index` again"));
        }
        let mut seen = self.seen.lock();
        if seen.is_empty() {
            seen.push(version.clone());
        }
        Ok(())
    }

    /// Whether `version` is known to have the bytes of the one that was first read.
    pub(crate) fn has_seen(&self, version: &Version) -> bool {
        self.seen.lock().iter().any(|seen| seen.is_same(version))
    }

    fn check(&self, piece: &Piece, still_wanted: &dyn Fn() -> Result<()>) -> Result<()> {
        self.assume(&piece.version)?;
        let Some(since) = self.since else { return Ok(()) };
        // On many ranks each reads an object about once, and so has no earlier reply to compare.
        let is_old = piece.version.written.is_none_or(|written| written <= since + ROUNDING);
        if is_old && (self.has_seen(&piece.version) || self.is_replica(piece, still_wanted)?) {
            Ok(())
        } else {
            Err(changed(&self.url))
        }
    }

    /// A web server's replicas may each have their own ETag for a file. That differs from a change
    /// in that the earlier version is still served, with the same bytes.
    fn is_replica(&self, piece: &Piece, still_wanted: &dyn Fn() -> Result<()>) -> Result<bool> {
        let has_same_size = self.version().is_some_and(|first| first.size == piece.version.size);
        if self.url.is_bucket() || !has_same_size || piece.bytes.is_empty() {
            return Ok(false);
        }
        let range = piece.start..piece.end().min(piece.start + PROBE_BYTES);
        for _ in 0..PROBE_ROUNDS {
            let probes = vec![(&self.url, range.clone()); PROBES_AT_ONCE];
            let probes = client::get(&probes, still_wanted)?;
            if let Some(earlier) = probes.iter().flatten().find(|it| self.has_seen(&it.version)) {
                let bytes = &piece.bytes[(earlier.start - piece.start) as usize..];
                let is_same = bytes.starts_with(&earlier.bytes);
                self.seen.lock().extend(is_same.then(|| piece.version.clone()));
                return Ok(is_same);
            }
        }
        Ok(false)
    }
}

/// The bytes of each range, which stop short where its object does.
pub(crate) fn download(
    ranges: &[(&Object, Range<u64>)],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Piece>> {
    let asked: Vec<_> = ranges.iter().map(|(object, range)| (&object.url, range.clone())).collect();
    let joined = |((object, _), pieces): (&(&Object, _), Vec<Piece>)| {
        pieces.iter().try_for_each(|piece| object.check(piece, still_wanted))?;
        let join = |mut whole: Piece, mut next: Piece| {
            whole.bytes.append(&mut next.bytes);
            // A mixture must not pass for the version that was first read.
            if !object.has_seen(&next.version) {
                whole.version = next.version;
            }
            whole
        };
        Ok(pieces.into_iter().reduce(join).unwrap_or_default())
    };
    ranges.iter().zip(client::get(&asked, still_wanted)?).map(joined).collect()
}

/// As [`download`], for ranges that must lie within their objects.
pub(crate) fn download_exact(
    ranges: &[(&Object, Range<u64>)],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Piece>> {
    let pieces = download(ranges, still_wanted)?;
    match ranges.iter().zip(&pieces).find(|((_, range), piece)| piece.end() != range.end) {
        Some(((object, _), _)) => Err(changed(&object.url)),
        None => Ok(pieces),
    }
}

fn changed(url: &Url) -> Error {
    Error::new(format!("{url} was changed during the run"))
        .cure("restore the object, and resume from the last checkpoint")
}
