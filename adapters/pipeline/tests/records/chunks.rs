use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use feedline::formats::{Megatron, record_fuzzing};
use feedline::{
    Arrays, Batches, Chunks, Config, Fingerprint, Result, SampleRng, Shards, Shuffle, Source, Spec,
    World,
};
use serde_json::json;

use crate::common::*;

/// A row's tokens, segments and positions.
type Row = [Vec<i32>; 3];

/// The rows of `tokens`, each of which says whether it starts a segment, made one token at a time.
fn reference(tokens: &[(i32, bool)], chunk: usize, overlap: usize) -> Vec<Row> {
    let (mut rows, mut start) = (Vec::new(), 0);
    while start < tokens.len() {
        let (mut row, mut segment, mut position) = ([(); 3].map(|()| vec![0; chunk]), 0, 0);
        for (at, &(token, opens)) in tokens[start..].iter().take(chunk).enumerate() {
            if opens || at == 0 {
                (segment, position) = (segment + 1, 0);
            }
            (row[0][at], row[1][at], row[2][at]) = (token, segment, position);
            position += 1;
        }
        rows.push(row);
        start += if start + chunk < tokens.len() { chunk - overlap } else { chunk };
    }
    rows
}

fn after_eos(tokens: &[i32], eos: Option<i32>) -> Vec<(i32, bool)> {
    (0..tokens.len()).map(|at| (tokens[at], at > 0 && Some(tokens[at - 1]) == eos)).collect()
}

/// The rows of a run that are not padding, and their keys if it has those.
fn run(batches: Batches<Arrays>, world: World) -> Result<(Vec<Row>, Vec<String>)> {
    let (mut rows, mut keys) = (Vec::new(), Vec::new());
    for batch in batches.start(world)? {
        let batch = batch?;
        let arrays = ["tokens", "tokens_seg", "tokens_pos"].map(|name| batch.array(name).unwrap());
        let length = arrays[0].shape()[1];
        for (at, is_real) in batch.mask().enumerate() {
            let row =
                arrays.map(|it| it.values::<i32>().unwrap()[at * length..][..length].to_vec());
            assert!(is_real || row.concat().iter().all(|&cell| cell == 0));
            rows.extend(is_real.then_some(row));
        }
        keys.extend(batch.keys().map(String::from));
    }
    Ok((rows, keys))
}

fn evaluate(config: &Config) -> Result<Vec<Row>> {
    Ok(run(config.open()?.threads(2).eval(), World::single())?.0)
}

/// Compares the rows that are written straight into a batch, collated from samples, and decoded.
#[track_caller]
fn assert_rows(config: &Config, wanted: &[Row]) {
    let open = |config: Config| config.open().unwrap().threads(2).eval();
    let bare = || config.clone().without_decoding();
    for batches in [open(bare()), open(bare()).keys(), open(bare().checksums())] {
        assert!(run(batches, World::single()).unwrap().0 == wanted, "{config:?}");
    }
}

fn encode(tokens: &[i32], dtype: &str) -> Vec<u8> {
    let encode = |&token: &i32| match dtype {
        "float32" => (token as f32).to_le_bytes().to_vec(),
        "float64" => f64::from(token).to_le_bytes().to_vec(),
        _ => {
            let bits: usize = dtype.trim_start_matches(char::is_alphabetic).parse().unwrap();
            i64::from(token).to_le_bytes()[..bits / 8].to_vec()
        }
    };
    tokens.iter().flat_map(encode).collect()
}

const MEGATRON_DTYPES: [&str; 8] =
    ["uint8", "int8", "int16", "int32", "int64", "float64", "float32", "uint16"];

fn megatron_header(dtype: &str, sequences: u64, documents: u64) -> Vec<u8> {
    let code = MEGATRON_DTYPES.iter().position(|&it| it == dtype).unwrap() as u8 + 1;
    let words = [1, sequences, documents].map(u64::to_le_bytes);
    [&b"MMIDIDX\0\0"[..], &words[0], &[code], &words[1], &words[2]].concat()
}

