//! Batches of arrays, evaluation and packing, against big_vision's results where it is right.

mod common;

use std::sync::atomic::Ordering::Relaxed;

use common::{Numbers, failure};
use feedline_core::{Error, Shuffle, State};
use feedline_loader::{
    Array, Arrays, Batches, Column, DType, Evaluation, Example, Memory, Mix, PackLong, Packing,
    Pipeline, Stream, World,
};
use serde_json::{Value, json};

fn cases(text: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(text).unwrap()["cases"].as_array().unwrap().clone()
}

fn run(batches: &Batches<Arrays>, world: World) -> Vec<Arrays> {
    batches.start(world).unwrap().map(|batch| batch.unwrap().clone()).collect()
}

fn column<E: feedline_loader::Element>(batches: &[Arrays], name: &str) -> Vec<Vec<E>> {
    batches.iter().map(|batch| batch.array(name).unwrap().values().unwrap().to_vec()).collect()
}

fn examples(examples: Vec<Example>) -> Pipeline<Example> {
    Pipeline::new(Memory::new(examples)).shuffle(Shuffle::None)
}

#[test]
fn hosts_with_their_own_examples_pad_as_big_vision_does() {
    for case in cases(include_str!("data/eval_padding.json")) {
        let counts: Vec<u64> = serde_json::from_value(case["num_ex_per_process"].clone()).unwrap();
        let batch = case["batch_size"].as_u64().unwrap() as usize;
        for (rank, &count) in counts.iter().enumerate() {
            let (first, world) =
                (1 + counts[..rank].iter().sum::<u64>(), World::new(rank, counts.len()));
            let batches = Pipeline::new(Numbers::new(count)).batch_with(
                batch,
                move |rows, ids: &mut Vec<u64>| {
                    *ids = rows.iter().map(|row| row.map_or(0, |number| first + number)).collect();
                    Ok(())
                },
            );
            let loader = batches.eval_per_host(counts.clone()).start(world);
            if !batch.is_multiple_of(counts.len()) {
                // The original rounds the batch down without a word.
                assert!(loader.unwrap_err().to_string().contains("do not divide"));
                continue;
            }
            let rows = loader.unwrap().map(Result::unwrap);
            let (ids, masks): (Vec<_>, Vec<Vec<u8>>) =
                rows.map(|batch| (batch.clone(), batch.mask().map(u8::from).collect())).unzip();
            assert_eq!(json!({"ids": ids, "masks": masks}), case["hosts"][rank]);
        }
    }
}

#[test]
fn a_rank_of_padding_alone_still_has_every_column() {
    let example = |number, _: &mut _| {
        Example::new()
            .with("x", Array::zeros(DType::F32, &[2, 3]))
            .with("name", format!("n{number}"))
    };
    let batches = Pipeline::new(Numbers::new(3))
        .filter(|&number| number > 1)
        .map(example)
        .batch_arrays(8)
        .eval();
    let [batch] = &run(&batches, World::new(1, 2))[..] else { panic!("not one step") };
    assert_eq!(batch.array("x").unwrap(), &Array::zeros(DType::F32, &[4, 2, 3]));
    assert_eq!(batch.get("name"), Some(&Column::Text(vec![String::new(); 4])));
    assert_eq!(batch.array("_mask").unwrap().bytes(), [0; 4]);
}

#[test]
fn ids_and_masks_are_carried_through_maps() {
    let raw = (0..5i64).map(|n| {
        Example::new().with("_id", 10 + n).with("_mask", n != 1).with("x", n).with("y", 0)
    });
    let pipeline = examples(raw.collect())
        .preprocess(|example, _| {
            let x = example.array("x")?.values::<i64>()?[0];
            let fresh = Example::new().with("x", Array::list(&[x])).with("z", 0);
            Ok::<_, Error>(if x == 3 { fresh.with("_mask", false) } else { fresh })
        })
        .keep_only(["x"]);
    let packed =
        pipeline.clone().batch_packed(6, Packing::new().key("x", 1).long(PackLong::Truncate));
    for batches in [pipeline.clone().batch_arrays(6), packed] {
        let batches = run(&batches.eval(), World::single());
        assert!(batches[0].get("z").is_none());
        assert_eq!(column::<i64>(&batches, "_id"), [[10, 11, 12, 13, 14, 0]]);
        assert_eq!(column::<u8>(&batches, "_mask"), [[1, 0, 1, 0, 1, 0]]);
    }
    assert!(
        failure(&pipeline.keep_only(["y"]).batch_arrays(2))
            .contains("sample 0: there is no field y")
    );
}

