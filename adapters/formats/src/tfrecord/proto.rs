//! The protocol buffers `tf.train.Example` and `SequenceExample`, read where they lie.
//!
//! An unknown field is an error. Passing over it would turn any other message into an empty sample.

use feedline_core::{Error, Result};

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

#[cold]
fn malformed() -> Error {
    Error::new("the record is not a tf.train.Example")
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            *bytes = &bytes[at + 1..];
            return Ok(value);
        }
    }
    Err(malformed())
}

/// Calls `field` with the number and the payload of each field. Besides delimited ones, only those
/// of the wire type `unpacked` may occur, whose payload is then that of a packed list of one.
#[inline]
fn each_field<'a>(
    mut message: &'a [u8],
    unpacked: u64,
    mut field: impl FnMut(u64, &'a [u8]) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let len = match tag & 7 {
            DELIMITED => usize::try_from(varint(&mut message)?).map_err(|_| malformed())?,
            other if other != unpacked => return Err(malformed()),
            VARINT => message.iter().position(|&byte| byte < 0x80).ok_or_else(malformed)? + 1,
            _ => 4,
        };
        field(tag >> 3, message.split_off(..len).ok_or_else(malformed)?)?;
    }
    Ok(())
}

/// As [`each_field`], for a message whose only field is the repeated field 1.
#[inline]
fn each_item<'a>(
    message: &'a [u8],
    unpacked: u64,
    mut item: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    each_field(
        message,
        unpacked,
        |number, it| if number == 1 { item(it) } else { Err(malformed()) },
    )
}

/// A named value of a record, which is not parsed yet.
#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    /// A `Feature` of an example, or of a sequence example's context.
    Feature(&'a [u8]),
    /// A `FeatureList`, which has a `Feature` for each step.
    Steps(&'a [u8]),
}

/// Calls `entry` with each name and value. A later one replaces an earlier one of its name.
pub(super) fn each_entry<'a>(
    record: &'a [u8],
    mut entry: impl FnMut(&'a [u8], Entry<'a>) -> Result<()>,
) -> Result<()> {
    each_field(record, DELIMITED, |number, map| {
        let kind = match number {
            1 => Entry::Feature,
            2 => Entry::Steps,
            _ => return Err(malformed()),
        };
        each_item(map, DELIMITED, |pair| {
            let (mut name, mut value) = (None, None);
            each_field(pair, DELIMITED, |number, bytes| {
                let earlier = match number {
                    1 => name.replace(bytes),
                    2 => value.replace(bytes),
                    _ => return Err(malformed()),
                };
                earlier.map_or(Ok(()), |_| Err(malformed()))
            })?;
            entry(name.unwrap_or_default(), kind(value.unwrap_or_default()))
        })
    })
}

/// The features of a `FeatureList`.
pub(super) fn steps(list: &[u8]) -> Result<Vec<Feature<'_>>> {
    let mut steps = Vec::new();
    each_item(list, DELIMITED, |step| Feature::parse(step).map(|step| steps.push(step)))?;
    Ok(steps)
}

/// One list of values.
#[derive(Clone, Copy)]
pub(super) enum Feature<'a> {
    /// No list at all, which reads as an empty one of any type.
    Unset,
    Bytes(&'a [u8]),
    Floats(&'a [u8]),
    Integers(&'a [u8]),
}

impl<'a> Feature<'a> {
    pub(super) fn parse(message: &'a [u8]) -> Result<Self> {
        let mut feature = Self::Unset;
        each_field(message, DELIMITED, |number, list| {
            feature = match (feature, number) {
                (Self::Unset, 1) => Self::Bytes(list),
                (Self::Unset, 2) => Self::Floats(list),
                (Self::Unset, 3) => Self::Integers(list),
                _ => return Err(malformed()),
            };
            Ok(())
        })?;
        Ok(feature)
    }

    /// The list of a feature that was expected to hold `wanted`, and has another type or none.
    fn empty_or_mismatch(self, wanted: &str) -> Result<()> {
        let found = match self {
            Self::Unset => return Ok(()),
            Self::Bytes(_) => "bytes",
            Self::Floats(_) => "floats",
            Self::Integers(_) => "integers",
        };
        Err(Error::new(format!("it holds {found} where {wanted} are expected")))
    }

    pub(super) fn append_bytes(self, out: &mut Vec<&'a [u8]>) -> Result<()> {
        let Self::Bytes(list) = self else { return self.empty_or_mismatch("bytes") };
        each_item(list, DELIMITED, |bytes| {
            out.push(bytes);
            Ok(())
        })
    }

    pub(super) fn append_floats(self, out: &mut Vec<f32>) -> Result<()> {
        let Self::Floats(list) = self else { return self.empty_or_mismatch("floats") };
        each_item(list, FIXED_32, |packed| {
            let (words, []) = packed.as_chunks() else { return Err(malformed()) };
            out.extend(words.iter().map(|&word| f32::from_le_bytes(word)));
            Ok(())
        })
    }

    pub(super) fn append_integers(self, out: &mut Vec<i64>) -> Result<()> {
        let Self::Integers(list) = self else { return self.empty_or_mismatch("integers") };
        each_item(list, VARINT, |mut packed| {
            out.reserve(packed.iter().filter(|&&byte| byte < 0x80).count());
            while !packed.is_empty() {
                out.push(varint(&mut packed)? as i64);
            }
            Ok(())
        })
    }
}

/// The values that `append` takes from one feature.
pub(super) fn values<'a, T>(
    feature: Feature<'a>,
    append: impl Fn(Feature<'a>, &mut Vec<T>) -> Result<()>,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    append(feature, &mut values).map(|()| values)
}
