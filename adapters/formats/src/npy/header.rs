//! The header of a `.npy` file. It is parsed without a syntax tree, because a general parser of
//! Python literals takes far longer than copying a document's tokens.

use std::io::{self, ErrorKind, Read, Write};

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
// NumPy has these limits too.
const MAX_HEADER: u32 = 10_000;
const MAX_DIMENSIONS: usize = 64;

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

/// What comes before the values of a `.npy` file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NpyHeader {
    /// The type of the values.
    pub dtype: DType,
    /// The length of each dimension.
    pub shape: Vec<u64>,
    /// Whether each value's most significant byte comes first.
    pub big_endian: bool,
    /// Whether the first axis varies fastest, and not the last.
    pub fortran_order: bool,
    /// Where the values start.
    pub len: u64,
}

impl NpyHeader {
    /// Reads up to the first value of an array of numbers that is `size` bytes long with its header.
    pub fn read(mut reader: impl Read, size: u64) -> Result<Self> {
        let mut read = |bytes: &mut [u8]| {
            reader.read_exact(bytes).map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => Error::new("ends inside its NumPy header"),
                _ => Error::other(error),
            })
        };
        let (mut magic, mut len) = ([0; 8], [0; 4]);
        read(&mut magic)?;
        let width = match magic.strip_prefix(MAGIC) {
            None => return Err(Error::new("is not a NumPy array")),
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some(_) => {
                let [.., major, minor] = magic;
                return Err(Error::new(format!("has the unknown .npy version {major}.{minor}")));
            }
        };
        read(&mut len[..width])?;
        let len = u32::from_le_bytes(len);
        if len > MAX_HEADER {
            return Err(Error::new(format!("claims a NumPy header of {len} bytes")));
        }
        let mut text = vec![0; len as usize];
        read(&mut text)?;
        let header = Self::parse(text.trim_ascii(), 8 + width as u64 + u64::from(len))?;

        // An empty array must not hide dimensions whose product overflows.
        let sides = || header.shape.iter().copied();
        let most = sides()
            .try_fold(header.dtype.size() as u64, |bytes, side| bytes.checked_mul(side.max(1)));
        let bytes = most.map(|most| if sides().any(|side| side == 0) { 0 } else { most });
        let wanted = bytes.and_then(|bytes| bytes.checked_add(header.len));
        if wanted != Some(size) {
            let error =
                Error::new(format!("has {size} bytes, which is not shape {:?}", header.shape));
            return Err(error.cure(match wanted.is_some_and(|wanted| wanted < size) {
                true => "more follows the array; save each array in a file of its own",
                false => "it is probably an unfinished copy; fetch it again",
            }));
        }
        Ok(header)
    }

    /// Reads `{'descr': '<i4', 'fortran_order': False, 'shape': (3, 4), }`, with its keys in any order.
    fn parse(text: &[u8], len: u64) -> Result<Self> {
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        let mut quoted = text.split(|&byte| byte == b'\'' || byte == b'"').skip(1);
        while let (Some(key), Some(after)) = (quoted.next(), quoted.next()) {
            match (key, after.trim_ascii_start().strip_prefix(b":").map(<[u8]>::trim_ascii_start)) {
                (b"descr", Some([])) => (descr, _) = (quoted.next(), quoted.next()),
                (b"fortran_order", Some(value)) => fortran_order = parse_bool(value),
                (b"shape", Some([b'(', sides @ ..])) => shape = parse_shape(sides),
                _ => {}
            }
        }
        let (Some(descr), Some(fortran_order), Some(shape)) = (descr, fortran_order, shape) else {
            return Err(Error::new("does not have the header of a plain NumPy array"));
        };
        if shape.len() > MAX_DIMENSIONS {
            return Err(Error::new(format!("has over {MAX_DIMENSIONS} dimensions")));
        }
        let known = CODES.iter().find(|(_, code)| descr.get(1..) == Some(code.as_bytes()));
        let (Some(&(dtype, _)), [order @ (b'<' | b'>' | b'|'), ..]) = (known, descr) else {
            return Err(Error::new(format!(
                "has the type {:?}, which is not supported",
                String::from_utf8_lossy(descr)
            )));
        };
        Ok(Self { dtype, shape, big_endian: *order == b'>', fortran_order, len })
    }
}

fn parse_bool(text: &[u8]) -> Option<bool> {
    text.starts_with(b"True").then_some(true).or(text.starts_with(b"False").then_some(false))
}

fn parse_shape(text: &[u8]) -> Option<Vec<u64>> {
    let (sides, _) = str::from_utf8(text).ok()?.split_once(')')?;
    // Python 2 wrote an L after each number.
    sides
        .trim()
        .split_terminator(',')
        .map(|side| side.trim().trim_end_matches('L').parse().ok())
        .collect()
}

/// NumPy's name for the type of an array's values, without the byte order.
pub(super) fn code(array: &Array) -> &'static str {
    CODES.iter().find(|(dtype, _)| *dtype == array.dtype()).expect("every type has a code").1
}

pub(super) fn write_header(out: &mut impl Write, code: &str, shape: &[usize]) -> io::Result<()> {
    let order = match code {
        "b1" | "u1" | "i1" => '|',
        _ if cfg!(target_endian = "big") => '>',
        _ => '<',
    };
    let sides: String = shape.iter().map(|side| format!("{side},")).collect();
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sides}), }}");
    // The values start at a multiple of 64 bytes.
    let len = (10 + text.len() + 1).next_multiple_of(64) - 10;
    out.write_all(
        &[MAGIC, &[1, 0][..], &u16::try_from(len).map_err(io::Error::other)?.to_le_bytes()]
            .concat(),
    )?;
    writeln!(out, "{text:0$}", len - 1)
}
