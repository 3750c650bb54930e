//! Documents that are longer than a packed row.

mod common;

use common::{Numbers, failure, pick};
use feedline_core::{Fingerprint, SampleRng, Shuffle, State};
use feedline_loader::{
    Array, Arrays, Batches, Column, Evaluation, Example, Memory, Mix, PackLong, Packing, Pipeline,
    World,
};

/// Documents of these lengths, in which no token comes twice. They count up from 1.
fn documents(lengths: &[i32]) -> Pipeline<Example> {
    let mut next = 1;
    let document = |(id, &length): (i64, &i32)| {
        next += length;
        let tokens = Array::list(&(next - length..next).collect::<Vec<i32>>());
        Example::new().with("t", tokens.clone()).with("u", tokens).with("_id", id)
    };
    Pipeline::new(Memory::new((0..).zip(lengths).map(document).collect())).shuffle(Shuffle::None)
}

/// The column `name` of each step, with the ranks' rows joined.
fn cells(batches: &Batches<Arrays>, name: &str, ranks: usize) -> Vec<Vec<i32>> {
    let of_rank = |rank| {
        let batches = batches.start(World::new(rank, ranks)).unwrap().map(Result::unwrap);
        batches.map(|batch| batch.array(name).unwrap().values().unwrap().to_vec()).collect()
    };
    let parts: Vec<Vec<Vec<i32>>> = (0..ranks).map(of_rank).collect();
    assert!(parts.iter().all(|part| part.len() == parts[0].len()), "the ranks' steps differ");
    (0..parts[0].len())
        .map(|step| parts.iter().flat_map(|part| part[step].clone()).collect())
        .collect()
}

#[test]
fn a_long_document_is_split_truncated_or_dropped() {
    let rows = |long, name| {
        let packing = Packing::new().key("t", 4).key("u", 4).next_fit().long(long);
        cells(&documents(&[2, 9, 3]).batch_packed(1, packing).steps(4), name, 1)
    };
    let split = [[1, 2, 0, 0], [3, 4, 5, 6], [7, 8, 9, 10], [11, 12, 13, 14]];
    assert_eq!(
        (rows(PackLong::Split, "t"), rows(PackLong::Split, "u")),
        (split.map(Vec::from).into(), split.map(Vec::from).into())
    );
    assert_eq!(rows(PackLong::Split, "t_seg")[2..], [[1, 1, 1, 1], [1, 2, 2, 2]]);
    assert_eq!(rows(PackLong::Split, "t_pos")[2..], [[0, 1, 2, 3], [0, 0, 1, 2]]);
    assert_eq!(rows(PackLong::Truncate, "t")[1..3], [[3, 4, 5, 6], [12, 13, 14, 0]]);
    assert_eq!(rows(PackLong::Drop, "t")[..2], [[1, 2, 0, 0], [12, 13, 14, 0]]);
}

#[test]
fn a_batch_says_where_its_pieces_start_and_counts_a_document_once() {
    let batches =
        documents(&[9, 3]).batch_packed(3, Packing::new().key("t", 4).next_fit()).lanes(1);
    let mut loader = batches.keys().start(World::single()).unwrap();
    let batch = loader.next().unwrap().unwrap();
    assert_eq!(batch.keys().collect::<Vec<_>>(), ["0", "0", "0", "1"]);
    assert_eq!(batch.piece_offsets(), [0, 4, 8, 0]);
    let stats = loader.probe().stats();
    assert_eq!((stats.samples(), stats.split(), stats.truncated()), (2, 1, 0));
}

#[test]
fn the_last_pieces_of_long_documents_share_rows() {
    let batches = documents(&[70; 9000]).batch_packed(4, Packing::new().key("t", 64)).lanes(1);
    let cells = cells(&batches.steps(200), "t_seg", 1).concat();
    assert!(cells.iter().filter(|&&segment| segment == 0).count() < cells.len() / 100);
}

