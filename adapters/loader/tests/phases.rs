//! Phases in a running loader: resumes, seeks, ends and `locate`, on any number of ranks.

mod common;

use std::sync::atomic::Ordering::Relaxed;

use common::{Numbers, Step, failure, flat, global, pick, steps};
use feedline_core::{Fingerprint, Remainder, SampleRng, Shuffle, State};
use feedline_loader::{Batches, Checkpoints, Mix, Phase, Pipeline, World};

type Sample = (usize, u64);

const NAMES: [&str; 3] = ["web", "code", "math"];

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    lanes: usize,
    /// Each source's samples, kind and whether it has a filter. The first alone has a weight at first.
    sources: Vec<(u64, u64, bool)>,
    phases: Vec<(u64, Phase)>,
}

impl Case {
    /// Every batch is a multiple of 6.
    fn random(number: u64, sources: usize) -> (Self, SampleRng) {
        let mut rng = SampleRng::keyed(Fingerprint::new().word(number));
        let source = |_| (pick(&mut rng, &[7, 90, 1000]), rng.below(5), rng.below(3) == 0);
        let sources: Vec<_> = (0..sources).map(source).collect();
        let (mut phases, mut step) = (Vec::new(), 0);
        for _ in 0..1 + rng.below(4) {
            step += 1 + rng.below(6);
            let mut phase = Phase::from_step(step).skip(pick(&mut rng, &[0, 0, 3]));
            if rng.below(2) == 0 {
                phase = phase.batch(6 * (1 + rng.below(5) as usize));
            }
            if sources.len() > 1 && rng.below(3) > 0 {
                let mut weights = NAMES.map(|name| (name, rng.below(3) as f64));
                weights[rng.below(3) as usize].1 += 0.5;
                phase = phase.weights(weights);
            }
            phases.push((step, phase));
        }
        (Self { seed: number, lanes: pick(&mut rng, &[1, 2, 4, 12]), sources, phases }, rng)
    }

    fn source(&self, number: usize) -> Pipeline<Sample> {
        let (count, kind, filters) = self.sources[number];
        let pipeline = match kind {
            0 => Pipeline::new(Numbers::sequential(&[count / 3, count - count / 3])),
            1 => Pipeline::new(Numbers::new(count).remote(true)).shuffle(Shuffle::Window),
            2 => Pipeline::new(Numbers::new(count)).shuffle(Shuffle::None),
            _ => Pipeline::new(Numbers::new(count)),
        };
        let pipeline = if filters { pipeline.filter(|index| index % 7 != 3) } else { pipeline };
        pipeline.map(move |index, _| (number, index))
    }

    /// The pipeline with the phases that start before `step`.
    fn batches(&self, step: u64) -> Batches<Vec<Sample>> {
        let mut mix = Mix::new().source(NAMES[0], 1.0, || Ok(self.source(0)));
        for (number, name) in NAMES.iter().enumerate().take(self.sources.len()).skip(1) {
            mix = mix.later_source(*name, move || Ok(self.source(number)));
        }
        let batches = mix.open().unwrap().seed(self.seed).batch(12).lanes(self.lanes).threads(2);
        let known = self.phases.iter().filter(|phase| phase.0 < step);
        known.fold(batches, |batches, phase| batches.phase(phase.1.clone()))
    }
}

/// Runs each rank to the end, and gives the global batches and the merged state.
fn job(batches: &Batches<Vec<Sample>>, ranks: usize) -> (Vec<Step<Sample>>, State) {
    let state = |rank| {
        let mut loader = batches.start(World::new(rank, ranks)).unwrap();
        loader.by_ref().for_each(|batch| drop(batch.unwrap()));
        State::from_bytes(&loader.state().to_bytes()).unwrap()
    };
    (global(batches, ranks), State::merge((0..ranks).map(state)).unwrap())
}

#[test]
fn phases_added_at_resumes_on_any_ranks_give_one_run() {
    for number in 0..40 {
        let (case, mut rng) = Case::random(number, 3);
        let whole = steps(&case.batches(u64::MAX).steps(24), World::single());
        let (mut parts, mut saved, mut end) = (Vec::new(), None, 0);
        while end < 24 {
            end = 24.min(end + rng.below(10));
            let batches = case.batches(end + rng.below(4)).steps(end);
            let batches = saved.into_iter().fold(batches, Batches::resume);
            let (part, state) = job(&batches, pick(&mut rng, &[1, 2, 3, 6]));
            parts.extend(part);
            saved = Some(state);
        }
        assert_eq!(parts, whole, "{case:?}");
        let from = rng.below(24);
        let sought = global(&case.batches(u64::MAX).from_step(from).steps(24), 3);
        assert_eq!(sought, whole[from as usize..], "{case:?}");
    }
}

