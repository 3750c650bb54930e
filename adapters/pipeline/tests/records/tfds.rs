use std::fs;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::common::*;

const SET: &str = "tfds/rows/1.2.0";
/// All but `ragged`, which is no array, and `maybe`, which may be null.
const FIELDS: &str = "id small huge flag half double Text name label image sound grid raw zipped \
    stack objects/box objects/name square words frames/0 frames/1 pair/de pair/en many/language \
    many/translation steps/reward";

fn assert_values(folder: &Path) {
    let fields: Vec<&str> = FIELDS.split_whitespace().collect();
    let rows = rows(folder, json!({"split": "train", "fields": fields}));
    assert_eq!(rows.len(), 6);
    for (mut example, row) in rows.into_iter().zip(0u8..) {
        let (id, count) = (i64::from(row), usize::from(row));
        take_png(&mut example, "image", row);
        take_png(&mut example, "frames/0", row);
        take_png(&mut example, "frames/1", row + 1);
        let wanted = [
            ("id", id.into()),
            ("small", (-(row as i8)).into()),
            ("huge", ((1 << 63) + u64::from(row)).into()),
            ("flag", (row % 2 == 0).into()),
            ("half", half()),
            ("double", (f64::from(row) / 4.0).into()),
            ("Text", format!("é {row}").into()),
            ("name", format!("n{row}").into()),
            ("label", (id % 3).into()),
            ("sound", list(&[id, -5])),
            ("grid", array(&(0..2 * i32::from(row)).collect::<Vec<_>>(), &[count, 2])),
            ("raw", list(&[f64::from(row), 0.1])),
            ("zipped", array(&vec![300u16; 2 * count + 2], &[count + 1, 2])),
            ("stack", array(&[row; 6], &[2, 1, 3])),
            ("objects/box", array(&[0f32, 0.25, 0.5, 1.0].repeat(count), &[count, 4])),
            ("objects/name", json!(vec!["cat"; count]).to_string().into()),
            ("square", array(&[i16::from(row), 1, 2, 3, 4, 5], &[2, 3])),
            ("words", format!(r#"[["a"],[],["b","w{row}"]]"#).into()),
            ("pair/de", "ja".into()),
            ("pair/en", "yes".into()),
            ("many/language", r#"["de","de","en"]"#.into()),
            ("many/translation", r#"["doch","ja","yes"]"#.into()),
            ("steps/reward", list(&[0.5, f32::from(row)])),
        ];
        assert_fields(&example, &wanted);
    }
}

/// A feature in the form that TFDS wrote before it used protocol buffers.
fn oldest_form(feature: &Json) -> Json {
    let mut members = feature.as_object().unwrap().iter();
    let (key, proto) = members.find(|(_, value)| value.is_object()).unwrap();
    let side = |side: &Json| json!(side.as_str().unwrap().parse::<u64>().ok());
    let content = match key.as_str() {
        "featuresDict" => {
            let features = proto["features"].as_object().unwrap().iter();
            features.map(|(name, feature)| (name.clone(), oldest_form(feature))).collect()
        }
        "sequence" => {
            json!({"feature": oldest_form(&proto["feature"]), "length": side(&proto["length"])})
        }
        "tensor" | "audio" => {
            let sides = proto["shape"]["dimensions"].as_array().into_iter().flatten();
            let shape: Json = sides.map(side).collect();
            json!({"shape": shape, "dtype": proto["dtype"], "encoding": proto["encoding"]})
        }
        "translation" => json!({"languages": proto["languages"]}),
        _ => json!({}),
    };
    json!({"type": feature["pythonClassName"], "content": content})
}

#[test]
fn each_form_of_features_json_gives_the_types_and_the_shapes() {
    assert_values(&data(SET));
    let folder = copy(SET);
    let features = folder.path().join("features.json");
    edit_json(&features, |json| *json = oldest_form(json));
    assert_values(folder.path());
    fs::copy(data("tfds/features-old.json"), &features).unwrap();
    assert_values(folder.path());
}

#[test]
fn a_feature_that_cannot_be_read_is_an_error_only_if_it_is_wanted() {
    let folder = copy(SET);
    edit_json(&folder.path().join("features.json"), |json| {
        let features = &mut json["featuresDict"]["features"];
        features["own"] = json!({"pythonClassName": "my.Mesh", "jsonFeature": {"json": "{}"}});
        features["absent"] = features["id"].clone();
        features["raw"]["tensor"]["shape"]["dimensions"] = json!(["4000000000000"]);
        features["small"]["tensor"]["dtype"] = json!("uint8");
        features["double"]["tensor"]["dtype"] = json!("int32");
    });
    assert_eq!(ids(folder.path(), json!({})), [0, 1, 2, 3, 4, 5]);
    for (field, cause) in [
        ("own", "Mesh"),
        ("ragged", "different lengths"),
        ("absent", "has no absent"),
        ("raw", "shape"),
        ("small", "-1 does not fit"),
        ("double", "holds floats"),
        ("maybe", "null"),
    ] {
        assert_refused(folder.path(), json!({"fields": [field]}), &[field, cause]);
    }
    assert_eq!(ids(folder.path(), json!({"require": ["maybe"]})), [1, 3, 5]);
}

#[test]
fn splits_and_shards_come_from_dataset_info() {
    assert_eq!(ids(data(SET), json!({"split": "validation"})), [6, 7]);
    assert_eq!(ids(data(SET), json!({"split": "train[2:4]+validation"})), [2, 3, 6, 7]);
    let one = data(SET).join("rows-train.tfrecord-00001-of-00002");
    assert_fields(&rows(one, json!({"fields": ["small"]}))[0], &[("small", (-3i8).into())]);

    let folder = copy(SET);
    let (folder, info) = (folder.path(), folder.path().join("dataset_info.json"));
    let shard = |index: u8| folder.join(format!("rows-train.tfrecord-0000{index}-of-00002"));
    edit_json(&info, |json| json["splits"][0]["shardLengths"][1] = json!("4"));
    assert_refused(folder, json!({}), &["rows-train.tfrecord-00001-of-00002", "4"]);
    edit_json(&info, |json| json["splits"][0]["shardLengths"][1] = json!("3"));

    fs::rename(shard(1), folder.join("train_00001.tfrecord")).unwrap();
    assert_refused(folder, json!({}), &["rows-train.tfrecord-00001-of-00002"]);
    assert_eq!(ids(folder, json!({"split": "validation"})), [6, 7]);
    fs::rename(shard(0), folder.join("train_00000.tfrecord")).unwrap();
    let set = |template: &str| {
        edit_json(&info, |json| json["splits"][0]["filepathTemplate"] = json!(template));
    };
    set("{SPLIT}_{SHARD_INDEX}.{FILEFORMAT}");
    assert_eq!(ids(folder, json!({})), [0, 1, 2, 3, 4, 5]);
    set("../{SPLIT}_{SHARD_INDEX}.{FILEFORMAT}");
    assert_refused(folder, json!({}), &["dataset_info.json", "not within"]);
}

#[test]
fn the_folder_above_the_versions_gives_the_highest() {
    let root = tempfile::tempdir().unwrap();
    for version in ["small/1.9.0", "small/1.10.0", "small/incomplete.AB12_2.0.0"] {
        copy_to(SET, &root.path().join(version));
    }
    edit_json(&root.path().join("small/1.10.0/dataset_info.json"), |json| {
        json["splits"][1]["name"] = json!("newest");
        json["splits"][1]["filepathTemplate"] = json!("rows-validation.tfrecord-{SHARD_X_OF_Y}");
    });
    assert_eq!(ids(root.path().join("small"), json!({"split": "newest"})), [6, 7]);
    assert_eq!(ids(root.path(), json!({"split": "newest"})), [6, 7]);
    copy_to(SET, &root.path().join("large/1.0.0"));
    assert_refused(root.path(), json!({}), &["several", "large, small"]);
}

#[test]
fn missing_metadata_and_other_file_formats_are_refused() {
    let folder = copy(SET);
    let (folder, info) = (folder.path(), folder.path().join("dataset_info.json"));
    fs::remove_file(folder.join("features.json")).unwrap();
    assert_refused(folder, json!({}), &["features.json is missing"]);
    assert_eq!(ids(folder, json!({"format": "tfrecord", "split": "validation"})), [6, 7]);

    edit_json(&info, |json| json["fileFormat"] = json!("array_record"));
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = file.file_name().to_str().unwrap().replace("tfrecord", "array_record");
        fs::rename(file.path(), folder.join(name)).unwrap();
    }
    assert_refused(folder, json!({}), &["stored as array_record"]);
    fs::write(&info, "{\"name\": ").unwrap();
    assert_refused(folder, json!({}), &["dataset_info.json"]);
}