/// Writes a pair with documents whose sequences have these lengths, and gives its tokens.
fn write_megatron(prefix: &Path, dtype: &str, documents: &[Vec<usize>]) -> Vec<(i32, bool)> {
    let (mut tokens, mut lengths, mut offsets, mut firsts) = (vec![], vec![], vec![], vec![0u64]);
    let size = encode(&[0], dtype).len();
    for document in documents {
        let start = tokens.len();
        for &length in document {
            lengths.push(length as u32);
            offsets.push((tokens.len() * size) as u64);
            let places = tokens.len()..tokens.len() + length;
            tokens.extend(places.map(|at| ((at % 113) as i32, at == start)));
        }
        firsts.push(lengths.len() as u64);
    }
    let mut index = megatron_header(dtype, lengths.len() as u64, firsts.len() as u64);
    index.extend(lengths.iter().flat_map(|it| it.to_le_bytes()));
    index.extend(offsets.iter().chain(&firsts).flat_map(|it| it.to_le_bytes()));
    fs::write(prefix.with_extension("idx"), index).unwrap();
    let values: Vec<i32> = tokens.iter().map(|token| token.0).collect();
    fs::write(prefix.with_extension("bin"), encode(&values, dtype)).unwrap();
    tokens
}

/// Writes `count` tokens of `uint16` from `first` on.
fn write_raw(path: &Path, first: i32, count: i32) -> Vec<i32> {
    let tokens: Vec<i32> = (first..first + count).collect();
    fs::write(path, encode(&tokens, "uint16")).unwrap();
    tokens
}

fn raw(path: impl AsRef<Path>) -> Config {
    source(path, json!({"format": "tokens", "dtype": "uint16"}))
}

fn random(seed: u64) -> impl FnMut(usize) -> usize {
    let mut rng = SampleRng::keyed(Fingerprint::new().word(seed));
    move |end| rng.below(end as u64) as usize
}

#[test]
fn raw_tokens_give_the_rows_of_a_plain_reference() {
    for seed in 0..96 {
        let (folder, mut below) = (tempfile::tempdir().unwrap(), random(seed));
        let dtype = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"];
        let (dtype, most) = (dtype[seed as usize % 8], [3, 12, 150][below(3)]);
        let chunk = 1 + below(most);
        let (overlap, eos) = (below(2) * below(chunk), (below(3) > 0).then(|| below(2) as i32));
        let (vocabulary, lowest) = (2 + below(90), if dtype.starts_with('u') { 0 } else { -1 });
        let mut wanted = Vec::new();
        for file in 0..1 + below(3) {
            let count = [1 + below(400), chunk, chunk + 1, overlap.max(1)][below(4)];
            let tokens: Vec<i32> = (0..count).map(|_| lowest + below(vocabulary) as i32).collect();
            fs::write(folder.path().join(format!("{file}.bin")), encode(&tokens, dtype)).unwrap();
            wanted.extend(reference(&after_eos(&tokens, eos), chunk, overlap));
        }
        let keys = json!({"format": "tokens", "dtype": dtype, "chunk": chunk, "overlap": overlap, "eos": eos});
        let config = source(&folder, keys).batch(1 + below(9));
        if below(2) == 0 {
            assert_eq!(config.index(false).unwrap()[0].samples, wanted.len() as u64);
        }
        assert_rows(&config, &wanted);
    }
}

#[test]
fn segments_follow_documents_of_several_or_empty_sequences() {
    for seed in 0..96 {
        let (folder, mut below) = (tempfile::tempdir().unwrap(), random(seed));
        let chunk = 1 + [below(5), below(40), below(600)][below(3)];
        let (overlap, eos) = (below(2) * below(chunk / 2 + 1), (below(5) == 0).then_some(7));
        let mut wanted = Vec::new();
        for file in 0..1 + below(2) {
            // Stretches that differ much in density mislead an interpolation.
            let mut documents = vec![vec![1]];
            for _ in 0..below(6) {
                let (count, sequences, most) =
                    [(300, 3, 1), (200, 2, 2), (100, 5, 6), (3, 200, 3), (4, 3, 900)][below(5)];
                for _ in 0..below(count) {
                    documents.push((0..below(sequences)).map(|_| below(most)).collect());
                }
            }
            documents.rotate_left(below(2));
            let prefix = folder.path().join(file.to_string());
            let mut tokens = write_megatron(&prefix, MEGATRON_DTYPES[below(8)], &documents);
            if eos.is_some() {
                tokens = after_eos(&tokens.iter().map(|it| it.0).collect::<Vec<_>>(), eos);
            }
            wanted.extend(reference(&tokens, chunk, overlap));
        }
        let config = source(&folder, json!({"chunk": chunk, "overlap": overlap, "eos": eos}));
        if below(2) == 0 {
            config.index(false).unwrap();
        }
        assert_rows(&config.batch(16 + below(50)), &wanted);
    }
}

