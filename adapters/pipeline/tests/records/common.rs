use std::fs;
use std::path::{Path, PathBuf};

use feedline::{Array, Column, Config, DType, Element, Example, Result, Spec, Value, World};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

pub(crate) fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/records").join(name)
}

/// Copies the files of the test data's folder `name` into the folder `to`.
pub(crate) fn copy_to(name: &str, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(data(name)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// A copy of a folder of the test data, to change.
pub(crate) fn copy(name: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy_to(name, folder.path());
    folder
}

pub(crate) fn edit_json(file: &Path, edit: impl FnOnce(&mut Json)) {
    let mut json = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    edit(&mut json);
    fs::write(file, json.to_string()).unwrap();
}

/// One source at `path` with the further `keys`, in batches of one row.
pub(crate) fn source(path: impl AsRef<Path>, mut keys: Json) -> Config {
    keys["path"] = json!(path.as_ref());
    serde_json::from_value::<Spec>(json!({"batch": 1, "source": [keys]})).unwrap().into()
}

/// Every sample, in the storage order.
pub(crate) fn read(config: &Config) -> Result<Vec<Example>> {
    let mut examples = Vec::new();
    for batch in config.open()?.threads(1).eval().start(World::single())? {
        let (batch, mut example) = (batch?, Example::new());
        for (name, column) in batch.iter().filter(|column| column.0 != "_mask") {
            match column {
                Column::Text(texts) => example.set(name, texts[0].as_str()),
                Column::Dense(row) => example
                    .set(name, Array::from_bytes(row.dtype(), &row.shape()[1..], row.bytes())?),
                other => panic!("{name} is {other:?}"),
            }
        }
        // A sample that was skipped leaves its row masked.
        examples.extend(batch.mask().all(|is_real| is_real).then_some(example));
    }
    Ok(examples)
}

pub(crate) fn rows(path: impl AsRef<Path>, keys: Json) -> Vec<Example> {
    read(&source(path, keys)).unwrap()
}

/// Each sample's `id`.
pub(crate) fn ids(path: impl AsRef<Path>, mut keys: Json) -> Vec<i64> {
    keys["fields"] = json!(["id"]);
    rows(path, keys)
        .iter()
        .map(|row| row.array("id").unwrap().values::<i64>().unwrap()[0])
        .collect()
}

/// The keys of the first two shuffled epochs of six samples.
pub(crate) fn order(path: impl AsRef<Path>) -> Vec<String> {
    let batches = source(path, json!({})).batch(12).seed(3).open().unwrap();
    let batch = batches.keys().start(World::single()).unwrap().next().unwrap().unwrap();
    batch.keys().map(String::from).collect()
}

#[track_caller]
pub(crate) fn assert_refused(path: impl AsRef<Path>, keys: Json, words: &[&str]) {
    let error = read(&source(path, keys)).expect_err("it is refused").to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
}

/// Cuts `file` at each length, and then makes it whole again. Each cut must be an error that names
/// it, apart from those at `boundaries`, the nth of which leaves n samples.
pub(crate) fn assert_cuts_are_found(config: &Config, file: &Path, boundaries: &[usize]) {
    let (bytes, whole) = (fs::read(file).unwrap(), read(config).unwrap());
    let name = file.file_name().unwrap().to_str().unwrap();
    for len in 1..bytes.len() {
        fs::write(file, &bytes[..len]).unwrap();
        match (read(config), boundaries.iter().position(|&boundary| boundary == len)) {
            (Ok(rows), Some(count)) => assert_eq!(rows, whole[..count]),
            (Err(error), None) => assert!(error.to_string().contains(name), "{len}: {error}"),
            (other, _) => panic!("{name} cut to {len} bytes gives {other:?}"),
        }
    }
    fs::write(file, bytes).unwrap();
}

/// Flips a bit of each byte of `file` in turn, which must be an error that names it.
pub(crate) fn assert_flips_are_found(config: &Config, file: &Path) {
    let (bytes, name) = (fs::read(file).unwrap(), file.file_name().unwrap().to_str().unwrap());
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        fs::write(file, damaged).unwrap();
        let error = read(&config.clone().skip_errors()).expect_err("the damage is found");
        assert!(error.to_string().contains(name), "{at}: {error}");
    }
    fs::write(file, bytes).unwrap();
}

#[track_caller]
pub(crate) fn assert_fields(example: &Example, wanted: &[(&str, Value)]) {
    for (name, value) in wanted {
        assert_eq!(example.get(name), Some(value), "{name}");
    }
    assert_eq!(example.iter().len(), wanted.len(), "{example:?}");
}

pub(crate) fn array<E: Element>(values: &[E], shape: &[usize]) -> Value {
    Array::new(values, shape).unwrap().into()
}

pub(crate) fn list<E: Element>(values: &[E]) -> Value {
    Array::list(values).into()
}

/// 1.5 in half precision.
pub(crate) fn half() -> Value {
    Array::from_bytes(DType::F16, &[], &0x3e00u16.to_ne_bytes()).unwrap().into()
}

/// The pixels of a row's image, which is 2 high and 3 wide.
pub(crate) fn pixels(row: u8) -> Vec<u8> {
    (0..18).map(|at| at * 10 + row).collect()
}

/// Takes the field `name` out, which must be the PNG file of `row`.
pub(crate) fn take_png(example: &mut Example, name: &str, row: u8) {
    let Some(Value::Array(file)) = example.remove(name) else { panic!("{name} is not bytes") };
    let mut reader = png::Decoder::new(std::io::Cursor::new(file.bytes())).read_info().unwrap();
    let mut decoded = vec![0; 18];
    reader.next_frame(&mut decoded).unwrap();
    assert_eq!(decoded, pixels(row), "{name}");
}
