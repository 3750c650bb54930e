//! Ways of making rows of tokens: concatenation, own packers, weights in tokens, and whole epochs.

mod common;

use std::sync::atomic::Ordering::Relaxed;

use common::{Numbers, failure};
use feedline_core::{Fingerprint, Remainder, Result, Shuffle, State};
use feedline_loader::{
    Array, Arrays, Batches, Example, Info, Mix, PackMode, Packing, Phase, Pipeline, Request,
    Source, Weigh, World,
};

const ROW: usize = 16;
/// The tokens of source n start at n times this.
const SOURCE: i32 = 100_000_000;

fn document(source: i32, index: u64, longest: u64) -> Vec<i32> {
    let length = Fingerprint::new().word(index).finish() % (longest + 1);
    (0..length as i32).map(|at| source * SOURCE + 1000 * index as i32 + at + 1).collect()
}

/// Documents of up to `longest` tokens, some of them empty. No token is in two of them.
fn documents(numbers: Numbers, source: i32, longest: u64) -> Pipeline<Example> {
    let example =
        move |index| Example::new().with("tokens", Array::list(&document(source, index, longest)));
    Pipeline::new(numbers).map(move |index, _| example(index))
}

/// Finished rows of two segments and three cells of padding.
struct Finished;

impl Source for Finished {
    type Sample = Example;

    fn info(&self) -> Info {
        Info::new(500, Fingerprint::new()).finished_rows(ROW)
    }

    fn read(&self, request: &mut Request, out: &mut Vec<Example>) -> Result<()> {
        let row = |cell: &dyn Fn(i32) -> i32| {
            Array::list(
                &(0..ROW as i32).map(|at| if at < 13 { cell(at) } else { 0 }).collect::<Vec<_>>(),
            )
        };
        out.extend(request.indices().iter().map(|&index| {
            Example::new()
                .with("tokens", row(&|at| 2 * SOURCE + 1000 * index as i32 + at + 1))
                .with("tokens_seg", row(&|at| 1 + at / 10))
                .with("tokens_pos", row(&|at| at % 10))
        }));
        Ok(())
    }
}

fn packing(mode: PackMode) -> Packing {
    Packing::new().key("tokens", ROW).mode(mode)
}

/// Each step's tokens, segments and positions over all ranks, and the merged state.
fn run(batches: &Batches<Arrays>, ranks: usize) -> (Vec<[Vec<i32>; 3]>, State) {
    let (mut steps, mut states) = (Vec::<[Vec<i32>; 3]>::new(), Vec::new());
    for rank in 0..ranks {
        let mut loader = batches.clone().threads(2).start(World::new(rank, ranks)).unwrap();
        let own: Vec<_> = loader.by_ref().map(Result::unwrap).collect();
        assert!(rank == 0 || own.len() == steps.len(), "ranks take different numbers of steps");
        steps.resize(own.len(), Default::default());
        for (step, batch) in steps.iter_mut().zip(own) {
            for (cells, name) in step.iter_mut().zip(["tokens", "tokens_seg", "tokens_pos"]) {
                cells.extend(batch.array(name).unwrap().values::<i32>().unwrap());
            }
        }
        states.push(loader.state());
    }
    (steps, State::merge(states).unwrap())
}

fn tokens(steps: &[[Vec<i32>; 3]]) -> Vec<i32> {
    steps.iter().flat_map(|step| &step[0]).copied().filter(|&token| token != 0).collect()
}

fn sorted(mut tokens: Vec<i32>) -> Vec<i32> {
    tokens.sort_unstable();
    tokens
}

#[test]
fn concat_lays_documents_end_to_end_and_starts_a_segment_at_each_cut() {
    let source = documents(Numbers::new(400), 0, 40).shuffle(Shuffle::None);
    let (steps, _) = run(&source.batch_packed(4, packing(PackMode::Concat)).lanes(1).steps(20), 2);
    let wanted = (0..400).flat_map(|index| document(0, index, 40)).take(20 * 4 * ROW);
    assert_eq!(tokens(&steps), wanted.collect::<Vec<_>>());
    for [tokens, segments, positions] in steps {
        for at in 0..tokens.len() {
            let wanted = match at % ROW {
                0 => (1, 0),
                _ if tokens[at] % 1000 == 1 => (segments[at - 1] + 1, 0),
                _ => (segments[at - 1], positions[at - 1] + 1),
            };
            assert_eq!((segments[at], positions[at]), wanted);
        }
    }
}

