//! A step's rows: before collation, and as delivered.

use std::fmt::Display;
use std::ops::{Deref, DerefMut, Range};

use feedline_core::{Error, SampleId};

use crate::Lease;

/// Many short strings in one allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keys {
    text: String,
    ends: Vec<usize>,
}

impl Keys {
    /// Makes room for this many keys of a usual length.
    pub(crate) fn reserve(&mut self, keys: usize) {
        self.text.reserve(32 * keys);
        self.ends.reserve(keys);
    }

    pub(crate) fn push_with(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.text);
        self.ends.push(self.text.len());
    }

    pub(crate) fn get(&self, at: usize) -> &str {
        &self.text[span(&self.ends, at)]
    }

    fn len(&self) -> usize {
        self.ends.len()
    }
}

fn span(ends: &[usize], at: usize) -> Range<usize> {
    at.checked_sub(1).map_or(0, |before| ends[before])..ends[at]
}

/// Which samples are in which row.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) rows: usize,
    pub(crate) ids: Vec<SampleId>,
    /// Where each row's samples end; or none, if the first rows hold one sample each. The rows
    /// after those are padding.
    pub(crate) ends: Vec<usize>,
    pub(crate) keys: Keys,
    /// Where each of `ids` starts in its document. Empty unless documents are split.
    pub(crate) offsets: Vec<u64>,
}

impl Contents {
    pub(crate) fn clear(&mut self) {
        self.ids.clear();
        self.ends.clear();
        self.offsets.clear();
        self.keys.text.clear();
        self.keys.ends.clear();
    }

    /// Adds the rows of `next`. Both must have an end for each row.
    pub(crate) fn append(&mut self, next: &Self) {
        self.rows += next.rows;
        self.ends.extend(next.ends.iter().map(|end| self.ids.len() + end));
        self.ids.extend(&next.ids);
        self.offsets.extend(&next.offsets);
        self.keys.ends.extend(next.keys.ends.iter().map(|end| self.keys.text.len() + end));
        self.keys.text.push_str(&next.keys.text);
    }

    pub(crate) fn row(&self, row: usize) -> Range<usize> {
        let len = self.ids.len();
        match row < self.ends.len() {
            true => span(&self.ends, row),
            false if self.ends.is_empty() && row < len => row..row + 1,
            false => len..len,
        }
    }

    pub(crate) fn footprint(&self) -> usize {
        size_of_val(&self.ids[..])
            + self.keys.text.len()
            + 8 * (self.ends.len() + self.keys.len() + self.offsets.len())
    }
}

/// One rank's samples of a step, to be collated.
#[derive(Debug)]
pub struct Rows<'a, T> {
    pub(crate) contents: &'a Contents,
    pub(crate) samples: Vec<T>,
    pub(crate) template: Option<T>,
    /// Whether the run is one in which rows may be masked out.
    pub(crate) masked: bool,
    /// Whether a row may hold several samples.
    pub(crate) packed: bool,
    pub(crate) truncated: &'a mut u64,
}

impl<T> Rows<'_, T> {
    /// The number of rows, padding included.
    pub fn len(&self) -> usize {
        self.contents.rows
    }

    /// Whether there is no row, which never happens in a batch.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each row's sample, or `None` where the row is padding or masked out.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&T>> + Clone {
        (0..self.len()).map(|row| self.samples[self.contents.row(row)].first())
    }

    /// Which sample each of [`Rows::samples`] is.
    pub fn ids(&self) -> &[SampleId] {
        &self.contents.ids
    }

    /// The samples alone, in the order of their rows.
    pub fn samples(&self) -> &[T] {
        &self.samples
    }

    /// Moves the samples out.
    pub fn take_samples(&mut self) -> Vec<T> {
        std::mem::take(&mut self.samples)
    }

    /// A sample from which arrays can take their types and shapes: the first, or, if every row is
    /// padding, the first that the pipeline keeps in storage order.
    pub fn template(&self) -> Option<&T> {
        self.samples.first().or(self.template.as_ref())
    }

    /// An error that names the sample in `row`.
    pub fn error(&self, row: usize, message: impl Display) -> Error {
        self.name(row, Error::new(message))
    }

    pub(crate) fn name(&self, row: usize, error: Error) -> Error {
        let Contents { ids, keys, .. } = self.contents;
        match self.contents.row(row).next() {
            Some(at) if at < keys.len() => error.context(format!("sample {}", keys.get(at))),
            Some(at) => {
                error.context(format!("sample {} of source {}", ids[at].index, ids[at].source))
            }
            None => error,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Buffers<B> {
    pub(crate) data: B,
    pub(crate) contents: Contents,
}

/// One rank's part of a step. It dereferences to the collated data.
///
/// Dropping it hands its buffers back to the loader. Until then they are not touched, and holding
/// any number of batches never stalls the loader, so a device may keep one as long as it needs.
#[derive(Debug)]
pub struct Batch<B: Default> {
    pub(crate) step: u64,
    pub(crate) buffers: Lease<Buffers<B>>,
}

impl<B: Default> Batch<B> {
    /// The step, from 0.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The number of rows, padding included.
    pub fn rows(&self) -> usize {
        self.buffers.contents.rows
    }

    /// The samples, in the order of their rows. A split document is there once for each piece.
    pub fn ids(&self) -> &[SampleId] {
        &self.buffers.contents.ids
    }

    /// For each of [`Batch::ids`], the token of its document at which its piece starts. It is empty
    /// unless the run splits long documents.
    pub fn piece_offsets(&self) -> &[u64] {
        &self.buffers.contents.offsets
    }

    /// Which of [`Batch::ids`] are in `row`: one, none for padding, or all of a packed row's.
    pub fn row(&self, row: usize) -> Range<usize> {
        self.buffers.contents.row(row)
    }

    /// Whether each row holds a sample.
    pub fn mask(&self) -> impl ExactSizeIterator<Item = bool> {
        (0..self.rows()).map(|row| !self.row(row).is_empty())
    }

    /// The key of each of [`Batch::ids`], if [`Batches::keys`](crate::Batches::keys) asked for them.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        let keys = &self.buffers.contents.keys;
        (0..keys.len()).map(|at| keys.get(at))
    }

    /// Takes the data, which is then not recycled.
    pub fn into_data(mut self) -> B {
        std::mem::take(&mut self.buffers.data)
    }
}

impl<B: Default> Deref for Batch<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.buffers.data
    }
}

impl<B: Default> DerefMut for Batch<B> {
    fn deref_mut(&mut self) -> &mut B {
        &mut self.buffers.data
    }
}
