//! XLA's types of values.

use feedline_core::{Error, Result};
use feedline_loader::DType;

/// A type by its name in StableHLO and its number in PJRT, and the type that holds it on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Element {
    pub(crate) name: &'static str,
    pub(crate) pjrt: i32,
    pub(crate) host: DType,
}

const fn element(name: &'static str, pjrt: i32, host: DType) -> Element {
    Element { name, pjrt, host }
}

/// The last three have no type of their own on the host, and are held there as their bits.
pub(crate) const ELEMENTS: [Element; 15] = [
    element("i1", 1, DType::Bool),
    element("i8", 2, DType::I8),
    element("i16", 3, DType::I16),
    element("i32", 4, DType::I32),
    element("i64", 5, DType::I64),
    element("ui8", 6, DType::U8),
    element("ui16", 7, DType::U16),
    element("ui32", 8, DType::U32),
    element("ui64", 9, DType::U64),
    element("f16", 10, DType::F16),
    element("f32", 11, DType::F32),
    element("f64", 12, DType::F64),
    element("bf16", 13, DType::U16),
    element("f8E5M2", 16, DType::U8),
    element("f8E4M3FN", 17, DType::U8),
];

impl Element {
    pub(crate) fn from_host(dtype: DType) -> Result<Self> {
        let found = ELEMENTS.into_iter().find(|element| element.host == dtype);
        found.ok_or_else(|| Error::new(format!("XLA has no type for {dtype}")))
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        ELEMENTS.into_iter().find(|element| element.name == name)
    }

    /// The bytes of an array of this shape, unless a product of its sides overflows.
    pub(crate) fn bytes_of(self, shape: &[usize]) -> Option<usize> {
        shape.iter().try_fold(self.host.size(), |bytes, &len| bytes.checked_mul(len.max(1)))
    }

    /// Whether JAX's `device_put` makes this type `narrow`, as it does unless x64 is on.
    pub(crate) fn narrows_to(self, narrow: Self) -> bool {
        matches!((self.name, narrow.name), ("i64", "i32") | ("ui64", "ui32") | ("f64", "f32"))
    }

    pub(crate) fn from_pjrt(pjrt: i32) -> Option<Self> {
        ELEMENTS.into_iter().find(|element| element.pjrt == pjrt)
    }
}
