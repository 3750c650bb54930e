//! One value of an Arrow array, whichever of its layouts the array has.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

/// The items of a list, as a range of its values, and those values.
pub(super) fn items(list: &dyn Array, row: usize) -> Option<(Range<usize>, &ArrayRef)> {
    fn range<O: arrow_array::OffsetSizeTrait>(offsets: &[O], row: usize) -> Range<usize> {
        offsets[row].as_usize()..offsets[row + 1].as_usize()
    }
    Some(match list.data_type() {
        DataType::List(_) => {
            let list = list.as_list::<i32>();
            (range(list.value_offsets(), row), list.values())
        }
        DataType::LargeList(_) => {
            let list = list.as_list::<i64>();
            (range(list.value_offsets(), row), list.values())
        }
        &DataType::FixedSizeList(_, len) => {
            (row * len as usize..(row + 1) * len as usize, list.as_fixed_size_list().values())
        }
        _ => return None,
    })
}

/// The bytes of a string or a binary value.
pub(super) fn bytes(array: &dyn Array, row: usize) -> Option<&[u8]> {
    Some(match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).as_bytes(),
        DataType::Utf8View => array.as_string_view().value(row).as_bytes(),
        DataType::Binary => array.as_binary::<i32>().value(row),
        DataType::LargeBinary => array.as_binary::<i64>().value(row),
        DataType::BinaryView => array.as_binary_view().value(row),
        DataType::FixedSizeBinary(_) => array.as_fixed_size_binary().value(row),
        _ => return None,
    })
}
