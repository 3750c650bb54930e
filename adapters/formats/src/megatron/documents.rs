//! Where documents end within ranges of a `.bin`, found without a pass over its `.idx`.

use std::ops::Range;

use feedline_core::Result;
use smallvec::SmallVec;

use super::index::Index;
use super::search::{self, Column, Found, Search};

/// Places in a chunk, in tokens.
pub(crate) type Ends = SmallVec<[u32; 4]>;

/// Some bytes of a `.bin`, which must not be none.
pub(crate) struct Span<'a> {
    pub(crate) index: &'a Index,
    pub(crate) bin_bytes: u64,
    pub(crate) bytes: Range<u64>,
}

/// For each span, the places strictly within it at which a document ends.
pub(crate) fn ends(spans: &[Span<'_>], still_wanted: &dyn Fn() -> Result<()>) -> Result<Vec<Ends>> {
    let sequences = sequence_ends(spans, still_wanted)?;
    check_lengths(spans, &sequences, still_wanted)?;

    let place = |span: &Span<'_>, found: &Found| {
        ((found.value - span.bytes.start) / span.index.dtype.size() as u64) as u32
    };
    let (mut ends, mut searches) = (vec![Ends::new(); spans.len()], Vec::new());
    for (number, (span @ Span { index, .. }, found)) in spans.iter().zip(&sequences).enumerate() {
        let inner = &found[..found.len() - 1];
        if !index.has_documents() {
            ends[number].extend(inner.iter().map(|found| place(span, found)));
        } else if let Some(first) = inner.first() {
            let (start, len) = (index.documents_start(), index.documents);
            let column = Column { index, what: "document", start, len, max: index.sequences };
            searches.push(Search::new(number, column, first.place));
        }
    }
    search::run(searches, still_wanted, |number, document| {
        // With empty sequences, several start at one place, and any of them may start a document.
        let found = &sequences[number][..];
        let after = found.partition_point(|sequence| sequence.place <= document.value);
        let later = found.get(after..).filter(|later| !later.is_empty())?;
        ends[number].push(place(&spans[number], &found[after - 1]));
        (later.len() > 1).then(|| later[0].place)
    })?;
    Ok(ends)
}

/// For each span, the end of each sequence that has tokens in it, as the entry of the next sequence.
fn sequence_ends(
    spans: &[Span<'_>],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<SmallVec<[Found; 8]>>> {
    let searches = spans.iter().enumerate().map(|(number, Span { index, bin_bytes, bytes })| {
        let (start, len) = (index.offsets_start(), index.sequences);
        let column = Column { index, what: "sequence", start, len, max: *bin_bytes };
        Search::new(number, column, bytes.start + 1)
    });
    let mut ends = vec![SmallVec::new(); spans.len()];
    search::run(searches.collect(), still_wanted, |number, found| {
        ends[number].push(found);
        (found.value < spans[number].bytes.end).then_some(found.value + 1)
    })?;
    Ok(ends)
}

/// Checks that each of those sequences is as long as the distance to the next.
fn check_lengths(
    spans: &[Span<'_>],
    sequences: &[SmallVec<[Found; 8]>],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let each = || {
        let of_span = spans.iter().map(|span| span.index).zip(sequences);
        of_span.flat_map(|(index, found)| {
            found.iter().map(move |found| (index, found.place.saturating_sub(1), found))
        })
    };
    let pieces: Vec<_> =
        each().map(|(index, sequence, _)| (index, Index::length_of(sequence))).collect();
    let mut lengths = vec![[0; 4]; pieces.len()];
    Index::copy(&pieces, lengths.as_flattened_mut(), still_wanted)?;
    for ((index, sequence, found), length) in each().zip(lengths) {
        let size = index.dtype.size() as u64;
        let end = found.previous.saturating_add(u64::from(u32::from_le_bytes(length)) * size);
        if end != found.value || !end.is_multiple_of(size) {
            return Err(index.damaged(sequence));
        }
    }
    Ok(())
}
