//! `feedline shards`.

use feedline::Result;
use feedline::file::expand_braces;
use feedline::nemo::ShardSampler;

use crate::flags::RankFlags;
use crate::terminal;

/// Print NeMo's order of shards: a line of urls for each pass
#[derive(clap::Args)]
#[command(after_help = "Example:
  feedline shards 'shard-{0000..0999}.tar' --chunk-size 1000 --consumed-samples 640000 \\
      --rank 3 --ranks 8 --worker 0 --workers 4 --drop-last --data-sharding --passes 2")]
pub(crate) struct Args {
    /// The shards' urls, or brace patterns of them. They are not opened
    #[arg(required = true)]
    urls: Vec<String>,
    /// The samples in each shard
    #[arg(long, value_name = "N", default_value_t = 1000)]
    chunk_size: u64,
    /// The samples that all ranks together have consumed
    #[arg(long, value_name = "N", default_value_t = 0)]
    consumed_samples: u64,
    /// This worker, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    worker: usize,
    /// The loader workers on each rank
    #[arg(long, value_name = "N", default_value_t = 1)]
    workers: usize,
    /// Leave out the last shards if they do not divide by the ranks
    #[arg(long)]
    drop_last: bool,
    /// Give each rank a fixed range of the shards
    #[arg(long)]
    data_sharding: bool,
    /// The passes to print; the first is the rest of the current epoch
    #[arg(long, value_name = "N", default_value_t = 1)]
    passes: u64,
    #[command(flatten)]
    ranks: RankFlags,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    let urls = args
        .urls
        .iter()
        .map(|pattern| expand_braces(pattern))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let world = args.ranks.world()?;
    let sampler = ShardSampler::builder(urls.len(), args.chunk_size)
        .consumed_samples(args.consumed_samples)
        .rank(world.rank(), world.ranks())
        .workers(args.workers)
        .worker(args.worker)
        .drop_last(args.drop_last)
        .data_sharding(args.data_sharding)
        .build()?;
    sampler.resume_warning().into_iter().for_each(feedline::warn);
    for pass in 0..args.passes {
        let line: Vec<&str> =
            sampler.pass(pass).into_iter().map(|shard| urls[shard].as_str()).collect();
        terminal::print(line.join(" "))?;
    }
    Ok(0)
}