#[test]
fn the_files_of_megatrons_and_numpys_writers_are_read() {
    // Sequence n has n tokens, and a document has two sequences.
    let sequence = |n: i32| (0..n).map(move |at| (60_000 + at, at == 0 && (n == 1 || n % 2 == 0)));
    let tokens: Vec<_> = (0..6).flat_map(sequence).collect();
    for name in ["uint16", "int32.idx", "multimodal.bin"] {
        let config = source(data("megatron").join(name), json!({})).chunk(4).overlap(1);
        assert_rows(&config, &reference(&tokens, 4, 1));
    }
    for name in ["int32.npy", "big-endian.npy"] {
        let config = source(data("tokens").join(name), json!({"format": "tokens"})).chunk(2);
        assert_rows(&config, &reference(&after_eos(&[1, 300, 60_000], None), 2, 0));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut llmc = [20240520u32, 1, 3].map(u32::to_le_bytes).concat();
    llmc.resize(1024, 0);
    fs::write(folder.path().join("a.bin"), [llmc, encode(&[5, 6, 7], "uint16")].concat()).unwrap();
    let config = source(&folder, json!({"format": "tokens"})).chunk(2);
    assert_rows(&config, &reference(&after_eos(&[5, 6, 7], None), 2, 0));
}

#[test]
fn each_sequence_is_a_document_if_the_writer_ended_none() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = write_megatron(&folder.path().join("a"), "uint16", &[vec![3], vec![0], vec![4]]);
    let mut index = fs::read(folder.path().join("a.idx")).unwrap();
    index.truncate(index.len() - 3 * 8);
    index[26] = 1;
    fs::write(folder.path().join("a.idx"), index).unwrap();
    assert_rows(&source(&folder, json!({"chunk": 5})), &reference(&tokens, 5, 0));
}

#[test]
fn every_shuffle_gives_each_chunk_once_on_any_ranks_and_across_a_resume() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = write_raw(&folder.path().join("a.bin"), 1, 1000);
    let wanted = reference(&after_eos(&tokens, None), 11, 1);
    for shuffle in [Shuffle::None, Shuffle::Window, Shuffle::Full] {
        let config = raw(&folder).chunk(11).overlap(1).batch(8).shuffle(shuffle).block(5);
        let open = || config.open().unwrap().epochs(1);
        let (rows, keys) = run(open().keys(), World::single()).unwrap();
        let number = |key: &String| key.strip_prefix("a.bin/").unwrap().parse::<usize>().unwrap();
        assert!(keys.iter().map(|key| &wanted[number(key)]).eq(&rows));
        assert_eq!(rows == wanted, shuffle == Shuffle::None);

        let ranks = (0..4).map(|rank| run(open(), World::new(rank, 4)).unwrap().0);
        let mut all: Vec<Row> = ranks.flatten().collect();
        all.sort();
        assert_eq!(all, wanted);

        let mut loader = open().start(World::single()).unwrap();
        loader.nth(4);
        assert_eq!(run(open().resume(loader.state()), World::single()).unwrap().0, rows[40..]);
        let place = open().locate(&keys[21], 1).unwrap()[0].place;
        assert_eq!((place.step, place.row), (2, 5));
    }
    assert_rows(&raw(&folder).chunk(11).overlap(1).split("train[-3:]"), &wanted[97..]);
}

