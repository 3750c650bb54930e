//! How the typed record formats turn stored bytes into fields.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Example, Value};

use crate::Columns;

/// Adding a field takes time in proportion to the number before it.
const MAX_FIELDS: usize = 10_000;

const NUMPY_NAMES: [(&str, DType); 12] = [
    ("bool", DType::Bool),
    ("uint8", DType::U8),
    ("uint16", DType::U16),
    ("uint32", DType::U32),
    ("uint64", DType::U64),
    ("int8", DType::I8),
    ("int16", DType::I16),
    ("int32", DType::I32),
    ("int64", DType::I64),
    ("float16", DType::F16),
    ("float32", DType::F32),
    ("float64", DType::F64),
];

/// The type that NumPy calls `name`.
pub(crate) fn dtype_named(name: &str) -> Option<DType> {
    NUMPY_NAMES.iter().find(|known| known.0 == name).map(|known| known.1)
}

/// Names the field that an error is about.
pub(crate) fn in_field(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("the field {name}"))
}

/// Adds or replaces a field, up to the limit on their number.
pub(crate) fn set(example: &mut Example, name: &str, value: impl Into<Value>) -> Result<()> {
    if example.iter().len() >= MAX_FIELDS {
        return Err(Error::new(format!("the sample has over {MAX_FIELDS} fields"))
            .cure("name those that you need in `fields`"));
    }
    example.set(name, value);
    Ok(())
}

/// Adds the wanted ones of `items` as the fields `name/0`, `name/1` and so on.
pub(crate) fn set_numbered(
    example: &mut Example,
    name: &str,
    items: &[&[u8]],
    columns: &Columns,
    decode: impl Fn(&[u8]) -> Result<Array>,
) -> Result<()> {
    for (number, item) in items.iter().enumerate() {
        let name = format!("{name}/{number}");
        if columns.wants(&name) {
            set(example, &name, decode(item)?)?;
        }
    }
    Ok(())
}

/// Drops the error of reading a list that was read only in case some `name/N` is wanted.
pub(crate) fn if_wanted(name: &str, columns: &Columns, result: Result<()>) -> Result<()> {
    match result {
        Err(_) if !columns.wants(name) && !columns.wants(&format!("{name}/0")) => Ok(()),
        result => result.map_err(in_field(name)),
    }
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Error::new("the text is not UTF-8"))
}

/// An array from little-endian values, which must fill `shape`.
pub(crate) fn little_endian(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Array> {
    let mut array = Array::from_bytes(dtype, shape, bytes)?;
    if cfg!(target_endian = "big") {
        array.bytes_mut().chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    Ok(array)
}

/// The example of a record that is nothing but little-endian tokens.
pub(crate) fn tokens(dtype: DType, bytes: &[u8]) -> Result<Example> {
    Ok(Example::new().with("tokens", little_endian(dtype, &[bytes.len() / dtype.size()], bytes)?))
}