#[test]
fn locate_names_the_places_that_a_run_has() {
    for number in 0..30 {
        let (case, mut rng) = Case::random(number, [1, 3][number as usize % 2]);
        let batches = case.batches(u64::MAX);
        let step = batches.clone().from_step(rng.below(20)).start(World::single()).unwrap().next();
        let id = step.unwrap().unwrap().ids()[0];
        let key = format!("{}:{}", NAMES[id.source as usize], id.index);
        let found = batches.locate(&key, id.epoch + 1).unwrap();
        let mut seen = Vec::new();
        for batch in batches.steps(30).start(World::single()).unwrap().map(Result::unwrap) {
            let is_it = |&row: &usize| {
                let other = batch.ids()[row];
                (other.source, other.index) == (id.source, id.index) && other.epoch <= id.epoch
            };
            seen.extend((0..batch.rows()).filter(is_it).map(|row| (batch.step(), row)));
        }
        let found = found.iter().map(|it| (it.place.step, it.place.row)).filter(|it| it.0 < 30);
        assert_eq!(found.collect::<Vec<_>>(), seen, "{case:?}");
    }
}

#[test]
fn epochs_stay_whole_when_the_batch_changes_and_the_run_is_made_longer() {
    for number in 0..40 {
        let (mut case, mut rng) = Case::random(number, 1);
        case.phases.iter_mut().for_each(|phase| phase.1 = phase.1.clone().skip(0));
        let (count, _, filters) = case.sources[0];
        let kept = (0..count).filter(|index| !filters || index % 7 != 3);
        let wanted =
            |epochs| kept.clone().flat_map(|index| vec![(0, index); epochs]).collect::<Vec<_>>();
        let sorted = |steps: &[Step<Sample>]| {
            let mut samples = flat(steps);
            samples.sort_unstable();
            samples
        };
        let batches = case.batches(u64::MAX);
        let (first, state) = job(&batches.clone().epochs(2), pick(&mut rng, &[1, 2, 3, 6]));
        assert_eq!(sorted(&first), wanted(2), "{case:?}");
        assert_eq!(first, steps(&batches.clone().epochs(2), World::single()), "{case:?}");
        assert_eq!(job(&batches.clone().epochs(2).resume(state.clone()), 2).0.len(), 0, "{case:?}");
        assert_eq!(
            sorted(&job(&batches.clone().epochs(3).resume(state), 6).0),
            wanted(1),
            "{case:?}"
        );

        let short = steps(&batches.clone().epochs(2).remainder(Remainder::Short), World::single());
        assert_eq!(flat(&short), flat(&first), "{case:?}");
        let dropped = global(&batches.epochs(2).remainder(Remainder::Drop), 2);
        assert_eq!(dropped, first[..dropped.len()], "{case:?}");
        let is_full = |step: &Step<Sample>| step.iter().all(|row| row.len() == 1);
        assert!(
            filters || dropped.len() == first.iter().take_while(|it| is_full(it)).count(),
            "{case:?}"
        );
    }
}

#[test]
fn a_skip_reads_nothing_of_a_plain_source() {
    let source = Numbers::new(1 << 40);
    let plain = Pipeline::new(source.clone()).batch(8).threads(1);
    let skipping = plain.clone().phase(Phase::from_step(2).skip(1 << 30)).steps(3);
    let later = steps(&plain.from_step(2 + (1 << 30)).steps(3 + (1 << 30)), World::single());
    assert_eq!(steps(&skipping, World::single())[2..], later);
    assert_eq!(source.read.load(Relaxed), 8 + 3 * 8);
}

fn two(weights: [f64; 2]) -> Batches<Vec<u64>> {
    let open = || Ok(Pipeline::new(Numbers::new(500)));
    Mix::new()
        .source("a", weights[0], open)
        .source("b c", weights[1], open)
        .open()
        .unwrap()
        .batch(8)
}

