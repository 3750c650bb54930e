//! A JSON list as an array, or as text.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType, Element, Value};
use memchr::memchr2;

use super::cursor::{Cursor, Scalar};
use crate::record_values::utf8;

pub(super) const OUT_OF_RANGE: &str = "the number does not fit in 64 bits";
const RAGGED: &str = "the lists within it have different lengths or depths";

/// The list at the cursor: an array, or its JSON if it holds a string or an object.
pub(super) fn read(cursor: &mut Cursor<'_>) -> Result<Value> {
    let (start, mut list) = (*cursor, Nested::default());
    let Err(error) = list.read(cursor, 0) else { return list.into_array().map(Value::Array) };
    *cursor = start;
    let json = cursor.skip()?;
    match memchr2(b'"', b'{', json) {
        Some(_) => Ok(utf8(json)?.into()),
        None => Err(error),
    }
}

/// A rectangular list of scalars.
#[derive(Default)]
struct Nested {
    /// The length of the lists at each depth, once one has ended.
    sides: Vec<Option<usize>>,
    values: Vec<Scalar>,
}

impl Nested {
    fn read(&mut self, cursor: &mut Cursor<'_>, depth: usize) -> Result<()> {
        if depth == self.sides.len() {
            if !self.values.is_empty() {
                return Err(Error::new(RAGGED));
            }
            self.sides.push(None);
        }
        let mut len = 0;
        cursor.items(|cursor| {
            len += 1;
            match cursor.peek() {
                Some(b'[') => self.read(cursor, depth + 1),
                _ if depth + 1 < self.sides.len() => Err(Error::new(RAGGED)),
                _ => cursor.scalar().map(|value| self.values.push(value)),
            }
        })?;
        if *self.sides[depth].get_or_insert(len) == len { Ok(()) } else { Err(Error::new(RAGGED)) }
    }

    /// The values as `E`, if `convert` takes them all.
    fn converted<E: Element>(&self, convert: impl Fn(Scalar) -> Option<E>) -> Option<Vec<E>> {
        let mut values = Vec::with_capacity(self.values.len());
        for &value in &self.values {
            values.push(convert(value)?);
        }
        Some(values)
    }

    fn into_array(self) -> Result<Array> {
        let shape: Vec<usize> = self.sides.iter().flatten().copied().collect();
        let signed = |value| if let Scalar::Signed(it) = value { Some(it) } else { None };
        if let Some(values) = self.converted(signed) {
            return Array::new(&values, &shape);
        }
        let flag = |value| if let Scalar::Bool(it) = value { Some(u8::from(it)) } else { None };
        if let Some(values) = self.converted(flag) {
            return Array::from_bytes(DType::Bool, &shape, &values);
        }
        if let Some(values) = self.converted(unsigned) {
            return Array::new(&values, &shape);
        }
        if let Some(values) = self.converted(exact_float) {
            return Array::new(&values, &shape);
        }
        let has = |is: fn(&Scalar) -> bool| self.values.iter().any(is);
        Err(Error::new(if has(|it| matches!(it, Scalar::Null)) {
            "the list holds a null"
        } else if has(|it| matches!(it, Scalar::Bool(_))) {
            "the list holds both booleans and numbers"
        } else {
            "no 64-bit type holds all of the list's numbers exactly"
        }))
    }
}

fn unsigned(value: Scalar) -> Option<u64> {
    match value {
        Scalar::Signed(integer) => integer.try_into().ok(),
        Scalar::Unsigned(integer) => Some(integer),
        _ => None,
    }
}

fn exact_float(value: Scalar) -> Option<f64> {
    let integer = match value {
        Scalar::Float(float) => return Some(float),
        Scalar::Signed(integer) => i128::from(integer),
        Scalar::Unsigned(integer) => i128::from(integer),
        _ => return None,
    };
    Some(integer as f64).filter(|&float| float as i128 == integer)
}
