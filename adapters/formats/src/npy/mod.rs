//! NumPy's `.npy` and `.npz` files.

mod header;
mod npz;

use feedline_core::Result;
use feedline_loader::Array;

pub use self::header::NpyHeader;
pub use self::npz::write_npz;

/// Reads the bytes of a `.npy` file of numbers, in either byte order and either axis order.
/// Complex numbers, strings, records and objects are refused.
pub fn read(bytes: &[u8]) -> Result<Array> {
    let header = NpyHeader::read(bytes, bytes.len() as u64)?;
    let shape: Vec<usize> =
        header.shape.into_iter().map(|side| side.try_into().unwrap_or(usize::MAX)).collect();
    let (values, size) = (&bytes[header.len as usize..], header.dtype.size());
    let mut array = Array::from_bytes(header.dtype, &shape, values)?;
    if header.fortran_order {
        for (place, cell) in array.bytes_mut().chunks_exact_mut(size).enumerate() {
            // The last axis varies fastest in `place`, and slowest in the file.
            let (_, stored) = shape
                .iter()
                .rev()
                .fold((place, 0), |(rest, at), len| (rest / len, at * len + rest % len));
            cell.copy_from_slice(&values[stored * size..][..size]);
        }
    }
    if header.big_endian != cfg!(target_endian = "big") {
        array.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(array)
}
