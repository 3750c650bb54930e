//! Conversions between the types of arrays.

use std::borrow::Cow;

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use super::limit::zeros;

/// Evaluates `$body` with `$number` as the Rust type of `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $number:ident => $body:expr) => {
        with_type!($dtype, $number, $body, Bool u8, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8,
            I16 i16, I32 i32, I64 i64, F32 f32, F64 f64)
    };
    ($dtype:expr, $number:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $number = $type;
                $body
            })*
            other => return Err(Error::new(format!("the op cannot compute with {other}"))),
        }
    };
}

fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64)
}

/// The array as `dtype`. Numbers are clipped to its range, and then rounded towards zero.
#[allow(clippy::unnecessary_cast, reason = "one body serves every pair of types")]
pub(crate) fn cast(array: &Array, dtype: DType) -> Result<Cow<'_, Array>> {
    if array.dtype() == dtype {
        return Ok(Cow::Borrowed(array));
    }
    let mut out = zeros(dtype, array.shape())?;
    with_type!(array.dtype(), From => with_type!(dtype, To => {
        let pairs = out.values_mut::<To>()?.iter_mut().zip(array.values::<From>()?);
        if is_float(array.dtype()) || is_float(dtype) {
            pairs.for_each(|(to, &from)| *to = from as f64 as To);
        } else {
            let (least, most) = (To::MIN as i128, To::MAX as i128);
            pairs.for_each(|(to, &from)| *to = (from as i128).clamp(least, most) as To);
        }
    }));
    if dtype == DType::Bool {
        out.bytes_mut().iter_mut().for_each(|flag| *flag = (*flag).min(1));
    }
    Ok(Cow::Owned(out))
}

/// The array's values, which must be whole numbers.
#[allow(clippy::unnecessary_cast, reason = "one body serves every type")]
pub(crate) fn integers(array: &Array) -> Result<Vec<i128>> {
    with_type!(array.dtype(), Number => {
        let whole = |&value: &Number| match value as i128 {
            whole if whole as Number == value => Ok(whole),
            _ => Err(Error::new(format!("{value} is not a whole number"))),
        };
        array.values::<Number>()?.iter().map(whole).collect()
    })
}

/// As [`cast`], but it is an error if an integer type cannot hold a value.
pub(crate) fn cast_exactly(array: &Array, dtype: DType) -> Result<Cow<'_, Array>> {
    let out = cast(array, dtype)?;
    if array.dtype() != dtype && !is_float(dtype) {
        let mut pairs = integers(array)?.into_iter().zip(integers(&out)?);
        if let Some((value, _)) = pairs.find(|(before, after)| before != after) {
            return Err(Error::new(format!("{value} is not a value of the type {dtype}")));
        }
    }
    Ok(out)
}
