//! The three logs as bytes.

use feedline_core::log::{
    Decoder, EnergonEncoder, Event, Header, Key, KeyList, Keys, NativeEncoder, Origin, PhaseInfo,
    Pieces, SourceInfo,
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
                    other => format!("{other:?}"),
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

fn run() -> Header {
    Header::new(8)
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

/// Version 1 of each format that feedline writes. These files are never made again.
const STORED: [&[u8]; 2] =
    [include_bytes!("data/log-v1.feedlog"), include_bytes!("data/log-v1.jsonl")];

/// A run with every field set, and steps with each kind of word.
fn stored_run() -> (Header, [(u64, Vec<SampleId>); 3]) {
    let web = SourceInfo::new("web", 300).weight(0.75).parts([("a.tar", 200), ("é.tar", 100)]);
    let run =
        Header::new(8).rank(1, 2).rows([2..4, 6..8]).first_step(128).seed(7).shuffle("window");
    let run = run.fingerprint(u64::MAX - 1).training(false).filtered(true);
    let ids = |ids: &[(u32, u64, u64)]| {
        ids.iter().map(|&(source, epoch, index)| SampleId { source, epoch, index }).collect()
    };
    let steps = [
        (128, ids(&[(0, 0, 5), (0, 0, 6), (0, 0, 7), (0, 1, 200)])),
        (129, ids(&[(1, 3, 1 << 40), (0, 1, 0)])),
        (130, ids(&[])),
    ];
    (run.source(web).source(SourceInfo::new("code", 1 << 41).weight(0.25)), steps)
}

#[test]
fn the_stored_logs_are_read_and_written_as_ever() {
    let (run, steps) = stored_run();
    let (mut native, mut energon) = (Vec::new(), Vec::new());
    let mut frames = NativeEncoder::start(&run, &mut native).unwrap();
    let mut lines = EnergonEncoder::start(&run, &mut energon).unwrap();
    for (step, ids) in steps {
        frames.step(step, &ids, &mut native).unwrap();
        lines.step(step, &ids, ids.iter().map(|id| id.index.to_string()), &mut energon).unwrap();
    }
    assert_eq!([native, energon], STORED);
    let run = format!("{:?}", Event::Header(run));
    for log in STORED {
        let steps =
            ["1 128: 0/0/5 0/0/6 0/0/7 0/1/200", "1 129: 1/3/1099511627776 0/1/0", "1 130: "];
        assert_eq!(decode(log), [&run, steps[0], steps[1], steps[2]]);
    }
}

#[test]
fn version_2_adds_pieces_and_phases() {
    let (mut native, mut energon) = (Vec::new(), Vec::new());
    let phase = |from_step, batch| PhaseInfo {
        from_step,
        batch,
        skip: from_step / 50,
        shares: vec![(1, 1.0)],
    };
    let run = stored_run().0.pieces(Pieces::Scattered).phases([phase(0, 4), phase(100, 8)]);
    NativeEncoder::start(&run, &mut native).unwrap();
    EnergonEncoder::start(&run, &mut energon).unwrap();
    assert_eq!(native, include_bytes!("data/log-v2.feedlog"));
    assert_eq!(energon, include_bytes!("data/log-v2.jsonl"));
    assert_eq!(
        (run.batch_at(99), run.batch_at(100), run.diverges_from(&stored_run().0)),
        (4, 8, Some(100))
    );
    for log in [native, energon] {
        assert_eq!(decode(log), [format!("{:?}", Event::Header(run.clone()))]);
    }
}

#[test]
fn a_newer_log_is_refused_by_its_version() {
    let cause =
        "the log has format version 3, and this feedline reads up to 2\n  use a newer feedline";
    assert_eq!(refusal(b"FEEDLOG\x03"), format!("log: {cause}"));
    let line = r#"{"t": "SavableLoader.__init__", "r": 0, "feedline_version": 3, "feedline": []}"#;
    assert_eq!(refusal(line), format!("log:1: {cause}"));
}

#[test]
fn any_flipped_bit_of_a_native_log_is_an_error() {
    for bit in 0..STORED[0].len() * 8 {
        let mut damaged = STORED[0].to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(refusal(damaged).starts_with(if bit < 64 { "log:" } else { "log, byte " }));
    }
}

#[test]
fn a_log_that_is_cut_anywhere_gives_its_whole_steps_and_a_warning() {
    for log in STORED {
        let (whole, mut unwarned) = (decode(log), 0);
        for cut in 0..log.len() {
            let mut events = decode(&log[..cut]);
            unwarned += usize::from(events.pop_if(|last| last.contains(" is torn")).is_none());
            assert!(whole.starts_with(&events), "{cut}: {events:?}");
        }
        // Only a cut between two frames or lines, or before a line's end, goes unnoticed.
        assert!(unwarned <= 2 * whole.len());
    }
}

#[test]
fn a_line_that_a_restart_appends_to_a_torn_one_is_kept() {
    let line = |step| format!(r#"{{"x": {{"y": 1}}, "step": {step}, "keys": ["{{\"]}}"]}}"#);
    for cut in 1..=line(9).len() {
        let warning = "log:1: the start of the line is torn, and it is dropped";
        assert_eq!(decode(format!("{}{}\n", &line(9)[..cut], line(5))), [warning, "0 5: {\"]}"]);
    }
}

#[test]
fn what_could_not_be_read_back_is_not_written() {
    let (mut out, ids) = (Vec::new(), [SampleId::default()]);
    let mut frames = NativeEncoder::start(&run(), &mut out).unwrap();
    let mut lines = EnergonEncoder::start(&run(), &mut out).unwrap();
    out.clear();
    for (outcome, cause) in [
        (frames.step(1 << 63, &ids, &mut out), "2^63"),
        (lines.step(1 << 63, &ids, ["a"], &mut out), "2^63"),
        (lines.step(0, &ids, [""; 0], &mut out), "1 samples and 0 keys"),
    ] {
        assert!(outcome.unwrap_err().to_string().contains(cause));
    }
    assert!(out.is_empty());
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
        r#"{"t": 1.5, "loss": NaN, "x": {"keys": [[], -Infinity, true]}, "rank": "2", "step": 5, "keys": [["é", 7], null]}"#,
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
    assert!(refusal(good.replace('\n', "\r").repeat(2)).contains("CR alone"));
    assert!(refusal(good.trim().repeat(3)).contains("expected the end of the line"));
    assert!(refusal(b"\xff\xfe{\0\n\0").contains("UTF-16"));
    assert_eq!(
        decode([good, &good[..9]].concat())[1],
        "log:2: the last line is torn, and it is dropped"
    );
}

#[test]
fn long_lines_and_deep_nesting_are_refused() {
    assert_eq!(refusal(vec![b'x'; (64 << 20) + 1]), "log:1: the line is over 64 MiB");
    let config = ["{\"dataset\": ".repeat(5000), "null".into(), "}".repeat(5000)].concat();
    let line = format!(r#"{{"t": "SavableLoader.__init__", "r": 0, "id": 0, "config": {config}}}"#);
    assert!(refusal(line).starts_with("log:1: a value is nested over 128 levels"));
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
    let (mut keys, maps) = Keys::merge(parts.map(|part| numbered(part).0).into());
    assert_eq!(maps, [vec![], vec![0, 1], vec![2, 0], vec![2, 3, 1]]);
    assert_eq!((keys.len(), keys.get(3)), (4, Key::Text("d")));
    let (mut more, mut numbers) = (KeyList::new(), Vec::new());
    ["e", "c"].iter().for_each(|key| more.push(key));
    keys.number(&more, &mut numbers).unwrap();
    assert_eq!(numbers, [4, 2]);
}

#[test]
fn too_many_parts_are_left_out_of_the_header() {
    let parts = (0..100_000).map(|shard| (format!("shard-{shard:06}.tar"), 10));
    let run = Header::new(1).source(SourceInfo::new("web", 1_000_000).parts(parts));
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
        let wanted = [format!("{:?}", Event::Header(run())), format!("1 9: {}", names.join(" "))];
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
