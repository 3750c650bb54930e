//! The batch at a step depends only on the pipeline, the data and the seed.

mod common;

use std::sync::atomic::Ordering::Relaxed;

use common::{Numbers, flat, global, pick, steps};
use feedline_core::{Error, Fingerprint, Remainder, SampleRng, Shuffle, State};
use feedline_loader::{Batches, Cached, Checkpoints, Memory, Mix, Pipeline, Stop, Stream, World};

type Sample = (u64, u64);

fn random_source(mut rng: SampleRng, remote: bool) -> Pipeline<Sample> {
    let count = 40 + rng.below(200);
    let mut source = match rng.below(4) {
        0 => Pipeline::new(Numbers::sequential(&[count / 3, 0, count - count / 3]).remote(remote))
            .shuffle(pick(&mut rng, &[Shuffle::Window, Shuffle::None])),
        1 => Pipeline::stream(Stream::counted(move || 0..count).shuffle_buffer(9)),
        _ => Pipeline::new(Numbers::new(count).remote(remote))
            .shuffle(pick(&mut rng, &[Shuffle::Full, Shuffle::Window, Shuffle::None])),
    }
    .map(|number, rng| (number, rng.below(100)));
    if rng.below(2) == 0 {
        source = source.filter(|sample| sample.1 >= 30);
    }
    if rng.below(3) == 0 {
        let fail = |sample, rng: &mut SampleRng| {
            if rng.below(9) == 0 { Err("bad luck") } else { Ok(sample) }
        };
        source = source.try_map(fail).skip_errors();
    }
    source
}

fn random_batches(rng: &mut SampleRng, remote: bool) -> Batches<Vec<Sample>> {
    let (sources, mut mix) = (pick(rng, &[1, 1, 2, 3]), Mix::new());
    for source in 0..sources {
        let own = SampleRng::keyed(Fingerprint::new().word(rng.below(u64::MAX)));
        mix = mix.source(format!("s{source}"), 1.0 + rng.below(3) as f64, move || {
            Ok(random_source(own.clone(), remote))
        });
    }
    let batches = mix.open().unwrap().seed(rng.below(99)).batch(pick(rng, &[6, 18])).lanes(6);
    match rng.below(4) {
        0 => batches.eval(),
        1 if sources == 1 => {
            batches.epochs(2).remainder(pick(rng, &[Remainder::Pad, Remainder::Drop]))
        }
        _ => batches,
    }
}

#[test]
fn ranks_threads_seeks_and_restarts_change_nothing() {
    common::warnings("");
    for case in 0..120 {
        let rng = &mut SampleRng::keyed(Fingerprint::new().word(case));
        let whole =
            global(&random_batches(&mut rng.clone(), false).steps(30).threads(1).prefetch(1), 1);
        let batches = random_batches(rng, case % 3 == 0).steps(30);
        let stop = rng.below(whole.len() as u64 + 1);

        let ranks = pick(rng, &[1, 2, 3, 6]);
        // With 28 workers, four threads order the six lanes.
        let first = batches.clone().threads([3, 28][case as usize % 2]).steps(stop);
        let state = |rank| {
            // It has prefetched past the step that it stops at.
            let mut loader = batches.start(World::new(rank, ranks)).unwrap();
            loader.by_ref().take(stop as usize).for_each(|batch| drop(batch.unwrap()));
            State::from_bytes(&loader.state().to_bytes()).unwrap()
        };
        let resumed =
            batches.clone().threads(4).resume(State::merge((0..ranks).map(state)).unwrap());
        let parts = [global(&first, ranks), global(&resumed, pick(rng, &[1, 2, 3, 6]))];
        assert!(parts.concat() == whole, "case {case}: a restart at {stop} differs");
        assert!(
            global(&batches.from_step(stop), 2) == whole[stop as usize..],
            "case {case}: a seek differs"
        );
    }
}

