//! Loaders with the faults that people report.

use feedline_core::audit::Intended;
use feedline_core::audit::Kind::{
    self, Missing, PoorShuffle, RanksOverlap, Repeats, Replayed, SameOrder, ShortEpoch, UnevenRanks,
};

use crate::setup::{Run, Setup};
use crate::sound::{documented, shards_each};
use crate::{Model, Needs};

/// One that needs at least so many ranks and epochs.
fn model(
    faults: &'static [Kind],
    name: &'static str,
    [least_ranks, least_epochs]: [usize; 2],
    run: fn(&Setup) -> Run,
) -> Model {
    Model { least_ranks, least_epochs, is_rough: true, ..Model::new(name, faults, run) }
}

fn with_size(model: Model) -> Model {
    Model { needs: Needs::Size, ..model }
}

fn few_shards(s: &Setup) -> usize {
    s.pick(4, 2..=6).max(4usize.div_ceil(s.ranks))
}

/// Each rank draws its shards from all of them, and passes them through a small buffer.
fn resampled(s: &Setup) -> Run {
    let (all, each) = (s.all(), few_shards(s));
    let shards: Vec<_> = all.chunks(s.share() / each).collect();
    s.each_epoch(|rank, epoch| {
        let mut dice = s.rng(epoch, rank);
        let drawn = (0..each).flat_map(|_| shards[dice.below(shards.len() as u64) as usize]);
        s.buffered(drawn.copied().collect(), s.share() / each / 3, rank, epoch)
    })
}

/// The epoch that is resumed: any but the last, and from `first` on.
fn epoch(s: &Setup, first: usize) -> usize {
    s.pick(0, first..=s.epochs - 2)
}

pub(crate) fn models() -> Vec<Model> {
    let mut models = between_ranks();
    models.extend(within_a_rank().into_iter().chain(resumes()).chain(of_epochs()));
    models
}

fn between_ranks() -> Vec<Model> {
    let overlap = |name, run| model(&[RanksOverlap], name, [2, 1], run);
    let sharded = |model| Model { fit: |s| s.sharded(few_shards(s)), ..model };
    vec![
        overlap("no sampler, one seed", |s| s.each_epoch(|_, epoch| s.shuffled(s.all(), epoch, 0))),
        overlap("no sampler, a seed per rank", |s| {
            s.each_epoch(|rank, epoch| s.shuffled(s.all(), epoch, rank))
        }),
        overlap("a sampler with a seed per rank", |s| {
            s.each_epoch(|rank, epoch| s.deal(&s.shuffled(s.all(), epoch, rank), rank))
        }),
        overlap("two ranks with one number", |s| {
            s.each_epoch(|rank, epoch| s.sampler(rank.max(1), epoch))
        }),
        overlap("a resume with one rank's state on all", |s| {
            let epoch = s.pick(0, 0..=s.epochs - 1);
            s.resumed(epoch, |_| s.after(0, epoch, s.stop()))
        }),
        Model {
            fit: |s| Setup { epochs: 1, ..s.sharded(shards_each(s)) },
            ..overlap("shards shuffled with a seed per rank, one epoch", |s| {
                s.each_epoch(|rank, _| s.shards(shards_each(s), rank, 0, rank))
            })
        },
        Model {
            intended: &[Intended::Replacement],
            ..overlap("a weighted sampler with one seed", |s| {
                s.each_epoch(|_, epoch| s.weighted(epoch, 0))
            })
        },
        sharded(model(
            &[RanksOverlap, Repeats],
            "a few shards drawn with replacement",
            [1, 3],
            resampled,
        )),
        model(&[RanksOverlap, Repeats], "repeated augmentation, not declared", [1, 1], |s| {
            s.each_epoch(|rank, epoch| s.copies(rank, epoch))
        }),
        Model {
            needs: Needs::NoSize,
            ..model(&[UnevenRanks], "a shard too many", [2, 1], |s| {
                let s = &Setup { ranks: s.ranks + 1, ..*s };
                let own = |rank| {
                    if rank == 0 { [s.own(0), s.own(s.ranks - 1)].concat() } else { s.own(rank) }
                };
                s.each_epoch(|rank, epoch| s.buffered(own(rank), s.share() / 4, rank, epoch))
                    [..s.ranks - 1]
                    .to_vec()
            })
        },
    ]
}

