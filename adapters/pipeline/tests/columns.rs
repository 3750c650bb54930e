//! Parquet and Arrow, on files from scripts/write_test_columns.py.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use feedline::{Arrays, Column, Config, DType, Result, SourceSpec, Spec, World};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

const TYPED: [&str; 3] = ["typed.parquet", "typed.feather", "typed.arrow"];

fn data(name: &str) -> PathBuf {
    Path::new("tests/data/columns").join(name)
}

fn config(paths: &[PathBuf], fields: &[&str], adjust: impl FnOnce(&mut SourceSpec)) -> Config {
    let (mut spec, mut source) = (Spec::default(), SourceSpec::new(paths.into()));
    source.fields = Some(fields.iter().map(|&it| it.into()).collect());
    adjust(&mut source);
    spec.sources.push(source);
    spec.into()
}

/// The batches of one pass.
fn pass(config: Config, batch: usize) -> Result<Vec<Arrays>> {
    let loader = config.batch(batch).open()?.eval().start(World::single())?;
    loader.map(|batch| batch.map(|batch| Arrays::clone(&batch))).collect()
}

/// A column as its type, its shape or offsets, and its values.
fn shown(batch: &Arrays, name: &str) -> String {
    let values = |array: &feedline::Array| match array.dtype() {
        DType::I64 => format!("{:?}", array.values::<i64>().unwrap()),
        DType::I32 => format!("{:?}", array.values::<i32>().unwrap()),
        DType::I16 => format!("{:?}", array.values::<i16>().unwrap()),
        DType::F32 => format!("{:?}", array.values::<f32>().unwrap()),
        DType::F64 => format!("{:?}", array.values::<f64>().unwrap()),
        _ => format!("{:?}", array.bytes()),
    };
    match batch.get(name).unwrap_or_else(|| panic!("there is no {name}")) {
        Column::Dense(array) => format!("{} {:?} {}", array.dtype(), array.shape(), values(array)),
        Column::Ragged(rows) => {
            let shapes: Vec<_> = (1..rows.offsets().len()).map(|row| rows.shape(row - 1)).collect();
            format!("{} {shapes:?} {}", rows.values().dtype(), values(rows.values()))
        }
        Column::Text(rows) => rows.join(" | "),
        _ => unreachable!(),
    }
}

