//! Every sample of a source, and every token, comes equally often.

mod common;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use common::{Numbers, flat, global, pick};
use feedline_core::{Fingerprint, Remainder, SampleRng, Shuffle, State};
use feedline_loader::{Array, Batches, Example, Mix, Packing, Pipeline, Stream, World};

const ROW: u64 = 12;
/// A token is its source, its sample and its place there, as one number.
const PER_SAMPLE: u64 = 100;
const PER_SOURCE: u64 = 1_000_000;
const EPOCHS: u64 = 64;

/// A source in which length and filtering follow the place in storage, as in data that is sorted.
#[derive(Clone, Debug)]
struct Skewed {
    number: u64,
    files: Vec<u64>,
    storage: &'static str,
    shuffle: Shuffle,
    block: Option<u64>,
    /// Samples are of one kind or the other in stripes of this many.
    stripe: u64,
    filters: bool,
    weight: u64,
}

impl Skewed {
    fn random(number: u64, rng: &mut SampleRng) -> Self {
        let (count, files) = (pick(rng, &[48, 96, 101]), pick(rng, &[1, 1, 2, 4, 12]));
        let storage = pick(rng, &["gzip", "gzip", "plain", "plain", "iterator"]);
        let shuffles = [Shuffle::Window, Shuffle::None, Shuffle::Full];
        Self {
            number,
            files: (0..files)
                .map(|file| (file + 1) * count / files - file * count / files)
                .collect(),
            storage,
            shuffle: pick(rng, &shuffles[..if storage == "plain" { 3 } else { 2 }]),
            block: pick(rng, &[None, None, Some(5), Some(count)]),
            stripe: pick(rng, &[1, 2, count / files / 2, count / 2]),
            filters: rng.below(2) == 0,
            weight: 1 + rng.below(2),
        }
    }

    fn count(&self) -> u64 {
        self.files.iter().sum()
    }

    fn is_odd(&self, index: u64) -> bool {
        index / self.stripe % 2 == 1
    }

    fn keeps(&self, index: u64) -> bool {
        !self.filters || !self.is_odd(index) || index % 5 == 1
    }

    fn tokens(&self, index: u64) -> Vec<i32> {
        let length = if self.is_odd(index) { 9 + index % 20 } else { 1 + index % 3 };
        (0..length).map(|at| (self.number * PER_SOURCE + index * PER_SAMPLE + at) as i32).collect()
    }

    fn open(&self) -> Pipeline<Example> {
        let (count, own) = (self.count(), self.clone());
        let mut numbers = match self.storage {
            "gzip" => Pipeline::new(Numbers::sequential(&self.files)),
            "plain" => Pipeline::new(Numbers::new(count)),
            _ => Pipeline::stream(Stream::new(count, move || 0..count)),
        };
        numbers = numbers.shuffle(self.shuffle);
        if let Some(block) = self.block.filter(|_| self.shuffle == Shuffle::Window) {
            numbers = numbers.block(block);
        }
        if self.filters {
            let own = self.clone();
            numbers = numbers.filter(move |&index| own.keeps(index));
        }
        numbers.map(move |index, _| Example::new().with("t", Array::list(&own.tokens(index))))
    }
}