#[test]
fn a_refusal_names_the_setting_and_the_phase_that_would_do() {
    let batches = two([1.0, 1.0]).phase(Phase::from_step(3).batch(16));
    let mut loader = batches.clone().steps(5).start(World::single()).unwrap();
    loader.by_ref().for_each(drop);
    let phase = |step, batch| Phase::from_step(step).batch(batch);
    for (other, words) in [
        (
            two([1.0, 3.0]).phase(phase(3, 16)),
            "from_step = 5\n    weights = { a = 1, \"b c\" = 3 }",
        ),
        (two([1.0, 1.0]), "batch 16 from step 3, which is gone"),
        (two([1.0, 1.0]).phase(phase(3, 24)), "batch 16 from step 3, not 24"),
        (batches.clone().phase(Phase::from_step(4).skip(1)), "saved with no phase from step 4\n"),
    ] {
        let error = failure(&other.resume(loader.state()).steps(6));
        assert!(error.contains(words), "{error}");
    }
    // Equal weights in another scale are no change.
    let same = batches.phase(Phase::from_step(4).weights([("a", 2.0), ("b c", 2.0)]));
    assert_eq!(
        steps(&same.phase(phase(5, 8)).resume(loader.state()).steps(6), World::single())[0].len(),
        8
    );
}

#[test]
fn bad_phases_are_refused() {
    let at = Phase::from_step;
    for (phases, words) in [
        (vec![at(3).batch(0)], "the phase from step 3: the batch must"),
        (vec![at(3).weights([("d", 1.0)])], "no open source is named d"),
        (vec![at(3).weights([("a", 0.0)])], "no source has a weight above 0"),
        (vec![at(3).weights([("a", f64::NAN)])], "0 or more"),
        (vec![at(3).skip(1), at(3).skip(2)], "two phases set skip"),
        (vec![at(3).skip(u64::MAX)], "2^62"),
    ] {
        let error = failure(&phases.into_iter().fold(two([1.0, 1.0]), Batches::phase).steps(9));
        assert!(error.contains(words), "{error}");
    }
    let ramp = two([1.0, 1.0]).phase(at(3).batch(12));
    let error = ramp.describe(World::new(0, 8)).unwrap_err().to_string();
    assert!(error.contains("a later phase: 8 ranks do not divide a batch of 12"), "{error}");
    assert!(ramp.clone().steps(3).describe(World::new(0, 8)).is_ok());
    assert!(ramp.from_step(3).describe(World::new(0, 6)).is_ok());
}

#[test]
fn a_folder_takes_a_rollback_with_another_phase() {
    let folder = tempfile::tempdir().unwrap();
    let run = |batches: Batches<Vec<u64>>, ranks| {
        for rank in 0..ranks {
            let checkpoints = Checkpoints::new(folder.path()).keep(9);
            let mut loader = batches.start(World::new(rank, ranks)).unwrap();
            while loader.next().transpose().unwrap().is_some() {
                checkpoints.save(&loader.state()).unwrap();
            }
        }
    };
    let checkpoints = Checkpoints::new(folder.path());
    run(two([1.0, 1.0]).steps(8), 2);
    let changed = two([1.0, 1.0]).phase(Phase::from_step(4).batch(12).skip(2));
    run(changed.clone().resume(checkpoints.at(4).unwrap()).steps(6), 3);
    let latest = checkpoints.latest().unwrap().unwrap();
    assert_eq!(latest.step(), 6);
    let rest = global(&changed.clone().resume(latest).steps(9), 4);
    assert_eq!(rest, steps(&changed.steps(9), World::single())[6..]);
}

#[test]
fn the_plan_shows_each_phase_and_the_sum() {
    let batches =
        two([3.0, 1.0]).phase(Phase::from_step(100).batch(16).skip(5).weights([("b c", 1.0)]));
    let shown = batches.steps(1100).describe(World::single()).unwrap().to_string();
    let wanted = "\
from step 0 to 100, batch 8
source         samples   share  shuffle  epochs
a                  500   75.0%  full     1.20
b c                500   25.0%  full     0.40

from step 100 to 1100, batch 16, after skipping the data of 5 steps
source         samples   share  shuffle  epochs
b c                500  100.0%  full     32.00

in all
source         samples   share  shuffle  epochs by step 1100
a                  500          full     1.20
b c                500          full     32.40";
    assert_eq!(shown, wanted);
}
