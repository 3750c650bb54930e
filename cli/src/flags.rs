//! The flags that several commands share.

use std::path::PathBuf;
use std::sync::Once;

use feedline::{Arrays, Batches, Config, Result, Shuffle, World};

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "The order")]
pub(crate) struct OrderFlags {
    /// Rows of the global batch
    #[arg(long, value_name = "N")]
    pub(crate) batch: Option<usize>,
    /// The seed [default: 0]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// full, window or none [default: full; window for gzipped tar, and for large Parquet, Arrow or compressed data; none for .npz days]
    #[arg(long, value_name = "KIND")]
    pub(crate) shuffle: Option<Shuffle>,
    /// The samples in a block of the window shuffle [default: about a MiB of them]
    #[arg(long, value_name = "N")]
    pub(crate) block: Option<u64>,
    /// Equal runs of rows, each mixed and packed apart [default: the batch's largest divisor up to 64]
    #[arg(long, value_name = "N")]
    pub(crate) lanes: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Ranks")]
pub(crate) struct RankFlags {
    /// This process's rank, from 0 [default: the launcher's, or else 0]
    #[arg(long, value_name = "N", requires = "ranks")]
    rank: Option<usize>,
    /// The number of ranks [default: the launcher's, or else 1]
    #[arg(long, value_name = "N", requires = "rank")]
    ranks: Option<usize>,
}

impl RankFlags {
    /// The rank from the flags, or else from the launcher, in which case it says so.
    pub(crate) fn world(&self) -> Result<World> {
        if let Some((rank, ranks)) = self.rank.zip(self.ranks) {
            return Ok(World::new(rank, ranks));
        }
        let world = World::from_env()?;
        if let Some(variables) = world.variables() {
            let (rank, ranks) = (world.rank(), world.ranks());
            terminal::note(format_args!("rank {rank} of {ranks}, from {variables}"));
        }
        Ok(world)
    }
}

#[derive(clap::Args)]
pub(crate) struct ChunkFlags {
    /// Cut stored tokens into rows of N, in the formats tokens and megatron
    #[arg(long, value_name = "N")]
    chunk: Option<u64>,
    /// The tokens that a chunk shares with the next [default: 0]
    #[arg(long, value_name = "N")]
    overlap: Option<u64>,
    /// End a chunk's segments after this token [default: at Megatron's documents]
    #[arg(long, value_name = "TOKEN", allow_negative_numbers = true)]
    eos: Option<i64>,
}

impl ChunkFlags {
    pub(crate) fn apply(&self, config: Config) -> Config {
        config
            .with(self.chunk, Config::chunk)
            .with(self.overlap, Config::overlap)
            .with(self.eos, Config::eos)
    }
}

#[derive(clap::Args)]
pub(crate) struct SourceFlags {
    /// Files, a folder, a glob, a brace pattern or a pipeline file; paths or URLs
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The format, where the files do not say: webdataset, parquet, arrow, jsonl, tfds, tfrecord, mds, megatron, tokens, images or criteo
    #[arg(long, value_name = "NAME")]
    format: Option<String>,
    /// The type of raw tokens, such as uint16, with --format tokens
    #[arg(long, value_name = "TYPE")]
    dtype: Option<String>,
    #[command(flatten)]
    chunks: ChunkFlags,
    /// Ops to apply to each sample, as in 'decode|resize(224)|keep("image", "label")'
    #[arg(long, value_name = "OPS")]
    pp: Option<String>,
    /// A split, or slices as in TFDS: validation, 'train[:99%]', 'train[-500:]+test', all [default: train]
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// Take Criteo's categories modulo N; 0 or -1 for no modulus
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    max_ind_range: Option<i64>,
}

impl SourceFlags {
    pub(crate) fn config(&self) -> Result<Config> {
        let max_ind_range = self.max_ind_range.map(|range| range.max(0) as u64);
        Ok(self
            .chunks
            .apply(Config::new(&self.data)?)
            .with(self.format.as_deref(), Config::format)
            .with(self.dtype.as_deref(), Config::dtype)
            .with(self.split.as_deref(), Config::split)
            .with(self.pp.as_deref(), Config::pp)
            .with(max_ind_range, Config::max_ind_range))
    }
}

#[derive(clap::Args)]
pub(crate) struct DataFlags {
    #[command(flatten)]
    source: SourceFlags,
    /// Warn of and skip samples that fail to decode; a damaged shard is still an error
    #[arg(long)]
    skip_errors: bool,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Keep remote data in this folder, which a host's ranks and later runs can share
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// The most bytes in the cache [default: half of its disk's free space]
    #[arg(long, value_name = "BYTES")]
    cache_size: Option<u64>,
    #[command(flatten)]
    order: OrderFlags,
}

impl DataFlags {
    pub(crate) fn open(&self, adjust: impl FnOnce(Config) -> Config) -> Result<Batches<Arrays>> {
        let OrderFlags { batch, seed, shuffle, block, lanes } = self.order;
        let config = self
            .source
            .config()?
            .with(batch, Config::batch)
            .with(self.cache.as_ref(), Config::cache)
            .with(self.cache_size, Config::cache_size)
            .with(seed, Config::seed)
            .with(shuffle, Config::shuffle)
            .with(block, Config::block)
            .with(lanes, Config::lanes);
        let config = if self.skip_errors { config.skip_errors() } else { config };
        let batches = adjust(config).on_progress(terminal::progress("opening")).open()?;

        let (said, progress) = (Once::new(), terminal::progress("replaying"));
        Ok(batches.with(self.threads, Batches::threads).on_replay(move |done, total| {
            said.call_once(|| {
                terminal::note(
                    "replaying earlier steps, since what this pipeline delivers depends on them",
                )
            });
            progress(done, total);
        }))
    }
}

/// Builders, as flags set them.
pub(crate) trait WithFlag: Sized {
    /// Calls `set` if the flag was given.
    fn with<T>(self, flag: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match flag {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<B> WithFlag for B {}
