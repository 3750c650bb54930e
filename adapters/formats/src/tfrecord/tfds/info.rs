//! `dataset_info.json`: a dataset's splits and their shards.

use feedline_core::{Error, Result};
use serde_json::Value as Json;

use super::schema::count;

const DEFAULT_TEMPLATE: &str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}";
/// Old files give only the number of shards, which nothing else in them bounds.
const MAX_UNLISTED_SHARDS: u64 = 100_000;
const MAX_PATH_BYTES: usize = 1024;

/// A split's name, and each shard's path in the folder with its number of records.
pub(crate) type Split = (String, Vec<(String, Option<u64>)>);

/// Whether this is TFDS's file. Hugging Face's has the same name, and its splits in an object.
pub(super) fn is_tfds(info: &Json) -> bool {
    info["splits"].is_array() || info["name"].is_string()
}

/// Refuses a dataset that has no TFRecords.
pub(super) fn check_file_format(info: &Json) -> Result<()> {
    let others = info["alternativeFileFormats"].as_array().into_iter().flatten();
    let format = info["fileFormat"].as_str().unwrap_or("tfrecord");
    if format == "tfrecord" || others.into_iter().any(|other| other == "tfrecord") {
        return Ok(());
    }
    Err(Error::new(format!("the dataset is stored as {format}, and tfds reads only TFRecords"))
        .cure("prepare it with file_format=\"tfrecord\", or run `tfds convert_format` on it"))
}

pub(crate) fn splits(info: &Json) -> Result<Vec<Split>> {
    check_file_format(info)?;
    let splits = info["splits"].as_array().filter(|splits| !splits.is_empty());
    let splits = splits.ok_or_else(|| {
        Error::new("it lists no splits").cure("let download_and_prepare finish the dataset")
    })?;
    let dataset = info["name"].as_str().unwrap_or_default();
    splits.iter().map(|it| split(dataset, it)).collect()
}

fn split(dataset: &str, split: &Json) -> Result<Split> {
    let name = split["name"].as_str().ok_or_else(|| Error::new("a split has no name"))?;
    let invalid = |what: &str| Error::new(format!("the split {name} has an invalid {what}"));
    let lengths: Vec<Option<u64>> = match (split["shardLengths"].as_array(), split.get("numShards"))
    {
        (Some(lengths), _) => {
            let lengths = lengths.iter().map(|length| count(length).map(Some));
            lengths.collect::<Option<_>>().ok_or_else(|| invalid("shardLengths"))?
        }
        (None, Some(shards)) => {
            let shards = count(shards).filter(|&shards| shards <= MAX_UNLISTED_SHARDS);
            vec![None; shards.ok_or_else(|| invalid("numShards"))? as usize]
        }
        (None, None) => Vec::new(),
    };
    let template = split["filepathTemplate"].as_str().unwrap_or(DEFAULT_TEMPLATE);
    if template.len() + dataset.len() + name.len() > MAX_PATH_BYTES {
        return Err(invalid("filepathTemplate"));
    }
    let (shards, digits) = (lengths.len(), lengths.len().to_string().len().max(5));
    let template = template
        .replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
        .replace("{NUM_SHARDS}", &format!("{shards:0digits$}"))
        .replace("{FILEFORMAT}", "tfrecord")
        .replace("{SPLIT}", name)
        .replace("{DATASET}", dataset);
    let is_numbered = shards < 2 || template.contains("{SHARD_INDEX}");
    let has_unknown_variable = template.replace("{SHARD_INDEX}", "").contains('{');
    if !is_numbered || has_unknown_variable || template.len() > MAX_PATH_BYTES {
        return Err(invalid("filepathTemplate"));
    }
    let path = |index: usize| template.replace("{SHARD_INDEX}", &format!("{index:0digits$}"));
    Ok((name.into(), (0..shards).map(path).zip(lengths).collect()))
}
