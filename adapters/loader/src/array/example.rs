//! One sample as named fields.

use std::cmp::Ordering;

use feedline_core::{Error, Result};
use smol_str::SmolStr;

use super::{Array, DType, Element};
use crate::Footprint;

/// One field of an [`Example`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Numbers. Bytes are a list of `u8`.
    Array(Array),
    /// A string.
    Text(String),
    /// A null, which no batch can hold.
    Null,
}

impl Value {
    pub(super) fn as_array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            Self::Text(_) | Self::Null => None,
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Array(array) => format!("{} {:?}", array.dtype(), array.shape()),
            Self::Text(_) => "text".into(),
            Self::Null => "null".into(),
        }
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl<E: Element> From<E> for Value {
    fn from(number: E) -> Self {
        Self::Array(Array::scalar(number))
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Array(Array::filled(DType::Bool, &[], &[flag.into()]))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A sample as named fields. The examples of a batch must have the same names and types.
///
/// Fields whose names start with an underscore, such as `_id`, are carried through the stages. A
/// field `_mask` that is false or zero masks the example's row out of an evaluation.
///
/// ```
/// use feedline_loader::{Array, Column, Example, Memory, Pipeline, World};
///
/// let batches = Pipeline::new(Memory::new(vec![1, 2, 3i32]))
///     .map(|n, _| Example::new().with("label", n).with("ones", Array::list(&vec![1.0f32; n as usize])))
///     .batch_arrays(4);
/// let batch = batches.eval().start(World::single())?.next().unwrap()?;
/// assert_eq!(batch.array("label")?.values::<i32>()?, [1, 2, 3, 0]);
/// assert_eq!(batch.array("_mask")?.bytes(), [1, 1, 1, 0]);
/// assert!(matches!(batch.get("ones"), Some(Column::Ragged(ones)) if ones.offsets() == [0, 1, 3, 6, 6]));
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Example {
    /// In name order, so that a batch's columns do not depend on its first example.
    fields: Vec<(SmolStr, Value)>,
}

impl Example {
    /// An example with no field.
    pub fn new() -> Self {
        Self::default()
    }

    /// The example with this field added or replaced.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// Adds or replaces a field.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        // Most formats give their fields in name order.
        if self.fields.last().is_none_or(|last| compare(&last.0, name).is_lt()) {
            return self.fields.push((name.into(), value.into()));
        }
        match self.find(name) {
            Ok(at) => self.fields[at].1 = value.into(),
            Err(at) => self.fields.insert(at, (name.into(), value.into())),
        }
    }

    /// Takes a field out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.find(name).ok().map(|at| self.fields.remove(at).1)
    }

    /// The field `name`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.find(name).ok().map(|at| &self.fields[at].1)
    }

    /// The field `name`, which must be an array.
    pub fn array(&self, name: &str) -> Result<&Array> {
        let value = self.field(name)?;
        value
            .as_array()
            .ok_or_else(|| Error::new(format!("{name} is {}, not an array", value.describe())))
    }

    /// Each field's name and value, in name order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub(crate) fn field(&self, name: &str) -> Result<&Value> {
        self.get(name)
            .ok_or_else(|| Error::new(format!("there is no field {name}, only: {}", self.names())))
    }

    /// A copy of the fields that stay with an example through `preprocess`, `keep_only` and packing.
    pub(crate) fn underscored(&self) -> Self {
        Self {
            fields: self.fields.iter().filter(|field| field.0.starts_with('_')).cloned().collect(),
        }
    }

    /// One example of several, which must not be none: arrays gain a first axis, and texts become
    /// lines.
    pub(crate) fn stack(examples: &[&Self]) -> Result<Self> {
        let mut stacked = Self::new();
        for (name, first) in examples[0].columns() {
            let (mut bytes, mut lines) = (Vec::new(), Vec::new());
            for example in examples {
                match example.field(name)? {
                    other if other.describe() != first.describe() => {
                        let (first, other) = (first.describe(), other.describe());
                        return Err(Error::new(format!(
                            "its {name} is {first}, but another's is {other}"
                        )));
                    }
                    Value::Array(array) => bytes.extend_from_slice(array.bytes()),
                    Value::Text(text) => lines.push(text.as_str()),
                    Value::Null => {}
                }
            }
            match first {
                Value::Array(first) => {
                    let shape = [&[examples.len()], first.shape()].concat();
                    stacked.set(name, Array::filled(first.dtype(), &shape, &bytes));
                }
                Value::Text(_) => stacked.set(name, lines.join("\n")),
                Value::Null => stacked.set(name, Value::Null),
            }
        }
        Ok(stacked)
    }

    /// Adds the fields of `other` that this example lacks.
    pub(crate) fn fill_from(&mut self, other: Self) {
        for field in other.fields {
            if let Err(at) = self.find(&field.0) {
                self.fields.insert(at, field);
            }
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.fields.retain(|(name, _)| keep(name));
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.fields.binary_search_by(|field| compare(&field.0, name))
    }

    /// The fields that become columns as they are.
    pub(super) fn columns(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.iter().filter(|field| field.0 != "_mask")
    }

    pub(super) fn names(&self) -> String {
        self.columns().map(|field| field.0).collect::<Vec<_>>().join(", ")
    }
}

/// As `str::cmp`, whose call of `memcmp` takes longer than comparing names that differ at once.
#[inline]
fn compare(a: &str, b: &str) -> Ordering {
    a.bytes().next().cmp(&b.bytes().next()).then_with(|| a.cmp(b))
}

impl IntoIterator for Example {
    type Item = (SmolStr, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.fields.into_iter()
    }
}

impl Footprint for Example {
    fn footprint(&self) -> usize {
        let size = |(name, value): &(SmolStr, Value)| match value {
            Value::Array(array) => name.len() + array.footprint(),
            Value::Text(text) => name.len() + text.len(),
            Value::Null => name.len(),
        };
        size_of_val(&self.fields[..]) + self.fields.iter().map(size).sum::<usize>()
    }
}
