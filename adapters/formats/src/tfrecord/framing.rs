//! A record is its length in 8 bytes, a CRC of those, its data, and a CRC of that.

use std::io::Read;

use feedline_core::{Error, Result};

use crate::stream::{UNFINISHED, read_error};
use crate::{Fields, Scanner};

const HEADER_BYTES: usize = 12;
const FOOTER_BYTES: usize = 4;
/// No protocol buffer is larger.
const MAX_DATA_BYTES: u64 = 2 << 30;
/// After a record of up to this size, one buffered read is likely to hold several headers.
const SMALL_BYTES: u64 = 8 << 10;
const DAMAGED: &str = "the file is damaged; fetch it again";

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length of the data after `header`, if the header's CRC is right.
fn data_length(header: &[u8]) -> Option<u64> {
    let (length, crc) = header.split_first_chunk()?;
    (masked_crc(length) == crc).then_some(u64::from_le_bytes(*length))
}

/// Finds the records. Each includes its header, so that neighbours are read in one piece.
pub(super) fn scan(file: &mut Scanner<'_>) -> Result<()> {
    // A plain file's first length may look like the magic number of a compression.
    let start = 0..file.blob().size()?.min(HEADER_BYTES as u64);
    let is_plain = data_length(&file.blob().read([start])?).is_some();
    let mut input = if is_plain { file.stored()? } else { file.stream()? };
    let (mut start, mut length, mut header) = (0, 0, Vec::with_capacity(HEADER_BYTES));
    for number in 0u64.. {
        let cut = || Error::new(format!("it ends inside record {number}")).cure(UNFINISHED);
        if length <= SMALL_BYTES {
            input.fill_buf().map_err(read_error)?;
        }
        header.clear();
        match (&mut input).take(HEADER_BYTES as u64).read_to_end(&mut header).map_err(read_error)? {
            0 => break,
            HEADER_BYTES => {}
            _ => return Err(cut()),
        }
        length = data_length(&header).ok_or_else(|| bad_header(&header, number))?;
        if length > MAX_DATA_BYTES {
            return Err(Error::new(format!("record {number} claims {length} bytes, over 2 GiB")));
        }
        let rest = length + FOOTER_BYTES as u64;
        if input.skip(rest).map_err(read_error)? < rest {
            return Err(cut());
        }
        let end = start + HEADER_BYTES as u64 + rest;
        file.record(std::mem::replace(&mut start, end)..end);
    }
    Ok(())
}

fn bad_header(header: &[u8], number: u64) -> Error {
    let error = Error::new(format!("the length of record {number} does not match its CRC"));
    error.cure(match (number, header) {
        (0, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) => {
            "it seems to be compressed with ZLIB, which is not supported; write it with GZIP"
        }
        (0, _) => "it is damaged, or not a TFRecord file",
        _ => DAMAGED,
    })
}

/// Verifies a record, and names its data `bytes`.
pub(super) fn fields(record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
    let parts = record.get(HEADER_BYTES..).and_then(<[u8]>::split_last_chunk::<FOOTER_BYTES>);
    let Some((data, _)) = parts.filter(|(data, crc)| masked_crc(data) == **crc) else {
        return Err(Error::new("the data does not match its CRC").cure(DAMAGED));
    };
    fields.add("bytes", HEADER_BYTES..HEADER_BYTES + data.len());
    Ok(())
}