fn within_a_rank() -> Vec<Model> {
    let repeats = |name, run| model(&[Repeats], name, [1, 1], run);
    vec![
        repeats("workers that do not split", |s| {
            s.workers(|rank, epoch, _| s.sampler(rank, epoch))
        }),
        repeats("the same, each with its own seed", |s| {
            s.workers(|rank, epoch, worker| s.shuffled(s.sampler(rank, epoch), epoch, worker + 1))
        }),
        repeats("a lone rank that draws with replacement", |s| {
            let s = Setup { ranks: 1, ..*s };
            s.each_epoch(|_, epoch| s.weighted(epoch, 0))
        }),
        model(&[PoorShuffle], "a small buffer", [1, 1], |s| {
            s.each_epoch(|rank, epoch| {
                s.buffered(s.deal(&s.all(), rank), (s.share() / 25).max(6), rank, epoch)
            })
        }),
    ]
}

fn resumes() -> Vec<Model> {
    vec![
        model(&[Replayed], "a resume that starts the epoch again", [1, 2], |s| {
            s.resumed(epoch(s, 0), |rank| s.sampler(rank, epoch(s, 0)))
        }),
        model(&[Replayed], "a later resume that starts from nothing", [1, 3], |s| {
            s.resumed(epoch(s, 1), |rank| s.sampler(rank, 0))
        }),
        model(&[Replayed], "a resume in the first epoch's order", [1, 3], |s| {
            s.resumed(epoch(s, 1), |rank| s.after(rank, 0, s.stop()))
        }),
        model(&[Replayed], "a resume in a new order", [1, 2], |s| {
            s.resumed(epoch(s, 0), |rank| s.after(rank, 99, s.stop()))
        }),
        model(&[Replayed], "a resume that skips half as many batches", [1, 2], |s| {
            s.resumed(epoch(s, 0), |rank| s.after(rank, epoch(s, 0), s.stop() / 2))
        }),
        model(&[ShortEpoch], "a resume that skips twice as many", [1, 2], |s| {
            s.resumed(epoch(s, 0), |rank| s.after(rank, epoch(s, 0), s.stop() * 2))
        }),
        model(&[ShortEpoch], "a resume that drops the rest of the epoch", [1, 2], |s| {
            s.resumed(epoch(s, 0), |_| Vec::new())
        }),
        model(&[ShortEpoch], "a skip that stays on", [1, 4], |s| {
            s.each_epoch(|rank, epoch| s.after(rank, epoch, if epoch < 2 { 0 } else { s.stop() }))
        }),
        Model {
            fit: |s| s.sharded(shards_each(s)),
            ..model(&[Replayed], "a restart with a new seed for the buffer", [1, 2], |s| {
                s.each_epoch(|rank, epoch| {
                    let stream = |seed| {
                        s.buffered(
                            s.shards(shards_each(s), rank, epoch, 0),
                            s.share() / 20,
                            rank,
                            epoch + seed,
                        )
                    };
                    let before = if epoch == 0 { s.stop() * s.batch } else { 0 };
                    [&stream(0)[..before], &stream(99)].concat()
                })
            })
        },
    ]
}

fn of_epochs() -> Vec<Model> {
    vec![
        model(&[SameOrder], "no set_epoch", [1, 2], |s| s.each_epoch(|rank, _| s.sampler(rank, 0))),
        model(&[SameOrder], "no shuffle, in one endless stream", [1, 2], |s| {
            let stream = s.all().repeat(s.epochs);
            s.each_rank(|rank| {
                s.streamed(&s.deal(&stream[..stream.len() / s.ranks * s.ranks], rank))
            })
        }),
        model(&[SameOrder], "an older epoch's seed again", [1, 4], |s| {
            s.each_epoch(|rank, epoch| s.sampler(rank, if epoch == 3 { 1 } else { epoch }))
        }),
        with_size(model(&[Missing], "a tenth never listed", [1, 2], |s| {
            documented(&Setup { samples: s.samples * 9 / 10, ..*s })
        })),
        with_size(model(&[Missing], "the same subset in every epoch", [1, 2], |s| {
            s.each_epoch(|rank, _| s.sampler(rank, 0)[..s.stop() * s.batch].to_vec())
        })),
        with_size(model(&[ShortEpoch], "a limit on each epoch's steps", [1, 2], |s| {
            s.each_epoch(|rank, epoch| s.sampler(rank, epoch)[..s.stop() * s.batch].to_vec())
        })),
        with_size(model(&[ShortEpoch], "a stream that is split twice", [2, 2], |s| {
            s.each_epoch(|rank, epoch| s.deal(&s.sampler(rank, epoch), rank))
        })),
    ]
}
