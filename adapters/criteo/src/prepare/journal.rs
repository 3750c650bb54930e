//! What a finished day added to the dictionaries, so that a killed run can go on after it.
//!
//! `criteo prepare` writes `unfinished-prepare/day-N.record` for each finished day, and ignores a
//! damaged one. All integers are little-endian.
//!
//! | Bytes | Field |
//! | --- | --- |
//! | 4 | `FLCD` |
//! | 4 | The version, 1 |
//! | 8 | A hash of the settings and of the files so far |
//! | 8 | The day's rows in `train_data.bin.part` |
//! | 26 times: 4, then 4 each | How many categories the day added to the column, and those, in the order of their numbers |
//! | 4 | The CRC-32 of all before it |

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use feedline_core::{Error, Result};

use super::dictionary::Dictionary;
use crate::layout::CATEGORIES;

const MAGIC: &[u8; 4] = b"FLCD";
const VERSION: u32 = 1;

/// Records a day of `rows` rows. `before` is each dictionary's length when the day began.
pub(crate) fn write(
    path: &Path,
    stamp: u64,
    rows: u64,
    dictionaries: &[Dictionary],
    before: &[u32],
) -> Result<()> {
    feedline_storage::file::write(path, |file| {
        let mut crc = crc32fast::Hasher::new();
        let mut put = |bytes: &[u8]| {
            crc.update(bytes);
            file.write_all(bytes)
        };
        put(&[&MAGIC[..], &VERSION.to_le_bytes(), &stamp.to_le_bytes(), &rows.to_le_bytes()]
            .concat())?;
        for (dictionary, &before) in dictionaries.iter().zip(before) {
            put(&(dictionary.len() - before).to_le_bytes())?;
            put(bytemuck::cast_slice(&dictionary.keys_from(before)))?;
        }
        file.write_all(&crc.finalize().to_le_bytes())
    })
}

/// Adds a recorded day to the dictionaries, and returns its rows.
///
/// A record that is missing, damaged, has another `stamp` or more than `most_rows` is `None`, and
/// changes nothing: that day is simply done again.
pub(crate) fn replay(
    path: &Path,
    stamp: u64,
    most_rows: u64,
    dictionaries: &mut [Dictionary],
) -> Result<Option<u64>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(|error| Error::at(path.display(), error))?,
    };
    let Some((version, _)) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
        return Ok(None);
    };
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        return Err(Error::new(format_args!("is of version {version}, newer than {VERSION}"))
            .context(path.display())
            .cure("finish with the feedline that began, or delete this file's folder"));
    }
    let Some((rows, columns)) = decode(&bytes, stamp).filter(|(rows, _)| *rows <= most_rows) else {
        return Ok(None);
    };
    for (dictionary, keys) in dictionaries.iter_mut().zip(columns) {
        for keys in keys.as_chunks().0.chunks(1024) {
            dictionary
                .number(&mut keys.iter().map(|&key| u32::from_le_bytes(key)).collect::<Vec<_>>())?;
        }
    }
    Ok(Some(rows))
}

fn decode(bytes: &[u8], stamp: u64) -> Option<(u64, Vec<&[u8]>)> {
    let (body, crc) = bytes.split_last_chunk()?;
    let (head, mut rest) = body.split_first_chunk::<24>()?;
    let [_, stamped, rows] = bytemuck::pod_read_unaligned::<[u64; 3]>(head);
    if stamped != stamp || crc32fast::hash(body) != u32::from_le_bytes(*crc) {
        return None;
    }
    let column = |_| {
        let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..(len as usize).checked_mul(4)?)
    };
    Some((rows, (0..CATEGORIES).map(column).collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dictionaries() -> Vec<Dictionary> {
        let mut all: Vec<_> = (0..CATEGORIES).map(|_| Dictionary::new().unwrap()).collect();
        all[0].number(&mut [9]).unwrap();
        all
    }

    fn record() -> Vec<u8> {
        let head = b"FLCD\x01\0\0\0\x07\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0";
        let first_column = b"\x02\0\0\0\xef\xbe\xad\xde\0\0\0\0";
        [&head[..], first_column, &[0; 100], b"\x00\x90\x2c\xcb"].concat()
    }

    #[test]
    fn a_record_has_these_bytes_and_restores_the_dictionaries() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut written) = (folder.path().join("day"), dictionaries());
        let before: Vec<_> = written.iter().map(Dictionary::len).collect();
        written[0].number(&mut [0xdead_beef, 9, 0]).unwrap();
        write(&path, 7, 3, &written, &before).unwrap();
        assert_eq!(fs::read(&path).unwrap(), record());

        let mut restored = dictionaries();
        assert_eq!(replay(&path, 7, 3, &mut restored).unwrap(), Some(3));
        assert_eq!(restored[0].keys_from(0), [9, 0xdead_beef, 0]);
    }

    #[test]
    fn a_damaged_or_foreign_record_is_passed_over_and_a_newer_one_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut untouched) = (folder.path().join("day"), dictionaries());
        let mut replay = |bytes: &[u8], stamp, most_rows| {
            fs::write(&path, bytes).unwrap();
            replay(&path, stamp, most_rows, &mut untouched).map_err(|error| error.to_string())
        };
        let mut bytes = record();
        assert_eq!((replay(&bytes, 8, 3), replay(&bytes, 7, 2)), (Ok(None), Ok(None)));
        assert!((0..bytes.len()).all(|len| replay(&bytes[..len], 7, 3) == Ok(None)));
        bytes[30] ^= 1;
        assert_eq!(replay(&bytes, 7, 3), Ok(None));
        bytes[4] = 2;
        assert!(replay(&bytes, 7, 3).unwrap_err().contains("version 2"));
        assert_eq!(untouched[0].len(), 1);
    }
}
