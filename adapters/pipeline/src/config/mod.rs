//! A pipeline described by paths and settings, and not by code.

mod file;
mod open;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedline_core::{Error, Result, Shuffle};
use feedline_loader::PackLong;
use feedline_storage::{Location, redact};

/// The column that holds the samples' checksums.
pub(crate) const CRC32: &str = "_crc32";

#[derive(Clone, Debug, Default)]
struct SourceConfig {
    name: Option<String>,
    paths: Vec<PathBuf>,
    weight: f64,
    require: Vec<String>,
    fields: Option<Vec<String>>,
    shuffle: Option<Shuffle>,
    block: Option<u64>,
    split: Option<String>,
    max_ind_range: Option<u64>,
}

/// Shards, Criteo files or a pipeline file, as the command takes them. What is set here overrides
/// the file.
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
    /// The pipeline file, if there is one.
    file: Option<Location>,
    sources: Vec<SourceConfig>,
    seed: u64,
    batch: Option<usize>,
    lanes: Option<usize>,
    pack: Vec<(String, usize)>,
    pack_pool: Option<usize>,
    pack_long: PackLong,
    skip_errors: bool,
    decode: bool,
    checksums: bool,
    progress: Arc<dyn Fn(u64, u64) + Send + Sync>,
}

impl Config {
    /// Reads `data` if it is one `.toml` file, and otherwise takes it as the names of one source.
    pub fn new<P: AsRef<Path>>(data: impl AsRef<[P]>) -> Result<Self> {
        let paths: Vec<PathBuf> = data.as_ref().iter().map(|path| path.as_ref().into()).collect();
        let named = paths.iter().map(Location::new).collect::<Result<Vec<_>>>()?;
        match named.iter().find(|it| it.file_name().to_ascii_lowercase().ends_with(".toml")) {
            Some(path) if paths.len() == 1 => file::read(path),
            Some(path) => Err(Error::new(format!("{path} is a pipeline file, which comes alone"))),
            None => Ok(Self {
                sources: vec![SourceConfig { paths, weight: 1.0, ..Default::default() }],
                ..Self::blank()
            }),
        }
    }

    fn blank() -> Self {
        let (sources, seed, batch, lanes, pack, pack_pool, skip_errors, checksums) =
            Default::default();
        Self {
            file: None,
            sources,
            seed,
            batch,
            lanes,
            pack,
            pack_pool,
            pack_long: PackLong::default(),
            skip_errors,
            decode: true,
            checksums,
            progress: Arc::new(|_, _| ()),
        }
    }

    fn each(mut self, change: impl Fn(&mut SourceConfig)) -> Self {
        self.sources.iter_mut().for_each(change);
        self
    }

    /// The seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The rows of the global batch.
    pub fn batch(self, rows: usize) -> Self {
        Self { batch: Some(rows), ..self }
    }

    /// The number of lanes.
    pub fn lanes(self, lanes: usize) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    /// The shuffle of every source.
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        self.each(|source| source.shuffle = Some(shuffle))
    }

    /// The samples in a block of every source's `window` shuffle.
    pub fn block(self, samples: u64) -> Self {
        self.each(|source| source.block = Some(samples))
    }

    /// The split of every source: one of an Energon data set's, or of Criteo days'.
    pub fn split(self, split: &str) -> Self {
        self.each(|source| source.split = Some(split.into()))
    }

    /// The modulus of Criteo's categories.
    pub fn max_ind_range(self, range: u64) -> Self {
        self.each(|source| source.max_ind_range = Some(range))
    }

    /// Warns of and skips the samples that fail to decode.
    pub fn skip_errors(self) -> Self {
        Self { skip_errors: true, ..self }
    }

    /// Adds the column `_crc32` to batches of shards' samples, one to a row: the CRC-32 of each
    /// sample's fields in name order.
    pub fn checksums(self) -> Self {
        Self { checksums: true, ..self }
    }

    /// Leaves shards' samples undecoded, unless they are packed, so that a batch holds only
    /// [`Config::checksums`]. By default they go through [`decode::fields`](crate::decode::fields).
    pub fn without_decoding(self) -> Self {
        Self { decode: false, ..self }
    }

    /// Calls `progress` with the number of a source's shards that are open, and the number of all.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = redact(&format!("{:?}", self.sources));
        f.debug_struct("Config")
            .field("sources", &format_args!("{sources}"))
            .finish_non_exhaustive()
    }
}
