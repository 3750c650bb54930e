//! The encodings of a column's values.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Example, Value};

use super::pil;
use crate::Columns;
use crate::jsonl::object;
use crate::record_values::{
    dtype_named, if_wanted, in_field, little_endian, set, set_numbered, utf8,
};

#[derive(Debug, PartialEq)]
pub(super) enum Encoding {
    /// One field.
    Single(Single),
    Json,
    /// Images, after `padding` bytes, their number and their sizes.
    Pictures {
        padding: usize,
        is_pil: bool,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Single {
    Bytes,
    Text,
    IntegerText,
    FloatText,
    /// A number or an array. What the encoding leaves open is stored before each value.
    Array(Option<DType>, Option<Vec<usize>>),
    Pil,
    Pickle,
    Unknown(String),
}

impl Encoding {
    pub(super) fn named(name: &str) -> Self {
        Self::Single(match name {
            "json" => return Self::Json,
            "jpeg_array" | "jpegarray" => return Self::Pictures { padding: 0, is_pil: false },
            "list[jpeg]" | "list[png]" => return Self::Pictures { padding: 4, is_pil: false },
            "list[pil]" => return Self::Pictures { padding: 4, is_pil: true },
            "bytes" | "jpeg" | "png" => Single::Bytes,
            // No number type holds a decimal exactly.
            "str" | "str_decimal" => Single::Text,
            "str_int" => Single::IntegerText,
            "str_float" => Single::FloatText,
            "pil" => Single::Pil,
            "pkl" => Single::Pickle,
            _ => array_named(name).unwrap_or_else(|| Single::Unknown(name.into())),
        })
    }

    /// Adds the wanted fields of the column `name`.
    pub(super) fn add(
        &self,
        example: &mut Example,
        name: &str,
        bytes: &[u8],
        columns: &Columns,
    ) -> Result<()> {
        match self {
            Self::Single(single) if columns.wants(name) => {
                set(example, name, single.decode(bytes).map_err(in_field(name))?)
            }
            Self::Json if columns.wants(name) || bytes.starts_with(b"{") => {
                object::add(example, name, bytes, columns)
            }
            &Self::Pictures { padding, is_pil } if columns.wants_within(name) => {
                let decode =
                    |it: &[u8]| if is_pil { pil::pixels(it) } else { Ok(Array::binary(it)) };
                let pictures = bytes.get(padding..).and_then(list_items);
                let pictures = pictures.ok_or_else(|| Error::new("its list is damaged"));
                let added =
                    pictures.and_then(|it| set_numbered(example, name, &it, columns, decode));
                if_wanted(name, columns, added)
            }
            _ => Ok(()),
        }
    }
}

/// Reads `int`, `float32`, `ndarray`, `ndarray:uint16` or `ndarray:uint16:2,3`.
fn array_named(name: &str) -> Option<Single> {
    let scalar = |dtype| Single::Array(Some(dtype), Some(Vec::new()));
    Some(match name.split(':').collect::<Vec<_>>()[..] {
        ["int"] => scalar(DType::I64),
        ["ndarray"] | ["ndarray", ""] => Single::Array(None, None),
        ["ndarray", dtype] => Single::Array(Some(dtype_named(dtype)?), None),
        ["ndarray", dtype, shape] => {
            let shape = shape.split(',').map(|side| side.trim().parse().ok());
            Single::Array(Some(dtype_named(dtype)?), Some(shape.collect::<Option<_>>()?))
        }
        [dtype] => scalar(dtype_named(dtype)?),
        _ => return None,
    })
}

impl Single {
    fn decode(&self, mut bytes: &[u8]) -> Result<Value> {
        const LEAVE_OUT: &str = "leave it out with `fields`, or `keep` in `pp`";
        Ok(match self {
            Self::Bytes => Array::binary(bytes).into(),
            Self::Text => utf8(bytes)?.into(),
            Self::IntegerText => {
                let text = utf8(bytes)?;
                let integer = text.parse::<i64>().map(Value::from);
                let integer = integer.or_else(|_| text.parse::<u64>().map(Value::from));
                integer.map_err(|_| Error::new("it is not an integer of 64 bits"))?
            }
            Self::FloatText => utf8(bytes)?.parse::<f64>().map_err(Error::other)?.into(),
            Self::Array(dtype, shape) => {
                let damaged = || Error::new("its array's header is damaged");
                let dtype = dtype.or_else(|| stored_dtype(&mut bytes)).ok_or_else(damaged)?;
                match shape {
                    Some(shape) => little_endian(dtype, shape, bytes)?.into(),
                    None => {
                        let shape = stored_shape(&mut bytes).ok_or_else(damaged)?;
                        little_endian(dtype, &shape, bytes)?.into()
                    }
                }
            }
            Self::Pil => pil::pixels(bytes)?.into(),
            Self::Pickle => {
                return Err(Error::new("it is a pickle, which is never loaded").cure(LEAVE_OUT));
            }
            Self::Unknown(name) => {
                return Err(Error::new(format!("its encoding {name} is unknown")).cure(LEAVE_OUT));
            }
        })
    }
}

fn stored_dtype(bytes: &mut &[u8]) -> Option<DType> {
    Some(match bytes.split_off_first()? {
        8 => DType::U8,
        9 => DType::I8,
        16 => DType::U16,
        17 => DType::I16,
        18 => DType::F16,
        32 => DType::U32,
        33 => DType::I32,
        34 => DType::F32,
        64 => DType::U64,
        65 => DType::I64,
        66 => DType::F64,
        _ => return None,
    })
}

/// A byte holds the number of sides, and in its low two bits the logarithm of each side's width.
fn stored_shape(bytes: &mut &[u8]) -> Option<Vec<usize>> {
    let code = usize::from(*bytes.split_off_first()?);
    let (sides, width) = (code >> 2, 1 << (code & 3));
    let side = |bytes: &[u8]| {
        bytes.iter().rev().fold(0u64, |side, &byte| side << 8 | u64::from(byte)).try_into().ok()
    };
    bytes.split_off(..sides * width)?.chunks(width).map(side).collect()
}

/// The items after their number and their sizes.
fn list_items(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    let sizes = rest.split_off(..(u32::from_le_bytes(*count) as usize).checked_mul(4)?)?;
    let item = |&size| rest.split_off(..u32::from_le_bytes(size) as usize);
    let items = sizes.as_chunks().0.iter().map(item).collect::<Option<_>>()?;
    rest.is_empty().then_some(items)
}
