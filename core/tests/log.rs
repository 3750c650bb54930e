//! The three logs as bytes.

use feedline_core::log::{
    Decoder, EnergonEncoder, Event, Key, KeyList, Keys, MAX_RECORD_BYTES, NativeEncoder, Origin,
    Run, SourceInfo,
};
use feedline_core::{Result, SampleId};
use proptest::prelude::*;

/// Each event as a line of text, with `bytes` fed `piece` at a time.
fn decode_in(bytes: &[u8], piece: usize) -> Result<Vec<String>> {
    let mut events = Vec::new();
    let mut visit = |event: Event<'_>| {
        events.push(match event {
            Event::Batch(batch) => {
                let keys = batch.keys.iter().enumerate().map(|(place, key)| match key {
                    Key::Text(text) => text.to_owned(),
                    Key::Stored { source, index } => {
                        format!("{source}/{}/{index}", batch.keys.epochs()[place])
                    }
                });
                let disk = if matches!(batch.origin, Origin::Disk { .. }) { "disk " } else { "" };
                format!(
                    "{disk}{} {}: {}",
                    batch.rank,
                    batch.step,
                    keys.collect::<Vec<_>>().join(" ")
                )
            }
            Event::Loader(it) => {
                format!("{:?} {} {} {}", it.training, it.path, it.datasets, it.buffer)
            }
            Event::Warning(warning) => warning,
            other => format!("{other:?}"),
        });
        Ok(())
    };
    let mut decoder = Decoder::new("log");
    bytes.chunks(piece).try_for_each(|piece| decoder.feed(piece, &mut visit))?;
    decoder.finish(&mut visit)?;
    Ok(events)
}

fn decode(bytes: impl AsRef<[u8]>) -> Vec<String> {
    decode_in(bytes.as_ref(), 5).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    decode_in(bytes.as_ref(), 1 << 20).unwrap_err().to_string()
}

fn run() -> Run {
    Run::new(8)
        .rank(1, 2)
        .seed(7)
        .shuffle("full")
        .source(SourceInfo::new("w", 300).parts([("a", 300)]))
}

fn native_log() -> Vec<u8> {
    let mut bytes = Vec::new();
    let ids = [(0, 5), (0, 6), (0, 7), (1, 200)].map(|(epoch, index)| SampleId {
        source: 0,
        epoch,
        index,
    });
    NativeEncoder::start(&run(), &mut bytes).unwrap().step(3, &ids, &mut bytes).unwrap();
    bytes
}

#[test]
fn the_native_format_never_changes() {
    let frame = |payload: &[u8]| {
        let length = payload.len() as u32;
        [[length, !length, crc32fast::hash(payload)].map(u32::to_le_bytes).as_flattened(), payload]
            .concat()
    };
    let header = b"\0\x01\x02\x08\0\0\x07\x04full\0\x01\0\x01\x01w\xac\x02\0\0\0\0\0\0\xf0\x3f\x01\x01a\xac\x02";
    let step = [1, 3, 6, 10, 5, 1, 0, 1, 0x90, 0x03];
    assert_eq!(native_log(), [b"FEEDLOG\x01", &frame(header)[..], &frame(&step)].concat());
    assert_eq!(decode(native_log())[1], "1 3: 0/0/5 0/0/6 0/0/7 0/1/200");
}

#[test]
fn a_newer_native_log_is_refused_by_its_version() {
    assert!(refusal(b"FEEDLOG\x02").starts_with("log: the log has format version 2"));
}

#[test]
fn a_torn_frame_is_a_warning_and_any_flipped_bit_is_an_error() {
    let log = native_log();
    for cut in 1..22 {
        let events = decode(&log[..log.len() - cut]);
        assert_eq!(events[1..], ["log, byte 53: the last frame is torn, and is dropped"]);
    }
    for bit in 64..log.len() * 8 {
        let mut damaged = log.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(refusal(damaged).starts_with("log, byte "));
    }
}

#[test]
fn a_run_of_samples_is_not_expanded_on_trust() {
    let line = |ids: &str| {
        let mut log = Vec::new();
        EnergonEncoder::start(&run(), &mut log).unwrap();
        let text = format!(
            r#"{{"t": "SavableDataLoader.yield", "r": 0, "global_idx": 0, "feedline_ids": {ids}}}"#
        );
        [log, text.into_bytes()].concat()
    };
    assert!(refusal(line("[0, 1000000000000001]")).starts_with("log:2: a step has more than"));
    assert!(refusal(line("[3]")).contains("malformed"));
    assert!(refusal(line("[18446744073709551614, 3]")).contains("malformed"));
}

#[test]
fn plain_lines_are_read_as_people_write_them() {
    let forms = [
        "{\"rank\": 2, \"step\": 5, \"keys\": [\"é\", 7]}\n",
        "\u{feff}\r\n{\"keys\":[\"\\u00e9\",\"7\"],\"step\":5,\"rank\":2}\r\n\r\n",
        r#"{"t": 1.5, "loss": NaN, "x": {"keys": [[]]}, "rank": "2", "step": 5, "keys": [["é", 7], null]}"#,
    ];
    forms.iter().for_each(|form| assert_eq!(decode(form), ["2 5: é 7"]));
}

