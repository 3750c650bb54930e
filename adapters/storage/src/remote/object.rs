//! One object, which must stay as it is while it is read.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use feedline_core::{Error, Result};

use super::version::Version;
use super::{Url, client};

/// A store gives its times in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);

/// An object to [`fetch`](super::fetch()) from. A read fails if the object has changed since an earlier
/// one, or was written to a bucket after this value was made.
#[derive(Debug)]
pub struct Object {
    url: Url,
    /// When the run came to know of it, unless it may change.
    since: Option<Instant>,
    size: Option<u64>,
    seen: OnceLock<Version>,
}

impl Object {
    /// The object at `url`. This makes no request.
    pub fn new(url: Url) -> Self {
        Self { since: Some(Instant::now()), ..Self::unchecked(url) }
    }

    /// An object that may be written again, for a reader that checks its bytes itself.
    #[doc(hidden)]
    pub fn unchecked(url: Url) -> Self {
        Self { url, since: None, size: None, seen: OnceLock::new() }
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
        let known = self.size.or(self.seen.get().map(|version| version.size));
        known.map_or_else(|| Ok(self.start(1)?.1), Ok)
    }

    /// The first `bytes` bytes, or all if there are fewer, and the size of the whole.
    pub(crate) fn start(&self, bytes: u64) -> Result<(Vec<u8>, u64)> {
        let replies = client::get(&[(&self.url, 0..bytes.max(1))], &|| Ok(()))?;
        let (mut start, version) = replies.into_iter().next().expect("each range has a reply");
        self.check(&version)?;
        start.truncate(bytes.try_into().unwrap_or(usize::MAX));
        Ok((start, version.size))
    }

    pub(crate) fn check(&self, now: &Version) -> Result<()> {
        if let Some(size) = self.size.filter(|&size| size != now.size) {
            return Err(Error::new(format!(
                "{} has {} bytes, not {size}: it was changed after it was indexed or listed",
                self.url, now.size
            ))
            .cure("restore the object, or run `feedline index` again"));
        }
        let Some(since) = self.since else { return Ok(()) };
        let first = self.seen.get_or_init(|| now.clone());
        let same = (first.size, &first.tag) == (now.size, &now.tag)
            && (now.tag.is_some() || first.modified == now.modified);
        // On many ranks each reads an object about once, and so has no earlier reply to compare.
        if same && now.written.is_none_or(|written| written <= since + ROUNDING) {
            Ok(())
        } else {
            Err(changed(&self.url))
        }
    }
}

pub(crate) fn changed(url: &Url) -> Error {
    Error::new(format!("{url} was changed during the run"))
        .cure("restore the object, and resume from the last checkpoint")
}
