//! NumPy's `.npy` and `.npz` formats.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;

use feedline_core::{Error, Result};
use npyz::{Endianness, NpyHeader, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Array, Arrays, Column, DType};
use crate::file;

/// NumPy itself refuses a header of over 10,000 bytes.
const MOST_HEADER: usize = 10_000;
/// The brackets of a plain array's header. The parser recurses, and slows down on nesting.
const MOST_BRACKETS: usize = 4;
/// Parsing a header takes far longer than copying a document's tokens, and headers repeat.
const REMEMBERED_HEADERS: usize = 1 << 13;

const CODES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

struct Header {
    dtype: DType,
    shape: Vec<usize>,
    swapped: bool,
    fortran: bool,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.iter().skip(10).filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
            return Err(Error::new("arrays of records are not supported"));
        }
        let header =
            NpyHeader::from_reader(bytes).map_err(|error| Error::at("the npy header", error))?;
        let code = header.dtype().descr();
        let known = CODES.iter().find(|(_, known)| code.trim_matches('\'').get(1..) == Some(known));
        let (npyz::DType::Plain(plain), Some(&(dtype, _))) = (header.dtype(), known) else {
            return Err(Error::new(format!("arrays of {code} are not supported")));
        };
        Ok(Self {
            dtype,
            shape: header.shape().iter().map(|&len| len.try_into().unwrap_or(usize::MAX)).collect(),
            swapped: ![Endianness::of_machine(), Endianness::Irrelevant]
                .contains(&plain.endianness()),
            fortran: header.order() == npyz::Order::Fortran,
        })
    }

    fn array(&self, bytes: &[u8]) -> Result<Array> {
        let mut array = Array::from_bytes(self.dtype, &self.shape, bytes)?;
        let size = self.dtype.size();
        if self.fortran {
            for (place, cell) in array.bytes_mut().chunks_exact_mut(size).enumerate() {
                // The last axis varies fastest in `place`, and slowest in the file.
                let axes = self.shape.iter().rev();
                let (_, stored) =
                    axes.fold((place, 0), |(rest, at), len| (rest / len, at * len + rest % len));
                cell.copy_from_slice(&bytes[stored * size..][..size]);
            }
        }
        if self.swapped {
            array.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(array)
    }
}

impl Array {
    /// Reads the bytes of a `.npy` file of numbers, in either byte order and either axis order.
    pub fn from_npy(bytes: &[u8]) -> Result<Self> {
        thread_local! {
            static HEADERS: RefCell<hashbrown::HashMap<Box<[u8]>, Header>> = RefCell::default();
        }
        let len = match *bytes {
            [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ..] => {
                10 + usize::from(u16::from_le_bytes([a, b]))
            }
            [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d, ..] => {
                12 + u32::from_le_bytes([a, b, c, d]) as usize
            }
            _ => return Err(Error::new("not an array in NumPy's npy format")),
        };
        let Some((header, values)) = bytes.split_at_checked(len).filter(|_| len <= MOST_HEADER)
        else {
            return Err(Error::new(format!("the npy header claims {len} bytes")));
        };
        HEADERS.with_borrow_mut(|headers| {
            if let Some(known) = headers.get(header) {
                return known.array(values);
            }
            if headers.len() == REMEMBERED_HEADERS {
                headers.clear();
            }
            headers.entry(header.into()).or_insert(Header::parse(header)?).array(values)
        })
    }
}

impl Arrays {
    /// Writes the columns as a `.npz` file. A ragged column `x` becomes its values `x`, with
    /// `x_offsets` and `x_shapes`.
    pub fn write_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), |out| {
            let mut zip = ZipWriter::new(out);
            let mut add = |name: &str, code: &str, shape: &[usize], bytes: &[u8]| {
                let options =
                    SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
                zip.start_file(format!("{name}.npy"), options.large_file(bytes.len() >= 1 << 31))?;
                write_header(&mut zip, code, shape)?;
                zip.write_all(bytes)
            };
            for (name, column) in self.iter() {
                match column {
                    Column::Dense(array) => add(name, code(array), array.shape(), array.bytes())?,
                    Column::Ragged(ragged) => {
                        let (values, rows) = (&ragged.values, ragged.offsets.len() - 1);
                        let wide = |list: &[usize]| -> Vec<u8> {
                            list.iter().flat_map(|&one| (one as i64).to_ne_bytes()).collect()
                        };
                        add(name, code(values), values.shape(), values.bytes())?;
                        add(&format!("{name}_offsets"), "i8", &[rows + 1], &wide(&ragged.offsets))?;
                        add(
                            &format!("{name}_shapes"),
                            "i8",
                            &[rows, ragged.shape(0).len()],
                            &wide(&ragged.shapes),
                        )?;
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
                }
            }
            Ok(zip.finish().map(drop)?)
        })
    }
}

fn code(array: &Array) -> &'static str {
    CODES.iter().find(|(dtype, _)| *dtype == array.dtype()).expect("every type has a code").1
}

fn write_header(out: &mut impl Write, code: &str, shape: &[usize]) -> io::Result<()> {
    let order =
        if matches!(code, "b1" | "u1" | "i1") { "|" } else { Endianness::of_machine().to_str() };
    let dtype = npyz::DType::Plain(format!("{order}{code}").parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    npyz::WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&shape)
        .writer(out)
        .write_header_only()
        .map(drop)
}
