//! Builds a [`Spec`] from paths and settings, and opens it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedline_core::{Error, Result, SampleRng, Shuffle};
use feedline_formats::IndexReport;
use feedline_loader::{Arrays, Batches, Example};
use feedline_storage::Location;

use crate::dataset::Dataset;
use crate::inspect::{Inspection, inspect};
use crate::open::{Options, open};
use crate::own::{OwnExamples, OwnMap};
use crate::registry::Registry;
use crate::spec::file;
use crate::spec::value::{SourceSpec, Spec};

/// A [`Spec`], with what only this process needs to open it. It takes data or a pipeline file as
/// the command does, and what is set here overrides the file.
///
/// ```
/// use feedline::{Config, World};
///
/// # std::env::set_current_dir("../..").unwrap();
/// let batches = Config::new(["data/digits/test"])?.batch(100).open()?;
/// let last = batches.eval().start(World::single())?.last().unwrap()?;
/// assert_eq!(last.array("cls")?.shape(), [100]);
/// assert_eq!(last.mask().filter(|&real| real).count(), 57);
/// # Ok::<(), feedline::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Config {
    spec: Spec,
    /// The pipeline file, for messages.
    file: Option<Location>,
    options: Options,
}

impl From<Spec> for Config {
    fn from(spec: Spec) -> Self {
        let (registry, progress) = (Registry::default(), Arc::new(|_, _| ()));
        Self {
            spec,
            file: None,
            options: Options {
                registry,
                decode: true,
                checksums: false,
                shares_bytes: false,
                progress,
                examples: None,
                map: None,
            },
        }
    }
}

impl Config {
    /// Reads `data` if it is one `.toml` file, and otherwise takes it as the names of one source.
    pub fn new<P: AsRef<Path>>(data: impl AsRef<[P]>) -> Result<Self> {
        let paths: Vec<PathBuf> = data.as_ref().iter().map(|path| path.as_ref().into()).collect();
        let named = paths.iter().map(Location::new).collect::<Result<Vec<_>>>()?;
        match named.into_iter().find(|it| it.file_name().to_ascii_lowercase().ends_with(".toml")) {
            Some(path) if paths.len() == 1 => {
                Ok(Self { file: Some(path.clone()), ..file::read(&path)?.into() })
            }
            Some(path) => Err(Error::new(format!("{path} is a pipeline file, which comes alone"))),
            None => Ok(Spec { sources: vec![SourceSpec::new(paths)], ..Spec::default() }.into()),
        }
    }

