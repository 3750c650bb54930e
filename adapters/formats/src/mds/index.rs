//! `index.json`: a folder's shards, with their columns, sizes and hashes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::Location;
use serde::Deserialize;

use super::record::Schema;
use crate::metadata::file_within;

const VERSION: u32 = 2;

/// The file as it is written.
#[derive(Deserialize)]
pub(crate) struct IndexJson {
    version: u32,
    shards: Vec<ShardJson>,
}

#[derive(Deserialize)]
struct ShardJson {
    format: String,
    samples: u32,
    compression: Option<String>,
    raw_data: FileInfo,
    zip_data: Option<FileInfo>,
    #[serde(default)]
    column_names: Vec<String>,
    #[serde(default)]
    column_encodings: Vec<String>,
    #[serde(default)]
    column_sizes: Vec<Option<u32>>,
}

/// One form of a shard: plain or compressed.
#[derive(Debug, Deserialize)]
pub(super) struct FileInfo {
    /// Its path from the index's folder.
    pub(super) basename: String,
    pub(super) bytes: u64,
    /// Hexadecimal digests, by their algorithm.
    #[serde(default)]
    pub(super) hashes: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Shard {
    pub(super) samples: u32,
    pub(super) raw: FileInfo,
    /// The name of its compression, and the compressed file.
    pub(super) zip: Option<(String, FileInfo)>,
    pub(crate) schema: Arc<Schema>,
}

/// One file of a shard.
#[derive(Clone, Debug)]
pub(super) struct ShardFile {
    pub(super) shard: Arc<Shard>,
    pub(super) is_compressed: bool,
}

#[derive(Debug)]
pub(crate) struct Index {
    pub(crate) shards: Vec<Arc<Shard>>,
    pub(super) files: HashMap<Location, ShardFile>,
}

impl Index {
    pub(crate) fn new(folder: &Location, json: IndexJson) -> Result<Self> {
        if json.version != VERSION {
            let version = json.version;
            return Err(Error::new(format!(
                "its version is {version}, and only {VERSION} is read"
            )));
        }
        let mut index = Self { shards: Vec::new(), files: HashMap::new() };
        for shard in json.shards {
            let name = shard.raw_data.basename.clone();
            index.push(folder, shard).map_err(|error| error.context(name))?;
        }
        Ok(index)
    }

    fn push(&mut self, folder: &Location, json: ShardJson) -> Result<()> {
        if json.format != "mds" {
            return Err(Error::new(format!("its format is {}, and only mds is read", json.format)));
        }
        let schema = Schema::new(json.column_names, json.column_encodings, json.column_sizes)?;
        let shared = self.shards.last().map(|last| &last.schema).filter(|last| ***last == schema);
        let shard = Arc::new(Shard {
            samples: json.samples,
            raw: json.raw_data,
            zip: json.compression.zip(json.zip_data),
            schema: shared.map_or_else(|| Arc::new(schema), Arc::clone),
        });
        let zip = shard.zip.iter().map(|(_, file)| (file, true));
        for (file, is_compressed) in zip.chain([(&shard.raw, false)]) {
            let entry = ShardFile { shard: Arc::clone(&shard), is_compressed };
            if self.files.insert(file_within(folder, &file.basename)?, entry).is_some() {
                return Err(Error::new("it is listed twice"));
            }
        }
        self.shards.push(shard);
        Ok(())
    }
}