#[test]
fn a_mix_may_differ_in_format_dtype_and_eos() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = write_raw(&folder.path().join("raw.bin"), 1, 50);
    let documents = write_megatron(&folder.path().join("m"), "int32", &vec![vec![2, 3]; 9]);
    let mix = |chunk: usize| {
        let sources = json!([
            {"name": "a", "path": folder.path().join("raw.bin"), "format": "tokens", "dtype": "uint16", "chunk": 8, "eos": 20},
            {"name": "b", "path": folder.path().join("m.idx"), "chunk": chunk, "overlap": 1},
        ]);
        Config::from(
            serde_json::from_value::<Spec>(json!({"batch": 4, "source": sources})).unwrap(),
        )
    };
    let wanted = [reference(&after_eos(&tokens, Some(20)), 8, 0), reference(&documents, 8, 1)];
    assert_rows(&mix(8), &wanted.concat());
    let (rows, keys) = run(mix(8).open().unwrap().steps(20).keys(), World::single()).unwrap();
    for (row, key) in rows.iter().zip(keys) {
        let number: usize = key.rsplit('/').next().unwrap().parse().unwrap();
        assert_eq!(*row, wanted[usize::from(key.starts_with("b:"))][number]);
    }
    assert!(mix(9).open().unwrap_err().to_string().contains("the same chunk"));
}

#[test]
fn ops_and_inspect_see_the_three_arrays() {
    let config = source(data("megatron/uint16.idx"), json!({"chunk": 4}));
    let kept = read(&config.clone().pp("keep('tokens_seg')")).unwrap();
    assert_fields(&kept[0], &[("tokens_seg", list(&[1, 2, 2, 2]))]);
    let inspection = config.inspect(2).unwrap();
    assert_eq!((inspection.samples().next().unwrap().value(), inspection.failures()), (4, 0));
    assert!(
        ["chunk", "tokens_pos", "i32 [4]"].iter().all(|it| inspection.to_string().contains(it))
    );
}

#[test]
fn a_pack_table_leaves_a_chunk_its_segments() {
    let path = data("megatron/uint16.idx");
    let spec = json!({"pack": {"tokens": 4}, "source": [{"path": path, "chunk": 4}]});
    let config = Config::from(serde_json::from_value::<Spec>(spec).unwrap());
    let shown = config.inspect(2).unwrap().to_string();
    assert!(shown.contains("tokens_seg") && shown.contains("tokens_pos"), "{shown}");
    let files = Shards::new([path]).format(Megatron::default()).chunks(Chunks::new(4));
    assert_eq!(files.open().unwrap().info().row_tokens(), Some(4));
}

#[test]
fn a_trillion_tokens_need_no_pass_and_no_index() {
    let (folder, count) = (tempfile::tempdir().unwrap(), 1_000_000_000_000u64);
    let file = File::create(folder.path().join("a.bin")).unwrap();
    file.write_all_at(&encode(&[7, 8, 9], "uint16"), 2 * (count - 3)).unwrap();
    for chunk in [4, 2000] {
        let config = raw(&folder).chunk(chunk);
        let far = config.clone().batch(8).open().unwrap().from_step(count).steps(count + 1);
        assert_eq!(run(far, World::single()).unwrap().0.len(), 8);
        let last = config.split("train[-1:]").open().unwrap().eval().keys();
        let (rows, keys) = run(last, World::single()).unwrap();
        assert!(rows[0][0].ends_with(&[0, 7, 8, 9]));
        assert_eq!(keys, [format!("a.bin/{}", count / chunk - 1)]);
    }
    assert!(raw(&folder).chunk(4).index(false).unwrap_err().to_string().contains("over 2^30"));
    assert!(raw(&folder).open().unwrap_err().to_string().contains("give `chunk`"));
}

