//! Sound loaders, many of which look like faulty ones.

use feedline_core::audit::Intended;

use crate::setup::{Run, Setup};
use crate::{Model, Needs};

fn model(name: &'static str, run: fn(&Setup) -> Run) -> Model {
    Model::new(name, &[], run)
}

/// One that may get `poor-shuffle`.
fn rough(name: &'static str, run: fn(&Setup) -> Run) -> Model {
    Model { is_rough: true, ..model(name, run) }
}

/// One that reads equal shards, which must divide the data.
fn sharded(name: &'static str, run: fn(&Setup) -> Run) -> Model {
    Model { fit: |s| s.sharded(shards_each(s)), ..rough(name, run) }
}

pub(crate) fn shards_each(s: &Setup) -> usize {
    s.pick(4, 10..=20)
}

pub(crate) fn documented(s: &Setup) -> Run {
    s.each_epoch(|rank, epoch| s.sampler(rank, epoch))
}

fn blend(s: &Setup) -> Run {
    let (all, small) = (s.all(), s.samples / s.pick(0, 4..=11));
    s.each_rank(|rank| {
        let mut sources = [&all[..small], &all[small..]].map(|source| {
            let pass = move |epoch| s.deal(&s.shuffled(source.to_vec(), epoch, source.len()), rank);
            (0..).flat_map(pass)
        });
        let mut dice = s.rng(rank, 7);
        let draws =
            (0..s.share() * s.epochs).filter_map(|_| sources[dice.below(2) as usize].next());
        s.streamed(&draws.collect::<Vec<_>>())
    })
}

/// An endless stream of passes through a buffer of up to half a rank's share.
fn buffer_across(s: &Setup, pass: impl Fn(usize, usize) -> Vec<u32>) -> Run {
    s.each_rank(|rank| {
        let input = (0..s.epochs + 2).flat_map(|epoch| pass(rank, epoch)).collect();
        let output = s.buffered(input, s.share() / s.pick(0, 2..=24), rank, 0);
        s.streamed(&output[..s.steps() * s.batch * s.epochs])
    })
}

/// Leaves out the steps before one in the first epoch, and those after a later one.
fn from_mid_run(s: &Setup, mut run: Run) -> Run {
    let first = s.pick(5, 2..=s.steps() - 1);
    let end = first + 2 + s.pick(6, 0..=s.steps() * s.epochs);
    for batches in &mut run {
        batches.truncate(end);
        batches[..first].iter_mut().for_each(|batch| batch.1.clear());
    }
    run
}

