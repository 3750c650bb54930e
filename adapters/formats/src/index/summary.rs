//! The start of an index, which is all that is kept in memory of an indexed file.

use std::ops::Range;

use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::{Blob, Location};

use super::entry;

pub(crate) const INDEX_SUFFIX: &str = ".fidx";
const MAGIC: u64 = u64::from_le_bytes(*b"FEEDINDX");
const LATEST_VERSION: u64 = 2;
/// The length of a summary in each version.
pub(crate) const V1_BYTES: usize = 8 * 14;
pub(crate) const V2_BYTES: usize = 8 * 19;
const COMPRESSED: u64 = 1;
const TABLE: u64 = 2;
const HAS_LINKS: u64 = 4;
const GROUPS: u64 = 8;
const ZSTD: u64 = 16;
/// A file of groups has a checksum for each piece of this size.
pub(crate) const PIECE_BYTES: u64 = 16 << 10;
/// The bytes compared at the start of the file and at each probe.
const PROBE_BYTES: u64 = 2048;
/// Deflate and Zstandard shrink data by these factors at most.
const MAX_INFLATION: u64 = 1032;
const MAX_ZSTD_INFLATION: u64 = 1 << 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    /// [`Summary::tag`] of the format that it was read in.
    pub(crate) format: u32,
    pub(crate) compressed: bool,
    pub(crate) is_zstd: bool,
    /// If it is stored in groups of rows, which then have no entries.
    pub(crate) groups: Option<GroupSizes>,
    /// Whether its records are the rows of a table, and so have no entries.
    pub(crate) is_table: bool,
    pub(crate) file_bytes: u64,
    /// Where its data ends, once inflated.
    pub(crate) data_bytes: u64,
    /// One for each record, and one more for each further range of a record.
    pub(crate) entries: u64,
    /// The parts of the file that hold data, and are in no record.
    pub(crate) left_out: u64,
    pub(crate) probes: [u64; 3],
    pub(crate) signature: Signature,
    /// A hash of every record's checksum. Only an index of version 2 has those.
    pub(crate) contents: Option<u64>,
    /// The bytes that several records share, counted once for each but the first.
    pub(crate) linked_bytes: u64,
    /// The file with its links left out, by which checkpoints of version 1 know it.
    pub(crate) without_links: Option<Signature>,
}

/// What the order needs of a file of groups, if its metadata is not at hand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupSizes {
    pub(crate) count: u64,
    pub(crate) metadata_bytes: u64,
    pub(crate) reader_bytes: u64,
}

/// What a file adds to the fingerprint of its set. It is the same with an index and without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) records: u64,
    /// A hash of every entry and header, or a table's fingerprint.
    pub(crate) structure: u64,
    pub(crate) probes: u64,
}

impl Summary {
    /// The summary in the index of the file at `file`.
    pub(crate) fn read(file: &Location) -> Result<Self> {
        let index = file.with_ending(INDEX_SUFFIX);
        let (bytes, len) = index.start(V2_BYTES as u64)?;
        Self::from_index(&bytes, len).map_err(|error| error.context(index))
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let Signature { records, structure, probes } = self.signature;
        let flags = [
            (self.compressed, COMPRESSED),
            (self.is_table, TABLE),
            (self.without_links.is_some(), HAS_LINKS),
            (self.groups.is_some(), GROUPS),
            (self.is_zstd, ZSTD),
            (true, u64::from(self.format) << 32),
        ];
        let flags = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
        let mut words = vec![MAGIC, self.version(), flags, self.file_bytes, self.data_bytes];
        words.extend([records, self.entries, self.left_out]);
        words.extend(self.probes);
        words.extend([probes, structure]);
        if let Some(contents) = self.contents {
            let Signature { records, structure, probes } = self.without_links.unwrap_or_default();
            words.extend([contents, self.linked_bytes]);
            words.extend(self.groups.map_or([records, structure, probes], |groups| {
                [groups.count, groups.metadata_bytes, groups.reader_bytes]
            }));
        }
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        bytes
    }

    /// Reads the start of an index that is `len` bytes long.
    pub(crate) fn from_index(bytes: &[u8], len: u64) -> Result<Self> {
        let summary = Self::from_bytes(bytes)?;
        (summary.index_bytes() == len).then_some(summary).ok_or_else(|| Error::new("it is damaged"))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let word = |at: usize| {
            bytes.as_chunks::<8>().0.get(at).map_or(0, |cell| u64::from_le_bytes(*cell))
        };
        if word(0) != MAGIC {
            return Err(Error::new("it is not a feedline index"));
        }
        if !(1..=LATEST_VERSION).contains(&word(1)) {
            return Err(Error::new(format!(
                "it has format version {}, and this feedline reads up to version {LATEST_VERSION}",
                word(1)
            )));
        }
        let is_v2 = word(1) == 2;
        let without_links = Signature { records: word(15), structure: word(16), probes: word(17) };
        let groups =
            GroupSizes { count: word(15), metadata_bytes: word(16), reader_bytes: word(17) };
        let summary = Self {
            format: if is_v2 { (word(2) >> 32) as u32 } else { 0 },
            is_zstd: is_v2 && word(2) & ZSTD != 0,
            groups: (is_v2 && word(2) & GROUPS != 0).then_some(groups),
            compressed: word(2) & COMPRESSED != 0,
            is_table: is_v2 && word(2) & TABLE != 0,
            file_bytes: word(3),
            data_bytes: word(4),
            entries: word(6),
            left_out: word(7),
            probes: [word(8), word(9), word(10)],
            signature: Signature { records: word(5), structure: word(12), probes: word(11) },
            contents: is_v2.then(|| word(13)),
            linked_bytes: if is_v2 { word(14) } else { 0 },
            without_links: (is_v2 && word(2) & HAS_LINKS != 0).then_some(without_links),
        };
        let inflation = match (summary.compressed, summary.is_zstd) {
            (false, _) => 1,
            (true, false) => MAX_INFLATION,
            (true, true) => MAX_ZSTD_INFLATION,
        };
        let is_sound = match summary.is_table || summary.groups.is_some() {
            true => summary.entries == 0 && summary.records() < 1 << 60,
            false => {
                (summary.records()..=u32::MAX.into()).contains(&summary.entries)
                    && summary.without_links.is_none_or(|it| it.records <= summary.entries)
                    && summary.data_bytes / inflation <= summary.file_bytes
            }
        };
        let is_whole = bytes.starts_with(&summary.to_bytes());
        (is_whole && is_sound).then_some(summary).ok_or_else(|| Error::new("it is damaged"))
    }

