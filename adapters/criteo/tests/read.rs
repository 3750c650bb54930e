//! The three forms as a source.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::*;
use feedline_core::{Fingerprint, Remainder, Result, SampleRng, Shuffle};
use feedline_criteo::{Criteo, Split};
use feedline_loader::{Arrays, Batches, DType, Mix, Pipeline, Request, Source, World};

/// A row of a batch: its label, dense features and categories.
type Got = (f32, Vec<f32>, Vec<i64>);

fn rows_in(batch: &Arrays) -> Vec<Got> {
    let floats = |name| batch.array(name).unwrap().values::<f32>().unwrap();
    let integers = |name| match batch.array(name).unwrap() {
        wide if wide.dtype() == DType::I64 => wide.values::<i64>().unwrap().to_vec(),
        narrow => narrow.values::<i32>().unwrap().iter().map(|&value| value.into()).collect(),
    };
    let (size, sparse) = (floats("labels").len(), integers("sparse"));
    let shapes =
        ["dense", "sparse", "offsets", "labels"].map(|it| batch.array(it).unwrap().shape());
    assert_eq!(shapes, [[size, 13], [26, size], [26, size], [size, 1]]);
    assert_eq!(integers("offsets"), (0..size as i64).collect::<Vec<_>>().repeat(26));
    let row = |at: usize| {
        let categories = sparse.chunks(size).map(|column| column[at]).collect();
        (floats("labels")[at], floats("dense")[at * 13..][..13].to_vec(), categories)
    };
    (0..size).map(row).collect()
}

fn all(batches: Batches<Arrays>, world: World) -> Result<Vec<Vec<Got>>> {
    batches.start(world)?.map(|batch| Ok(rows_in(&*batch?))).collect()
}

fn in_order(source: Criteo, batch: usize) -> Result<Vec<Got>> {
    let batches = Pipeline::new(source).shuffle(Shuffle::None).batch_arrays(batch).epochs(1);
    Ok(all(batches.remainder(Remainder::Short), World::single())?.concat())
}

fn numbers(rows: &[Got]) -> Vec<i64> {
    rows.iter().map(|row| row.2[0]).collect()
}

/// Days of numbered rows in each form: `.bin`, `.npz`, and `.npy` with either type of category.
fn forms(folder: &Path, ends: &[i32]) -> [Vec<PathBuf>; 3] {
    let mut forms = [vec![], vec![], vec![]];
    for (day, ends) in [&[0], ends].concat().windows(2).enumerate() {
        let (rows, path) =
            (numbered(ends[0]..ends[1]), |end| folder.join(format!("day_{day}{end}")));
        fs::write(path(".bin"), bytemuck::cast_slice(&rows)).unwrap();
        write_npz(&path(".npz"), &columns(&rows, "<f8"), true);
        fs::write(path("_dense.npy"), npy(&rows, 1..14, "<f4")).unwrap();
        fs::write(path("_sparse.npy"), npy(&rows, 14..40, ["<i4", "<i8"][day % 2])).unwrap();
        fs::write(path("_labels.npy"), npy(&rows, 0..1, "<i4")).unwrap();
        for (form, end) in forms.iter_mut().zip([".bin", ".npz", "_sparse.npy"]) {
            form.push(path(end));
        }
    }
    forms
}

#[test]
fn batches_are_dlrms() {
    let stored = splits(&data("")).concat();
    let logarithms: Vec<u8> = fs::read(data("dense.f32")).unwrap();
    let binary = ["train", "test", "val"].map(|split| data(&format!("{split}_data.bin")));
    for (paths, range, batch) in [(dlrm_days(), 0, 5), (dlrm_days(), 7, 32), (binary.into(), 7, 17)]
    {
        let rows =
            in_order(Criteo::builder(paths).max_ind_range(range).open().unwrap(), batch).unwrap();
        assert_eq!(rows.len(), 72);
        for ((got, stored), logarithms) in rows.iter().zip(&stored).zip(logarithms.chunks(52)) {
            let reduced =
                stored[14..].iter().map(|&it| i64::from(if range > 0 { it % 7 } else { it }));
            assert_eq!((got.0, &got.2), (stored[0] as f32, &reduced.collect()));
            let logarithms: [u32; 13] = bytemuck::pod_read_unaligned(logarithms);
            assert!(
                got.1.iter().zip(logarithms).all(|(got, bits)| got.to_bits().abs_diff(bits) <= 1)
            );
        }
    }
}

