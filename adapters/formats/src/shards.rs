//! The names of shards with their settings, and indexing them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedline_core::{Error, Result};
use feedline_loader::parallel_map;
use feedline_storage::file::reserve_descriptors;
use feedline_storage::{DiskCache, redact};

use crate::chunks::settings::Chunks;
use crate::columns::Columns;
use crate::format::{Format, Listed};
use crate::listing::{Listing, Wanted, repeats};
use crate::report::{IndexReport, report};
use crate::slice::Slice;
use crate::webdataset::Tar;
use crate::{images, indexing, renew};

/// Opening is mostly waiting for a disk or a store, so it takes more threads than there may be cores.
const DISK_THREADS: usize = 8;
const STORE_THREADS: usize = 32;

pub(crate) fn threads(remote: bool) -> usize {
    let least = if remote { STORE_THREADS } else { DISK_THREADS };
    std::thread::available_parallelism().map_or(least, |it| it.get().clamp(least, 64))
}

/// The names of shards, to be opened or indexed.
///
/// A name is a file, a folder, a glob, a brace pattern or a manifest, as a path or a URL. A folder
/// stands for the format's files in it and its subfolders, in name order. An unfinished download
/// among them is an error, and a shard that is there twice is read once.
#[must_use]
pub struct Shards<'a> {
    pub(crate) names: Vec<PathBuf>,
    pub(crate) formats: Vec<Arc<dyn Format>>,
    pub(crate) split: Option<String>,
    pub(crate) columns: Columns,
    chunks: Option<Chunks>,
    cache: Option<DiskCache>,
    keep_indexes: bool,
    progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

impl<'a> Shards<'a> {
    /// The shards with these names, in this order. By default they are tar files.
    pub fn new<P: AsRef<Path>>(names: impl AsRef<[P]>) -> Self {
        Self {
            names: names.as_ref().iter().map(|name| name.as_ref().into()).collect(),
            formats: vec![Arc::new(Tar::default())],
            split: None,
            columns: Columns::default(),
            chunks: None,
            cache: None,
            keep_indexes: false,
            progress: Box::new(|_, _| ()),
        }
    }

    /// Their format.
    pub fn format(self, format: impl Format) -> Self {
        self.any_format(vec![Arc::new(format)])
    }

    /// Formats to choose from by the files' endings. The first is taken if no file has any.
    pub fn any_format(self, formats: Vec<Arc<dyn Format>>) -> Self {
        if formats.is_empty() { self } else { Self { formats, ..self } }
    }

    /// A split such as `validation`, or TFDS's slices such as `train[:10%]+validation`. The default
    /// is `train`, and `all` is every split.
    pub fn split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// The only fields that will be decoded, so that a format of columns need not read the others.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// Makes each sample a chunk of a file's tokens, in the formats `tokens` and `megatron`.
    pub fn chunks(self, chunks: Chunks) -> Self {
        Self { chunks: Some(chunks), ..self }
    }

    /// Keeps what is read from stores in `cache`. Local files are read where they are.
    pub fn cache(self, cache: DiskCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Makes [`Shards::index`] read only the shards that have no index, a stale one, or one with no
    /// checksums.
    pub fn keep_indexes(self) -> Self {
        Self { keep_indexes: true, ..self }
    }

    /// Calls `progress` with the number of shards done, and the number of all.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// The files of one split, with their format.
    pub(crate) fn listing(&self, wanted: Wanted<'_>) -> Result<Listing> {
        self.chunks.map(Chunks::check).transpose()?;
        let mut listing = Listing::new(&self.names, &self.formats, wanted, self.cache.as_ref())?;
        if let Some(chunks) = self.chunks {
            listing.format = listing.format.chunked(chunks).ok_or_else(|| {
                let error = Error::new("chunk is only for the formats tokens and megatron").cure(
                    "for raw tokens or a .npy file, give tokens as `format`; for documents, use [pack]",
                );
                match listing.shards.first() {
                    Some(file) => error.context(file.location()),
                    None => error,
                }
            })?;
        }
        Ok(listing)
    }

    pub(crate) fn each<R: Send>(
        &self,
        listed: &[Listed],
        work: impl Fn(&Listed) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let done = AtomicU64::new(0);
        let threads = threads(listed.iter().any(|one| one.location.is_remote()));
        // Each may keep its index open too.
        reserve_descriptors(2 * listed.iter().filter(|one| !one.location.is_remote()).count());
        parallel_map(listed, threads, |one| {
            work(one).inspect(|_| {
                (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, listed.len() as u64)
            })
        })
    }

    /// Reads every shard, and stores an index with its samples' checksums beside it as `NAME.fidx`.
    /// Their summaries go into `feedline.manifest`, in the folder that the samples' keys start from.
    pub fn index(&self) -> Result<IndexReport> {
        let slices = self.split.as_deref().map(Slice::parse_all).transpose()?.unwrap_or_default();
        let wanted = match &slices[..] {
            [only] => Wanted::Named(only.split),
            _ => Wanted::Everything,
        };
        let mut listing = self.listing(wanted)?;
        if let Some(folder) = listing.folder.as_ref().filter(|_| listing.format.files_are_records())
        {
            // One file lists all splits.
            let classes: Vec<Listed> =
                listing.shards.iter().chain(listing.others.values().flatten()).cloned().collect();
            let checksum = |class: &Listed| images::checksums(class, self.keep_indexes);
            return images::store_index(folder, &classes, self.each(&classes, checksum)?);
        }
        let index = |listed: &Listed| indexing::index(&listing.format, listed, self.keep_indexes);
        let indexed = self.each(&listing.shards, index)?;
        // A web server shows no links, so the manifest must have each shard once.
        let repeats = repeats::find(&listing, &|number| &indexed[number].summary)?;
        let warning = repeats::warning(&repeats, &listing.shards);
        listing.shards = repeats::remove(&repeats, listing.shards);
        let indexed = repeats::remove(&repeats, indexed);
        let summaries: Vec<_> = indexed.iter().map(|one| one.summary).collect();
        let manifest = renew::manifests(&listing, &summaries)?;
        let mut report = report(&listing.shards, &indexed, manifest);
        report.warnings.extend(warning);
        Ok(report)
    }
}

impl fmt::Debug for Shards<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shards")
            .field("names", &format_args!("{}", redact(&format!("{:?}", self.names))))
            .field("split", &self.split)
            .finish_non_exhaustive()
    }
}
