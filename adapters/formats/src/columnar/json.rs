//! An Arrow value that is no array of numbers, such as a list of messages, as JSON text.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float16Type, Float32Type,
    Float64Type,
};
use arrow_array::{
    Array, downcast_dictionary_array, downcast_integer_array, downcast_temporal_array,
};
use arrow_schema::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::values::{bytes, items};

/// Appends the value in `row`, unless JSON has no form for its type. Bytes are in Base64.
pub(super) fn write(array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Option<()> {
    if array.is_null(row) || array.data_type().is_null() {
        return write!(out, "null").ok();
    }
    if let Some((range, values)) = items(array, row) {
        return joined(*b"[]", range, out, |at, out| write(values, at, out));
    }
    if let Some(bytes) = bytes(array, row) {
        return match array.data_type().is_string() {
            true => serde_json::to_writer(out, str::from_utf8(bytes).ok()?).ok(),
            false => write!(out, "\"{}\"", BASE64_STANDARD.encode(bytes)).ok(),
        };
    }
    let text = match array.data_type() {
        DataType::Struct(fields) => {
            return joined(*b"{}", 0..fields.len(), out, |at, out| {
                serde_json::to_writer(&mut *out, fields[at].name()).ok()?;
                out.push(b':');
                write(array.as_struct().column(at), row, out)
            });
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let range = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
            return joined(*b"{}", range, out, |at, out| {
                let mut key = Vec::new();
                write(map.keys(), at, &mut key)?;
                match key.starts_with(b"\"") {
                    true => out.extend(key),
                    false => serde_json::to_writer(&mut *out, str::from_utf8(&key).ok()?).ok()?,
                }
                out.push(b':');
                write(map.values(), at, out)
            });
        }
        DataType::Dictionary(..) => {
            return downcast_dictionary_array!(array => write(array.values(), array.key(row)?, out), _ => None);
        }
        DataType::Boolean => array.as_boolean().value(row).to_string(),
        DataType::Float16 => float(array.as_primitive::<Float16Type>().value(row).to_f32()),
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal32(..) => array.as_primitive::<Decimal32Type>().value_as_string(row),
        DataType::Decimal64(..) => array.as_primitive::<Decimal64Type>().value_as_string(row),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().value_as_string(row),
        DataType::Decimal256(..) => array.as_primitive::<Decimal256Type>().value_as_string(row),
        _ => downcast_integer_array!(
            array => array.value(row).to_string(),
            _ => downcast_temporal_array!(array => array.value(row).to_string(), _ => return None)
        ),
    };
    out.extend(text.as_bytes());
    Some(())
}

/// A float as Python's `json` spells it.
fn float(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").replace("inf", "Infinity")
}

fn joined(
    [open, close]: [u8; 2],
    places: std::ops::Range<usize>,
    out: &mut Vec<u8>,
    mut item: impl FnMut(usize, &mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    out.push(open);
    for at in places.clone() {
        out.extend((at > places.start).then_some(b','));
        item(at, out)?;
    }
    out.push(close);
    Some(())
}
