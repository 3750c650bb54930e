//! The stages that each sample goes through.

use std::fmt;
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result, SampleId, SampleRng, Setting, Shuffle};

use crate::array::{collate_arrays, collate_with_masks};
use crate::engine::Recipe;
use crate::node::{Node, SourceNode, StageNode};
use crate::plan::{Settings, SourceConfig};
use crate::{Arrays, Batches, Collate, Example, Info, Rows, Source, Stream};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// One source, or a [`Mix`](crate::Mix) of them, and the stages that give samples of type `T`.
///
/// Stages run on the loader's threads. They must depend on nothing but their arguments: a sample may
/// be prefetched and never delivered, or made again after a resume.
#[must_use]
pub struct Pipeline<T> {
    pub(crate) branches: Vec<(SourceConfig, Arc<dyn Node<T>>)>,
    pub(crate) seed: u64,
}

impl<T: Send + 'static> Pipeline<T> {
    /// The samples of `source`.
    pub fn new(source: impl Source<Sample = T>) -> Self {
        let info = source.info();
        let node = SourceNode { source, remote: info.remote };
        Self::of(info, false, Arc::new(node))
    }

    /// The items of an iterator. Its own buffer shuffles them, whatever [`Pipeline::shuffle`] says.
    pub fn stream(stream: Stream<T>) -> Self {
        let (info, buffer) = (Info::new(stream.samples, Fingerprint::new()), stream.buffer as u64);
        Self::of(info.sequential().with_shuffle(Shuffle::None), true, Arc::new(stream))
            .each(|config| config.tag = config.tag.word(buffer))
    }

    fn of(info: Info, stream: bool, node: Arc<dyn Node<T>>) -> Self {
        let config = SourceConfig {
            number: 0,
            name: None,
            weight: 1.0,
            info,
            shuffle: None,
            block: None,
            stream,
            stages: Vec::new(),
            maps: 0,
            filters: false,
            skip_errors: false,
            tag: Fingerprint::new(),
            settings: Vec::new(),
            pack_alone: None,
        };
        Self { branches: vec![(config, node)], seed: 0 }
    }

    pub(crate) fn each(mut self, change: impl Fn(&mut SourceConfig)) -> Self {
        self.branches.iter_mut().for_each(|(config, _)| change(config));
        self
    }

    /// The seed of the order and of the maps' generators. The default is 0. In a mix, only the
    /// seed of the mix counts.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The shuffle. The default is the source's, which is `full` if it can seek.
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        self.each(|config| config.shuffle = Some(shuffle))
    }

    /// The samples in a block of the `window` shuffle. The default is about a MiB of them.
    pub fn block(self, samples: u64) -> Self {
        self.each(|config| config.block = Some(samples))
    }

    /// Names a setting that changes which samples are kept, so that a checkpoint from another
    /// setting is refused. A checkpoint cannot see into a closure.
    pub fn tag(self, setting: &str) -> Self {
        self.each(|config| config.tag = config.tag.bytes(setting.as_bytes()))
    }

    /// As [`Pipeline::tag`], for a setting that is compared by `hash`. The refusal gives its `name`,
    /// and its value as it is `shown`.
    pub fn tag_named(self, name: &str, shown: &str, hash: Fingerprint) -> Self {
        self.each(|config| config.settings.push(Setting::new(name, shown).hashed(hash)))
    }

    /// Warns of, counts and skips each sample on which a map fails, in place of ending the run.
    /// A failed read and a panic still end it.
    pub fn skip_errors(self) -> Self {
        self.each(|config| config.skip_errors = true)
    }

    /// Keeps the samples for which `keep` holds. In an endless run the next sample takes a dropped
    /// one's row; in a finite run the row is masked out.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let keep = move |sample: T, _, _, _| Ok(keep(&sample).then_some(sample));
        self.stage("filter", keep).each(|config| config.filters = true)
    }

    /// Transforms each sample, with a generator keyed by the seed, the source, the epoch and the
    /// sample.
    pub fn map<U: Send + 'static>(
        self,
        map: impl Fn(T, &mut SampleRng) -> U + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.try_map(move |sample, rng| Ok::<U, Error>(map(sample, rng)))
    }

    /// A map that may fail. The error that ends the run names the sample.
    pub fn try_map<U: Send + 'static, E: Into<Cause>>(
        self,
        map: impl Fn(T, &mut SampleRng) -> Result<U, E> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.try_map_as("map", map)
    }

    /// As [`Pipeline::try_map`], with the name under which statistics and profiles show the stage.
    pub fn try_map_as<U: Send + 'static, E: Into<Cause>>(
        self,
        name: &'static str,
        map: impl Fn(T, &mut SampleRng) -> Result<U, E> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let map = move |sample: T, seed, id, number| {
            map(sample, &mut SampleRng::new(seed, id, number)).map(Some).map_err(Error::other)
        };
        self.stage(name, map).each(|config| config.maps += 1)
    }

    /// A map and a filter in one: the samples for which `map` gives `None` are dropped.
    pub fn try_filter_map<U: Send + 'static>(
        self,
        map: impl Fn(T, &mut SampleRng) -> Result<Option<U>> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let map =
            move |sample: T, seed, id, number| map(sample, &mut SampleRng::new(seed, id, number));
        self.stage("map", map)
            .each(|config| (config.maps, config.filters) = (config.maps + 1, true))
    }

    /// Adds a stage that is given the seed, the sample's id and the number of maps before it.
    pub(crate) fn stage<U: Send + 'static>(
        self,
        name: &'static str,
        apply: impl Fn(T, u64, SampleId, u32) -> Result<Option<U>> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let apply = Arc::new(apply);
        let extend = |(mut config, before): (SourceConfig, Arc<dyn Node<T>>)| {
            let (apply, maps) = (Arc::clone(&apply), config.maps);
            let apply = Arc::new(move |sample, seed, id| apply(sample, seed, id, maps));
            config.stages.push(name);
            (config, Arc::new(StageNode { before, name, apply }) as Arc<dyn Node<U>>)
        };
        Pipeline { branches: self.branches.into_iter().map(extend).collect(), seed: self.seed }
    }

    /// Global batches of `rows` rows. A rank's part is a vector of its samples, without padding.
    pub fn batch(self, rows: usize) -> Batches<Vec<T>> {
        self.batch_with(rows, |rows, samples| {
            *samples = rows.take_samples();
            Ok(())
        })
    }

    /// Global batches of `rows` rows, which `collate` writes into a `B` on a worker thread. The `B`
    /// is recycled: it comes as an earlier batch left it.
    pub fn batch_with<B: Default + Send + 'static>(
        self,
        rows: usize,
        collate: impl Fn(&mut Rows<'_, T>, &mut B) -> Result<()> + Send + Sync + 'static,
    ) -> Batches<B> {
        let (settings, recipe) = self.into_recipe(rows, collate);
        Batches::new(settings, recipe)
    }

    /// Separates what the plan needs from what the engine runs.
    pub(crate) fn into_recipe<B>(
        self,
        batch: usize,
        collate: impl Fn(&mut Rows<'_, T>, &mut B) -> Result<()> + Send + Sync + 'static,
    ) -> (Settings, Recipe<T, B>) {
        let (sources, nodes) = self.branches.into_iter().unzip();
        let recipe =
            Recipe { nodes, collate: Arc::new(collate), as_arrays: None, document_ops: None };
        (Settings { seed: self.seed, sources, batch, ..Settings::default() }, recipe)
    }

    /// Global batches of `rows` rows, as named arrays. In a finite run, padding rows are zero and
    /// the array `_mask` says which rows count.
    pub fn batch_arrays(self, rows: usize) -> Batches<Arrays>
    where
        T: Collate,
    {
        self.batch_arrays_with(rows, collate_with_masks)
    }

    /// As [`Pipeline::batch_arrays`], with `collate` in place of [`Collate::collate`].
    pub fn batch_arrays_with(
        self,
        rows: usize,
        collate: impl Fn(&Rows<'_, T>, &mut Arrays) -> Result<()> + Send + Sync + 'static,
    ) -> Batches<Arrays> {
        let (settings, mut recipe) =
            self.into_recipe(rows, move |rows, out| collate_arrays(rows, &collate, out));
        recipe.as_arrays = Some(|arrays| arrays);
        Batches::new(settings, recipe)
    }
}

impl Pipeline<Example> {
    /// As [`Pipeline::try_map`], but the fields that start with an underscore, such as `_id` and
    /// `_mask`, stay unless the map sets its own.
    pub fn preprocess<E: Into<Cause>>(
        self,
        map: impl Fn(Example, &mut SampleRng) -> Result<Example, E> + Send + Sync + 'static,
    ) -> Self {
        self.try_map(move |example, rng| {
            let carried = example.underscored();
            let mut example = map(example, rng)?;
            example.fill_from(carried);
            Ok::<Example, E>(example)
        })
    }

    /// Keeps only these fields, and those that start with an underscore. An example that lacks one
    /// of `names` fails.
    pub fn keep_only(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        self.stage("map", move |mut example: Example, _, _, _| {
            names.iter().try_for_each(|name| example.field(name).map(drop))?;
            example.retain(|name| name.starts_with('_') || names.iter().any(|one| one == name));
            Ok(Some(example))
        })
    }
}

impl<T> Clone for Pipeline<T> {
    fn clone(&self) -> Self {
        Self { branches: self.branches.clone(), seed: self.seed }
    }
}

impl<T> fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages: Vec<_> = self.branches.iter().map(|(config, _)| &config.stages).collect();
        f.debug_struct("Pipeline").field("seed", &self.seed).field("stages", &stages).finish()
    }
}