#[test]
fn a_chunk_spans_a_billion_empty_documents_without_a_pass() {
    // Only the last two sequences have tokens, so the index is mostly holes in its file.
    let (folder, count) = (tempfile::tempdir().unwrap(), 1_000_000_000u64);
    let index = File::create(folder.path().join("a.idx")).unwrap();
    index.write_all_at(&megatron_header("uint16", count, count + 1), 0).unwrap();
    index.write_all_at(&[1u32, 2].map(u32::to_le_bytes).concat(), 34 + 4 * (count - 2)).unwrap();
    index.write_all_at(&2u64.to_le_bytes(), 34 + 12 * count - 8).unwrap();
    let last_documents = [count - 1, count].map(u64::to_le_bytes).concat();
    index.write_all_at(&last_documents, 34 + 20 * count - 8).unwrap();
    write_raw(&folder.path().join("a.bin"), 7, 3);
    let wanted = reference(&[(7, true), (8, true), (9, false)], 4, 0);
    assert_eq!(evaluate(&source(&folder, json!({"chunk": 4}))).unwrap(), wanted);
}

#[test]
fn an_index_of_other_chunks_or_of_none_is_not_used() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = write_megatron(&folder.path().join("a"), "uint16", &vec![vec![2, 3]; 8]);
    let values: Vec<i32> = tokens.iter().map(|it| it.0).collect();
    let bytes: Vec<i32> = values.iter().flat_map(|&token| [token, 0]).collect();
    let (pair, bin) = (|| source(&folder, json!({})), || raw(folder.path().join("a.bin")));
    let cases = [
        (pair().chunk(8), reference(&tokens, 8, 0)),
        // These two have as many chunks as the first.
        (pair().chunk(9), reference(&tokens, 9, 0)),
        (pair().chunk(9).overlap(1), reference(&tokens, 9, 1)),
        (pair().chunk(8).eos(3), reference(&after_eos(&values, Some(3)), 8, 0)),
        (bin().chunk(8), reference(&after_eos(&values, None), 8, 0)),
        (bin().chunk(8).dtype("uint8"), reference(&after_eos(&bytes, None), 8, 0)),
    ];
    for indexed in cases.iter().map(|case| case.0.clone()).chain([pair(), bin()]) {
        indexed.index(true).unwrap();
        cases.iter().for_each(|(config, wanted)| assert_eq!(evaluate(config).unwrap(), *wanted));
        assert_eq!((read(&pair()).unwrap().len(), read(&bin()).unwrap().len()), (16, 1));
    }
}

#[test]
fn a_checkpoint_fits_only_the_same_chunks_with_an_index_or_without() {
    let folder = tempfile::tempdir().unwrap();
    write_raw(&folder.path().join("a.bin"), 1, 40);
    let config = || raw(&folder).chunk(9).overlap(1).eos(3);
    let state = config().open().unwrap().start(World::single()).unwrap().state();
    let fits = |it: Config| it.open().unwrap().resume(state.clone()).start(World::single()).is_ok();
    assert!(!fits(config().chunk(10)) && !fits(config().overlap(0)) && !fits(config().eos(4)));
    assert!(!fits(config().dtype("int16")) && !fits(raw(&folder).chunk(9).overlap(1)));
    config().index(false).unwrap();
    assert!(fits(config()));
    write_raw(&folder.path().join("a.bin"), 2, 40);
    fs::remove_file(folder.path().join("a.bin.fidx")).unwrap();
    assert!(!fits(config()));
}

