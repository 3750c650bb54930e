//! A sample as a lane holds it, from its stages to its row.

use std::sync::Arc;

use feedline_core::SampleId;
use feedline_core::lane::Waiting;

use crate::batch::Keys;
use crate::node::{Chunk, Outcome};

pub(super) struct Document<T> {
    pub(super) id: SampleId,
    /// The index by which to ask the source for it again.
    pub(super) asked: u64,
    /// Its chunk's keys and its place in them, if the user wants keys.
    pub(super) key: Option<(Arc<Keys>, usize)>,
    /// Of a split document, the number of tokens before those in `value`.
    pub(super) offset: u64,
    /// In a finite run, a dropped sample keeps its row.
    pub(super) value: Outcome<T>,
}

impl<T> Document<T> {
    pub(super) fn of_chunks(chunks: Vec<Chunk<T>>, with_keys: bool) -> Vec<Self> {
        let mut documents = Vec::new();
        for Chunk { ids, asked, keys, outcomes } in chunks {
            let keys = with_keys.then(|| Arc::new(keys));
            documents.extend(ids.into_iter().zip(outcomes).enumerate().map(|(at, (id, value))| {
                let asked = asked.get(at).copied().unwrap_or(id.index);
                Self { id, asked, key: keys.clone().map(|keys| (keys, at)), offset: 0, value }
            }));
        }
        documents
    }

    /// What a checkpoint records of it.
    pub(super) fn waiting(&self) -> Waiting {
        Waiting { id: SampleId { index: self.asked, ..self.id }, offset: self.offset }
    }
}

/// What a packer needs to do with its samples.
pub(crate) struct DocumentOps<T> {
    /// The number of keys.
    pub(crate) keys: usize,
    /// A document's length in a key.
    pub(crate) length: fn(&T, usize) -> usize,
    /// Cuts off that many tokens from the start, and returns them.
    pub(crate) split: fn(&mut T, usize) -> T,
    /// Whether a document has masked itself out of an evaluation.
    pub(crate) is_masked: fn(&T) -> bool,
}

impl<T> DocumentOps<T> {
    /// A document's tokens, over all keys.
    pub(super) fn tokens(&self, document: &T) -> u64 {
        (0..self.keys).map(|key| (self.length)(document, key) as u64).sum()
    }
}
