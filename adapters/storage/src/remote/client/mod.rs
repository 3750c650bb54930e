//! Blocking calls to stores.

mod aws;
mod body;
mod connection;
mod failure;
mod health;
mod hub;
mod listing;
mod pages;
mod policy;
mod redirect;
mod reply;
mod retry;
mod runtime;
mod stores;
mod transport;
mod web;

use std::ops::Range;

use feedline_core::Result;
use object_store::PutPayload;

use self::failure::Failure;
use self::retry::retry;
use self::runtime::{wait, wait_for};
use self::stores::Target;
use crate::Url;
use crate::remote::version::Piece;

/// The bytes of each range, which stop short where the object does. A server may send them in
/// several replies.
pub(crate) fn get(
    ranges: &[(&Url, Range<u64>)],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Vec<Piece>>> {
    let job = |(url, range): &(&Url, Range<u64>)| Ok(get_range(Target::new(url)?, range.clone()));
    wait(ranges.iter().map(job).collect::<Result<Vec<_>>>()?, still_wanted)
}

async fn get_range(target: Target, mut range: Range<u64>) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    while !range.is_empty() {
        let attempt = || async {
            match target.get(range.clone()).await {
                // The object is empty.
                Err(Failure::Status { status: 416, .. }) if range.start == 0 => {
                    Ok(Piece::default())
                }
                piece => piece,
            }
        };
        let piece = retry(&target, attempt).await?;
        range = piece.end()..range.end.min(piece.version.size);
        pieces.push(piece);
    }
    Ok(pieces)
}

/// The paths and sizes of the objects under `prefix`, in name order.
pub(crate) fn list(prefix: &Url) -> Result<Vec<(String, u64)>> {
    wait_for(listing::list(Target::new(prefix)?))
}

pub(crate) fn put(url: &Url, bytes: Vec<u8>) -> Result<()> {
    let (target, payload) = (Target::new(url)?, PutPayload::from(bytes));
    wait_for(async move { retry(&target, || target.put(payload.clone())).await })
        .map_err(|error| error.context("writing"))
}
