//! Documents of tokens, packed into rows of a fixed length.

mod collate;
mod tokens;

use std::sync::Arc;

pub use self::tokens::Packable;
use self::tokens::Tokens;
use crate::engine::DocumentOps;
use crate::{Arrays, Batches, Packing, Pipeline};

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
            .stage("pack", move |sample: T, _, _, _| Tokens::new(&for_stage, &sample))
            .each(|config| config.filters = true);
        let (mut settings, mut recipe) = documents
            .into_recipe(rows, move |rows, arrays| collate::collate(&for_collate, rows, arrays));
        settings.packing = Some(packing);
        recipe.as_arrays = Some(|arrays| arrays);
        recipe.document_ops = Some(Arc::new(DocumentOps {
            length: |document, key| document.tokens(key).len(),
            split: Tokens::split,
            is_masked: Tokens::is_masked,
        }));
        Batches::new(settings, recipe)
    }
}
