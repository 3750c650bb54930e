//! An `.idx` file, whose entries are read as they are needed.
//!
//! After the header come each sequence's tokens as an `i32`, each sequence's offset as an `i64`, each
//! document's first sequence as an `i64`, and in a multimodal one each sequence's mode as a byte.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::DType;
use feedline_storage::{Blob, Location, PageCache, copy_ranges};

use crate::stream::UNFINISHED;

const MAGIC: &[u8] = b"MMIDIDX\0\0";
/// That of the `lazy` and `cached` datasets of early releases.
const LEGACY_MAGIC: &[u8] = b"TNTIDX\0\0";
pub(super) const HEADER_BYTES: u64 = 34;
/// A sequence's length, its offset and the next one's offset.
const ENTRY_BYTES: usize = 20;

/// Whether a file that starts so is Megatron's, or what is left of one.
pub(super) fn has_magic(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(LEGACY_MAGIC) || MAGIC.starts_with(start)
}

#[derive(Debug)]
pub(crate) struct Index {
    blob: Blob,
    size: u64,
    pub(super) dtype: DType,
    pub(super) sequences: u64,
    /// The entries in the list of documents, which has one more than there are documents.
    pub(super) documents: u64,
    /// Holds the pieces of remote indexes.
    pages: Arc<PageCache>,
    is_mapped: OnceLock<bool>,
}

impl Index {
    pub(super) fn open(file: &Location, pages: Arc<PageCache>) -> Result<Self> {
        let (header, size) = file.start(HEADER_BYTES)?;
        let (dtype, sequences, documents) =
            parse_header(&header, size).map_err(|error| error.context(file))?;
        let blob = Blob::with_size(file, Some(size));
        Ok(Self { blob, size, dtype, sequences, documents, pages, is_mapped: OnceLock::new() })
    }

    pub(crate) fn blob(&self) -> &Blob {
        &self.blob
    }

    /// Where the length of `sequence` lies.
    pub(super) fn length_of(sequence: u64) -> Range<u64> {
        HEADER_BYTES + 4 * sequence..HEADER_BYTES + 4 * (sequence + 1)
    }

    pub(super) fn offsets_start(&self) -> u64 {
        HEADER_BYTES + 4 * self.sequences
    }

    pub(super) fn documents_start(&self) -> u64 {
        HEADER_BYTES + 12 * self.sequences
    }

    /// Whether its writer ended any document. If not, each sequence counts as one.
    pub(super) fn has_documents(&self) -> bool {
        self.documents > 1
    }

    /// Copies short pieces of indexes, which share one cache, end to end into `out`.
    pub(super) fn copy(
        pieces: &[(&Self, Range<u64>)],
        out: &mut [u8],
        still_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (mut ranges, mut remote) = (Vec::with_capacity(pieces.len()), None);
        for (index, range) in pieces.iter().filter(|(_, range)| !range.is_empty()) {
            index.map();
            remote = remote.or(index.blob.is_remote().then_some(&index.pages));
            ranges.push((&index.blob, range.clone()));
        }
        match remote {
            Some(pages) => pages.copy_ranges(&ranges, out, still_wanted),
            None => copy_ranges(&ranges, out, still_wanted),
        }
    }

    fn map(&self) {
        self.is_mapped.get_or_init(|| self.blob.map(self.size).unwrap_or(false));
    }

    fn entry(&self, sequence: u64) -> [(&Blob, Range<u64>); 3] {
        let offset = |sequence: u64| self.offsets_start() + 8 * sequence;
        let (own, next) = (offset(sequence), offset((sequence + 1).min(self.sequences - 1)));
        [Self::length_of(sequence), own..own + 8, next..next + 8].map(|range| (&self.blob, range))
    }

