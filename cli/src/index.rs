//! `feedline index`.

use std::path::PathBuf;

use feedline::{Config, Result};

use crate::flags::{ChunkFlags, WithFlag};
use crate::terminal;

/// Checksum the data, and store an index beside each file and a manifest of all
///
/// With indexes, a run starts without reading the shards' headers, and a damaged sample is an error.
/// They stay good when they are copied elsewhere with the shards.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline index data/digits/train
  feedline index 'train/shard-{0000..0999}.tar'
  feedline index s3://bucket/train --keep-indexes")]
pub(crate) struct Args {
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
    /// Only the files of this split
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// Read only the shards that have no index, a stale one, or one with no checksums
    #[arg(long)]
    keep_indexes: bool,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let config = args
        .chunks
        .apply(Config::new(&args.data)?)
        .with(args.format.as_deref(), Config::format)
        .with(args.dtype.as_deref(), Config::dtype)
        .with(args.split.as_deref(), Config::split)
        .on_progress(terminal::progress("indexing"));
    for report in config.index(args.keep_indexes)? {
        report.warnings.iter().for_each(feedline::warn);
        terminal::print(report)?;
    }
    Ok(0)
}
