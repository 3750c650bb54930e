//! MDS folders as a format of a file set.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::Example;
use feedline_storage::Location;
use serde_json::Value as Json;

use super::index::{Index, Shard, ShardFile};
use super::scan::{is_readable, scan};
use crate::listing::splits::{TRAIN, split_named, usual_name};
use crate::metadata::{FolderCache, read_json};
use crate::{Columns, Fields, Format, Listed, Sample, Scanner, Splits};

const INDEX: &str = "index.json";
/// A shard's index is in its folder, or, once indexes were merged, in one of those above it.
const INDEX_FOLDERS: usize = 3;
const ENDINGS: [&str; 6] = [".mds", ".mds.zstd", ".mds.gz", ".mds.br", ".mds.bz2", ".mds.snappy"];

/// The format `mds`: the shards that MosaicML Streaming's `MDSWriter` writes. Their `index.json`
/// gives the columns, and the sizes and hashes to verify.
#[derive(Debug, Default)]
pub struct Mds {
    /// The one file that this is set up for.
    file: Option<ShardFile>,
    indexes: FolderCache<Option<Arc<Index>>>,
}

fn no_index(shard: &Location) -> Error {
    Error::new(format!("no {INDEX} lists {shard}"))
        .cure("MDSWriter writes that file last, so let it finish; or fetch the file")
}

impl Mds {
    fn of(file: ShardFile) -> Arc<dyn Format> {
        Arc::new(Self { file: Some(file), ..Self::default() })
    }

    fn file(&self) -> Result<&ShardFile> {
        self.file.as_ref().ok_or_else(|| Error::new(format!("no {INDEX} lists it")))
    }

    fn index(&self, folder: &Location) -> Result<Option<Arc<Index>>> {
        self.indexes.get(folder, || {
            let file = folder.join(INDEX);
            let index = read_json(&file)?.map(|json| Index::new(folder, json).map(Arc::new));
            index.transpose().map_err(|error| error.context(file))
        })
    }

    /// The indexes that describe `root`, by the path of their folders from it. A merged one stands
    /// for those below it, and only a split beside it adds to it.
    fn indexes(&self, root: &Location, files: &[Listed]) -> Result<BTreeMap<String, Arc<Index>>> {
        let mut found = BTreeMap::from_iter(self.index(root)?.map(|it| (String::new(), it)));
        'files: for file in files.iter().map(Listed::location) {
            // `outer` is the length of the first folder whose index leaves the file out.
            let (path, mut outer) = (file.name_in(Some(root))?, None);
            let folders = path.match_indices('/').map(|(at, _)| &path[..=at]);
            for folder in std::iter::once("").chain(folders) {
                let location = within(root, folder);
                let Some(index) = self.index(&location)? else { continue };
                let is_listed = index.files.contains_key(&location.join(&path[folder.len()..]));
                if is_listed && outer.is_none_or(|at| split_folder(&folder[at..]).is_some()) {
                    found.entry(folder.into()).or_insert(index);
                    continue 'files;
                }
                outer.get_or_insert(folder.len());
            }
            if outer.is_none() {
                return Err(no_index(file));
            }
        }
        Ok(found)
    }
}

/// The subfolder `folder` of `root`, which is empty or ends in a slash.
fn within(root: &Location, folder: &str) -> Location {
    folder.strip_suffix('/').map_or_else(|| root.clone(), |folder| root.join(folder))
}

/// The last folder of `path` whose name shows a split.
fn split_folder(path: &str) -> Option<&str> {
    let (folders, _) = path.rsplit_once('/')?;
    folders.rsplit('/').find(|folder| split_named(folder).is_some())
}

/// The shards by their split, from the shards by their [`split_folder`]. `train_0` and `train_1` are
/// parts of one split, but `train_small` beside `train` holds some of its samples again.
fn name_splits(shards: Vec<(String, Listed)>) -> Splits {
    let whole: HashSet<_> = shards.iter().filter_map(|(folder, _)| usual_name(folder)).collect();
    let mut splits = Splits::new();
    for (folder, shard) in shards {
        let usual = split_named(&folder).filter(|usual| !whole.contains(usual));
        splits.entry(usual.map_or(folder, String::from)).or_default().push(shard);
    }
    splits
}

/// The file of `shard` to read. The compressed one comes first, so that a plain copy which appears
/// beside it does not change the order.
fn choose(shard: &Arc<Shard>, exists: impl Fn(&str) -> bool) -> (&str, ShardFile) {
    let zip = shard.zip.as_ref().filter(|(compression, file)| {
        !exists(&shard.raw.basename) || is_readable(compression) && exists(&file.basename)
    });
    let name = zip.map_or(&shard.raw.basename, |(_, file)| &file.basename);
    (name, ShardFile { shard: Arc::clone(shard), is_compressed: zip.is_some() })
}

impl Format for Mds {
    fn name(&self) -> &str {
        "mds"
    }

    fn endings(&self) -> &[&str] {
        &ENDINGS
    }

    fn splits(&self, root: &Location, files: &[Listed]) -> Result<Option<Splits>> {
        // With no shard in sight, an index.json may be anyone's.
        let lists_shards = |index: Json| index["shards"].is_array();
        if files.is_empty()
            && !read_json(&root.join(INDEX)).ok().flatten().is_some_and(lists_shards)
        {
            return Ok(None);
        }
        let paths = files.iter().map(|file| file.location().name_in(Some(root)));
        let paths = paths.collect::<Result<HashSet<_>>>()?;
        let mut shards = Vec::new();
        for (folder, index) in self.indexes(root, files)? {
            for shard in &index.shards {
                let (name, file) = choose(shard, |name| paths.contains(&format!("{folder}{name}")));
                let path = format!("{folder}{name}");
                let listed = Listed::at(root.join(&path)).with_format(Self::of(file));
                let split = split_folder(&path).unwrap_or(TRAIN).into();
                shards.push((split, listed.with_records(shard.samples.into())));
            }
        }
        Ok((!shards.is_empty()).then(|| name_splits(shards)))
    }

    fn select(&self, files: &mut Vec<Listed>, _folder_split: Option<&str>) -> Result<()> {
        let named: HashSet<Location> = files.iter().map(|file| file.location().clone()).collect();
        let (readable, others) = (&ENDINGS[1..3], &ENDINGS[3..]);
        let copies = |endings: &[&str], plain: &Location| -> Vec<Location> {
            endings.iter().map(|ending| plain.with_ending(&ending[".mds".len()..])).collect()
        };
        let mut spare = HashSet::new();
        for plain in named.iter().filter(|file| file.file_name().ends_with(".mds")) {
            spare.extend(copies(others, plain));
            if copies(readable, plain).iter().any(|zip| named.contains(zip)) {
                spare.insert(plain.clone());
            }
        }
        files.retain(|file| !spare.contains(file.location()));
        Ok(())
    }

    fn for_file(&self, file: &Location) -> Result<Option<Arc<dyn Format>>> {
        for folder in std::iter::successors(file.parent(), Location::parent).take(INDEX_FOLDERS) {
            if let Some(index) = self.index(&folder)?
                && let Some(listed) = index.files.get(&folder.join(&file.name_in(Some(&folder))?))
            {
                return Ok(Some(Self::of(listed.clone())));
            }
        }
        Err(no_index(file))
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        scan(self.file()?, file)
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        self.file()?.shard.schema.check(record)?;
        fields.add("bytes", 0..record.len());
        Ok(())
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(self.file().and_then(|file| file.shard.schema.decode(sample.field("bytes")?, columns)))
    }
}