    /// The bytes of the sequence with this entry, which must end where the next starts.
    fn range(&self, sequence: u64, entry: &[u8; ENTRY_BYTES]) -> Result<Range<u64>> {
        let number = |at: Range<usize>| {
            entry[at].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        let (tokens, start, next) = (number(0..4), number(4..12), number(12..20));
        let end = start.saturating_add(tokens * self.dtype.size() as u64);
        let is_last = sequence + 1 == self.sequences;
        if tokens > i32::MAX as u64 || (end != next && !is_last) || (sequence == 0 && start != 0) {
            return Err(self.damaged(sequence));
        }
        Ok(start..end)
    }

    /// The error for a column whose values do not ascend near entry `number`.
    pub(super) fn out_of_order(&self, what: &str, number: u64) -> Error {
        let file = self.blob.location();
        Error::new(format!("{file}: the entry of {what} {number}, or one near it, is damaged"))
            .cure("fetch the file again")
    }

    pub(super) fn damaged(&self, sequence: u64) -> Error {
        let file = self.blob.location();
        Error::new(format!("{file}: the entry of sequence {sequence} is damaged"))
            .cure("fetch the file again")
    }

    fn ranges(
        &self,
        sequences: &[u64],
        copy: impl FnOnce(&[(&Blob, Range<u64>)], &mut [u8]) -> Result<()>,
    ) -> Result<Vec<Range<u64>>> {
        let pieces: Vec<_> = sequences.iter().flat_map(|&sequence| self.entry(sequence)).collect();
        let mut entries = vec![[0; ENTRY_BYTES]; sequences.len()];
        copy(&pieces, entries.as_flattened_mut())?;
        sequences
            .iter()
            .zip(&entries)
            .map(|(&sequence, entry)| self.range(sequence, entry))
            .collect()
    }

    /// Checks that this describes a `.bin` of `bin_bytes`, and gives a hash of a few entries.
    pub(super) fn probe(&self, bin_bytes: u64) -> Result<u64> {
        let last = self.sequences.checked_sub(1);
        let probed: Vec<u64> = last.iter().flat_map(|&last| [0, last / 2, last]).collect();
        let ranges = self.ranges(&probed, |pieces, out| copy_ranges(pieces, out, &|| Ok(())))?;
        let end = ranges.last().map_or(0, |last| last.end);
        if end != bin_bytes {
            let name = self.blob.location().file_name();
            let error = Error::new(format!("it has {bin_bytes} bytes, but {name} describes {end}"));
            return Err(error.cure(match bin_bytes < end {
                true => UNFINISHED,
                false => "the index is damaged, or was written for another file",
            }));
        }
        let start =
            Fingerprint::new().bytes(self.dtype.to_string().as_bytes()).word(self.sequences);
        Ok(ranges.iter().fold(start, |hash, range| hash.word(range.start).word(range.end)).finish())
    }

    /// Checks the end of the list of documents, and adds a few of its entries to a hash from
    /// [`Index::probe`].
    pub(super) fn probe_documents(&self, hash: u64) -> Result<u64> {
        let probed = self.documents.checked_sub(1).into_iter().flat_map(|last| [last / 2, last]);
        let starts = probed.map(|document| self.documents_start() + 8 * document);
        let entries = self.blob.read(starts.map(|start| start..start + 8))?;
        // A list that ends in zeros, as an unfinished download does, would join all documents.
        let end = entries.last_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
        if self.has_documents() && !(self.sequences.min(1)..=self.sequences).contains(&end) {
            return Err(self.out_of_order("document", self.documents - 1));
        }
        Ok(Fingerprint::new().word(hash).word(self.documents).bytes(&entries).finish())
    }

    /// Where these sequences lie in a `.bin` of `bin_bytes`.
    pub(super) fn find(
        &self,
        sequences: &[u64],
        bin_bytes: u64,
        still_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Range<u64>>> {
        self.map();
        let ranges = self.ranges(sequences, |pieces, out| match self.blob.is_remote() {
            true => self.pages.copy_ranges(pieces, out, still_wanted),
            false => copy_ranges(pieces, out, still_wanted),
        })?;
        match ranges.iter().position(|range| range.end > bin_bytes) {
            Some(at) => Err(self.damaged(sequences[at])),
            None => Ok(ranges),
        }
    }
}

/// The tokens' type and the numbers of sequences and of documents' entries, from the header of a
/// file of `size` bytes.
fn parse_header(header: &[u8], size: u64) -> Result<(DType, u64, u64)> {
    if header.starts_with(LEGACY_MAGIC) {
        return Err(Error::new("it is a legacy index, of the lazy or cached kind")
            .cure("write the data again with --dataset-impl mmap, or with a current Megatron"));
    }
    if !has_magic(header) {
        return Err(Error::new("it is not an index of Megatron's"));
    }
    if header.len() < HEADER_BYTES as usize {
        return Err(Error::new("it ends inside its header").cure(UNFINISHED));
    }
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
    let (version, sequences, documents) = (word(9), word(18), word(26));
    if version != 1 {
        return Err(Error::new(format!("its version is {version}, and only 1 is read")));
    }
    let dtype = match header[17] {
        1 => DType::U8,
        2 => DType::I8,
        3 => DType::I16,
        4 => DType::I32,
        5 => DType::I64,
        6 => DType::F64,
        7 => DType::F32,
        8 => DType::U16,
        code => return Err(Error::new(format!("its dtype has the unknown code {code}"))),
    };
    let (modes, size) = (u128::from(sequences), u128::from(size));
    let needed = u128::from(HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(documents);
    if size != needed && size != needed + modes {
        let problem = format!("it has {size} bytes, but its {sequences} sequences take {needed}");
        let cure = if size < needed + modes { UNFINISHED } else { "fetch it again" };
        return Err(Error::new(problem).cure(cure));
    }
    Ok((dtype, sequences, documents))
}