#[test]
fn every_kind_of_column_has_its_type_shape_and_values() {
    let wanted = [
        ("Id", "u8 [3] [1, 2, 3]"),
        ("flag", "bool [3] [1, 0, 1]"),
        ("score", "f32 [3] [0.5, -1.5, 2.0]"),
        ("text", "a |  | é"),
        ("view", "longer than twelve bytes | b | c"),
        ("kind", "x | y | x"),
        ("tokens", "i32 [[2], [0], [1]] [1, 2, 3]"),
        ("grid", "i64 [[2, 2], [2, 1], [1, 3]] [1, 2, 3, 4, 5, 6, 7, 8, 9]"),
        ("pair", "f64 [3, 2] [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]"),
        ("tensor", "i16 [3, 2, 2] [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]"),
        ("meta/url", "u0 | u1 | u2"),
        ("meta/size/w", "i64 [3] [0, 1, 2]"),
        ("image", "u8 [[0], [1], [2]] [1, 2, 2]"),
        ("words", r#"["a","b"] | [] | [null]"#),
        ("chat", r#"[{"role":"user","text":"say \"é\"","score":0.5}] | [] | [null]"#),
        ("map", r#"{"k":1} | {} | {"j":null}"#),
        ("price", "1.50 | -0.25 | 3.00"),
        ("day", "i32 [3] [0, 1, 30]"),
    ];
    for file in TYPED {
        let all = wanted.map(|(name, _)| name.split('/').next().unwrap());
        let batch = pass(config(&[data(file)], &all, |_| ()), 3).unwrap().remove(0);
        assert_eq!(batch.iter().len(), wanted.len() + 1, "{file}");
        for (name, values) in wanted {
            assert_eq!(shown(&batch, name), values, "{file}: {name}");
            let alone = pass(config(&[data(file)], &[name], |_| ()), 3).unwrap().remove(0);
            assert_eq!(
                (shown(&alone, name), alone.iter().len()),
                (values.into(), 2),
                "{file}: {name}"
            );
        }
    }
}

#[test]
fn a_value_that_no_batch_can_hold_is_an_error_that_names_its_file_and_column() {
    for file in TYPED {
        for (name, cause) in [
            ("bad_null", "bad_null is null"),
            ("bad_struct", "bad_struct/a is null"),
            ("bad_hole", "bad_hole has a null"),
            ("bad_ragged", "bad_ragged has lists of unequal lengths"),
        ] {
            let error = pass(config(&[data(file)], &[name], |_| ()), 1).unwrap_err().to_string();
            assert!(error.contains(&format!("{file}/1")) && error.contains(cause), "{error}");
        }
        let required = config(&[data(file)], &["id"], |it| it.require = vec!["bad_null".into()]);
        assert_eq!(shown(&pass(required, 3).unwrap()[0], "Id"), "u8 [3] [1, 0, 3]");
    }
}

#[test]
fn files_must_agree_on_the_columns_that_are_wanted() {
    let pair =
        |other: &str| [data("differ/first.parquet"), data(&format!("differ/{other}.parquet"))];
    for other in ["narrow", "short"] {
        let error = pass(config(&pair(other), &["id", "text"], |_| ()), 1).unwrap_err().to_string();
        assert!(
            error.contains(&format!("{other}.parquet")) && error.contains("column id"),
            "{error}"
        );
        assert_eq!(pass(config(&pair(other), &["text"], |_| ()), 1).unwrap().len(), 2);
    }
    let error = pass(config(&pair("nulls"), &["txet"], |_| ()), 1).unwrap_err().to_string();
    assert!(error.contains("its columns are: id, text"), "{error}");
    let required = config(&pair("nulls"), &["text"], |it| it.require = vec!["text".into()]);
    assert_eq!(shown(&pass(required, 2).unwrap()[0], "_mask"), "bool [2] [1, 0]");
}

#[test]
fn a_saved_dataset_dict_has_its_splits() {
    let ids = |path: &str, split: Option<&str>| {
        let config = config(&[data(path)], &["id"], |it| it.split = split.map(String::from));
        let batches = pass(config, 1)?;
        Ok(batches
            .iter()
            .map(|it| it.array("id").unwrap().values::<i64>().unwrap()[0])
            .collect::<Vec<_>>())
    };
    assert_eq!(ids("saved", None).unwrap(), Vec::from_iter(0..10));
    assert_eq!(ids("saved", Some("held_out[-1:]+train[40%:60%]")).unwrap(), [13, 4, 5]);
    assert_eq!(ids("saved/held_out", None).unwrap(), [10, 11, 12, 13]);
    let error: feedline::Error = ids("saved", Some("test")).unwrap_err();
    assert!(error.to_string().contains("the splits are held_out, train"), "{error}");
}

#[test]
fn a_cut_file_is_an_error_and_an_index_shows_any_flipped_bit() {
    let folder = tempfile::tempdir().unwrap();
    for file in TYPED {
        let (path, whole) = (folder.path().join(file), fs::read(data(file)).unwrap());
        let read = || pass(config(std::slice::from_ref(&path), &["text", "tokens"], |_| ()), 3);
        for len in (0..whole.len()).step_by(97).chain(whole.len() - 12..whole.len()) {
            fs::write(&path, &whole[..len]).unwrap();
            assert!(read().unwrap_err().to_string().contains(file), "{file} of {len} bytes");
        }
        fs::write(&path, &whole).unwrap();
        let sound = read().unwrap();
        Config::new([&path]).unwrap().index(false).unwrap();
        assert_eq!(read().unwrap(), sound);
        for at in (0..whole.len()).step_by(61) {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            fs::write(&path, flipped).unwrap();
            match read() {
                Ok(batches) => assert_eq!(batches, sound, "{file} at {at}"),
                Err(error) => assert!(error.to_string().contains(file), "{error}"),
            }
        }
    }
}

#[test]
fn the_sizes_that_decide_the_order_never_change() {
    let bytes = |file| {
        let batches = Config::new([data(file)]).unwrap().batch(1).open().unwrap();
        batches.describe(World::single()).unwrap().sources[0].info.bytes()
    };
    assert_eq!(TYPED.map(bytes), [4957, 3008, 3043]);
}

#[test]
fn a_large_row_group_is_read_in_pieces_and_unwanted_columns_are_never_decoded() {
    const ROWS: i64 = 26_000;
    let text = |row: i64| format!("{row:.>1000}");
    let columns: [(&str, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("text", Arc::new(StringArray::from_iter_values((0..ROWS).map(text)))),
    ];
    let (rows, folder) =
        (RecordBatch::try_from_iter(columns).unwrap(), tempfile::tempdir().unwrap());
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_data_page_row_count_limit(500);
    let properties = properties.set_write_batch_size(100).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    let (path, mut bytes) = ([folder.path().join("large.parquet")], writer.into_inner().unwrap());
    fs::write(&path[0], &bytes).unwrap();

    let mut seen = Vec::new();
    for batch in config(&path, &["id", "text"], |_| ())
        .batch(500)
        .open()
        .unwrap()
        .epochs(1)
        .start(World::single())
        .unwrap()
    {
        let batch = batch.unwrap();
        let ids = batch.array("id").unwrap().values::<i64>().unwrap();
        assert_eq!(
            batch.get("text"),
            Some(&Column::Text(ids.iter().map(|&id| text(id)).collect()))
        );
        seen.extend_from_slice(ids);
    }
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..ROWS));

    // Within the first page of text.
    bytes[400_000..600_000].fill(0xff);
    fs::write(&path[0], &bytes).unwrap();
    assert!(
        pass(config(&path, &["text"], |_| ()), 500)
            .unwrap_err()
            .to_string()
            .contains("large.parquet")
    );
    assert_eq!(pass(config(&path, &["id"], |_| ()), 500).unwrap().len(), 52);
}

#[test]
fn a_page_that_is_shorter_than_its_levels_is_an_error_that_names_the_file() {
    let config = Config::new(["tests/data/short-page.parquet"]).unwrap();
    let error = pass(config, 1).unwrap_err().to_string();
    assert!(error.contains("short-page.parquet") && error.contains("it is damaged"), "{error}");
}

#[test]
fn a_dataset_always_decodes_and_refuses_a_map() {
    let config = || config(&[data(TYPED[0])], &["id"], |_| ());
    let example = config().without_decoding().dataset().unwrap().get(0, 0).unwrap();
    assert!(example.get("Id").is_some());
    let error = config().map(|example, _| Ok(example)).dataset().unwrap_err().to_string();
    assert!(error.contains("takes no map"), "{error}");
}