#[test]
fn keys_of_unequal_lengths_cannot_be_split() {
    let shorter = documents(&[3, 9]).map(|example, _| example.with("u", Array::list(&[1])));
    let (equal, unequal) =
        (Packing::new().key("t", 4).key("u", 4), Packing::new().key("t", 4).key("u", 6));
    for (documents, packing) in [(shorter, equal), (documents(&[3, 9]), unequal)] {
        let error = failure(&documents.clone().batch_packed(1, packing.clone()));
        assert!(error.starts_with("sample 1: ") && error.contains("pack_long"), "{error}");
        assert_eq!(
            cells(&documents.batch_packed(1, packing.long(PackLong::Truncate)).steps(3), "t", 1)
                .len(),
            3
        );
    }
}

#[test]
fn a_resume_within_documents_is_exact_in_training_and_in_evaluation() {
    for case in 0..30 {
        let rng = &mut SampleRng::keyed(Fingerprint::new().word(case));
        let lengths: Vec<i32> = (0..150).map(|_| pick(rng, &[0, 1, 5, 8, 9, 16, 70])).collect();
        let packing = Packing::new().key("t", 8).pool(pick(rng, &[1, 4, 64]));
        let source = documents(&lengths).shuffle(pick(rng, &[Shuffle::Full, Shuffle::Window]));
        let batches = source.seed(case).batch_packed(8, packing).lanes(4).steps(25);
        let batches = if case % 3 == 0 { batches.eval() } else { batches };
        let (whole, stop) = (cells(&batches, "t", 1), rng.below(20) as usize);
        let state = |rank| {
            let mut loader = batches.start(World::new(rank, 2)).unwrap();
            loader.by_ref().take(stop).for_each(|batch| drop(batch.unwrap()));
            State::from_bytes(&loader.state().to_bytes()).unwrap()
        };
        let resumed = batches.clone().resume(State::merge([0, 1].map(state)).unwrap());
        assert_eq!(cells(&resumed, "t", 4), whole[stop..], "case {case}");
        assert_eq!(cells(&batches.from_step(stop as u64), "t", 2), whole[stop..], "case {case}");
    }
}

#[test]
fn several_ordering_threads_give_what_one_gives() {
    for case in 0..20 {
        let rng = &mut SampleRng::keyed(Fingerprint::new().word(case));
        let lengths: Vec<i32> = (0..300).map(|_| pick(rng, &[0, 1, 5, 8, 9, 16, 70])).collect();
        let source = documents(&lengths).shuffle(pick(rng, &[Shuffle::Full, Shuffle::Window]));
        let batches = source.seed(case).batch_packed(14, Packing::new().key("t", 8)).lanes(7);
        let batches = match case % 3 {
            0 => batches.eval(),
            1 => batches.epochs(2),
            _ => batches.steps(25),
        };
        let run = |threads| {
            let mut loader =
                batches.clone().keys().threads(threads).start(World::single()).unwrap();
            let mut steps = Vec::new();
            while let Some(batch) = loader.next().transpose().unwrap() {
                let keys: Vec<String> = batch.keys().map(String::from).collect();
                let (tokens, offsets) = (batch.array("t").unwrap(), batch.piece_offsets());
                steps.push((tokens.clone(), keys, offsets.to_vec(), loader.state().to_bytes()));
            }
            let stats = loader.probe().stats();
            (steps, stats.samples(), stats.split(), stats.filtered())
        };
        assert!(run(pick(rng, &[9, 24, 64])) == run(1), "case {case}");
    }
}

#[test]
fn a_checkpoint_refuses_another_rule_and_a_document_that_has_shrunk() {
    let batches =
        |length, long| documents(&[length]).batch_packed(1, Packing::new().key("t", 4).long(long));
    let mut loader = batches(20, PackLong::Split).start(World::single()).unwrap();
    loader.nth(2).unwrap().unwrap();
    let error = failure(&batches(20, PackLong::Drop).resume(loader.state()));
    assert!(error.contains("pack_long split, not drop"), "{error}");
    assert!(failure(&batches(12, PackLong::Split).resume(loader.state())).contains("now shorter"));
}

