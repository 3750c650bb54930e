//! Fields that hold other data: gzip files, and NumPy's `npz` archives.

use std::io::{Cursor, Read};

use feedline_core::{Error, Result};
use feedline_formats::Inflater;
use feedline_loader::Array;
use zip::ZipArchive;

/// The most that one field may inflate to.
const MAX_BYTES: u64 = 1 << 30;

/// A `gz` field, inflated to at most 1 GiB.
pub fn gunzip(bytes: &[u8]) -> Result<Vec<u8>> {
    read_at_most(Inflater::new(bytes), MAX_BYTES).map_err(|error| error.context("gzip"))
}

/// An `npz` field: each array with its name. Together they may have at most 1 GiB.
pub fn npz(bytes: &[u8]) -> Result<Vec<(String, Array)>> {
    let invalid = |error| Error::at("not an npz archive", error);
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(invalid)?;
    let (mut arrays, mut room) = (Vec::new(), MAX_BYTES);
    for number in 0..archive.len() {
        let file = archive.by_index(number).map_err(invalid)?;
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        let npy = read_at_most(file, room).map_err(|error| error.context(&name))?;
        room -= npy.len() as u64;
        let array = feedline_formats::npy::read(&npy).map_err(|error| error.context(&name))?;
        arrays.push((name.strip_suffix(".npy").unwrap_or(&name).into(), array));
    }
    Ok(arrays)
}

fn read_at_most(reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes).map_err(Error::other)?;
    match bytes.len() as u64 <= limit {
        true => Ok(bytes),
        false => Err(Error::new("the field inflates to over 1 GiB")),
    }
}

#[cfg(test)]
mod tests {
    use super::read_at_most;

    #[test]
    fn endless_data_is_refused_at_the_limit() {
        assert_eq!(read_at_most(&[7; 100][..], 100).unwrap(), [7; 100]);
        assert!(
            read_at_most(std::io::repeat(0), 100).unwrap_err().to_string().contains("inflates")
        );
    }
}
