//! A folder that Hugging Face's `save_to_disk` wrote.

use feedline_core::{Error, Result};
use feedline_storage::Location;
use serde::Deserialize;

use crate::format::{Listed, Splits};
use crate::index::manifest::is_within;
use crate::listing::splits::TRAIN;
use crate::metadata::read_json_up_to;

const MAX_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
struct DatasetDict {
    splits: Vec<String>,
}

/// Another program's `state.json` has no list of files.
#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Option<Vec<File>>,
    #[serde(rename = "_indices_data_files")]
    indices: Option<Vec<File>>,
}

#[derive(Deserialize)]
struct File {
    filename: String,
}

fn within(folder: &Location, name: &str) -> Result<Location> {
    match is_within(name) {
        true => Ok(folder.join(name)),
        false => Err(Error::new(format!("{folder} lists {name:?}, which is not within it"))),
    }
}

/// The files of one dataset, if `folder` holds one.
fn files(folder: &Location) -> Result<Option<Vec<Listed>>> {
    let state = folder.join("state.json");
    let Some(State { files: Some(files), indices }) = read_json_up_to(&state, MAX_BYTES)? else {
        return Ok(None);
    };
    if indices.is_some_and(|indices| !indices.is_empty()) {
        return Err(Error::new(format!("{state} selects rows by a file of indices"))
            .cure("load it with a current `datasets`, and save it again"));
    }
    files
        .iter()
        .map(|it| within(folder, &it.filename).map(Listed::at))
        .collect::<Result<_>>()
        .map(Some)
}

/// The splits of a `DatasetDict`, or a `Dataset` as `train`.
pub(super) fn splits(folder: &Location) -> Result<Option<Splits>> {
    let dict = read_json_up_to(&folder.join("dataset_dict.json"), MAX_BYTES)?;
    let Some(DatasetDict { splits }) = dict else {
        return Ok(files(folder)?.map(|files| Splits::from([(TRAIN.into(), files)])));
    };
    // A split that was not downloaded has no file, which is an error only if it is wanted.
    let split =
        |name: String| Ok((name.clone(), files(&within(folder, &name)?)?.unwrap_or_default()));
    splits.into_iter().map(split).collect::<Result<_>>().map(Some)
}
