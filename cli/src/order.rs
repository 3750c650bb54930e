//! `feedline order`.

use std::io::{self, BufWriter, Write};

use feedline::{Error, Layout, Order, Result};

use crate::flags::{OrderFlags, RankFlags};
use crate::terminal;

/// Print the order alone: a line a step, with this rank's sample numbers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedline order --samples 1000 --batch 8 --steps 5 --seed 7
  feedline order --samples 10000000000000 --batch 16 --from-step 1000000000000 --steps 1000000000001")]
pub(crate) struct Args {
    /// The number of samples, up to 2^63
    #[arg(long, value_name = "N")]
    samples: u64,
    /// Start at step N, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    from_step: u64,
    /// Stop before step N [default: never]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    #[command(flatten)]
    order: OrderFlags,
    #[command(flatten)]
    ranks: RankFlags,
}

pub(crate) fn run(args: Args) -> Result<u8> {
    if args.steps.is_some_and(|end| end < args.from_step) {
        return Err(Error::new("--steps is below --from-step").cure("both are counted from 0"));
    }
    let OrderFlags { batch, seed, shuffle, block, lanes } = args.order;
    let layout = Layout::new(batch.ok_or_else(|| Error::new("--batch is needed"))?)?;
    let layout = lanes.map_or(Ok(layout), |lanes| layout.with_lanes(lanes))?;
    let mut order = Order::builder(args.samples, layout).seed(seed.unwrap_or(0));
    if let Some(samples) = block {
        order = order.block(samples);
    }
    let order = order.shuffle(shuffle.unwrap_or_default()).build()?;
    let rows = args.ranks.world()?.rows(layout)?.remove(0);

    let (mut out, mut indices) = (BufWriter::new(io::stdout().lock()), vec![0; rows.len()]);
    let printed = (args.from_step..args.steps.unwrap_or(u64::MAX)).try_for_each(|step| {
        order.fill(step, rows.start, &mut indices);
        write!(out, "{}", indices[0])?;
        indices[1..].iter().try_for_each(|index| write!(out, " {index}"))?;
        writeln!(out)
    });
    printed.and_then(|()| out.flush()).map_err(terminal::stdout_error)?;
    Ok(0)
}
