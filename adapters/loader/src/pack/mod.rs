//! Documents of tokens, packed into rows of a fixed length.

mod collate;
mod tokens;

use std::sync::Arc;

pub use self::tokens::Packable;
use self::tokens::Tokens;
use crate::engine::DocumentOps;
use crate::plan::SourceConfig;
use crate::{Arrays, Batches, PackMode, Packing, Pipeline};

impl<T: Packable + Send + 'static> Pipeline<T> {
    /// Global batches of `rows` packed rows. By default a document that fits in a row stays whole;
    /// for a longer one, see [`Packing::long`]. One with no token is dropped. A source of
    /// [finished rows](crate::Info::finished_rows) gives them as they are.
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
        let stage = |(config, node): (SourceConfig, _)| {
            let (mode, packing) = (config.pack_mode(&packing), packing.clone());
            let source = Pipeline { branches: vec![(config, node)], seed: 0 };
            let Some(mode) = mode else {
                let length = packing.lengths.first().copied().unwrap_or(0);
                let row = move |sample: T, _, _, _| Tokens::of_row(&sample, length).map(Some);
                return source.stage("pack", row).branches;
            };
            source
                .tag(&packing.names.join("\n"))
                .stage("pack", move |sample: T, _, _, _| Tokens::new(&packing, mode, &sample))
                .each(|config| config.filters = true)
                .branches
        };
        let documents = Pipeline {
            branches: self.branches.into_iter().flat_map(stage).collect(),
            seed: self.seed,
        };
        let for_collate = packing.clone();
        let (mut settings, mut recipe) = documents
            .into_recipe(rows, move |rows, arrays| collate::collate(&for_collate, rows, arrays));
        recipe.as_arrays = Some(|arrays| arrays);
        recipe.document_ops = Some(Arc::new(DocumentOps {
            keys: packing.names.len(),
            length: Tokens::length,
            split: Tokens::split,
            is_masked: Tokens::is_masked,
        }));
        settings.packing = Some(packing);
        Batches::new(settings, recipe)
    }
}

impl<T: Send + 'static> Pipeline<T> {
    /// Gives this source rows of its own in [`Pipeline::batch_packed`], which `mode` fills. Its
    /// weight in a mix then counts rows, unless weights count tokens.
    pub fn pack_alone(self, mode: PackMode) -> Self {
        self.each(|config| config.pack_alone = Some(mode))
    }
}
