//! One version of an object as a sparse file, in pages that each end with a checksum.
//!
//! A hole, a torn write and damage all fail the checksum, so a read needs no lock and no other record.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use twox_hash::XxHash3_64;

const PAGE_BYTES: u64 = 4096;
const CHECKSUM_BYTES: u64 = 8;
const PAYLOAD_BYTES: u64 = PAGE_BYTES - CHECKSUM_BYTES;
/// What is fetched and stored at a time.
pub(crate) const BLOCK_BYTES: u64 = 256 * PAYLOAD_BYTES;

/// What the pages of `bytes` bytes take on the disk.
pub(crate) fn stored_bytes(bytes: u64) -> u64 {
    bytes.div_ceil(PAYLOAD_BYTES) * PAGE_BYTES
}

fn checksum(key: u128, page: u64, payload: &[u8]) -> [u8; CHECKSUM_BYTES as usize] {
    (XxHash3_64::oneshot(payload) ^ (key as u64).wrapping_add(page)).to_le_bytes()
}

/// Fills `out` with `range` of the object, if all its pages are there and sound.
pub(crate) fn read(file: &File, key: u128, range: &Range<u64>, mut out: &mut [u8]) -> bool {
    let (first, mut skip) = (range.start / PAYLOAD_BYTES, (range.start % PAYLOAD_BYTES) as usize);
    let mut pages = vec![0; (stored_bytes(range.end) - first * PAGE_BYTES) as usize];
    file.read_exact_at(&mut pages, first * PAGE_BYTES).is_ok()
        && pages.chunks(PAGE_BYTES as usize).zip(first..).all(|(page, number)| {
            let (payload, stored) = page.split_at(PAYLOAD_BYTES as usize);
            let copied = io::Write::write(&mut out, &payload[std::mem::take(&mut skip)..]);
            copied.is_ok() && stored == checksum(key, number, payload)
        })
}

/// Stores the block of the object that begins at `start`.
pub(crate) fn write(file: &File, key: u128, start: u64, bytes: &[u8]) -> io::Result<()> {
    let first = start / PAYLOAD_BYTES;
    let mut pages = vec![0; stored_bytes(bytes.len() as u64) as usize];
    let pairs = pages.chunks_mut(PAGE_BYTES as usize).zip(bytes.chunks(PAYLOAD_BYTES as usize));
    for ((page, bytes), number) in pairs.zip(first..) {
        let (payload, stored) = page.split_at_mut(PAYLOAD_BYTES as usize);
        payload[..bytes.len()].copy_from_slice(bytes);
        stored.copy_from_slice(&checksum(key, number, payload));
    }
    file.write_all_at(&pages, first * PAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_whole_or_not_at_all() {
        let (file, mut random) = (tempfile::tempfile().unwrap(), fastrand::Rng::with_seed(1));
        let block: Vec<u8> = (0..20_000).map(|_| random.u8(..)).collect();
        write(&file, 7, BLOCK_BYTES, &block).unwrap();
        let get = |key, range: &Range<u64>| {
            let mut out = vec![0; (range.end - range.start) as usize];
            read(&file, key, range, &mut out).then_some(out)
        };
        file.write_all_at(&[!block[2 * PAYLOAD_BYTES as usize]], 258 * PAGE_BYTES).unwrap();
        for _ in 0..500 {
            let start = random.u64(..20_000);
            let end = random.u64(start + 1..=20_000);
            let is_sound = end <= 2 * PAYLOAD_BYTES || start >= 3 * PAYLOAD_BYTES;
            let wanted = is_sound.then(|| block[start as usize..end as usize].to_vec());
            let range = BLOCK_BYTES + start..BLOCK_BYTES + end;
            assert_eq!(get(7, &range), wanted);
            assert_eq!((get(1 << 40, &range), get(7, &(start..end))), (None, None));
        }
    }
}
