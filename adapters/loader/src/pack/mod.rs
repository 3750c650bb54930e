//! Documents of tokens, packed into rows of a fixed length.

mod collate;
mod document;

use std::borrow::Cow;

use feedline_core::lane::{PackLong, Packer};
use feedline_core::{Error, Result};

use self::document::Document;
use crate::engine::{Documents, Recipe};
use crate::{Array, Arrays, Batches, Example, Pipeline};

/// A sample that can be packed, such as an [`Example`]. A type that decodes its tokens only when asked
/// saves making an example of each document.
pub trait Packable {
    /// The list of integers for the key `name`.
    fn tokens(&self, name: &str) -> Result<Cow<'_, Array>>;

    /// Fields such as `_id` and `_mask`, which become columns in an evaluation.
    fn carried(&self) -> Example {
        Example::new()
    }
}

impl Packable for Example {
    fn tokens(&self, name: &str) -> Result<Cow<'_, Array>> {
        self.array(name).map(Cow::Borrowed)
    }

    fn carried(&self) -> Example {
        self.underscored()
    }
}

/// Which fields to pack, and into rows of what length.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Packing {
    names: Vec<String>,
    lengths: Vec<usize>,
    pool: Option<usize>,
    long: PackLong,
}

impl Packing {
    /// Packing by best fit, with no key yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Packs the field `name`, a list of integers, into the `i32` arrays `name`, `name_seg` (the
    /// document's number in its row, from 1) and `name_pos`. All three are padded with 0.
    pub fn key(mut self, name: impl Into<String>, length: usize) -> Self {
        self.names.push(name.into());
        self.lengths.push(length);
        self
    }

    /// How many documents may wait in each lane. The default is 64. More fill the rows better.
    pub fn pool(self, documents: usize) -> Self {
        Self { pool: Some(documents), ..self }
    }

    /// What becomes of a document that is longer than a row. By default it is split, and each piece
    /// is a segment of its own. That needs the same length in every key, of the rows too.
    pub fn long(self, long: PackLong) -> Self {
        Self { long, ..self }
    }

    /// Starts a new row whenever the next document does not fit, as big_vision does.
    pub fn next_fit(self) -> Self {
        self.pool(1)
    }

    pub(crate) fn packer(&self) -> Result<Packer> {
        let columns: Vec<_> = self.names.iter().flat_map(|name| columns_of(name)).collect();
        if let Some(twice) = (1..columns.len()).find(|&at| columns[..at].contains(&columns[at])) {
            return Err(Error::new(format!("two keys would be packed into {}", columns[twice])));
        }
        let packer = Packer::new(&self.lengths)?.with_long(self.long);
        let pool = self.pool.unwrap_or(packer.pool());
        packer.with_pool(pool)
    }

    pub(crate) fn long_rule(&self) -> PackLong {
        self.long
    }
}

fn columns_of(key: &str) -> [String; 3] {
    ["", "_seg", "_pos"].map(|end| format!("{key}{end}"))
}

impl<T: Packable + Send + 'static> Pipeline<T> {
    /// Global batches of `rows` packed rows. A document that fits in a row stays whole, and one
    /// with no token is dropped. For a longer one, see [`Packing::long`].
    ///
    /// ```
    /// use feedline_loader::{Array, Example, Memory, Packing, Pipeline, World};
    ///
    /// let document = |tokens: &[i32]| Example::new().with("tokens", Array::list(tokens));
    /// let source = Memory::new(vec![document(&[7, 8, 9]), document(&[4, 5])]);
    /// let batches = Pipeline::new(source)
    ///     .shuffle(feedline_core::Shuffle::None)
    ///     .batch_packed(1, Packing::new().key("tokens", 6).next_fit());
    /// let batch = batches.start(World::single())?.next().unwrap()?;
    /// assert_eq!(batch.array("tokens")?.values::<i32>()?, [7, 8, 9, 4, 5, 0]);
    /// assert_eq!(batch.array("tokens_seg")?.values::<i32>()?, [1, 1, 1, 2, 2, 0]);
    /// # Ok::<(), feedline_core::Error>(())
    /// ```
    pub fn batch_packed(self, rows: usize, packing: Packing) -> Batches<Arrays> {
        let (for_stage, for_collate) = (packing.clone(), packing.clone());
        let documents = self
            .tag(&packing.names.join("\n"))
            .stage("pack", move |sample: T, _, _, _| Document::new(&for_stage, &sample))
            .each(|spec| spec.filters = true);
        let mut recipe = Recipe::new(documents, move |rows, arrays| {
            collate::collate(&for_collate, rows, arrays)
        });
        recipe.wants_template = true;
        recipe.documents = Some(Documents {
            length: |document, key| document.tokens(key).len(),
            split: Document::split,
            is_masked: Document::is_masked,
        });
        Batches::new(rows, recipe).packed(packing)
    }
}
