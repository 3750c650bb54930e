//! WebDataset's own format for arrays, in `ten` and `tb` fields.
//!
//! Each array is two chunks. The first has words of 8 bytes: the type, a name, the number of
//! dimensions and their lengths. The second has the values.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

const MAGIC: &[u8] = b"~TenBin~";
/// A chunk's content is padded to a multiple of this.
const ALIGNMENT: usize = 64;

/// The arrays in a field.
pub fn tenbin_arrays(mut bytes: &[u8]) -> Result<Vec<Array>> {
    let mut arrays = Vec::new();
    while !bytes.is_empty() {
        let damaged = || Error::new("not a tenbin array, or a truncated one");
        let (dtype, shape) = chunk(&mut bytes).and_then(header).ok_or_else(damaged)?;
        arrays.push(Array::from_bytes(dtype, &shape, chunk(&mut bytes).ok_or_else(damaged)?)?);
    }
    Ok(arrays)
}

/// Takes one chunk from the start of `bytes`, and gives its content.
fn chunk<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    let content = rest.get(..length(len)?)?;
    *bytes = rest.get(content.len().next_multiple_of(ALIGNMENT)..)?;
    Some(content)
}

fn header(chunk: &[u8]) -> Option<(DType, Vec<usize>)> {
    let [code, _name, dimensions, sides @ ..] = chunk.as_chunks::<8>().0 else { return None };
    let dtype = match code.strip_suffix(&[0; 6])? {
        b"f2" => DType::F16,
        b"f4" => DType::F32,
        b"f8" => DType::F64,
        b"i1" => DType::I8,
        b"i2" => DType::I16,
        b"i4" => DType::I32,
        b"i8" => DType::I64,
        b"u1" => DType::U8,
        b"u2" => DType::U16,
        b"u4" => DType::U32,
        b"u8" => DType::U64,
        _ => return None,
    };
    let shape: Vec<usize> =
        sides.get(..length(dimensions)?)?.iter().map(length).collect::<Option<_>>()?;
    // An empty array must not hide dimensions whose product overflows.
    shape.iter().try_fold(dtype.size(), |bytes, &side| bytes.checked_mul(side.max(1)))?;
    Some((dtype, shape))
}

fn length(word: &[u8; 8]) -> Option<usize> {
    i64::from_le_bytes(*word).try_into().ok()
}