fn mix(packing: Packing, alone: Option<PackMode>) -> Batches<Arrays> {
    let long = || documents(Numbers::new(3000), 1, 90);
    Mix::new()
        .source("short", 0.5, || Ok(documents(Numbers::new(30_000), 0, 6)))
        .source("long", 0.3, || Ok(alone.into_iter().fold(long(), Pipeline::pack_alone)))
        .source("rows", 0.2, || Ok(Pipeline::new(Finished)))
        .open()
        .unwrap()
        .batch_packed(12, packing)
        .lanes(4)
}

#[test]
fn weights_in_tokens_give_those_shares_in_every_mode_and_as_the_plan_says() {
    use PackMode::{BestFit, Concat, Single};
    for (mode, alone) in
        [(Concat, None), (BestFit, None), (BestFit, Some(Concat)), (Concat, Some(Single))]
    {
        let batches = mix(packing(mode).weigh(Weigh::Tokens), alone).steps(200);
        let (steps, _) = run(&batches, 1);
        let (all, plan) = (tokens(&steps), batches.estimate(World::single()).unwrap());
        let mut loader = batches.start(World::single()).unwrap();
        loader.by_ref().for_each(drop);
        let stats = loader.probe().stats();
        for (source, (weight, (_, counted))) in
            [0.5, 0.3, 0.2].into_iter().zip(stats.tokens()).enumerate()
        {
            let own = all.iter().filter(|&&token| token / SOURCE == source as i32).count() as f64;
            assert!(
                (own / all.len() as f64 - weight).abs() < 0.015,
                "{mode} {alone:?}: {own} of {}",
                all.len()
            );
            assert_eq!(counted as f64, own);
            let planned = plan.phases[0].sources[source].tokens_per_row.unwrap() * 200.0 * 12.0;
            assert!((planned / own - 1.0).abs() < 0.1, "{mode} {alone:?}: {planned} for {own}");
        }
        assert_eq!(stats.padding(), Some(1.0 - all.len() as f64 / (200 * 12 * ROW) as f64));

        let (first, state) = run(&batches.clone().steps(7), 6);
        assert_eq!([first, run(&batches.resume(state).steps(20), 3).0].concat(), steps[..20]);
    }
}

#[test]
fn a_source_that_is_packed_alone_or_finished_has_its_weight_in_rows() {
    let (steps, _) = run(&mix(packing(PackMode::BestFit), Some(PackMode::BestFit)).steps(50), 2);
    let mut rows = [0; 3];
    for [tokens, segments, positions] in &steps {
        for (number, row) in tokens.chunks(ROW).enumerate() {
            assert!(row.iter().all(|&token| token == 0 || token / SOURCE == row[0] / SOURCE));
            rows[(row[0] / SOURCE) as usize] += 1;
            if row[0] / SOURCE == 2 {
                assert_eq!(segments[number * ROW..][9..14], [1, 2, 2, 2, 0]);
                assert_eq!(positions[number * ROW..][9..14], [9, 0, 1, 2, 0]);
            }
        }
    }
    assert_eq!(rows, [300, 180, 120]);
}

#[test]
fn documents_can_join_a_job_of_finished_rows() {
    let rows = || Mix::new().source("rows", 1.0, || Ok(Pipeline::new(Finished)));
    let (first, state) = run(&rows().open().unwrap().batch_arrays(8).steps(5), 2);
    assert!(state.lanes().is_empty());
    let later =
        rows().later_source("text", || Ok(documents(Numbers::new(900), 0, 9))).open().unwrap();
    let phase = Phase::from_step(6).weights([("rows", 1.0), ("text", 1.0)]);
    let batches = later.batch_packed(8, packing(PackMode::Concat)).phase(phase).steps(12);
    let rest = run(&batches.clone().resume(state), 4).0;
    assert!(tokens(&rest).iter().any(|&token| token < SOURCE));
    assert_eq!([first, rest].concat(), run(&batches, 1).0);

    let unequal = Pipeline::new(Finished).batch_packed(8, Packing::new().key("tokens", 9));
    assert!(
        failure(&unequal).contains("rows of 16 tokens, but the packed rows are { tokens = 9 }")
    );
}