#[test]
fn a_column_is_dense_in_the_batches_whose_rows_agree() {
    let rows: [&[i32]; 6] = [&[1, 2], &[3, 4], &[5], &[6, 7, 8], &[9], &[0]];
    let source = examples(rows.map(|row| Example::new().with("x", Array::list(row))).to_vec());
    let batches = run(&source.batch_arrays(2).prefetch(1).eval(), World::single());
    assert_eq!(batches[0].array("x").unwrap(), &Array::new(&[1, 2, 3, 4], &[2, 2]).unwrap());
    let Some(Column::Ragged(ragged)) = batches[1].get("x") else { panic!("not ragged") };
    assert_eq!(
        (ragged.values(), ragged.offsets(), ragged.shape(1)),
        (&Array::list(&[5, 6, 7, 8]), &[0, 1, 4][..], &[3][..])
    );
    assert_eq!(batches[2].array("x").unwrap(), &Array::new(&[9, 0], &[2, 1]).unwrap());
}

#[test]
fn examples_that_cannot_share_a_batch_are_named() {
    for (odd, words) in
        [(Example::new().with("y", 1), "fields y"), (Example::new().with("x", 1.0), "x is f64")]
    {
        let error = failure(&examples(vec![Example::new().with("x", 1), odd]).batch_arrays(2));
        assert!(error.contains("sample 1") && error.contains(words), "{error}");
    }
}

#[test]
fn an_evaluation_repeats_and_reads_again_only_what_it_could_not_keep() {
    for (bytes, reads) in [(usize::MAX, 40), (0, 120), (800, 80)] {
        let source = Numbers::new(40);
        let mut evaluation =
            Evaluation::new(Pipeline::new(source.clone()).batch(10), World::single(), bytes);
        for _ in 0..3 {
            assert!(evaluation.pass().flat_map(|batch| batch.unwrap().to_vec()).eq(0..40));
        }
        assert_eq!(source.read.load(Relaxed), reads);
    }
}

fn document(keys: &Value) -> Example {
    let tokens =
        |list: &Value| Array::list(&serde_json::from_value::<Vec<i64>>(list.clone()).unwrap());
    keys.as_object()
        .unwrap()
        .iter()
        .fold(Example::new(), |example, (name, list)| example.with(name, tokens(list)))
}

/// The rows that next fit makes of the case's examples, as the vectors write them.
fn next_fit(case: &Value) -> Vec<Value> {
    let names = case["examples"][0].as_object().unwrap().keys();
    let length =
        |name: &str| case["lengths"].as_u64().or(case["lengths"][name].as_u64()).unwrap() as usize;
    let packing =
        names.clone().fold(Packing::new().next_fit().long(PackLong::Truncate), |packing, name| {
            packing.key(name, length(name))
        });
    // The original's input ends. Here a document that fills a row closes the last one.
    let filler: Value = names.map(|name| (name.clone(), json!(vec![-1; length(name)]))).collect();
    let documents = case["examples"].as_array().unwrap().iter().chain([&filler]).map(document);
    let loader =
        examples(documents.collect()).batch_packed(1, packing).start(World::single()).unwrap();
    let row = |batch: Arrays| -> Value {
        batch
            .iter()
            .map(|(name, _)| (name, json!(batch.array(name).unwrap().values::<i32>().unwrap())))
            .collect()
    };
    loader
        .map(|batch| row(batch.unwrap().into_data()))
        .take_while(|row| !row.to_string().contains("-1"))
        .collect()
}