#[test]
fn splits_halve_each_day_and_batches_cross_days() {
    let folder = tempfile::tempdir().unwrap();
    let test = (0..1101).chain(2201..2202).chain(2202..2204).collect::<Vec<_>>();
    let val = (1101..2201).chain(2204..2206).collect::<Vec<_>>();
    for paths in forms(folder.path(), &[2201, 2202, 2202, 2206]) {
        let train = (0..2206).collect();
        let is_torchrec = paths[0].extension().unwrap() == "npy";
        let (test, val) = if is_torchrec { (&val, &test) } else { (&test, &val) };
        for (split, wanted) in [(Split::Train, &train), (Split::Test, test), (Split::Val, val)] {
            let source = Criteo::builder(&paths).split(split).open().unwrap();
            assert_eq!(source.rows(), wanted.len() as u64);
            assert_eq!(&numbers(&in_order(source, 700).unwrap()), wanted, "{split} of {paths:?}");
        }
    }
}

#[test]
fn the_announced_number_of_batches_is_delivered() {
    let cases = [(Remainder::Drop, 8, 9), (Remainder::Drop, 7, 10), (Remainder::Short, 7, 11)];
    for (remainder, size, wanted) in cases {
        let batches = Pipeline::new(Criteo::open(dlrm_days()).unwrap()).batch_arrays(size);
        let batches = batches.epochs(1).remainder(remainder);
        assert_eq!(batches.describe(World::single()).unwrap().end, Some(wanted as u64));
        assert_eq!(all(batches, World::single()).unwrap().len(), wanted);
    }
}

#[test]
fn torchrecs_logarithms_pass_through_and_each_day_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    forms(folder.path(), &[3, 5]);
    let names = names_in(folder.path()).into_iter().filter(|name| name.ends_with(".npy"));
    let paths: Vec<_> = names.map(|name| folder.path().join(name)).collect();
    let rows = in_order(Criteo::open(paths).unwrap(), 4).unwrap();
    let plain = |row: &Words| {
        let dense = row[1..14].iter().map(|&value| value as f32).collect();
        (row[0] as f32, dense, row[14..].iter().map(|&value| value.into()).collect())
    };
    assert_eq!(rows, numbered(0..5).iter().map(plain).collect::<Vec<Got>>());
}

#[test]
fn the_fused_pass_equals_reading_and_collating_padding_included() {
    let folder = tempfile::tempdir().unwrap();
    let [binary, _, torchrec] = forms(folder.path(), &[700, 1300]);
    for (paths, narrow) in [(&binary[..1], false), (&binary[..], true), (&torchrec[..], false)] {
        let pipeline = || {
            let builder = Criteo::builder(paths).max_ind_range(1000);
            Pipeline::new(if narrow { builder.i32_categories() } else { builder }.open().unwrap())
        };
        let arrays = |pipeline: Pipeline<_>| {
            let loader = pipeline.batch_arrays(600).epochs(2).prefetch(1).start(World::single());
            loader.unwrap().map(|batch| batch.unwrap().clone()).collect::<Vec<Arrays>>()
        };
        let fused = arrays(pipeline());
        assert!(fused == arrays(pipeline().map(|row, _| row)));
        let last = fused.last().unwrap();
        assert_eq!(last.array("sparse").unwrap().dtype() == DType::I32, narrow);
        assert_eq!(rows_in(last)[599], (0.0, vec![0.0; 13], vec![0; 26]));
    }
}

#[test]
fn arrays_reused_at_another_size_or_type_are_right() {
    let builder = Criteo::builder([data("train_data.bin")]);
    let sources = [builder.open().unwrap(), builder.i32_categories().open().unwrap()];
    let (mut reused, mut rng) = (Arrays::default(), SampleRng::keyed(Fingerprint::new()));
    for _ in 0..300 {
        let (source, rows) = (&sources[rng.below(2) as usize], 1 + rng.below(12) as usize);
        reused.clear();
        source.fill(&mut Request::new(&[5]), rows, &mut reused).unwrap();
        assert_eq!(rows_in(&reused).len(), rows);
    }
}

#[test]
fn stages_see_transformed_rows_and_may_change_them() {
    let source = Criteo::builder([data("train_data.bin")]).max_ind_range(3).open().unwrap();
    let clicks = Pipeline::new(source).filter(|row| row.label() == 1.0).map(|mut row, _| {
        assert!(
            row.categories().iter().all(|&it| it < 3) && row.dense().iter().all(|&it| it < 22.0)
        );
        (row.categories_mut()[25], row.dense_mut()[12]) = (-9, -0.5);
        row
    });
    let rows = all(clicks.batch_arrays(4).steps(3), World::single()).unwrap().concat();
    assert!(
        rows.len() == 12 && rows.iter().all(|row| (row.0, row.1[12], row.2[25]) == (1.0, -0.5, -9))
    );
}

