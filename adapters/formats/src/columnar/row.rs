//! A decoded row as bytes, which is how it waits in a page or a window. It is never stored.
//!
//! Each cell is its name, a tag, for an array its number of axes and their lengths, and its data. The
//! name and the data each follow their length.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Example, Value};
use smallvec::SmallVec;

const NULL: u8 = 0;
const TEXT: u8 = 1;
/// The data says why the cell has no value.
const PROBLEM: u8 = 2;
const BINARY: u8 = 3;
/// The tag of an array is this, plus the place of its type in `DTYPES`.
const ARRAY: u8 = 4;
const DTYPES: [DType; 12] = {
    use DType::{Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [I64, I32, U8, F32, F64, Bool, U16, U32, U64, I8, I16, F16]
};

/// The value of one cell.
#[cfg(feature = "arrow")]
pub(super) enum Cell<'a> {
    Null,
    Text(&'a [u8]),
    Binary(&'a [u8]),
    Problem(&'a str),
    Array(DType, &'a [usize], &'a [u8]),
}

#[cfg(feature = "arrow")]
impl Cell<'_> {
    /// What a cell takes beside its name and its data, as a rule.
    pub(super) const OVERHEAD: u64 = 12;

    #[inline]
    pub(super) fn write(self, name: &str, out: &mut Vec<u8>) {
        let length = |len: usize| (len as u32).to_le_bytes();
        let (tag, shape, data) = match self {
            Self::Null => (NULL, None, &[][..]),
            Self::Text(data) | Self::Binary(data) | Self::Array(_, _, data)
                if data.len() > i32::MAX as usize =>
            {
                (PROBLEM, None, &b"is over 2 GiB"[..])
            }
            Self::Text(text) => (TEXT, None, text),
            Self::Binary(bytes) => (BINARY, None, bytes),
            Self::Problem(problem) => (PROBLEM, None, problem.as_bytes()),
            Self::Array(dtype, shape, data) => {
                let place =
                    DTYPES.iter().position(|&it| it == dtype).expect("all types are listed");
                (ARRAY + place as u8, Some(shape), data)
            }
        };
        out.extend(length(name.len()));
        out.extend(name.as_bytes());
        out.push(tag);
        if let Some(shape) = shape {
            out.push(shape.len() as u8);
            shape.iter().for_each(|&side| out.extend(length(side)));
        }
        out.extend(length(data.len()));
        out.extend_from_slice(data);
    }
}

fn length(row: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(row.split_off(..4)?.try_into().ok()?) as usize)
}

fn sized<'a>(row: &mut &'a [u8]) -> Option<&'a [u8]> {
    length(row).and_then(|len| row.split_off(..len))
}

/// Takes one cell from the start of `row`.
fn cell<'a>(
    row: &mut &'a [u8],
    shape: &mut SmallVec<[usize; 4]>,
) -> Option<(&'a str, Result<Value>)> {
    let (name, &tag) = (str::from_utf8(sized(row)?).ok()?, row.split_off_first()?);
    shape.clear();
    for _ in 0..if tag >= ARRAY { *row.split_off_first()? } else { 0 } {
        shape.push(length(row)?);
    }
    let data = sized(row)?;
    let value = match tag {
        NULL => Ok(Value::Null),
        TEXT => Ok(simdutf8::basic::from_utf8(data).ok()?.into()),
        BINARY => Ok(Array::binary(data).into()),
        PROBLEM => Err(Error::new(format!("the column {name} {}", str::from_utf8(data).ok()?))
            .cure("leave it out with `fields`")),
        _ => {
            Array::from_bytes(*DTYPES.get(usize::from(tag - ARRAY))?, shape, data).map(Value::Array)
        }
    };
    Some((name, value))
}

pub(super) fn decode(mut row: &[u8]) -> Result<Example> {
    let (mut example, mut shape) = (Example::new(), SmallVec::new());
    while !row.is_empty() {
        let (name, value) =
            cell(&mut row, &mut shape).ok_or_else(|| Error::new("it is not a row"))?;
        example.set(name, value?);
    }
    Ok(example)
}
