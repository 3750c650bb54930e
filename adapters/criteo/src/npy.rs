//! A `.npy` array as a table, and its stored numbers as int32.

use std::io::Read;

use feedline_core::{Error, Result};
use feedline_formats::npy::NpyHeader;
use feedline_loader::DType;

use crate::math::{Modulus, ROUNDER};
use crate::simd::Isa;

/// The types that Criteo columns are stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    U8,
    I32,
    I64,
    F32,
    F64,
}

/// A stored number that is not an int32.
#[derive(Debug, PartialEq)]
pub(crate) struct Misfit {
    pub(crate) at: usize,
    value: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) number: Number,
    shape: Vec<u64>,
    fortran: bool,
    /// Where the values start.
    pub(crate) len: u64,
}

impl Header {
    /// Reads up to the first value of an array that is `size` bytes long with its header.
    pub(crate) fn read(reader: impl Read, size: u64) -> Result<Self> {
        let NpyHeader { dtype, shape, big_endian, fortran_order, len, .. } =
            NpyHeader::read(reader, size)?;
        let number = match (dtype, big_endian) {
            (DType::U8 | DType::Bool, _) => Number::U8,
            (DType::I32, false) => Number::I32,
            (DType::I64, false) => Number::I64,
            (DType::F32, false) => Number::F32,
            (DType::F64, false) => Number::F64,
            _ => {
                let order = if big_endian { "big-endian " } else { "" };
                return Err(Error::new(format_args!("has the type {order}{dtype}"))
                    .cure("store it as little-endian int32, int64, float32 or float64"));
            }
        };
        Ok(Self { number, shape, fortran: fortran_order, len })
    }

    /// The number of rows, if the array is a table of `width` columns stored a row at a time.
    pub(crate) fn rows(&self, width: usize) -> Result<u64> {
        match self.shape[..] {
            [rows] | [rows, 1] if width == 1 => Ok(rows),
            [(2..), _] if self.fortran => Err(Error::new("is stored in Fortran order")
                .cure("save numpy.ascontiguousarray of it, so that it can be read row by row")),
            [rows, columns] if columns == width as u64 => Ok(rows),
            _ => Err(Error::new(format_args!("has shape {:?}, not [rows, {width}]", self.shape))),
        }
    }
}

impl Number {
    const NAMES: [(Self, &str); 5] = [
        (Self::U8, "u8"),
        (Self::I32, "i32"),
        (Self::I64, "i64"),
        (Self::F32, "f32"),
        (Self::F64, "f64"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The inverse of [`Number::name`].
    pub(crate) fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|it| it.1 == name).map_or(Self::I32, |it| it.0)
    }

    pub(crate) fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Fills `out` from `bytes`. A whole number beyond int32 is reduced if there is a `modulus`.
    pub(crate) fn decode(
        self,
        isa: Isa,
        bytes: &[u8],
        modulus: Option<Modulus>,
        out: &mut [i32],
    ) -> Result<(), Misfit> {
        let exact = isa.run(
            #[inline(always)]
            |_| match self {
                Self::U8 => narrow(bytes, out, |[byte]| (byte.into(), true)),
                Self::I32 => narrow(bytes, out, |word| (i32::from_le_bytes(word), true)),
                Self::I64 => narrow(bytes, out, |word| {
                    let value = i64::from_le_bytes(word);
                    (value as i32, i64::from(value as i32) == value)
                }),
                Self::F32 => narrow(bytes, out, |word| whole(f32::from_le_bytes(word).into())),
                Self::F64 => narrow(bytes, out, |word| whole(f64::from_le_bytes(word))),
            },
        );
        if exact {
            return Ok(());
        }
        for (at, (out, bytes)) in out.iter_mut().zip(bytes.chunks(self.size())).enumerate() {
            let fit = self.integer(bytes).and_then(|value| match modulus {
                Some(modulus) => Ok(value.rem_euclid(modulus.get().into()) as i32),
                None => i32::try_from(value).map_err(|_| value.to_string()),
            });
            *out = fit.map_err(|value| Misfit { at, value })?;
        }
        Ok(())
    }

    /// One stored value, or its text if it is no int64.
    pub(crate) fn integer(self, bytes: &[u8]) -> Result<i64, String> {
        let float: f64 = match self {
            Self::U8 => return Ok(bytes[0].into()),
            Self::I32 => return Ok(bytemuck::pod_read_unaligned::<i32>(bytes).into()),
            Self::I64 => return Ok(bytemuck::pod_read_unaligned(bytes)),
            Self::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            Self::F64 => bytemuck::pod_read_unaligned(bytes),
        };
        let fits = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
        if fits { Ok(float as i64) } else { Err(format!("{float:?}")) }
    }
}

impl Misfit {
    /// The error for a misfit among values that begin at row `first` of a table `width` wide.
    pub(crate) fn in_table(self, first: u64, width: usize) -> Error {
        let (row, column) = (first + (self.at / width) as u64, self.at % width);
        let place = format_args!("row {row}, column {column}");
        Error::new(format_args!("{place} is {}, which is not an int32", self.value))
    }
}

/// Converts every value, and tells whether all of them were exact.
#[inline(always)]
fn narrow<const N: usize>(
    bytes: &[u8],
    out: &mut [i32],
    convert: impl Fn([u8; N]) -> (i32, bool),
) -> bool {
    let mut all_exact = true;
    for (out, &word) in out.iter_mut().zip(bytes.as_chunks().0) {
        let (value, exact) = convert(word);
        *out = value;
        all_exact &= exact;
    }
    all_exact
}

/// A plain `as i32` saturates, which keeps a loop of it from becoming vector code.
#[inline(always)]
fn whole(value: f64) -> (i32, bool) {
    let integer = (value + ROUNDER).to_bits() as i32;
    (integer, f64::from(integer) == value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, values: u64) -> Result<Header> {
        let bytes = [b"\x93NUMPY\x01\x00", &[text.len() as u8, 0][..], text.as_bytes()].concat();
        Header::read(&bytes[..], bytes.len() as u64 + values)
    }

    #[test]
    fn an_array_that_is_no_table_of_this_width_is_refused_with_the_cause() {
        for (descr, fortran, shape, cause) in [
            ("'>f8'", "False", "(2, 13)", "type big-endian f64"),
            ("'<f8'", "True", "(2, 13)", "Fortran order"),
            ("'<f8'", "False", "(13, 2)", "not [rows, 13]"),
        ] {
            let text =
                format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}}}");
            let error = read(&text, 208).and_then(|header| header.rows(13)).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn floats_are_decoded_only_if_they_are_whole_and_fit() {
        for isa in Isa::available() {
            let decode = |value: f64, range| {
                let (mut values, mut out) = ([-3.0; 70], [0; 70]);
                values[37] = value;
                let modulus = Modulus::new(range).unwrap();
                let decoded =
                    Number::F64.decode(isa, bytemuck::cast_slice(&values), modulus, &mut out);
                decoded.map(|()| out[37]).map_err(|misfit| misfit.at)
            };
            for value in [0, -1, 7, i32::MAX, i32::MIN] {
                assert_eq!(decode(value.into(), 0), Ok(value));
            }
            for value in [0.5, -1e-300, f64::NAN, f64::INFINITY, 1e300] {
                assert_eq!((decode(value, 0), decode(value, 10)), (Err(37), Err(37)));
            }
            assert_eq!((decode(2147483648.0, 0), decode(2147483648.0, 10)), (Err(37), Ok(8)));
            assert_eq!((decode(-4294967296.0, 0), decode(-4294967296.0, 10)), (Err(37), Ok(4)));
        }
    }
}
