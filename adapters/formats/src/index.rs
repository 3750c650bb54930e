//! The index of a shard: a summary, then a table of entries. docs/formats.md specifies it.

use std::ops::Range;

use feedline_core::{Error, Fingerprint, Result};

use crate::tar::BLOCK;

pub(crate) const INDEX_SUFFIX: &str = ".fidx";
const MAGIC: u64 = u64::from_le_bytes(*b"FEEDINDX");
const LATEST_VERSION: u64 = 2;
/// The length of a summary in each version.
const V1_BYTES: usize = 8 * 14;
pub(crate) const MAX_SUMMARY_BYTES: usize = 8 * 19;
pub(crate) const ENTRY_BYTES: usize = 20;
/// The bytes compared at the start of the shard and at each probe.
const PROBE_BYTES: u64 = 2048;

/// All that is kept in memory of an indexed shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) gzip: bool,
    pub(crate) file_bytes: u64,
    /// The length of the archive up to its end block, not compressed.
    pub(crate) tar_bytes: u64,
    pub(crate) samples: u64,
    /// One for each sample, and one more for each further run of a scattered sample and each link.
    pub(crate) entries: u64,
    /// Members that hold or point to data, and are in no sample.
    pub(crate) left_out: u64,
    pub(crate) probes: [u64; 3],
    pub(crate) probe_hash: u64,
    /// A hash of every entry, and so of every header.
    pub(crate) entries_hash: u64,
    /// What version 2 adds. A shard with no link and nothing left out keeps version 1.
    pub(crate) links: Option<Links>,
}

/// The members of samples that are links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Links {
    pub(crate) count: u64,
    /// The length of their targets, each counted once for each link.
    pub(crate) bytes: u64,
    /// The shard with its links left out, by which checkpoints of version 1 know it.
    pub(crate) without: Signature,
}

/// What a shard adds to the fingerprint of a data set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) samples: u64,
    pub(crate) entries_hash: u64,
    pub(crate) probe_hash: u64,
}

