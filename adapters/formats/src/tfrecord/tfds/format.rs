//! TFDS's folders as a format of a file set.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::Example;
use feedline_storage::Location;
use serde_json::Value as Json;

use super::schema::Schema;
use super::{decode, info};
use crate::metadata::{FolderCache, file_within, read_json};
use crate::tfrecord::framing;
use crate::{Columns, Fields, Format, Listed, Sample, Scanner, Splits};

const INFO: &str = "dataset_info.json";
const FEATURES: &str = "features.json";

/// The format `tfds`: a folder that TensorFlow Datasets has prepared. Its `dataset_info.json` gives
/// the splits, and its `features.json` the fields' types and shapes.
#[derive(Debug, Default)]
pub struct Tfds {
    /// The schema of the one folder that this is set up for.
    schema: Option<Schema>,
    folders: FolderCache<Arc<dyn Format>>,
}

impl Tfds {
    fn for_folder(&self, folder: &Location) -> Result<Arc<dyn Format>> {
        self.folders.get(folder, || {
            let file = folder.join(FEATURES);
            let features = read_json(&file)?.ok_or_else(|| {
                Error::new(format!("{file} is missing"))
                    .cure("fetch it, or read the records untyped with the format tfrecord")
            })?;
            let schema = Schema::new(&features).map_err(|error| error.context(&file))?;
            Ok(Arc::new(Self { schema: Some(schema), ..Self::default() }))
        })
    }

    /// The splits of the dataset in `folder`, if there is one.
    fn splits_in(&self, folder: &Location) -> Result<Option<Splits>> {
        let file = folder.join(INFO);
        let Some(info) = read_json(&file)?.filter(info::is_tfds) else { return Ok(None) };
        let listed = info::splits(&info).map_err(|error| error.context(&file))?;
        let (format, mut splits) = (self.for_folder(folder)?, Splits::new());
        for (name, shards) in listed {
            let files = splits.entry(name).or_default();
            for (path, records) in shards {
                let location = file_within(folder, &path).map_err(|error| error.context(&file))?;
                let shard = Listed::at(location).with_format(Arc::clone(&format));
                files.push(match records {
                    Some(records) => shard.with_records(records),
                    None => shard,
                });
            }
        }
        Ok(Some(splits))
    }
}

/// The numbers in the name of a folder such as `5.1.0`.
fn version(folder: &Location) -> Option<[u64; 3]> {
    let numbers =
        folder.file_name().split('.').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>();
    numbers?.try_into().ok()
}

/// The folder of the highest version of the only dataset that `files` belong to.
fn newest_version(folder: &Location, files: &[Listed]) -> Result<Option<Location>> {
    let parents: HashSet<Location> = files.iter().filter_map(|it| it.location().parent()).collect();
    let mut data_sets: BTreeMap<String, Vec<Location>> = BTreeMap::new();
    // TFDS prepares a version in a folder of such a name, and then renames it.
    let is_finished = |it: &Location| it != folder && !it.file_name().contains("incomplete");
    for parent in parents.into_iter().filter(is_finished) {
        let data_set = version(&parent).and(parent.parent()).unwrap_or_else(|| parent.clone());
        data_sets.entry(data_set.name_in(Some(folder))?).or_default().push(parent);
    }
    if data_sets.len() > 1 {
        let names: Vec<&str> =
            data_sets.keys().map(|it| if it.is_empty() { "." } else { it }).collect();
        let names = names.join(", ");
        return Err(Error::new(format!("{folder} holds several datasets or configs: {names}"))
            .cure("name the folder of one"));
    }
    Ok(data_sets.into_values().flatten().max_by_key(version))
}

impl Format for Tfds {
    fn name(&self) -> &str {
        "tfds"
    }

    fn endings(&self) -> &[&str] {
        // The last two are found only to be refused by name.
        &[".tfrecord", ".array_record", ".riegeli"]
    }

    fn recognizes(&self, file: &Location) -> Result<bool> {
        let Some(folder) = file.parent() else { return Ok(false) };
        Ok(read_json(&folder.join(INFO))?.is_some_and(|it| info::is_tfds(&it)))
    }

    fn splits(&self, folder: &Location, files: &[Listed]) -> Result<Option<Splits>> {
        if let Some(splits) = self.splits_in(folder)? {
            return Ok(Some(splits));
        }
        if files.is_empty() {
            return Ok(None);
        }
        let newest = newest_version(folder, files)?.unwrap_or_else(|| folder.clone());
        self.splits_in(&newest)?.map(Some).ok_or_else(|| {
            Error::new(format!("{newest} has no {INFO}"))
                .cure("let TFDS finish the dataset, or read the records with the format tfrecord")
        })
    }

    fn for_file(&self, file: &Location) -> Result<Option<Arc<dyn Format>>> {
        let Some(folder) = file.parent() else { return Ok(None) };
        if !file.file_name().contains(".tfrecord")
            && let Some(info) = read_json::<Json>(&folder.join(INFO))?
        {
            info::check_file_format(&info).map_err(|error| error.context(file))?;
        }
        self.for_folder(&folder).map(Some)
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        framing::scan(file)
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        framing::fields(record, fields)
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(sample.field("bytes").and_then(|record| match &self.schema {
            Some(schema) => decode::decode(schema, record, columns),
            None => Err(Error::new("its features.json was not read")),
        }))
    }
}