#[test]
fn every_form_gives_one_order_on_any_ranks_and_from_any_step() {
    let folder = tempfile::tempdir().unwrap();
    for (form, paths) in forms(folder.path(), &[1100, 1440]).iter().enumerate() {
        for shuffle in [Shuffle::None, Shuffle::Window, Shuffle::Full] {
            let pipeline = Pipeline::new(Criteo::open(paths).unwrap()).shuffle(shuffle).seed(3);
            let batches = pipeline.batch_arrays(240).lanes(4).steps(8);
            let run = |batches: &Batches<Arrays>, world| {
                let steps = all(batches.clone(), world)?;
                Ok(steps.iter().map(|rows| numbers(rows)).collect::<Vec<_>>())
            };
            if form == 1 && shuffle == Shuffle::Full {
                assert_refused(run(&batches, World::single()), &["compressed"]);
                continue;
            }
            let whole = run(&batches, World::single()).unwrap();
            let mut epoch = whole[..6].concat();
            assert_eq!(epoch.is_sorted(), shuffle == Shuffle::None);
            epoch.sort_unstable();
            assert_eq!(epoch, (0..1440).collect::<Vec<_>>());
            let second_rank = run(&batches.from_step(5), World::new(1, 2)).unwrap();
            assert!(second_rank.iter().eq(whole[5..].iter().map(|step| &step[120..])));
        }
    }
}

#[test]
fn keys_name_the_file_and_its_row_and_can_be_found() {
    let source = Criteo::builder(dlrm_days()).split(Split::Val).open().unwrap();
    let (mut rows, mut key) = (Vec::new(), String::new());
    source.read(&mut Request::new(&[11]), &mut rows).unwrap();
    source.key(11, &rows[0], &mut key);
    assert_eq!((&*key, source.find(&key).unwrap()), ("day_1_reordered.npz/8", vec![11]));
    for absent in ["day_1_reordered.npz/7", "day_1_reordered.npz/16", "day_1/8", ""] {
        assert!(source.find(absent).unwrap().is_empty());
    }
    assert_refused(source.read(&mut Request::new(&[34]), &mut rows), &["no sample 34"]);
}

#[test]
fn a_checkpoint_survives_a_move_but_not_other_data_or_another_modulus() {
    let [here, moved, other] = [[5, 9], [5, 9], [4, 9]].map(|ends| {
        let folder = tempfile::tempdir().unwrap();
        (forms(folder.path(), &ends), folder)
    });
    for form in 0..3 {
        let batches = |paths: &[Vec<PathBuf>], range| {
            let source = Criteo::builder(&paths[form]).max_ind_range(range).open().unwrap();
            Pipeline::new(source).batch_arrays(2)
        };
        let state = batches(&here.0, 0).start(World::single()).unwrap().state();
        let resume =
            |paths, range| batches(paths, range).resume(state.clone()).start(World::single());
        assert!(resume(&moved.0, 0).is_ok());
        assert_refused(resume(&other.0, 0).map(drop), &["data"]);
        assert_refused(resume(&here.0, 5).map(drop), &["data"]);
    }
}

#[test]
fn a_file_that_is_a_split_is_not_split_again() {
    let val = |split| Criteo::builder([data("val_data.bin")]).split(split).open();
    assert_eq!(val(Split::Val).unwrap().rows(), 6);
    assert_refused(val(Split::Train), &["val_data.bin: holds the val split, not train"]);
    assert_refused("valid".parse::<Split>(), &["no split \"valid\""]);
}

#[test]
fn bad_files_are_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let mut rows = numbered(0..40);
    let refused = |name: &str, bytes: &[u8], cause: &str| {
        forms(folder.path(), &[40]);
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        assert_refused(Criteo::open([path]).and_then(|source| in_order(source, 8)), &[cause]);
    };
    refused("a.bin", &[0; 333], "a.bin: is not whole rows");
    refused("a.bin", &[], "a.bin: has no rows");
    refused("a.bin", &npy(&rows, 0..40, "<i8")[128..], "not 0 or 1");
    refused("a.npy", &[], "a.npy: is not named as torchrec");
    refused("a_dense.npy", &npy(&rows, 1..14, "<f4"), "a_sparse.npy: No such file");
    refused("day_0_dense.npy", &npy(&rows, 1..14, "<i4"), "day_0_dense.npy: is not float32");
    refused("day_0_labels.npy", &npy(&rows[1..], 0..1, "<i4"), "labels.npy has 39 rows");
    refused("day_0_sparse.npy", &npy(&rows, 14..40, "<i4")[..999], "sparse.npy: has 999 bytes");
    refused("day_0_sparse.npy", b"<html>Not found", "sparse.npy: is not a NumPy array");
    let mut large = npy(&rows, 14..40, "<i8");
    large[128 + 8 * 27 + 4] = 1;
    refused("day_0_sparse.npy", &large, "sparse.npy: row 1, column 1 is 4294967304");
    rows[21][5] = -1;
    refused("a.bin", bytemuck::cast_slice(&rows), "a.bin: row 21 has a negative count");
    assert_refused(
        Criteo::open([data("val_data.bin"), dlrm_days().remove(0)]),
        &["different forms"],
    );
    assert_refused(Criteo::open([data("day_0")]), &["day_0", "criteo prepare"]);
}