#[test]
fn every_sample_and_every_token_comes_equally_often() {
    let cases = std::env::var("FEEDLINE_CASES").map_or(30, |cases| cases.parse().unwrap());
    for case in 0..cases {
        let rng = &mut SampleRng::keyed(Fingerprint::new().word(case));
        let sources: Vec<Skewed> =
            (0..pick(rng, &[1, 1, 2])).map(|number| Skewed::random(number, rng)).collect();
        let mix = sources.iter().fold(Mix::new(), |mix, source| {
            mix.source(source.number.to_string(), source.weight as f64, || Ok(source.open()))
        });
        let pipeline = mix.open().unwrap().seed(case);
        let lanes = pick(rng, &[1, 2, 4, 6, 8]);
        let (batch, pool) = (lanes * pick(rng, &[1, 2, 8]), pick(rng, &[0, 0, 1, 4, 64]));
        let batches = match pool {
            0 => pipeline.batch_arrays(batch),
            _ => pipeline.batch_packed(batch, Packing::new().key("t", ROW as usize).pool(pool)),
        };
        let what = format!("case {case}: batch {batch}, {lanes} lanes, pool {pool}, {sources:?}");

        // Each token, with the epochs in which it came.
        let mut seen: BTreeMap<i32, BTreeSet<u64>> = BTreeMap::new();
        let mut samples = vec![0; sources.len()];
        for batch in batches.lanes(lanes).start(World::single()).unwrap().map(Result::unwrap) {
            let mut delivered = Vec::new();
            if pool == 0 {
                let tokens = |at: usize| {
                    let id = batch.ids()[at];
                    sources[id.source as usize].tokens(id.index).into_iter().map(move |t| (at, t))
                };
                delivered.extend((0..batch.rows()).flat_map(tokens));
            } else {
                let cells = |name| batch.array(name).unwrap().values::<i32>().unwrap();
                for (cell, (&token, &segment)) in cells("t").iter().zip(cells("t_seg")).enumerate()
                {
                    let first = batch.row(cell / ROW as usize).start;
                    delivered.extend((segment > 0).then(|| (first + segment as usize - 1, token)));
                }
            }
            for (at, token) in delivered {
                let id = batch.ids()[at];
                assert!(seen.entry(token).or_default().insert(id.epoch), "{token} twice in {what}");
                samples[id.source as usize] += u64::from((token as u64).is_multiple_of(PER_SAMPLE));
            }
            let kept = |source: &Skewed| (0..source.count()).filter(|&i| source.keeps(i)).count();
            if sources.iter().zip(&samples).all(|(one, &count)| count >= EPOCHS * kept(one) as u64)
            {
                break;
            }
        }
        for source in &sources {
            let kept = (0..source.count()).filter(|&index| source.keeps(index));
            let epochs: Vec<_> = kept.flat_map(|i| source.tokens(i)).map(|t| &seen[&t]).collect();
            assert!(
                epochs.iter().all(|all| all.range(..EPOCHS / 2).count() as u64 == EPOCHS / 2),
                "{what}"
            );
            let times = || epochs.iter().map(|all| all.len());
            let (least, most) = (times().min().unwrap(), times().max().unwrap());
            assert!(4 * most <= 5 * least, "tokens come from {least} to {most} times in {what}");
        }
    }
}

#[test]
fn lanes_of_few_compressed_files_meet_every_sample_once_in_a_cycle() {
    let source = Pipeline::new(Numbers::sequential(&[240, 240])).filter(|number| *number < 250);
    // In 8 epochs each of the 8 lanes keeps 250 samples.
    let mut times = [0; 250];
    flat(&global(&source.batch(8).steps(250), 2)).iter().for_each(|&i| times[i as usize] += 1);
    assert_eq!(times, [8; 250]);
}

#[test]
fn a_small_source_of_a_mix_comes_in_whole_epochs() {
    for (count, weight, batch) in [(1000, 0.01, 4096), (100, 0.002, 1024), (20, 0.01, 64)] {
        let mix = Mix::new()
            .source("big", 1.0 - weight, || {
                Ok(Pipeline::new(Numbers::new(1 << 20)).map(|_, _| None))
            })
            .source("small", weight, || Ok(Pipeline::new(Numbers::new(count)).map(|i, _| Some(i))));
        let steps = (count as f64 / weight / batch as f64).ceil() as u64;
        let drawn = flat(&global(&mix.open().unwrap().batch(batch).steps(steps), 1));
        let seen: HashSet<u64> = drawn.into_iter().flatten().collect();
        assert!(seen.len() as u64 >= count * 98 / 100, "{} of {count}", seen.len());
    }
}

#[test]
fn a_packer_finishes_an_epoch_of_a_small_source_before_it_takes_from_the_next() {
    let document = |_, rng: &mut SampleRng| {
        Example::new().with("t", Array::list(&vec![1; 1 + rng.below(100) as usize]))
    };
    let batches = Pipeline::new(Numbers::new(200))
        .map(document)
        .batch_packed(8, Packing::new().key("t", 64))
        .steps(100);
    let run = |batches: &Batches<feedline_loader::Arrays>, rank, ranks| -> Vec<Vec<_>> {
        let loader = batches.start(World::new(rank, ranks)).unwrap();
        loader.map(|batch| batch.unwrap().ids().to_vec()).collect()
    };
    let whole = run(&batches, 0, 1);
    let epochs: Vec<u64> = whole.concat().iter().map(|id| id.epoch).collect();
    assert!(epochs.is_sorted() && epochs.last() > Some(&2));

    // Each rank holds the shared lane, so any one's state is enough to resume all.
    let mut first = batches.clone().steps(37).start(World::new(3, 4)).unwrap();
    assert_eq!(first.by_ref().map(Result::unwrap).count(), 37);
    let resumed = batches.resume(first.state());
    let joined = run(&resumed, 0, 2).into_iter().zip(run(&resumed, 1, 2));
    assert_eq!(joined.map(|(a, b)| [a, b].concat()).collect::<Vec<_>>(), whole[37..]);
}

