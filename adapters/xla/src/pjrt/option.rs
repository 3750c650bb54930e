//! The values of a plugin's options.

use super::ffi::{NamedValue, Scalar};

/// The value of a plugin's option. It converts from a string, an `i64`, a list of them, an `f32`
/// or a `bool`.
#[derive(Clone, Debug, PartialEq)]
pub struct OptionValue(pub(super) Typed);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Typed {
    Text(String),
    Integer(i64),
    Integers(Vec<i64>),
    Float(f32),
    Flag(bool),
}

macro_rules! conversions {
    ($($type:ty: $variant:ident),*) => {$(
        impl From<$type> for OptionValue {
            fn from(value: $type) -> Self {
                Self(Typed::$variant(value.into()))
            }
        }
    )*};
}
conversions!(&str: Text, String: Text, i64: Integer, Vec<i64>: Integers, f32: Float, bool: Flag);

impl OptionValue {
    /// The option as C takes it, which points into `self` and `name`.
    pub(super) fn named(&self, name: &str) -> NamedValue {
        let (r#type, int64_value, value_size) = match &self.0 {
            Typed::Text(text) => (0, Scalar { pointer: text.as_ptr().cast() }, text.len()),
            &Typed::Integer(integer) => (1, Scalar { integer }, 1),
            Typed::Integers(list) => (2, Scalar { pointer: list.as_ptr().cast() }, list.len()),
            &Typed::Float(float) => (3, Scalar { float }, 1),
            &Typed::Flag(flag) => (4, Scalar { flag }, 1),
        };
        let (name, name_size) = (name.as_ptr(), name.len());
        NamedValue { name, name_size, r#type, int64_value, value_size, ..Default::default() }
    }
}