#[test]
fn next_fit_equals_big_vision_where_it_is_right() {
    let text = include_str!("data/packing.json");
    for case in cases(text).iter().filter(|case| case["defect"].is_null()) {
        // The original takes zeros at a document's end for padding, and closes a row after each
        // window of as many documents as a row is long.
        let mut examples = case["examples"].as_array().unwrap().clone();
        for tokens in
            examples.iter_mut().flat_map(|keys| keys.as_object_mut().unwrap().values_mut())
        {
            tokens.as_array_mut().unwrap().pop_if(|last| *last == 0);
        }
        let window = case["lengths"].as_u64().or(case["lengths"]["inputs"].as_u64()).unwrap();
        let rows = examples.chunks(window as usize).flat_map(|examples| {
            next_fit(&json!({"lengths": case["lengths"], "examples": examples}))
        });
        assert_eq!(rows.collect::<Value>(), case["packed"], "{}", case["name"]);
    }
}

#[test]
fn a_zero_token_and_an_empty_key_keep_their_places() {
    let case =
        json!({"lengths": 5, "examples": [{"a": [7, 0, 8], "b": []}, {"a": [9], "b": [4, 0]}]});
    let row = json!({
        "a": [7, 0, 8, 9, 0], "a_seg": [1, 1, 1, 2, 0], "a_pos": [0, 1, 2, 0, 0],
        "b": [4, 0, 0, 0, 0], "b_seg": [2, 2, 0, 0, 0], "b_pos": [0, 1, 0, 0, 0],
    });
    assert_eq!(next_fit(&case), [row]);
}

fn tokens(pipeline: Pipeline<u64>) -> Pipeline<Example> {
    pipeline.map(|number, rng| {
        Example::new().with("t", Array::list(&vec![number; rng.below(40) as usize]))
    })
}

#[test]
fn a_packed_mix_resumes_by_reading_only_the_waiting_documents() {
    let counted = Numbers::new(500);
    let mix = Mix::new()
        .source("seeks", 2.0, || Ok(Pipeline::new(counted.clone())))
        .source("gzip", 1.0, || Ok(Pipeline::new(Numbers::sequential(&[70, 90]))))
        .source("stream", 1.0, || {
            Ok(Pipeline::stream(Stream::counted(|| 0..77).shuffle_buffer(5)))
        });
    let batches =
        tokens(mix.open().unwrap()).batch_packed(4, Packing::new().key("t", 32).pool(8)).lanes(2);
    let whole = run(&batches.clone().steps(1010), World::single());

    let state = |rank| {
        let mut loader = batches.clone().steps(1000).start(World::new(rank, 2)).unwrap();
        assert_eq!(loader.by_ref().count(), 1000);
        assert!(loader.probe().stats().split() > 0);
        loader.state()
    };
    let state = State::merge([state(0), state(1)]).unwrap();
    assert!(state.to_bytes().len() < 450);
    counted.read.store(0, Relaxed);
    assert_eq!(run(&batches.steps(1010).resume(state), World::single()), whole[1000..]);
    assert!(counted.read.load(Relaxed) < 200, "{:?}", counted.read);
}

#[test]
fn what_cannot_be_packed_is_named() {
    for (value, words) in [
        (Array::list(&[0.5f32]), "integers"),
        (Array::list(&[1u64 << 40]), "32 signed bits"),
        (Array::zeros(DType::I32, &[2, 2]), "shape"),
        (Array::list::<i32>(&[]), "keeps nothing"),
    ] {
        let batches = examples(vec![Example::new().with("t", value)])
            .batch_packed(1, Packing::new().key("t", 8));
        assert!(failure(&batches).contains(words), "{words}");
    }
    for other in ["t", "t_seg"] {
        let packing = Packing::new().key("t", 8).key(other, 8);
        let batches = tokens(Pipeline::new(Numbers::new(9))).batch_packed(1, packing);
        assert!(failure(&batches).contains(&format!("would be packed into {other}")));
    }
}
