//! A batch as a NumPy `.npz` file.

use std::collections::HashSet;
use std::io::{self, Cursor, Write};
use std::path::Path;

use feedline_core::Result;
use feedline_loader::{Arrays, Column};
use feedline_storage::file;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::header::{code, write_header};

/// Writes the columns as a `.npz` file, which appears whole or not at all. A ragged column `x`
/// becomes its values `x`, with `x_offsets` and `x_shapes`.
pub fn write_npz(arrays: &Arrays, path: impl AsRef<Path>) -> Result<()> {
    file::write(path.as_ref(), |out| out.write_all(&to_npz(arrays)?))
}

/// In memory, because a `ZipWriter` whose disk is full prints to standard error.
fn to_npz(arrays: &Arrays) -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    // With a feature that any crate may turn on, the default time would be the clock's.
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default());
    let mut names = HashSet::new();
    let mut add = |name: &str, code: &str, shape: &[usize], bytes: &[u8]| {
        if !names.insert(name.to_owned()) {
            return Err(io::Error::other(format!(
                "{name} is a field, and also describes a ragged one"
            )));
        }
        zip.start_file(format!("{name}.npy"), options.large_file(bytes.len() >= 1 << 31))?;
        write_header(&mut zip, code, shape)?;
        zip.write_all(bytes)
    };
    for (name, column) in arrays.iter() {
        match column {
            Column::Dense(array) => add(name, code(array), array.shape(), array.bytes())?,
            Column::Ragged(ragged) => {
                let (values, rows) = (ragged.values(), ragged.offsets().len() - 1);
                let shapes: Vec<_> = (0..rows).flat_map(|row| ragged.shape(row)).copied().collect();
                let shape = [rows, ragged.shape(0).len()];
                add(name, code(values), values.shape(), values.bytes())?;
                add(&format!("{name}_offsets"), "i8", &[rows + 1], &as_i64(ragged.offsets()))?;
                add(&format!("{name}_shapes"), "i8", &shape, &as_i64(&shapes))?;
            }
            Column::Text(rows) => {
                let width = rows.iter().map(|row| row.chars().count()).fold(1, usize::max);
                let padded = rows
                    .iter()
                    .flat_map(|row| row.chars().chain(std::iter::repeat('\0')).take(width));
                let bytes: Vec<u8> =
                    padded.flat_map(|letter| u32::from(letter).to_ne_bytes()).collect();
                add(name, &format!("U{width}"), &[rows.len()], &bytes)?;
            }
            _ => return Err(io::Error::other(format!("{name} is of a kind that npz lacks"))),
        }
    }
    Ok(zip.finish()?.into_inner())
}

fn as_i64(list: &[usize]) -> Vec<u8> {
    list.iter().flat_map(|&one| (one as i64).to_ne_bytes()).collect()
}
