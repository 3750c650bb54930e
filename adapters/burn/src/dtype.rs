//! An array's type in burn's terms, and its conversion to one that a device computes in.

use std::fmt::Display;

use burn::tensor::{BoolStore, DType as Burn, Element as BurnElement, TensorData};
use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Element};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Float,
    Int,
    Bool,
}

/// The type under which burn can read the array's bytes, which must be of the kind `wanted`.
pub(crate) fn of(array: &Array, wanted: Kind) -> Result<Burn> {
    let (kind, dtype) = match array.dtype() {
        DType::Bool if array.bytes().iter().any(|&byte| byte > 1) => {
            return Err(Error::new("a boolean is neither 0 nor 1"));
        }
        DType::Bool => (Kind::Bool, Burn::Bool(BoolStore::Native)),
        DType::U8 => (Kind::Int, Burn::U8),
        DType::U16 => (Kind::Int, Burn::U16),
        DType::U32 => (Kind::Int, Burn::U32),
        DType::U64 => (Kind::Int, Burn::U64),
        DType::I8 => (Kind::Int, Burn::I8),
        DType::I16 => (Kind::Int, Burn::I16),
        DType::I32 => (Kind::Int, Burn::I32),
        DType::I64 => (Kind::Int, Burn::I64),
        DType::F16 => (Kind::Float, Burn::F16),
        DType::F32 => (Kind::Float, Burn::F32),
        DType::F64 => (Kind::Float, Burn::F64),
        other => return Err(Error::new(format!("burn has no type for {other}"))),
    };
    if kind != wanted {
        let [kind, wanted] = [kind, wanted].map(|kind| format!("{kind:?}").to_lowercase());
        return Err(Error::new(format!("it holds {}, so it is no {wanted} tensor", array.dtype()))
            .cure(format!("upload it with `{kind}`, and convert it on the device")));
    }
    Ok(dtype)
}

/// The values of an array of integers whose type the device lacks, in a type that it `supports`. Which one
/// depends on the types alone, so it is the same in every batch.
pub(crate) fn convert(array: &Array, supports: impl Fn(Burn) -> bool) -> Result<TensorData> {
    let wide = supports(Burn::I64);
    match array.dtype() {
        DType::U8 => integers::<u8, i32>(array),
        DType::U16 => integers::<u16, i32>(array),
        DType::I8 => integers::<i8, i32>(array),
        DType::I16 => integers::<i16, i32>(array),
        DType::U32 if wide => integers::<u32, i64>(array),
        DType::U64 if wide => integers::<u64, i64>(array),
        DType::U32 => integers::<u32, i32>(array),
        DType::U64 => integers::<u64, i32>(array),
        DType::I64 => integers::<i64, i32>(array),
        other => Err(Error::new(format!("the device has no {other}"))),
    }
}

/// `data` rounded to the float type `to`, in which no value may become infinite.
pub(crate) fn round(data: TensorData, to: Burn) -> Result<TensorData> {
    let rounded = data.clone().convert_dtype(to);
    let pairs = data.iter::<f64>().zip(rounded.iter::<f64>());
    let lost =
        pairs.filter(|(old, new)| old.is_finite() && !new.is_finite()).map(|pair| pair.0).next();
    match lost {
        Some(value) => Err(Error::new(format!(
            "the device computes in {}, which cannot hold {value:e}",
            to.name()
        ))
        .cure("scale it in a map, or keep it on the host")),
        None => Ok(rounded),
    }
}

fn integers<A, B>(array: &Array) -> Result<TensorData>
where
    A: Element + Display + TryInto<B>,
    B: Element + BurnElement,
{
    each(array, array.values::<A>()?, |value| value.try_into().ok())
}

fn each<A: Copy + Display, B: Element + BurnElement>(
    array: &Array,
    values: &[A],
    convert: impl Fn(A) -> Option<B>,
) -> Result<TensorData> {
    // Two passes, because the second is then a loop that the compiler vectorises.
    if let Some(value) = values.iter().find(|&&value| convert(value).is_none()) {
        let (own, other) = (array.dtype(), <B as Element>::DTYPE);
        return Err(Error::new(format!(
            "the device has no {own}, and {other} cannot hold {value}"
        ))
        .cure("convert it in a map, or keep it on the host"));
    }
    let values = values.iter().map(|&value| convert(value).unwrap_or_else(B::zeroed));
    Ok(TensorData::new(values.collect(), array.shape()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As on a device with 32-bit types alone.
    fn narrow<E: Element>(values: &[E]) -> Result<TensorData> {
        convert(&Array::list(values), |dtype| matches!(dtype, Burn::I32 | Burn::F32))
    }

    #[test]
    fn values_that_fit_are_converted_exactly() {
        assert_eq!(narrow(&[0, u16::MAX]).unwrap(), TensorData::from([0, 65_535i32]));
        assert_eq!(narrow(&[i8::MIN]).unwrap(), TensorData::from([-128i32]));
        assert_eq!(narrow(&[i64::from(i32::MIN)]).unwrap(), TensorData::from([i32::MIN]));
        let large = Array::list(&[u32::MAX]);
        assert_eq!(convert(&large, |_| true).unwrap(), TensorData::from([4_294_967_295i64]));
    }

    #[test]
    fn a_value_that_would_change_is_refused_with_both_types() {
        let message = |result: Result<TensorData>| result.unwrap_err().to_string();
        assert!(
            message(narrow(&[1, 1i64 << 31])).contains("no i64, and i32 cannot hold 2147483648")
        );
        assert!(message(narrow(&[u32::MAX])).contains("no u32, and i32 cannot hold"));
        assert!(message(round(TensorData::from([7e4f32]), Burn::F16)).contains("cannot hold 7e4"));
    }

    #[test]
    fn a_byte_that_is_no_boolean_is_refused() {
        assert!(of(&Array::from_bytes(DType::Bool, &[1], &[2]).unwrap(), Kind::Bool).is_err());
    }
}