#[test]
fn damage_names_its_line_and_cause() {
    let good = "{\"step\": 0, \"keys\": []}\n";
    for (line, cause) in [
        ("{\"step\": 1, \"keys\": [\"a", "expected a JSON value"),
        ("{'step': 1}", "double quotes"),
        ("{\"step\": -1, \"keys\": []}", "`step` is -1"),
        ("{\"step\": 1, \"keys\": [1.5]}", "a string or an integer"),
        ("{\"step\": 1, \"keys\": [[[1]]]}", "a string or an integer"),
        ("{\"keys\": []}", "no `step`"),
        ("{\"step\": 1}", "no `keys`"),
    ] {
        let message = refusal([good, line, "\n", good].concat());
        assert!(message.starts_with("log:2: ") && message.contains(cause), "{message}");
    }
    assert!(refusal(b"\xff\xfe{\0\n\0").contains("UTF-16"));
    assert_eq!(
        decode([good, &good[..9]].concat())[1],
        "log:2: the last line is torn, and it is dropped"
    );
}

#[test]
fn long_lines_and_deep_nesting_are_refused() {
    assert_eq!(refusal(vec![b'x'; MAX_RECORD_BYTES + 1]), "log:1: the line is over 64 MiB");
    let config = ["{\"dataset\": ".repeat(5000), "null".into(), "}".repeat(5000)].concat();
    let line = format!(r#"{{"t": "SavableLoader.__init__", "r": 0, "id": 0, "config": {config}}}"#);
    assert!(refusal(line).starts_with("log:1: `config`: recursion limit"));
}

#[test]
fn energon_lines_of_every_version_are_understood() {
    let log = r#"{"t":"SavableLoader.__init__","r":1,"id":0,"config":{"type":"ShuffleBufferDataset","size":20,"dataset":{"dataset_weights":[[{"map_fn_config":{"training":true,"path":"/five"}},0.5],[{"map_fn_config":{"training":true,"_path":"/b"}},0.5]]}}}
{"t": "yield_batch", "r": 1, "w": 0, "idx": 0, "keys": ["prefetched"]}
ataLoader.yield", "r": 1}
{"t": "BasicDataLoader.yield", "r": 1, "w": null, "id": 0, "global_idx": 4, "keys": "000042"}
{"t": "WebdatasetSampleLoaderDataset._shards_iter.yield", "r": 1, "w": 0, "key": "a.tar/1", "count": 1}"#;
    let torn = "log:3: another writer overwrote the start of the line, and it is dropped";
    assert_eq!(decode(log), ["Some(true) /five 2 20", torn, "1 4: 000042", "disk 1 0: a.tar/1"]);
}

fn numbered(names: &[impl AsRef<str>]) -> (Keys, Vec<u32>) {
    let (mut list, mut keys, mut numbers) = (KeyList::new(), Keys::new(), Vec::new());
    names.iter().for_each(|name| list.push(name.as_ref()));
    keys.number(&list, &mut numbers).unwrap();
    (keys, numbers)
}

#[test]
fn storage_order_compares_digits_as_numbers() {
    let sorted = [
        "",
        "9",
        "010",
        "11",
        "123456789012345678901",
        "shard-2.tar/99",
        "shard-2.tar/100",
        "shard-10.tar/1",
        "x",
    ];
    let (keys, mut numbers) = numbered(&sorted);
    numbers.reverse();
    assert!(keys.storage_order(&numbers).into_iter().eq(0..9));
}

#[test]
fn keys_numbered_apart_merge_into_one_numbering() {
    let parts: [&[&str]; 4] = [&[], &["a", "b"], &["c", "a"], &["c", "d", "b"]];
    let (keys, maps) = Keys::merge(parts.map(|part| numbered(part).0).into());
    assert_eq!(maps, [vec![], vec![0, 1], vec![2, 0], vec![2, 3, 1]]);
    assert_eq!((keys.len(), keys.get(3)), (4, Key::Text("d")));
}

#[test]
fn too_many_parts_are_left_out_of_the_header() {
    let parts = (0..100_000).map(|shard| (format!("shard-{shard:06}.tar"), 10));
    let run = Run::new(1).source(SourceInfo::new("web", 1_000_000).parts(parts));
    assert_eq!(run.sample_name(0, 417), "web:sample 417");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn both_formats_give_back_the_samples_however_they_are_cut(
        runs in prop::collection::vec((0..3u32, 0..3u64, 0..(1u64 << 63) - 50, 1..50u64), 0..12),
        piece in 1..200usize,
    ) {
        let ids = runs.into_iter().flat_map(|(source, epoch, first, count)| {
            (first..first + count).map(move |index| SampleId { source, epoch, index })
        });
        let ids: Vec<_> = ids.collect();
        let names: Vec<_> = ids.iter().map(|id| format!("{}/{}/{}", id.source, id.epoch, id.index)).collect();
        let (mut native, mut energon) = (Vec::new(), Vec::new());
        NativeEncoder::start(&run(), &mut native)?.step(9, &ids, &mut native)?;
        EnergonEncoder::start(&run(), &mut energon)?.step(9, &ids, &names, &mut energon)?;
        let wanted = [format!("{:?}", Event::Run(run())), format!("1 9: {}", names.join(" "))];
        prop_assert_eq!(&decode_in(&native, piece)?, &wanted);
        prop_assert_eq!(&decode_in(&energon, piece)?, &wanted);
    }

    #[test]
    fn any_text_is_a_key(names in prop::collection::vec("[ab\"\\\\é\n\\]]{0,20}|[ab]{0,9}", 0..400)) {
        let line = serde_json::json!({"step": 0, "keys": names}).to_string();
        prop_assert_eq!(decode(line), [format!("0 0: {}", names.join(" "))]);
        let (keys, numbers) = numbered(&names);
        prop_assert_eq!(keys.len(), names.iter().collect::<std::collections::BTreeSet<_>>().len());
        prop_assert!(numbers.iter().zip(&names).all(|(&number, name)| keys.get(number) == Key::Text(name)));
    }
}