fn state_at_end<T: Send + 'static>(batches: &Batches<Vec<T>>, ranks: usize) -> State {
    let state = |rank| {
        let mut loader = batches.start(World::new(rank, ranks)).unwrap();
        loader.by_ref().for_each(|batch| drop(batch.unwrap()));
        State::from_bytes(&loader.state().to_bytes()).unwrap()
    };
    State::merge((0..ranks).map(state)).unwrap()
}

#[test]
fn a_run_by_epochs_that_is_resumed_for_more_loses_and_repeats_nothing() {
    let sources = [
        Pipeline::new(Numbers::new(101)),
        Pipeline::new(Numbers::new(101)).shuffle(Shuffle::Window),
        Pipeline::new(Numbers::new(101)).shuffle(Shuffle::None),
        Pipeline::new(Numbers::sequential(&[50, 51])),
        Pipeline::stream(Stream::new(101, || 0..101).shuffle_buffer(9)),
    ];
    for source in sources {
        let batches = source.clone().batch(12).lanes(4);
        let mut job = batches.clone();
        for epochs in [1, 2, 2, 3] {
            job = job.epochs(epochs).remainder(Remainder::Pad);
            let mut samples = flat(&global(&job, 2));
            samples.sort_unstable();
            let is_over = job.describe(World::single()).unwrap().start == 9 * epochs;
            assert!(samples.into_iter().eq((0..101).filter(|_| !is_over)), "epoch {epochs}");
            job = job.clone().resume(state_at_end(&job, 4));
        }
        // On, without an end, and through one more restart.
        let state = state_at_end(&job, 1);
        for endless in [batches.clone(), source.skip_errors().batch(12).lanes(4)] {
            let endless = endless.resume(state.clone());
            let whole = global(&endless.clone().steps(27 + 17), 1);
            let mut times = [0; 101];
            flat(&whole).iter().for_each(|&index| times[index as usize] += 1);
            assert!(times.iter().all(|&times| times >= 2), "{times:?}");
            let later = endless.clone().resume(state_at_end(&endless.clone().steps(31), 2));
            assert_eq!(global(&later.steps(27 + 17), 4), whole[4..]);
        }
    }
}

#[test]
fn locate_follows_the_checkpoint_of_a_run_that_was_resumed_for_more_epochs() {
    for source in [Pipeline::new(Numbers::new(21)), Pipeline::new(Numbers::new(21)).skip_errors()] {
        let batches = source.batch(8);
        let first = batches.clone().epochs(1);
        let resumed = batches.resume(state_at_end(&first, 1));
        let rows = [global(&first, 1), global(&resumed.clone().steps(9), 1)].concat().concat();
        let wanted = (0..rows.len()).filter(|&at| rows[at] == [5]).take(3);
        let found = resumed.locate("5", 3).unwrap();
        assert!(found.iter().map(|one| one.place.step as usize * 8 + one.place.row).eq(wanted));
    }
}

#[test]
fn turning_on_skip_errors_repeats_and_loses_nothing_in_any_epoch() {
    let source = Pipeline::new(Numbers::sequential(&[96]));
    let (plain, skipping) = (source.clone().batch(8), source.skip_errors().batch(8).steps(36));
    for stop in [5, 17] {
        let first = plain.clone().steps(stop);
        let resumed = skipping.clone().resume(state_at_end(&first, 1));
        let run = [global(&first, 1), global(&resumed, 2)].concat();
        assert_eq!(
            run,
            global(&if stop < 12 { skipping.clone() } else { plain.clone().steps(36) }, 1)
        );
    }
}
