//! Many ranges of many objects, in few requests that are all under way at once.

use std::ops::Range;

use feedline_core::Result;

use super::object::download_exact;
use super::{Object, cached};

/// Ranges this close share a request, and the bytes between them are thrown away.
const GAP: u64 = 8 << 10;
/// Ranges are not joined past this size, so that a long run still uses several connections.
const MAX_JOINED: u64 = 4 << 20;

/// The bytes that [`fetch`] was asked for.
#[derive(Debug, Default)]
pub struct Fetched {
    bodies: Vec<Vec<u8>>,
    /// Each range's body, and its place there.
    places: Vec<(usize, Range<usize>)>,
}

impl Fetched {
    /// The bytes of range number `range`.
    ///
    /// # Panics
    ///
    /// If there were not that many ranges.
    pub fn get(&self, range: usize) -> &[u8] {
        let (body, place) = &self.places[range];
        self.bodies.get(*body).map_or(&[], |body| &body[place.clone()])
    }
}

/// Reads these ranges, which must lie within their objects. Faults of the network and the store
/// are retried. `still_wanted` is called many times a second, and its error ends the wait.
pub fn fetch(
    ranges: &[(&Object, Range<u64>)],
    still_wanted: impl Fn() -> Result<()>,
) -> Result<Fetched> {
    let mut order: Vec<usize> = (0..ranges.len()).filter(|&at| !ranges[at].1.is_empty()).collect();
    order.sort_by_key(|&at| (std::ptr::from_ref(ranges[at].0), ranges[at].1.start));

    let mut requests: Vec<(&Object, Range<u64>)> = Vec::new();
    let mut places = vec![(0, 0..0); ranges.len()];
    for at in order {
        let (object, range) = &ranges[at];
        match requests.last_mut() {
            Some((last, joined))
                if std::ptr::eq(*last, *object)
                    && range.start <= joined.end.saturating_add(GAP)
                    && range.end - joined.start <= MAX_JOINED =>
            {
                joined.end = joined.end.max(range.end);
            }
            _ => requests.push((object, range.clone())),
        }
        let (body, first) = (requests.len() - 1, requests[requests.len() - 1].1.start);
        places[at] = (body, (range.start - first) as usize..(range.end - first) as usize);
    }

    let bodies = match requests.iter().any(|(object, _)| object.url().cache().is_some()) {
        true => cached::read(&requests, &still_wanted)?,
        false => download_exact(&requests, &still_wanted)?.into_iter().map(|it| it.bytes).collect(),
    };
    Ok(Fetched { bodies, places })
}