#[test]
fn ranks_stopped_at_different_steps_resume_at_the_lowest_again_and_again() {
    common::warnings("");
    for case in 0..60 {
        let rng = &mut SampleRng::keyed(Fingerprint::new().word(case));
        let (batches, folder) =
            (random_batches(rng, false).steps(30), tempfile::tempdir().unwrap());
        let (whole, checkpoints) = (global(&batches, 1), Checkpoints::new(folder.path()).keep(1));
        let (mut resumed, every) = (batches.clone(), pick(rng, &[4, 100]));
        for _ in 0..3 {
            let ranks = pick(rng, &[2, 3, 6]);
            let run = |rank| {
                let stop = Stop::new();
                let mut loader =
                    resumed.clone().stop_on(&stop).start(World::new(rank, ranks)).unwrap();
                for _ in 0..1 + rng.below(12) {
                    if loader.next().is_some() && loader.step() % every == 0 {
                        checkpoints.save(&loader.state()).unwrap();
                    }
                }
                stop.request();
                assert!(loader.next().is_none());
                checkpoints.save(&loader.state()).unwrap();
                loader.state()
            };
            let states: Vec<State> = (0..ranks).map(run).collect();
            let lowest = states.iter().map(State::step).min().unwrap() as usize;
            let merged = batches.clone().resume(State::merge(states).unwrap());
            resumed = batches.clone().resume(checkpoints.latest().unwrap().unwrap());
            for batches in [&merged, &resumed] {
                assert!(global(batches, pick(rng, &[1, 3])) == whole[lowest..], "case {case}");
            }
        }
    }
}

#[test]
fn a_lane_that_ran_ahead_is_replayed_only_from_its_last_earlier_state() {
    let (source, folder) = (Numbers::new(10_000), tempfile::tempdir().unwrap());
    let batches = Pipeline::new(source.clone()).filter(|number| number % 2 == 0).batch(2);
    let checkpoints = Checkpoints::new(folder.path());
    for (rank, end) in [(0, 1010), (1, 1290)] {
        let stop = Stop::new();
        let mut loader = batches.clone().stop_on(&stop).start(World::new(rank, 2)).unwrap();
        while loader.next().is_some() {
            if loader.step() == end {
                stop.request();
            }
            if loader.step() % 100 == 0 || loader.step() == end {
                checkpoints.save(&loader.state()).unwrap();
            }
        }
    }
    source.read.store(0, Relaxed);
    let resumed = batches.steps(1011).resume(checkpoints.at(1010).unwrap());
    assert_eq!(global(&resumed, 1).len(), 1);
    assert!(source.read.load(Relaxed) < 500, "{:?}", source.read);
}

#[test]
fn a_read_error_comes_at_the_step_that_needs_the_sample() {
    let (plain, compressed) = (Numbers::new(900), Numbers::sequential(&[300; 3]));
    for (source, shuffle) in [
        (plain.clone(), Shuffle::Full),
        (plain.clone().remote(true), Shuffle::Full),
        (plain.remote(true), Shuffle::Window),
        (compressed.clone(), Shuffle::Window),
        (compressed, Shuffle::None),
    ] {
        let mix = |source: Numbers| {
            let own = || Ok(Pipeline::new(source.clone()).shuffle(shuffle).block(40));
            let other = || Ok(Pipeline::new(Numbers::new(100)).map(|_, _| u64::MAX));
            Mix::new()
                .source("a", 1.0, own)
                .source("b", 1.0, other)
                .open()
                .unwrap()
                .batch(8)
                .lanes(2)
        };
        let sound = global(&mix(source.clone()).steps(230), 1);
        for bad in [0, 417, 899] {
            let due = sound.iter().position(|rows| rows.contains(&vec![bad])).unwrap();
            for (threads, start) in [(1, 0), (3, due as u64 / 2)] {
                let batches = mix(source.clone().unreadable(bad)).threads(threads).from_step(start);
                let mut loader = batches.start(World::single()).unwrap();
                let error = loader.find_map(Result::err).unwrap().to_string();
                assert_eq!(
                    (loader.step(), error),
                    (due as u64, format!("a:sample {bad}: it is damaged"))
                );
            }
        }
    }
}

#[test]
fn a_remote_source_is_read_once_and_not_past_the_end_of_the_run() {
    let source = Numbers::new(1001).remote(true);
    let batches =
        Pipeline::new(source.clone()).shuffle(Shuffle::Window).batch(16).lanes(4).epochs(1);
    assert_eq!((flat(&global(&batches, 2)).len(), source.read.load(Relaxed)), (1001, 1001));
}

#[test]
fn a_sequential_source_gives_each_sample_once_an_epoch_for_little_extra_reading() {
    for shuffle in [Shuffle::Window, Shuffle::None] {
        let source = Numbers::sequential(&[500; 20]);
        let batches = Pipeline::new(source.clone()).shuffle(shuffle).batch(16).lanes(4).epochs(1);
        let mut epoch = flat(&global(&batches, 1));
        assert_eq!(epoch.is_sorted(), shuffle == Shuffle::None);
        epoch.sort_unstable();
        assert!(epoch.into_iter().eq(0..10_000));
        assert!(source.streamed.load(Relaxed) < 11_000, "{shuffle}: {:?}", source.streamed);
    }
}

