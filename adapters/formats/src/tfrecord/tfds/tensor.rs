//! A tensor's stored values, in the type and the shape that the schema gives.

use std::io::Read;

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Element};
use flate2::bufread::ZlibDecoder;

use super::schema::{Encoding, Tensor};
use crate::record_values::little_endian;
use crate::tfrecord::proto::{Feature, values};

const MAX_INFLATED_BYTES: usize = 1 << 30;

/// The shape of `count` values, of which one side may be unknown.
pub(super) fn resolve(shape: &[Option<usize>], count: usize) -> Result<Vec<usize>> {
    let known = shape.iter().flatten().try_fold(1usize, |all, &side| all.checked_mul(side));
    let unknown = shape.iter().filter(|side| side.is_none()).count();
    let side = known.and_then(|known| match unknown {
        0 => (count == known).then_some(0),
        _ if count == 0 => Some(0),
        1 => count.checked_div(known).filter(|side| side * known == count),
        _ => None,
    });
    let Some(side) = side else {
        let sides: Vec<_> =
            shape.iter().map(|it| it.map_or("?".into(), |it| it.to_string())).collect();
        let shape = sides.join(", ");
        return Err(Error::new(format!("its {count} values do not give the shape [{shape}]")));
    };
    Ok(shape.iter().map(|known| known.unwrap_or(side)).collect())
}

/// A tensor that is stored as a list of numbers. `shape` includes its sequences.
pub(super) fn from_list(dtype: DType, shape: &[Option<usize>], list: Feature<'_>) -> Result<Array> {
    if let DType::F16 | DType::F32 | DType::F64 = dtype {
        let floats = values(list, Feature::append_floats)?;
        let (shape, each) = (resolve(shape, floats.len())?, floats.iter().copied());
        return match dtype {
            DType::F32 => Array::new(&floats, &shape),
            DType::F64 => Array::new(&each.map(f64::from).collect::<Vec<_>>(), &shape),
            _ => {
                let bytes = each.flat_map(|float| half::f16::from_f32(float).to_ne_bytes());
                Array::from_bytes(dtype, &shape, &bytes.collect::<Vec<_>>())
            }
        };
    }
    let integers = values(list, Feature::append_integers)?;
    let shape = resolve(shape, integers.len())?;
    match dtype {
        DType::Bool => {
            let flags: Vec<u8> = integers.iter().map(|&it| u8::from(it != 0)).collect();
            Array::from_bytes(dtype, &shape, &flags)
        }
        DType::U8 => narrow::<u8>(&integers, &shape),
        DType::U16 => narrow::<u16>(&integers, &shape),
        DType::U32 => narrow::<u32>(&integers, &shape),
        DType::I8 => narrow::<i8>(&integers, &shape),
        DType::I16 => narrow::<i16>(&integers, &shape),
        DType::I32 => narrow::<i32>(&integers, &shape),
        // TFDS stores the bits of a uint64.
        DType::U64 => Array::new(&integers.iter().map(|&it| it as u64).collect::<Vec<_>>(), &shape),
        _ => Array::new(&integers, &shape),
    }
}

fn narrow<E: Element + TryFrom<i64>>(integers: &[i64], shape: &[usize]) -> Result<Array> {
    let mut array = Array::zeros(E::DTYPE, &[integers.len()]);
    for (cell, &integer) in array.values_mut::<E>()?.iter_mut().zip(integers) {
        let misfit = |_| Error::new(format!("{integer} does not fit in {}", E::DTYPE));
        *cell = E::try_from(integer).map_err(misfit)?;
    }
    if shape.len() == 1 { Ok(array) } else { Array::from_bytes(E::DTYPE, shape, array.bytes()) }
}

/// Tensors that are each stored as one string, in sequences of the shape `outer`. `shapes` has the
/// sides of each, if the schema leaves several of them open.
pub(super) fn from_strings(
    tensor: &Tensor,
    outer: &[Option<usize>],
    strings: &[&[u8]],
    shapes: Option<&[i64]>,
) -> Result<Array> {
    const RAGGED: &str = "the tensors of its sequence have different shapes";
    let (mut bytes, mut each) = (Vec::new(), None);
    for string in strings {
        let before = bytes.len();
        if tensor.encoding == Encoding::Zlib {
            let room = (MAX_INFLATED_BYTES + 1 - before) as u64;
            let inflated = ZlibDecoder::new(*string).take(room).read_to_end(&mut bytes);
            inflated.map_err(|error| Error::at("its zlib data", error))?;
            if bytes.len() > MAX_INFLATED_BYTES {
                return Err(Error::new("it inflates to over 1 GiB"));
            }
        } else {
            bytes.extend_from_slice(string);
        }
        if *each.get_or_insert(bytes.len() - before) != bytes.len() - before {
            return Err(Error::new(RAGGED));
        }
    }
    let mut inner = tensor.shape.clone();
    if let Some(shapes) = shapes {
        if shapes.len() != strings.len() * inner.len() {
            return Err(Error::new("its stored shape has the wrong number of sides"));
        }
        let first = shapes.get(..inner.len()).unwrap_or_default();
        if shapes.chunks(inner.len()).any(|shape| shape != first) {
            return Err(Error::new(RAGGED));
        }
        for (side, &stored) in inner.iter_mut().zip(first) {
            *side = side.or(stored.try_into().ok());
        }
    }
    let mut shape = resolve(outer, strings.len())?;
    match each {
        Some(each) => shape.extend(resolve(&inner, each / tensor.dtype.size())?),
        None => shape.extend(inner.iter().map(|side| side.unwrap_or(0))),
    }
    if tensor.dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    little_endian(tensor.dtype, &shape, &bytes)
}