    /// The pipeline, as a value to store, compare or send.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    fn set(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn each(self, change: impl Fn(&mut SourceSpec)) -> Self {
        self.set(|config| config.spec.sources.iter_mut().for_each(change))
    }

    /// Keeps remote data in `folder`, which the ranks of a host and later runs can share.
    pub fn cache(self, folder: impl AsRef<Path>) -> Self {
        self.set(|config| config.spec.cache = Some(folder.as_ref().into()))
    }

    /// The most bytes in the cache. The default is half of its disk's free space.
    pub fn cache_size(self, bytes: u64) -> Self {
        self.set(|config| config.spec.cache_size = Some(bytes))
    }

    /// The seed.
    pub fn seed(self, seed: u64) -> Self {
        self.set(|config| config.spec.seed = seed)
    }

    /// The rows of the global batch.
    pub fn batch(self, rows: usize) -> Self {
        self.set(|config| config.spec.batch = Some(rows))
    }

    /// The number of lanes.
    pub fn lanes(self, lanes: usize) -> Self {
        self.set(|config| config.spec.lanes = Some(lanes))
    }

    /// The shuffle of every source.
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        self.each(|source| source.shuffle = Some(shuffle))
    }

    /// The samples in a block of every source's `window` shuffle.
    pub fn block(self, samples: u64) -> Self {
        self.each(|source| source.block = Some(samples))
    }

    /// The format of every source, where the files do not say.
    pub fn format(self, name: &str) -> Self {
        self.each(|source| source.format = Some(name.into()))
    }

    /// The type of every source's raw tokens, such as `uint16`, for the format `tokens`.
    pub fn dtype(self, name: &str) -> Self {
        self.each(|source| source.dtype = Some(name.into()))
    }

    /// Cuts every source's stored tokens into rows of this many, for the formats `tokens` and
    /// `megatron`. See [`Chunks`](crate::Chunks).
    pub fn chunk(self, tokens: u64) -> Self {
        self.each(|source| source.chunk = Some(tokens))
    }

    /// The tokens that each of every source's chunks shares with the next.
    pub fn overlap(self, tokens: u64) -> Self {
        self.each(|source| source.overlap = Some(tokens))
    }

    /// The token after which a segment ends, in every source's chunks.
    pub fn eos(self, token: i64) -> Self {
        self.each(|source| source.eos = Some(token))
    }

    /// The split of every source, or slices such as `train[:99%]`.
    pub fn split(self, split: &str) -> Self {
        self.each(|source| source.split = Some(split.into()))
    }

    /// The ops of every source. A tokenizer's path is relative to the working directory.
    pub fn pp(mut self, pp: &str) -> Self {
        self.spec.pp = Some(file::with_absolute_paths(pp, Path::to_path_buf));
        self.each(|source| source.pp = None)
    }

    /// The modulus of Criteo's categories.
    pub fn max_ind_range(self, range: u64) -> Self {
        self.each(|source| source.max_ind_range = Some(range))
    }

    /// Warns of and skips the samples that fail to decode.
    pub fn skip_errors(self) -> Self {
        self.set(|config| config.spec.skip_errors = true)
    }

    /// Takes `count` examples from `load`, in place of the files of the only source. A checkpoint
    /// knows them only by their number.
    pub fn examples(
        self,
        count: u64,
        load: impl Fn(u64, &mut SampleRng) -> Result<Example> + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| {
            config.options.examples = Some(OwnExamples { count, load: Arc::new(load) })
        })
    }

    /// Transforms each example of every source, after its ops and before any packing. It takes the
    /// place of an earlier map.
    pub fn map(
        self,
        map: impl Fn(Example, &mut SampleRng) -> Result<Example> + Send + Sync + 'static,
    ) -> Self {
        let map = Arc::new(move |example, rng: &mut _| map(example, rng).map(Some));
        self.set(|config| config.options.map = Some(OwnMap { map, filters: false }))
    }

    /// As [`Config::map`], and drops the examples for which `map` gives `None`.
    pub fn filter_map(
        self,
        map: impl Fn(Example, &mut SampleRng) -> Result<Option<Example>> + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.options.map = Some(OwnMap { map: Arc::new(map), filters: true }))
    }

    /// The formats and ops to choose from, in place of the built-in ones alone.
    pub fn registry(self, registry: Registry) -> Self {
        self.set(|config| config.options.registry = registry)
    }

    /// Adds the column `_crc32` to batches that have one sample to a row: the CRC-32 of each
    /// sample's fields in name order. Click logs alone have none.
    pub fn checksums(self) -> Self {
        self.set(|config| config.options.checksums = true)
    }

    /// Leaves the decoded fields out of a batch that is neither packed nor of chunks, so that it
    /// holds only [`Config::checksums`]. Without ops or `skip_errors`, nothing is then decoded.
    pub fn without_decoding(self) -> Self {
        self.set(|config| config.options.decode = false)
    }

    /// Lets a batch leave a tar's undecoded members where they were read, as [`Column::Shared`](crate::Column::Shared).
    #[doc(hidden)] // For the Python package, which must copy them in any case.
    pub fn share_bytes(self) -> Self {
        self.set(|config| config.options.shares_bytes = true)
    }

    /// Calls `progress` with the number of a source's shards that are done, and the number of all.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.set(|config| config.options.progress = Arc::new(progress))
    }

    /// Opens the data. More settings of the run can be added to the result.
    pub fn open(&self) -> Result<Batches<Arrays>> {
        open(&self.spec, &self.options).map_err(|error| match &self.file {
            Some(file) => error.context(file),
            None => error,
        })
    }

    /// Opens the files of the only source, to be read by number.
    pub fn dataset(&self) -> Result<Dataset> {
        Dataset::open(&self.spec, &self.options)
    }

    /// Looks at each source with a weight above 0, and keeps `samples` of its samples to show. It
    /// reads little of a large set, and needs no batch size.
    pub fn inspect(&self, samples: usize) -> Result<Inspection> {
        inspect(&self.spec, &self.options.registry, samples).map_err(|error| match &self.file {
            Some(file) => error.context(file),
            None => error,
        })
    }

    /// Indexes each source with a weight above 0. See [`Shards::index`](crate::Shards::index) and
    /// [`Shards::keep_indexes`](crate::Shards::keep_indexes).
    pub fn index(&self, keep_indexes: bool) -> Result<Vec<IndexReport>> {
        let index = |source: &SourceSpec| {
            let shards = self.options.registry.shards(source)?.on_progress(&*self.options.progress);
            if keep_indexes { shards.keep_indexes() } else { shards }.index()
        };
        self.spec.sources.iter().filter(|source| self.spec.uses(source)).map(index).collect()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("spec", &self.spec).finish_non_exhaustive()
    }
}
