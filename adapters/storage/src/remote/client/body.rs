//! Reads a reply's body, up to a known length.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, TryStreamExt};
use object_store::client::HttpResponseBody;

use super::failure::Failure;
use super::reply::Part;
use crate::remote::version::Piece;

/// The most that is set aside for a body before it has come.
const MAX_RESERVED: u64 = 16 << 20;
/// A page of 1,000 of the longest keys has under 2 MiB.
const MAX_DOCUMENT_BYTES: u64 = 256 << 20;

/// A reply to a range, whose bytes are still to come.
pub(super) struct Body {
    part: Part,
    chunks: BoxStream<'static, Result<Bytes, Failure>>,
}

impl Body {
    pub(super) fn new(
        part: Option<Part>,
        chunks: BoxStream<'static, Result<Bytes, Failure>>,
    ) -> Self {
        Self { part: part.expect("the transport describes each reply to a range"), chunks }
    }

    pub(super) async fn read(self) -> Result<Piece, Failure> {
        let Part { range, version } = self.part;
        let len = range.end - range.start;
        let bytes = Vec::with_capacity(len.min(MAX_RESERVED) as usize);
        let bytes = read_past(len, self.chunks, bytes).await?;
        if bytes.len() as u64 != len {
            return Err(Failure::Broken(format!(
                "the reply has {} of its {len} bytes",
                bytes.len()
            )));
        }
        Ok(Piece { start: range.start, bytes, version })
    }
}

/// A page of a listing, or another small document.
pub(super) async fn document(body: HttpResponseBody) -> Result<String, Failure> {
    let bytes = read_past(MAX_DOCUMENT_BYTES, body.bytes_stream().err_into(), Vec::new()).await?;
    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Failure::Other("a page of the listing has over 256 MiB".into()));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Appends chunks to `bytes` until they end, or it has more than `len`.
async fn read_past(
    len: u64,
    mut chunks: impl Stream<Item = Result<Bytes, Failure>> + Unpin,
    mut bytes: Vec<u8>,
) -> Result<Vec<u8>, Failure> {
    while bytes.len() as u64 <= len
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
