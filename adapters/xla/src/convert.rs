//! Converts an array on the host to the type that a program takes.

use std::fmt::{Display, LowerExp};

use feedline_core::{Error, Result};
use feedline_loader::{self as host, Array, DType};
use half::{bf16, f16};

use crate::dtype::Element;

/// `array` as `to`. An integer must keep its value, and a float is rounded to the nearest,
/// which must not make it infinite.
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
        ($from:ty, $nearest:expr) => {
            fill(array, bytes, |value: $from| match $nearest(value) {
                rounded if rounded.is_infinite() && value.is_finite() => Err(too_large(value, to)),
                rounded => Ok(rounded.to_ne_bytes()),
            })
        };
    }
    match (array.dtype(), to.name) {
        (DType::U8, _) => integers!(u8),
        (DType::U16, _) => integers!(u16),
        (DType::U32, _) => integers!(u32),
        (DType::U64, _) => integers!(u64),
        (DType::I8, _) => integers!(i8),
        (DType::I16, _) => integers!(i16),
        (DType::I32, _) => integers!(i32),
        (DType::I64, _) => integers!(i64),
        (DType::F32, "bf16") => floats!(f32, bf16::from_f32),
        (DType::F32, "f16") => floats!(f32, f16::from_f32),
        (DType::F64, "bf16") => floats!(f64, bf16::from_f64),
        (DType::F64, "f16") => floats!(f64, f16::from_f64),
        (DType::F64, "f32") => floats!(f64, |value| value as f32),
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

fn too_large(value: impl LowerExp, to: Element) -> Error {
    Error::new(format!("{value:e} does not fit in {}", to.name))
        .cure("scale it in a map, or use a wider type")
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

    #[test]
    fn only_a_float_that_would_become_infinite_is_refused() {
        for (name, array, words) in [
            ("f16", Array::list(&[1f32, 65520.0]), "6.552e4 does not fit in f16"),
            ("f16", Array::list(&[-7e4f64]), "-7e4 does not fit in f16"),
            ("bf16", Array::list(&[f32::MAX]), "3.4028235e38 does not fit in bf16"),
            ("bf16", Array::list(&[1e39f64]), "1e39 does not fit in bf16"),
            ("f32", Array::list(&[1e39f64]), "1e39 does not fit in f32"),
        ] {
            let error = to(name, &array).unwrap_err().to_string();
            assert!(error.starts_with(words), "{error}");
        }
        let kept = to("f16", &Array::list(&[65519f32, f32::NEG_INFINITY, f32::NAN])).unwrap();
        assert_eq!(kept.bytes(), Array::list(&[0x7bffu16, 0xfc00, 0x7e00]).bytes());
    }
}
