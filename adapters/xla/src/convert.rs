//! Converts an array on the host to the type that a program takes.

use std::fmt::Display;

use feedline_core::{Error, Result};
use feedline_loader::{self as host, Array, DType};
use half::{bf16, f16};

use crate::dtype::Element;

/// `array` as `to`. An integer must keep its value, and a float is rounded to the nearest.
pub(crate) fn convert(array: &Array, to: Element) -> Result<Array> {
    let mut out = Array::zeros(to.host, array.shape());
    let bytes = out.bytes_mut();
    macro_rules! integers {
        ($from:ty) => {
            match to.name {
                "i32" => fill(array, bytes, |it: $from| fit(it, to).map(i32::to_ne_bytes)),
                "ui32" => fill(array, bytes, |it: $from| fit(it, to).map(u32::to_ne_bytes)),
                "i64" => fill(array, bytes, |it: $from| fit(it, to).map(i64::to_ne_bytes)),
                _ => Err(no_conversion(array, to)),
            }
        };
    }
    macro_rules! floats {
        ($from:ty, $nearest:ident) => {
            match to.name {
                "bf16" => fill(array, bytes, |it: $from| Ok(bf16::$nearest(it).to_ne_bytes())),
                "f16" => fill(array, bytes, |it: $from| Ok(f16::$nearest(it).to_ne_bytes())),
                "f32" => fill(array, bytes, |it: $from| Ok((f64::from(it) as f32).to_ne_bytes())),
                _ => Err(no_conversion(array, to)),
            }
        };
    }
    match array.dtype() {
        DType::U8 => integers!(u8),
        DType::U16 => integers!(u16),
        DType::U32 => integers!(u32),
        DType::U64 => integers!(u64),
        DType::I8 => integers!(i8),
        DType::I16 => integers!(i16),
        DType::I32 => integers!(i32),
        DType::I64 => integers!(i64),
        DType::F32 => floats!(f32, from_f32),
        DType::F64 => floats!(f64, from_f64),
        _ => Err(no_conversion(array, to)),
    }?;
    Ok(out)
}

fn fill<A: host::Element, const N: usize>(
    array: &Array,
    out: &mut [u8],
    convert: impl Fn(A) -> Result<[u8; N]>,
) -> Result<()> {
    for (&value, out) in array.values::<A>()?.iter().zip(out.as_chunks_mut().0) {
        *out = convert(value)?;
    }
    Ok(())
}

fn fit<A: Copy + Display, B: TryFrom<A>>(value: A, to: Element) -> Result<B> {
    B::try_from(value).map_err(|_| Error::new(format!("{value} does not fit in {}", to.name)))
}

fn no_conversion(array: &Array, to: Element) -> Error {
    Error::new(format!("{} is not converted to {}", array.dtype(), to.name))
        .cure("integers become i32, ui32 or i64, and f32 and f64 become bf16, f16 or f32")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to(name: &str, array: &Array) -> Result<Array> {
        convert(array, Element::from_name(name).unwrap())
    }

    #[test]
    fn integers_keep_their_values_and_floats_round_to_even() {
        assert_eq!(to("i32", &Array::list(&[-5i64, 7])).unwrap(), Array::list(&[-5i32, 7]));
        let error = to("i32", &Array::list(&[1i64 << 31])).unwrap_err();
        assert_eq!(error.to_string(), "2147483648 does not fit in i32");
        let ties = Array::list(&[1f32 + 1.0 / 256.0, 1.0 + 3.0 / 256.0]);
        assert_eq!(to("bf16", &ties).unwrap(), Array::list(&[0x3f80u16, 0x3f82]));
        assert!(to("i32", &ties).is_err());
    }
}