#[test]
fn an_evaluation_packs_each_token_of_a_mix_once_on_any_ranks() {
    let lengths: Vec<i32> = (0..90).map(|number| number * 7 % 40).collect();
    let compressed = Pipeline::new(Numbers::sequential(&[30, 20])).filter(|number| number % 2 == 0);
    let compressed = compressed.map(|number, _| {
        Example::new().with("t", Array::list(&[-1 - number as i32])).with("_id", -1i64)
    });
    let mix = Mix::new()
        .source("a", 9.0, || Ok(documents(&lengths)))
        .source("b", 1.0, || Ok(compressed.clone()));
    let batches = mix.open().unwrap().batch_packed(6, Packing::new().key("t", 16)).eval();
    let steps = cells(&batches, "t", 1);
    let mut tokens: Vec<i32> = steps.concat().into_iter().filter(|&token| token != 0).collect();
    tokens.sort_unstable();
    assert!(tokens.iter().copied().eq((-49..0).step_by(2).chain(1..=lengths.iter().sum())));
    assert!(steps.len() <= tokens.len() / (6 * 16) + 2, "{} steps", steps.len());
    assert_eq!(batches.describe(World::single()).unwrap().end, Some(steps.len() as u64));
    assert!([2, 3, 6].iter().all(|&ranks| cells(&batches, "t", ranks) == steps));

    for bytes in [0, 5000, usize::MAX] {
        let mut evaluation = Evaluation::new(batches.clone(), World::single(), bytes);
        for _ in 0..2 {
            let pass = evaluation.pass().map(Result::unwrap);
            assert!(
                pass.map(|batch| batch.array("t").unwrap().values::<i32>().unwrap().to_vec())
                    .eq(steps.clone())
            );
        }
    }
}

#[test]
fn a_packed_evaluation_lists_its_ids_and_leaves_out_masked_documents() {
    let documents = documents(&[1, 2, 3, 5]).map(|example, _| {
        let counts = example.array("t").unwrap().shape() != [2];
        example.with("_mask", counts)
    });
    let batches = documents.batch_packed(4, Packing::new().key("t", 4).next_fit()).eval();
    let batch = batches.start(World::single()).unwrap().next().unwrap().unwrap();
    let Some(Column::Ragged(ids)) = batch.get("_id") else { panic!("{:?}", batch.get("_id")) };
    assert_eq!(
        (ids.values().values::<i64>().unwrap(), ids.offsets()),
        (&[0, 2, 3, 3][..], &[0, 2, 3, 4, 4][..])
    );
    assert_eq!(batch.array("_mask").unwrap().bytes(), [1, 1, 1, 0]);
}

#[test]
fn hosts_with_examples_of_their_own_refuse_to_lose_tokens() {
    let batches = documents(&[3, 9]).batch_packed(2, Packing::new().key("t", 4)).eval_per_host([2]);
    assert!(failure(&batches).contains("sample 1 of source 0: it is longer than a row"));
}

#[test]
fn locate_finds_every_piece() {
    let batches = documents(&[3, 30, 2, 1]).batch_packed(2, Packing::new().key("t", 8)).keys();
    let mut wanted = Vec::new();
    for batch in batches.clone().steps(40).start(World::single()).unwrap().map(Result::unwrap) {
        let holds = |&row: &usize| {
            batch.ids()[batch.row(row)].iter().any(|id| id.index == 1 && id.epoch < 3)
        };
        wanted.extend((0..2).filter(holds).map(|row| (batch.step(), row)));
    }
    let found = batches.locate("1", 3).unwrap();
    assert_eq!(found.iter().map(|one| (one.place.step, one.place.row)).collect::<Vec<_>>(), wanted);
    assert_eq!(wanted.len(), 12);
}