#[test]
fn a_host_takes_any_rows_of_the_global_batch() {
    let batches =
        Pipeline::new(Numbers::new(99)).filter(|number| number % 4 > 0).batch(16).lanes(8).steps(9);
    let wanted: Vec<_> =
        global(&batches, 1).iter().map(|rows| [&rows[2..5], &rows[14..]].concat()).collect();
    assert_eq!(steps(&batches, World::new(1, 3).with_rows([2..5, 14..16])), wanted);
    for rows in [[4..6, 0..2], [0..2, 14..18]] {
        assert!(batches.start(World::single().with_rows(rows)).is_err());
    }
}

#[test]
fn ranks_may_split_lanes_and_a_plain_order_then_reads_nothing_twice() {
    let source = Numbers::new(999);
    let plain = Pipeline::new(source.clone()).batch(12).lanes(2).steps(9);
    assert_eq!(global(&plain, 3), global(&plain, 1));
    assert_eq!(source.read.load(Relaxed), 2 * 9 * 12);
    let filtered = Pipeline::new(source).filter(|it| it % 3 > 0).batch(12).lanes(2).steps(9);
    assert_eq!(global(&filtered, 3), global(&filtered, 1));
}

#[test]
fn a_mix_seeks_and_locates_far_steps_without_reading_them() {
    let source = Numbers::new(1000);
    let open = || Ok(Pipeline::new(source.clone()));
    let never = || Err(Error::new("a source of weight 0 was opened"));
    let mix = Mix::new().source("a", 0.7, open).source("absent", 0.0, never).source("b", 0.3, open);
    let batches = mix.open().unwrap().batch(10).lanes(5);

    let far = 10u64.pow(12);
    let batch = batches
        .clone()
        .from_step(far)
        .steps(far + 1)
        .start(World::single())
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let from_a = batch.ids().iter().filter(|id| id.source == 0);
    assert!(from_a.map(|id| id.epoch).all(|epoch| epoch.abs_diff(7 * far / 1000) <= 1));
    assert_eq!(batches.locate("b:17", 1000).unwrap().len(), 1000);
    assert!(source.read.load(Relaxed) < 2000);
}

#[test]
fn locate_finds_what_a_run_delivers() {
    let open = |count| move || Ok(Pipeline::new(Numbers::new(count)));
    let mix = Mix::new().source("a", 2.0, open(90)).source("b", 1.0, open(31)).open().unwrap();
    for pipeline in [mix.clone(), mix.filter(|number| number % 3 > 0)] {
        let batches = pipeline.batch(8).lanes(4).keys().steps(100);
        let mut wanted = Vec::new();
        for batch in batches.start(World::single()).unwrap().map(Result::unwrap) {
            let rows = batch.keys().zip(batch.ids()).enumerate();
            wanted.extend(
                rows.filter(|(_, (key, id))| *key == "b:17" && id.epoch < 4)
                    .map(|(row, _)| (batch.step(), row)),
            );
        }
        let found = batches.locate("b:17", 4).unwrap();
        assert_eq!(
            (
                found.len(),
                found.iter().map(|one| (one.place.step, one.place.row)).collect::<Vec<_>>()
            ),
            (4, wanted)
        );
        assert!(batches.locate("b:31", 1).unwrap_err().to_string().contains("b:31"));
    }
}

#[test]
fn a_stream_is_shuffled_anew_in_each_epoch_and_not_in_evaluation() {
    let batches = Pipeline::stream(Stream::new(50, || 0..u64::MAX).shuffle_buffer(20)).batch(50);
    let mut epochs = Vec::new();
    for batch in batches.clone().epochs(2).start(World::single()).unwrap().map(Result::unwrap) {
        assert!(batch.ids().iter().map(|id| id.index).eq(batch.iter().copied()));
        epochs.push(batch.into_data());
    }
    assert!(epochs[0] != epochs[1] && !epochs[0].is_sorted());
    epochs[1].sort_unstable();
    assert_eq!(epochs[1], flat(&global(&batches.eval(), 2)));
    let short = Pipeline::stream(Stream::new(50, || 0..49)).batch(10).epochs(1);
    assert!(common::failure(&short).contains("after 49 of its 50"));
}

#[test]
fn a_cache_of_any_size_changes_no_batch() {
    let source = Memory::new((0..200u8).map(|number| vec![number; 100]).collect());
    let wanted = global(&Pipeline::new(source.clone()).batch(20).epochs(3), 1);
    for bytes in [0, 10_000, usize::MAX] {
        assert_eq!(
            global(&Pipeline::new(Cached::new(source.clone(), bytes)).batch(20).epochs(3), 2),
            wanted
        );
    }
}