pub(crate) fn models() -> Vec<Model> {
    vec![
        model("DistributedSampler", documented),
        model("drop_last", |s| {
            s.each_epoch(|rank, epoch| {
                s.sampler(rank, epoch)[..s.share() / s.batch * s.batch].to_vec()
            })
        }),
        model("padded to whole batches", |s| {
            let length = s.samples.next_multiple_of(s.ranks * s.batch);
            s.each_epoch(|rank, epoch| {
                let order = s.shuffled(s.all(), epoch, 0).into_iter().cycle().take(length);
                let order: Vec<u32> = order.collect();
                order.chunks(s.batch).skip(rank).step_by(s.ranks).collect::<Vec<_>>().concat()
            })
        }),
        model("an endless stream, with epochs of any length", |s| {
            let order: Vec<u32> = (0..s.epochs).flat_map(|it| s.shuffled(s.all(), it, 0)).collect();
            let order = &order[..order.len() / s.ranks * s.ranks];
            let steps = (s.steps() * s.pick(0, 20..=250) / 100).max(4);
            let number = |(step, (_, batch))| (step / steps, batch);
            s.each_rank(|rank| {
                s.batched(0, &s.deal(order, rank)).into_iter().enumerate().map(number).collect()
            })
        }),
        model("stopped in mid-epoch", |s| {
            let cut = |batches: Vec<_>| batches[..s.steps() * (s.epochs - 1) + s.stop()].to_vec();
            documented(s).into_iter().map(cut).collect()
        }),
        model("a stretch from mid-run", |s| {
            from_mid_run(s, documented(&Setup { epochs: s.epochs + 1, ..*s }))
        }),
        Model {
            needs: Needs::NoSize,
            ..model("one rank's log of many", |s| {
                documented(&Setup { epochs: 4 * s.epochs, ..*s })[..1].to_vec()
            })
        },
        model("a resume that skips the right batches", |s| {
            let epoch = s.pick(0, 0..=s.epochs - 1);
            s.resumed(epoch, |rank| s.after(rank, epoch, s.stop()))
        }),
        model("a resume on fewer ranks", |s| {
            let wide = Setup { ranks: 2 * s.ranks, batch: s.batch.div_ceil(2), ..*s };
            let (mut ranks, at) = (documented(&wide), 2);
            let gone = ranks.split_off(s.ranks);
            for (rank, other) in ranks.iter_mut().zip(&gone) {
                rank.iter_mut().zip(other).skip(at).for_each(|(own, more)| own.1.extend(&more.1));
            }
            ranks.into_iter().chain(gone.into_iter().map(|rank| rank[..at].to_vec())).collect()
        }),
        Model {
            accumulation: 3,
            ..model("gradient accumulation", |s| {
                documented(&Setup { batch: s.batch.div_ceil(3), ..*s })
            })
        },
        model("length buckets, each a fixed batch", |s| {
            let by_length = s.shuffled(s.all(), 99, 0);
            s.each_epoch(|rank, epoch| {
                let steps =
                    s.shuffled(by_length.chunks_exact(s.ranks * s.batch).collect(), epoch, 0);
                let rest = by_length.chunks_exact(s.ranks * s.batch).remainder();
                steps.into_iter().chain([rest]).flat_map(|step| s.deal(step, rank)).collect()
            })
        }),
        model("length buckets, sorted within a few steps", |s| {
            let length = s.shuffled(s.all(), 99, 0);
            s.each_epoch(|rank, epoch| {
                let mut order = s.shuffled(s.all(), epoch, 0);
                let group = s.ranks * s.batch * (s.steps() / 4).min(50);
                order.chunks_mut(group).for_each(|it| it.sort_by_key(|&key| length[key as usize]));
                s.deal(&order, rank)
            })
        }),
        model("a blend that repeats its small source", blend),
        model("a small source listed five times", |s| {
            let list = [s.all(), s.all()[..s.samples / 8].repeat(4)].concat();
            s.each_epoch(|rank, epoch| s.deal(&s.shuffled(list.clone(), epoch, 0), rank))
        }),
        Model {
            intended: &[Intended::Replacement],
            ..model("a weighted sampler", |s| s.each_epoch(|rank, epoch| s.weighted(epoch, rank)))
        },
        Model {
            intended: &[Intended::Copies],
            ..model("repeated augmentation", |s| s.each_epoch(|rank, epoch| s.copies(rank, epoch)))
        },
        sharded("a buffer across epochs", |s| {
            buffer_across(s, |rank, epoch| s.shuffled(s.own(rank), epoch, rank))
        }),
        sharded("the same, over shuffled shards", |s| {
            buffer_across(s, |rank, epoch| s.shards(shards_each(s), rank, epoch, 0))
        }),
        sharded("the same, from mid-run", |s| {
            let longer = Setup { epochs: s.epochs + 1, ..*s };
            from_mid_run(
                s,
                buffer_across(&longer, |rank, epoch| s.shards(shards_each(s), rank, epoch, 0)),
            )
        }),
        sharded("shuffled shards, then a buffer", |s| {
            s.each_epoch(|rank, epoch| {
                s.buffered(s.shards(shards_each(s), rank, epoch, 0), s.share() / 4, rank, epoch)
            })
        }),
        sharded("shuffled shards alone", |s| {
            s.each_epoch(|rank, epoch| s.shards(shards_each(s), rank, epoch, 0))
        }),
    ]
}
