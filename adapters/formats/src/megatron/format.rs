//! Megatron's pairs of files as a format of a file set, which holds the `.bin` of each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::Example;
use feedline_storage::{Blob, Location, PageCache};

use super::index::{HEADER_BYTES, Index, has_magic};
use crate::chunks::file::TokenFile;
use crate::chunks::format::{Chunked, StoredTokens};
use crate::record_values::tokens;
use crate::{Chunks, Columns, Format, Listed, Sample, Scanner};

const CACHE_BYTES: u64 = 128 << 20;
const PAGE_BYTES: u64 = 64 << 10;

/// The format `megatron`: a `.bin` with its `.idx`. Each sequence is a sample, with the field
/// `tokens`, unless it is read in [`Chunks`].
#[derive(Clone, Debug)]
pub struct Megatron {
    /// The index of the one file that this is set up for.
    index: Option<Arc<Index>>,
    pages: Arc<PageCache>,
}

impl Default for Megatron {
    fn default() -> Self {
        Self { index: None, pages: Arc::new(PageCache::new(CACHE_BYTES, PAGE_BYTES)) }
    }
}

impl Megatron {
    /// The `.idx` that `name` stands for, if `name` is no local file but the prefix of a pair, as
    /// Megatron's `--data-path` takes it.
    pub fn index_of_prefix(name: &Path) -> Option<PathBuf> {
        let prefix = Location::new(name).ok()?;
        let Location::Path(path) = &prefix else { return None };
        let is_prefix = !path.exists() && starts_with_magic(&prefix.with_ending(".idx")).ok()?;
        is_prefix.then(|| name.with_added_extension("idx"))
    }

    /// The `.idx` of the `.bin` at `file`.
    fn open_index(&self, file: &Location) -> Result<Index> {
        let location = partner(file, ".idx");
        Index::open(&location, Arc::clone(&self.pages)).map_err(|error| {
            match location.is_absent(&error) {
                true => error.cure("a .bin needs its .idx; without one, use the format tokens"),
                false => error,
            }
        })
    }

    fn index(&self) -> Result<&Arc<Index>> {
        self.index.as_ref().ok_or_else(|| Error::new("its .idx was not opened"))
    }
}

fn starts_with_magic(index: &Location) -> Result<bool> {
    match index.start(HEADER_BYTES) {
        Err(error) if index.is_absent(&error) => Ok(false),
        start => Ok(has_magic(&start?.0)),
    }
}

/// The file with this ending, of the pair that `file` belongs to.
fn partner(file: &Location, ending: &str) -> Location {
    let name = file.file_name();
    match (name.strip_suffix(".bin").or(name.strip_suffix(".idx")), file.parent()) {
        _ if name.ends_with(ending) => file.clone(),
        (Some(prefix), Some(folder)) => folder.join(&format!("{prefix}{ending}")),
        _ => file.with_ending(ending),
    }
}

impl Format for Megatron {
    fn name(&self) -> &str {
        "megatron"
    }

    fn endings(&self) -> &[&str] {
        &[".bin", ".idx"]
    }

    fn recognizes(&self, file: &Location) -> Result<bool> {
        starts_with_magic(&partner(file, ".idx"))
    }

    fn select(&self, files: &mut Vec<Listed>, _folder_split: Option<&str>) -> Result<()> {
        for file in files.iter_mut() {
            file.replace(partner(file.location(), ".bin"));
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.location().clone()));
        Ok(())
    }

    fn for_file(&self, file: &Location) -> Result<Option<Arc<dyn Format>>> {
        let index = self.open_index(file)?;
        Ok(Some(Arc::new(Self { index: Some(Arc::new(index)), pages: Arc::clone(&self.pages) })))
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        let (index, bin_bytes) = (Arc::clone(self.index()?), file.blob().size()?);
        let (sequences, fingerprint) = (index.sequences, index.probe(bin_bytes)?);
        file.lookup(sequences, fingerprint, move |sequences, still_wanted| {
            index.find(sequences, bin_bytes, still_wanted)
        });
        Ok(())
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(match columns.wants("tokens") {
            true => self.index().and_then(|index| tokens(index.dtype, sample.field("bytes")?)),
            false => Ok(Example::new()),
        })
    }

    fn chunked(&self, chunks: Chunks) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Chunked { format: self.clone(), chunks }))
    }
}

impl StoredTokens for Megatron {
    fn open(&self, file: &Blob) -> Result<(TokenFile, u64)> {
        let (index, bin_bytes) = (self.open_index(&file.location())?, file.size()?);
        let fingerprint = index.probe_documents(index.probe(bin_bytes)?)?;
        let (dtype, tokens) = (index.dtype, bin_bytes / index.dtype.size() as u64);
        if !bin_bytes.is_multiple_of(dtype.size() as u64) {
            return Err(index.damaged(index.sequences - 1));
        }
        let documents = Some(index);
        Ok((TokenFile { dtype, big_endian: false, start: 0, tokens, documents }, fingerprint))
    }

    /// A chunk's checksum covers the ends of its documents, unless `eos` takes their place.
    fn index_settings(&self, chunks: Chunks) -> String {
        if chunks.eos.is_some() { "eos" } else { "documents" }.into()
    }
}