impl Summary {
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let [first, second, third] = self.probes;
        let mut words = vec![
            MAGIC,
            self.version(),
            self.gzip.into(),
            self.file_bytes,
            self.tar_bytes,
            self.samples,
            self.entries,
            self.left_out,
            first,
            second,
            third,
            self.probe_hash,
            self.entries_hash,
        ];
        if let Some(Links { count, bytes, without }) = self.links {
            words.extend([count, bytes, without.samples, without.entries_hash, without.probe_hash]);
        }
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        bytes
    }

    pub(crate) fn version(&self) -> u64 {
        if self.links.is_some() { 2 } else { 1 }
    }

    /// The length of [`Summary::to_bytes`].
    pub(crate) fn stored_bytes(&self) -> usize {
        if self.links.is_some() { MAX_SUMMARY_BYTES } else { V1_BYTES }
    }

    /// Where entry `number` lies in the index that starts with this.
    pub(crate) fn entry_offset(&self, number: u64) -> u64 {
        self.stored_bytes() as u64 + number * ENTRY_BYTES as u64
    }

    /// Whether the members that it left out may be links, which version 1 did not follow.
    pub(crate) fn may_lack_links(&self) -> bool {
        self.links.is_none() && self.left_out > 0
    }

    pub(crate) fn link_count(&self) -> u64 {
        self.links.map_or(0, |links| links.count)
    }

    /// The bytes that reading every sample takes.
    pub(crate) fn sample_bytes(&self) -> u64 {
        self.tar_bytes.saturating_add(self.links.map_or(0, |links| links.bytes))
    }

    pub(crate) fn signature(&self) -> Signature {
        let Self { samples, entries_hash, probe_hash, .. } = *self;
        Signature { samples, entries_hash, probe_hash }
    }

    /// Reads the start of an index file that is `len` bytes long.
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
        let summary = Self {
            gzip: word(2) == 1,
            file_bytes: word(3),
            tar_bytes: word(4),
            samples: word(5),
            entries: word(6),
            left_out: word(7),
            probes: [word(8), word(9), word(10)],
            probe_hash: word(11),
            entries_hash: word(12),
            links: (word(1) == 2).then(|| Links {
                count: word(13),
                bytes: word(14),
                without: Signature {
                    samples: word(15),
                    entries_hash: word(16),
                    probe_hash: word(17),
                },
            }),
        };
        let sound = bytes.starts_with(&summary.to_bytes())
            && summary.samples.saturating_add(summary.link_count()) <= summary.entries
            && summary.links.is_none_or(|links| links.without.samples <= summary.entries)
            && summary.entries <= u64::from(u32::MAX)
            // Deflate shrinks by 1,032 times at most.
            && summary.tar_bytes / if summary.gzip { 1032 } else { 1 } <= summary.file_bytes;
        sound.then_some(summary).ok_or_else(|| Error::new("it is damaged"))
    }

    /// Whether some sample's members are not adjacent.
    pub(crate) fn is_scattered(&self) -> bool {
        self.entries > self.samples + self.link_count()
    }

    /// Whether reading the samples in their order goes back and forth in the archive.
    pub(crate) fn needs_seeking(&self) -> bool {
        self.entries > self.samples
    }

    /// The size of the index that starts with this.
    pub(crate) fn index_bytes(&self) -> u64 {
        self.entry_offset(self.entries)
    }

    /// The pieces of the shard's file that show whether it has changed.
    pub(crate) fn probed(&self) -> [Range<u64>; 4] {
        let [first, second, third] = self.probes;
        let within = |offset: u64| offset.min(self.file_bytes);
        [0, first, second, third].map(|at| within(at)..within(at.saturating_add(PROBE_BYTES)))
    }

    pub(crate) fn hash_of_probes<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> u64 {
        let add = |hash: Fingerprint, piece| hash.word(crc32fast::hash(piece).into());
        pieces.fold(Fingerprint::new(), add).finish()
    }

    /// The probes of a compressed file: its middle, and its end, which has a checksum of all of it.
    pub(crate) fn gzip_probes(file_bytes: u64) -> [u64; 3] {
        [file_bytes / 3, file_bytes / 3 * 2, file_bytes.saturating_sub(PROBE_BYTES)]
    }
}

/// A run of adjacent members of one sample, or the target of a link. Entry `i` is the first run of
/// sample `i`. A sample's targets follow its runs, in the order of its links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) offset: u64,
    pub(crate) is_target: bool,
    pub(crate) blocks: u32,
    /// The entry of the sample's next run, or 0.
    pub(crate) next: u32,
    /// The CRC-32 of the run's headers, sealed with the rest of the entry.
    pub(crate) check: u32,
}

impl Entry {
    pub(crate) fn len(self) -> u64 {
        u64::from(self.blocks) * BLOCK as u64
    }

    /// What the headers' CRC is XORed with in entry `number`, so that one comparison notices both a
    /// changed shard and a damaged entry.
    pub(crate) fn seal(self, number: u32) -> u32 {
        let sizes = u64::from(self.blocks) << 32 | u64::from(self.next);
        Fingerprint::new().word(number.into()).word(self.flagged_offset()).word(sizes).finish()
            as u32
    }

    /// An offset is a multiple of the block's size, which leaves its lowest bit free.
    fn flagged_offset(self) -> u64 {
        self.offset | u64::from(self.is_target)
    }

    pub(crate) fn to_bytes(self) -> [u8; ENTRY_BYTES] {
        let offset = self.flagged_offset();
        let mut bytes = [0; ENTRY_BYTES];
        let words = [offset as u32, (offset >> 32) as u32, self.blocks, self.next, self.check];
        bytes
            .as_chunks_mut::<4>()
            .0
            .iter_mut()
            .zip(words)
            .for_each(|(cell, word)| *cell = word.to_le_bytes());
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks::<4>().0[at]);
        let offset = u64::from(word(1)) << 32 | u64::from(word(0));
        Self {
            offset: offset & !1,
            is_target: offset & 1 == 1,
            blocks: word(2),
            next: word(3),
            check: word(4),
        }
    }
}
