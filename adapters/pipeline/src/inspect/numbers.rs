//! The values of an array of any type.

use std::fmt;

use feedline_loader::{Array, DType};
use half::f16;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Number {
    Bool(bool),
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(super) fn to_f64(self) -> f64 {
        match self {
            Self::Bool(flag) => flag.into(),
            Self::Integer(number) => number as f64,
            Self::Float(number) => number,
        }
    }
}

/// A float has five significant digits.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => {
                write!(f, "{:?}", format!("{number:.4e}").parse().unwrap_or(number))
            }
        }
    }
}

/// The number of values in `array`.
pub(super) fn len(array: &Array) -> usize {
    array.bytes().len() / array.dtype().size()
}

/// Calls `visit` with each of the first `count` values of `array`.
#[inline]
pub(super) fn each(array: &Array, count: usize, mut visit: impl FnMut(Number)) {
    macro_rules! visit {
        ($type:ty, $number:expr) => {
            for &bytes in array.bytes().as_chunks().0.iter().take(count) {
                visit($number(<$type>::from_ne_bytes(bytes)));
            }
        };
    }
    let integer = |number: i128| Number::Integer(number);
    match array.dtype() {
        DType::Bool => visit!(u8, |it| Number::Bool(it != 0)),
        DType::U8 => visit!(u8, |it| integer(i128::from(it))),
        DType::U16 => visit!(u16, |it| integer(i128::from(it))),
        DType::U32 => visit!(u32, |it| integer(i128::from(it))),
        DType::U64 => visit!(u64, |it| integer(i128::from(it))),
        DType::I8 => visit!(i8, |it| integer(i128::from(it))),
        DType::I16 => visit!(i16, |it| integer(i128::from(it))),
        DType::I32 => visit!(i32, |it| integer(i128::from(it))),
        DType::I64 => visit!(i64, |it| integer(i128::from(it))),
        DType::F16 => visit!(u16, |it| Number::Float(f16::from_bits(it).into())),
        DType::F32 => visit!(f32, |it| Number::Float(f64::from(it))),
        DType::F64 => visit!(f64, Number::Float),
        _ => {}
    }
}

/// The least and the greatest of some finite numbers, and whether there were others.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extremes {
    pub(super) range: Option<[Number; 2]>,
    pub(super) has_nonfinite: bool,
}

impl Extremes {
    pub(super) fn of(array: &Array) -> Self {
        let mut extremes = Self::default();
        let bytes = array.bytes().iter().copied();
        match array.dtype() {
            // Most values are pixels, for which this is far quicker.
            DType::U8 => {
                let ends = bytes.clone().min().into_iter().chain(bytes.max());
                ends.for_each(|end| extremes.add(Number::Integer(end.into())));
            }
            _ => each(array, usize::MAX, |number| extremes.add(number)),
        }
        extremes
    }

    #[inline]
    fn add(&mut self, number: Number) {
        match (&mut self.range, number) {
            (_, Number::Float(float)) if !float.is_finite() => self.has_nonfinite = true,
            (None, _) => self.range = Some([number; 2]),
            (Some([least, _]), _) if number < *least => *least = number,
            (Some([_, greatest]), _) if number > *greatest => *greatest = number,
            _ => {}
        }
    }

    pub(super) fn join(mut self, other: Self) -> Self {
        other.range.into_iter().flatten().for_each(|number| self.add(number));
        Self { has_nonfinite: self.has_nonfinite || other.has_nonfinite, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_and_large_integers_keep_their_values() {
        let bytes = [0x3c00u16, 0xc100, 0x7bff, 1].map(u16::to_ne_bytes).concat();
        let (halves, mut values) = (Array::from_bytes(DType::F16, &[4], &bytes).unwrap(), vec![]);
        each(&halves, 4, |it| values.push(it.to_f64()));
        assert_eq!(values, [1.0, -2.5, 65504.0, 2f64.powi(-24)]);
        let range = Extremes::of(&Array::list(&[u64::MAX, u64::MAX - 1])).range.unwrap();
        assert_eq!(
            range.map(|it| it.to_string()),
            ["18446744073709551614", "18446744073709551615"]
        );
        let floats = Extremes::of(&Array::list(&[f32::NAN, 0.1, -1.0 / 3.0]));
        assert_eq!(floats.range.unwrap().map(|it| it.to_string()), ["-0.33333", "0.1"]);
        assert!(floats.has_nonfinite);
    }
}
