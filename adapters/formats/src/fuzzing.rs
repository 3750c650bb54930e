//! The properties that the fuzz targets assert. Not part of the API.

use std::io::{self, Read};

use crate::index::{ENTRY_BYTES, Entry, MAX_SUMMARY_BYTES, Summary};
use crate::manifest::Manifest;
use crate::sample::Block;
use crate::scan::{Input, LinkMode, scan};

/// Gives at most so many bytes a read.
struct Pieces<'a>(&'a [u8], usize);

impl Read for Pieces<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = bytes.len().min(self.1);
        self.0.read(&mut bytes[..len])
    }
}

impl Input for Pieces<'_> {}

/// A scan does not depend on how its input is cut, and the reader accepts each run that it finds.
pub fn tar(bytes: &[u8]) {
    let scan = |piece| {
        scan(Pieces(bytes, piece), LinkMode::Follow, |_| ()).map_err(|error| error.to_string())
    };
    let whole = scan(usize::MAX);
    assert_eq!(whole, scan(1 + bytes.len() % 700));
    let mut block = Block::default();
    block.bytes = bytes.to_vec();
    let (samples, entries) = whole.map_or((0, Vec::new()), |it| (it.summary.samples, it.entries));
    for sample in 0..samples as u32 {
        block.start_sample(0);
        let next = |&number: &u32| Some(entries[number as usize].next).filter(|&next| next != 0);
        for number in std::iter::successors(Some(sample), next) {
            let entry = entries[number as usize];
            let run = entry.offset as usize..(entry.offset + entry.len()) as usize;
            let crc = if entry.is_target { block.add_target(run) } else { block.add_run(run) };
            assert_eq!(crc, Some(entry.check ^ entry.seal(number)));
        }
        assert!(block.finish_sample());
    }
    // What a stale index points at may be anything.
    block.start_sample(0);
    block.add_run(0..bytes.len());
    block.add_target(0..bytes.len());
}

/// An index that is accepted has the bytes that writing it would give.
pub fn index(bytes: &[u8]) {
    // A fuzzer cannot guess a checksum, so the input is also tried with the right one.
    let mut mended = bytes.to_vec();
    let is_v2 = bytes.get(8) == Some(&2);
    let len = if is_v2 { MAX_SUMMARY_BYTES } else { Summary::default().stored_bytes() };
    if let Some((summed, sum)) = mended.get_mut(..len).map(|head| head.split_at_mut(len - 8)) {
        sum.copy_from_slice(&u64::from(crc32fast::hash(summed)).to_le_bytes());
    }
    for bytes in [bytes, &mended] {
        let Ok(summary) = Summary::from_index(bytes, bytes.len() as u64) else { continue };
        let entries = bytes[summary.stored_bytes()..].as_chunks::<ENTRY_BYTES>().0.iter();
        let written = entries.flat_map(|entry| Entry::from_bytes(entry).to_bytes());
        assert!(summary.to_bytes().into_iter().chain(written).eq(bytes.iter().copied()));
        assert!(summary.probed().iter().all(|piece| piece.end <= summary.file_bytes));
    }
}

/// So has a manifest.
pub fn manifest(bytes: &[u8]) {
    let body = &bytes[..bytes.len().saturating_sub(4)];
    for bytes in [bytes, &[body, &crc32fast::hash(body).to_le_bytes()].concat()] {
        Manifest::from_bytes(bytes).iter().for_each(|read| assert_eq!(read.to_bytes(), bytes));
    }
}

/// The arrays of a tenbin field hold no more than it does.
pub fn tenbin(bytes: &[u8]) {
    let arrays = crate::tenbin_arrays(bytes).unwrap_or_default();
    assert!(arrays.iter().map(|array| array.bytes().len()).sum::<usize>() <= bytes.len());
}
