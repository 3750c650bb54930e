//! Where a lane gets its samples.

use crate::Result;

/// Gives a [`Lane`](super::Lane) its samples, after whatever maps and filters come before it.
pub trait Supply {
    /// A sample that was kept.
    type Document;

    /// The sample at position number `cursor` of the lane's stream of `source`, or `None` to skip
    /// it. A source's cursors come in order. The lane asks until one is kept, so a supply that
    /// keeps nothing must fail in the end.
    fn draw(&mut self, source: usize, cursor: u64) -> Result<Option<Self::Document>>;

    /// The `source` from which a document was drawn.
    fn source(&self, document: &Self::Document) -> usize;

    /// A document's length in the packer's key number `key`. One that is empty in every key only
    /// ever opens a row, so it is better skipped.
    fn length(&self, _document: &Self::Document, _key: usize) -> usize {
        1
    }

    /// Cuts the first `length` tokens of every key off `document`, and returns them as a piece.
    fn split(&mut self, document: &mut Self::Document, length: usize) -> Self::Document;

    /// The source and the epoch of a document that must not be packed before all that its lane has
    /// drawn from earlier epochs of that source.
    fn epoch(&self, _document: &Self::Document) -> Option<(u32, u64)> {
        None
    }
}