#[test]
fn a_value_that_is_no_i32_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let bin = folder.path().join("a.bin");
    for (dtype, bad) in [
        ("uint32", (1u32 << 31).to_le_bytes().to_vec()),
        ("uint64", (1u64 << 32).to_le_bytes().to_vec()),
        ("int64", (i64::from(i32::MIN) - 1).to_le_bytes().to_vec()),
        ("float32", 1.5f32.to_le_bytes().to_vec()),
        ("float32", 2_147_483_648f32.to_le_bytes().to_vec()),
        ("float64", f64::NAN.to_le_bytes().to_vec()),
    ] {
        let keys = match dtype.starts_with("float") {
            true => {
                write_megatron(&bin, dtype, &[vec![6]]);
                json!({"chunk": 4})
            }
            false => json!({"chunk": 4, "format": "tokens", "dtype": dtype}),
        };
        fs::write(&bin, [encode(&[1, 2, 3, 4, 5], dtype), bad].concat()).unwrap();
        assert_refused(&bin, keys, &["a.bin", "token 5 is"]);
    }
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let folder = copy("megatron");
    let [index, bin] = ["uint16.idx", "uint16.bin"].map(|name| folder.path().join(name));
    let config = source(&index, json!({"chunk": 4}));
    assert_cuts_are_found(&config, &index, &[]);
    assert_cuts_are_found(&config, &bin, &[]);

    let (sound, wanted) = (fs::read(&index).unwrap(), evaluate(&config).unwrap());
    let mut unfinished = sound.clone();
    unfinished[34 + 6 * 12..].fill(0);
    fs::write(&index, unfinished).unwrap();
    assert_refused(&index, json!({"chunk": 4}), &["uint16.idx", "document", "damaged"]);

    // Only a checksum shows that a document starts at another sequence.
    for (has_checksums, places) in [(false, 34..34 + 6 * 12), (true, 0..sound.len())] {
        if has_checksums {
            config.index(false).unwrap();
        }
        for (at, bit) in places.flat_map(|at| [(at, 1), (at, 2), (at, 128)]) {
            let mut damaged = sound.clone();
            damaged[at] ^= bit;
            fs::write(&index, damaged).unwrap();
            match evaluate(&config) {
                Ok(rows) => assert_eq!(rows, wanted, "{at}"),
                Err(error) => assert!(error.to_string().contains("uint16."), "{at}: {error}"),
            }
        }
        fs::write(&index, &sound).unwrap();
    }
    assert_flips_are_found(&config, &bin);

    // This token lies in no probe of the file.
    let path = folder.path().join("long.tokens");
    write_raw(&path, 1, 30_000);
    let config = raw(&path).chunk(100).batch(50);
    config.index(false).unwrap();
    File::options().write(true).open(&path).unwrap().write_all_at(&[0], 10_000).unwrap();
    assert!(evaluate(&config).unwrap_err().to_string().contains("does not match its index"));
}

#[test]
fn the_fuzz_targets_hold_on_damaged_files() {
    let (folder, mut below) = (tempfile::tempdir().unwrap(), random(0));
    let file = |name: &str| fs::read(data(name)).unwrap();
    let pair =
        [vec![file("megatron/uint16.bin").len() as u8], file("megatron/uint16.idx")].concat();
    let npy = file("tokens/int32.npy");
    let mut damaged = |sound: &[u8]| {
        let mut bytes = sound.to_vec();
        (0..below(3)).for_each(|_| bytes[below(sound.len())] = below(32) as u8);
        bytes
    };
    for _ in 0..500 {
        record_fuzzing::megatron(&damaged(&pair), folder.path());
    }
    for _ in 0..200 {
        record_fuzzing::tokens(&damaged(&npy), folder.path());
    }
}

#[test]
fn a_file_that_is_cut_during_the_run_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.bin");
    write_raw(&path, 1, 60_000);
    let batches = raw(&path).chunk(100).batch(8).open().unwrap().steps(1000);
    let mut loader = batches.start(World::single()).unwrap();
    loader.next().unwrap().unwrap();
    File::options().write(true).open(&path).unwrap().set_len(1000).unwrap();
    assert!(loader.find_map(Result::err).unwrap().to_string().contains("a.bin"));
}

#[test]
fn bad_settings_are_refused_with_their_line() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("p.toml");
    for (sound, bad) in [
        ("", "chunk = 0"),
        ("", "chunk = 16777217"),
        ("", "chunk = -1"),
        ("chunk = 8", "overlap = 8"),
        ("chunk = 8", "eos = 2147483648"),
        ("", "overlap = 0"),
        ("", "eos = 1"),
    ] {
        fs::write(&file, format!("[[source]]\npath = 'a.idx'\n{sound}\n{bad}\n")).unwrap();
        let error = Config::new([&file]).unwrap_err().to_string();
        assert!(error.contains("p.toml:4") && error.contains(bad), "{error}");
    }
    let eos = json!({"chunk": 8, "eos": 100_257});
    assert_refused(data("megatron/uint16.idx"), eos, &["uint16.bin", "eos is 100257"]);
    for name in ["mds/plain", "tokens/int32.npy"] {
        assert_refused(data(name), json!({"chunk": 8}), &[name, "chunk is only for", "`format`"]);
    }
}