#[test]
fn a_file_that_shrinks_during_a_run_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for paths in forms(folder.path(), &[3000]) {
        let source = Criteo::open(&paths).unwrap();
        fs::File::options().write(true).open(&paths[0]).unwrap().set_len(5000).unwrap();
        assert_refused(in_order(source, 1000), &[paths[0].to_str().unwrap()]);
    }
}

#[test]
fn a_file_that_is_written_to_during_a_run_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for paths in forms(folder.path(), &[3000]) {
        let source = Criteo::open(&paths).unwrap();
        let file = fs::File::options().write(true).open(&paths[0]).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_refused(in_order(source, 1000), &[paths[0].to_str().unwrap(), "during the run"]);
    }
}

#[test]
fn a_day_that_is_replaced_during_a_run_gives_none_of_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    let day = folder.path().join("day.npz");
    write_npz(&day, &columns(&numbered(0..4000), "<i4"), false);
    let source = Criteo::builder([&day]).split(Split::Test).open().unwrap();
    write_npz(&day, &columns(&numbered(7..4007), "<i4"), false);
    assert_refused(in_order(source, 1000), &["day.npz", "rewritten during the run"]);
}

#[test]
fn a_mix_cannot_hold_both_types_of_category() {
    let builder = Criteo::builder([data("train_data.bin")]);
    let mix = Mix::new().source("wide", 1.0, || builder.open().map(Pipeline::new)).source(
        "narrow",
        1.0,
        || builder.clone().i32_categories().open().map(Pipeline::new),
    );
    let batches = mix.open().unwrap().batch_arrays(4).lanes(1).steps(1);
    assert_refused(all(batches, World::single()), &["i32_categories"]);
}

#[test]
fn torchrecs_val_is_the_first_half_rounded_up() {
    let folder = tempfile::tempdir().unwrap();
    let [_, _, day] = forms(folder.path(), &[5]);
    let open = |split| Criteo::builder(&day).split(split).open().unwrap();
    assert!(open(Split::Train).info().misread().is_none());
    for (split, wanted, released) in [(Split::Val, &[0, 1, 2][..], 2), (Split::Test, &[3, 4], 3)] {
        assert_eq!(numbers(&in_order(open(split), 2).unwrap()), wanted);
        let info = open(split).info();
        let (then, fault) = info.misread().unwrap();
        assert_eq!((then.samples(), then.bytes()), (released, 160 * released));
        assert!(fault.contains("swapped"));
    }
}

#[test]
fn a_glob_of_days_is_read_in_the_order_of_their_numbers() {
    let folder = tempfile::tempdir().unwrap();
    let lists = forms(folder.path(), &(1..=12).collect::<Vec<_>>());
    for (list, end) in lists.iter().zip(["bin", "npz", "npy"]) {
        let source = Criteo::open([folder.path().join(format!("day_*.{end}"))]).unwrap();
        let info = source.info();
        assert_eq!(numbers(&in_order(source, 5).unwrap()), (0..12).collect::<Vec<_>>());
        let then = info.misread().unwrap().0;
        assert!(then.parts().is_sorted() && then.samples() == 12);
        assert!(Criteo::open(list).unwrap().info().misread().is_none());
    }
}

#[test]
fn damage_in_the_first_half_of_a_day_is_found_by_the_test_split() {
    let folder = tempfile::tempdir().unwrap();
    let day = folder.path().join("day.npz");
    write_npz(&day, &columns(&numbered(0..9000), "<i4"), false);
    let mut bytes = fs::read(&day).unwrap();
    // A count of one of the first rows, just after the labels.
    bytes[4 * 9000 + 2000] ^= 1;
    fs::write(&day, bytes).unwrap();
    let source = Criteo::builder([&day]).split(Split::Test).open().unwrap();
    assert_refused(in_order(source, 1000), &["day.npz", "checksum"]);
}