#[test]
fn packed_epochs_deliver_each_token_that_often() {
    let once: Vec<i32> = (0..211).flat_map(|index| document(0, index, 50)).collect();
    for mode in [PackMode::BestFit, PackMode::Concat, PackMode::Single] {
        for numbers in [Numbers::new(211), Numbers::sequential(&[100, 11, 100])] {
            let batches = documents(numbers, 0, 50).batch_packed(6, packing(mode)).lanes(3);
            let batches = batches.phase(Phase::from_step(9).batch(12));
            let (steps, state) = run(&batches.clone().epochs(2), 6);
            assert_eq!(sorted(tokens(&steps)), sorted(once.repeat(2)), "{mode}");
            assert!(!tokens(&steps[steps.len() - 1..]).is_empty());

            let (first, middle) = run(&batches.clone().epochs(2).steps(17), 2);
            assert_eq!(
                [first, run(&batches.clone().epochs(2).resume(middle.clone()), 3).0].concat(),
                steps
            );
            assert!(failure(&batches.clone().resume(middle).steps(20)).contains("by epochs"));
            assert!(run(&batches.clone().epochs(2).resume(state.clone()), 1).0.is_empty());
            let longer = batches.clone().epochs(3).resume(state);
            assert_eq!(sorted(tokens(&run(&longer, 2).0)), once, "{mode}");

            let last = longer.start(World::single()).unwrap().last().unwrap().unwrap();
            let found = longer.locate(&last.ids()[0].index.to_string(), 3).unwrap();
            assert!(
                found.iter().any(|it| (it.place.step, it.place.row) == (last.step(), 0)),
                "{mode}"
            );

            let full = run(&batches.clone().epochs(2).remainder(Remainder::Drop), 2).0;
            assert!(steps.len() - full.len() <= 1 && steps.starts_with(&full));
            let short = run(&batches.epochs(2).remainder(Remainder::Short), 1).0;
            assert!(
                tokens(&short) == tokens(&steps)
                    && short.iter().all(|it| it[1].chunks(ROW).all(|row| row[0] == 1))
            );
        }
    }
}

#[test]
fn an_evaluation_counts_each_token_of_each_kind_of_source_once() {
    let sources = Mix::new()
        .source("a", 1.0, || Ok(documents(Numbers::new(50), 0, 40).pack_alone(PackMode::BestFit)))
        .source("b", 9.0, || Ok(documents(Numbers::new(70), 1, 40)))
        .source("c", 1.0, || Ok(Pipeline::new(Finished)));
    let batches =
        sources.open().unwrap().batch_packed(4, packing(PackMode::Concat).weigh(Weigh::Tokens));
    let mut wanted: Vec<i32> = (0..50).flat_map(|index| document(0, index, 40)).collect();
    wanted.extend((0..70).flat_map(|index| document(1, index, 40)));
    wanted
        .extend((0..500).flat_map(|index| (1..=13).map(move |at| 2 * SOURCE + 1000 * index + at)));
    assert_eq!(sorted(tokens(&run(&batches.eval(), 4).0)), wanted);
}

#[test]
fn rows_of_one_token_work_and_a_set_of_empty_documents_is_an_error() {
    for mode in [PackMode::BestFit, PackMode::Concat] {
        let packing = Packing::new().key("tokens", 1).mode(mode);
        let batches = documents(Numbers::new(9), 0, 5).batch_packed(2, packing.clone()).epochs(1);
        let wanted: Vec<i32> = (0..9).flat_map(|index| document(0, index, 5)).collect();
        assert_eq!(sorted(tokens(&run(&batches, 2).0)), wanted);
        let empty = documents(Numbers::new(9), 0, 0).batch_packed(2, packing);
        for batches in [empty.clone().epochs(2), empty.clone().eval(), empty.steps(1)] {
            assert!(failure(&batches).contains("keeps nothing"));
        }
    }
}

#[test]
fn a_resume_reads_only_the_documents_in_progress() {
    let numbers = Numbers::new(100_000);
    let batches = documents(numbers.clone(), 0, 90).batch_packed(4, packing(PackMode::Concat));
    let (_, state) = run(&batches.clone().steps(300), 1);
    let waiting = state.lanes().iter().flat_map(|lane| lane.waiting()).count() as u64;
    let before = numbers.read.load(Relaxed);
    run(&batches.resume(state.clone()).steps(300), 1);
    assert_eq!(numbers.read.load(Relaxed) - before, waiting);
    assert!((1..=4).contains(&waiting) && state.to_bytes().len() < 400);
}
