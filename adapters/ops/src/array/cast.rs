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

/// The array as `dtype`. Numbers are clipped to its range, and then rounded towards zero.
#[allow(clippy::unnecessary_cast, reason = "one body serves every pair of types")]
pub(crate) fn cast(array: &Array, dtype: DType) -> Result<Cow<'_, Array>> {
    if array.dtype() == dtype {
        return Ok(Cow::Borrowed(array));
    }
    let mut out = zeros(dtype, array.shape())?;
    with_type!(array.dtype(), From => with_type!(dtype, To => {
        for (to, &from) in out.values_mut::<To>()?.iter_mut().zip(array.values::<From>()?) {
            *to = from as f64 as To;
        }
    }));
    if dtype == DType::Bool {
        out.bytes_mut().iter_mut().for_each(|flag| *flag = (*flag).min(1));
    }
    Ok(Cow::Owned(out))
}

/// As [`cast`], but it is an error if an integer type cannot hold a value.
pub(crate) fn cast_exactly(array: &Array, dtype: DType) -> Result<Cow<'_, Array>> {
    let out = cast(array, dtype)?;
    if array.dtype() != dtype && !matches!(dtype, DType::F32 | DType::F64) {
        let (before, after) = (cast(array, DType::F64)?, cast(&out, DType::F64)?);
        let mut pairs = before.values::<f64>()?.iter().zip(after.values::<f64>()?);
        if let Some((value, _)) = pairs.find(|(before, after)| before != after) {
            return Err(Error::new(format!("{value} is not a value of the type {dtype}")));
        }
    }
    Ok(out)
}