    pub(crate) fn records(&self) -> u64 {
        self.signature.records
    }

    pub(crate) fn version(&self) -> u64 {
        if self.contents.is_some() { 2 } else { 1 }
    }

    /// The length of [`Summary::to_bytes`].
    pub(crate) fn stored_bytes(&self) -> usize {
        if self.contents.is_some() { V2_BYTES } else { V1_BYTES }
    }

    pub(crate) fn entry_bytes(&self) -> usize {
        match (self.is_table || self.groups.is_some(), self.contents) {
            (true, _) => entry::ROW_BYTES,
            (false, Some(_)) => entry::V2_BYTES,
            (false, None) => entry::V1_BYTES,
        }
    }

    /// Where entry `number` lies in the index.
    pub(crate) fn entry_range(&self, number: u64) -> Range<u64> {
        let start = self.stored_bytes() as u64 + number * self.entry_bytes() as u64;
        start..start + self.entry_bytes() as u64
    }

    /// The size of the whole index.
    pub(crate) fn index_bytes(&self) -> u64 {
        let entries = match self.groups {
            Some(_) => self.file_bytes.div_ceil(PIECE_BYTES),
            None if self.is_table => self.records(),
            None => self.entries,
        };
        self.entry_range(entries).start
    }

    /// Where the checks of these pieces lie in the index of a file of groups.
    pub(crate) fn piece_checks(pieces: Range<u64>) -> Range<u64> {
        let place = |piece: u64| V2_BYTES as u64 + piece * entry::ROW_BYTES as u64;
        place(pieces.start)..place(pieces.end)
    }

    /// What an index holds of the name of a format. Version 1 had only tar shards.
    pub(crate) fn tag(format: &str) -> u32 {
        if format == "webdataset" { 0 } else { crc32fast::hash(format.as_bytes()) }
    }

    /// The error for a file whose bytes are not what its index says.
    pub(crate) fn mismatch(file: &Blob) -> Error {
        let place = file.location();
        Error::new(format!("{place} does not match its index: one of them was changed or damaged"))
            .cure(
                "restore the file; if it was changed on purpose, run `feedline index` on it again",
            )
    }

    /// Whether a record can only be had by decoding those before it.
    pub(crate) fn is_sequential(&self) -> bool {
        self.compressed || self.groups.is_some()
    }

    /// What a record's checksum is XORed with in the index, which so fits no other record, and no
    /// summary of other contents.
    pub(crate) fn seal(contents: u64, record: u64) -> u32 {
        Fingerprint::new().word(contents ^ record).finish() as u32
    }

    /// Whether the members that it left out may be links, which version 1 did not follow.
    pub(crate) fn may_lack_links(&self) -> bool {
        self.contents.is_none() && self.left_out > 0
    }

    /// Whether reading the records in their order goes back and forth in the file.
    pub(crate) fn needs_seeking(&self) -> bool {
        self.entries > self.records()
    }

    /// Whether some sample's members are not adjacent.
    pub(crate) fn is_scattered(&self) -> bool {
        self.needs_seeking() && self.without_links.is_none()
    }

    /// The pieces of the file that show whether it has changed.
    pub(crate) fn probed(&self) -> [Range<u64>; 4] {
        let [first, second, third] = self.probes;
        let within = |offset: u64| offset.min(self.file_bytes);
        [0, first, second, third].map(|at| within(at)..within(at.saturating_add(PROBE_BYTES)))
    }

    /// The hash of those pieces of `blob`.
    pub(crate) fn probe(&self, blob: &Blob) -> Result<u64> {
        let (bytes, mut hash) = (blob.read(self.probed())?, Fingerprint::new());
        let mut rest = &bytes[..];
        for range in self.probed() {
            let piece = rest.split_off(..(range.end - range.start) as usize).unwrap_or_default();
            hash = hash.word(crc32fast::hash(piece).into());
        }
        Ok(hash.finish())
    }

    /// Probes in the middle of a file, and at its end, where gzip has a checksum of all of it.
    pub(crate) fn spread_probes(file_bytes: u64) -> [u64; 3] {
        [file_bytes / 3, file_bytes / 3 * 2, file_bytes.saturating_sub(PROBE_BYTES)]
    }
}
