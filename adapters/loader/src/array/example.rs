//! One sample as named fields, and how a batch of them becomes columns.

use feedline_core::{Error, Result};

use super::{Array, Arrays, Collate, Column, DType, Element, Ragged};
use crate::{Footprint, Rows};

/// One field of an [`Example`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Numbers. Bytes are a list of `u8`.
    Array(Array),
    /// A string.
    Text(String),
}

impl Value {
    fn as_array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            Self::Text(_) => None,
        }
    }

    /// What must agree between the rows of a column.
    fn kind(&self) -> Option<(DType, usize)> {
        self.as_array().map(|array| (array.dtype(), array.shape().len()))
    }

    fn describe(&self) -> String {
        self.as_array()
            .map_or("text".into(), |array| format!("{} {:?}", array.dtype(), array.shape()))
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
    fields: Vec<(String, Value)>,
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
        self.field(name)?
            .as_array()
            .ok_or_else(|| Error::new(format!("{name} is text, not an array")))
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
                }
            }
            match first {
                Value::Array(first) => {
                    let shape = [&[examples.len()], first.shape()].concat();
                    stacked.set(name, Array::filled(first.dtype(), &shape, &bytes));
                }
                Value::Text(_) => stacked.set(name, lines.join("\n")),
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
        self.fields.binary_search_by(|field| field.0.as_str().cmp(name))
    }

    /// The fields that become columns as they are.
    fn columns(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.iter().filter(|field| field.0 != "_mask")
    }

    fn names(&self) -> String {
        self.columns().map(|field| field.0).collect::<Vec<_>>().join(", ")
    }
}

impl Footprint for Example {
    fn footprint(&self) -> usize {
        let size = |(name, value): &(String, Value)| match value {
            Value::Array(array) => name.len() + array.footprint(),
            Value::Text(text) => name.len() + text.len(),
        };
        size_of_val(&self.fields[..]) + self.fields.iter().map(size).sum::<usize>()
    }
}

impl Example {
    /// Adds a column for each field of the example that `example` finds in each of `rows`.
    pub fn collate_within<T>(
        rows: &Rows<'_, T>,
        example: fn(&T) -> &Self,
        arrays: &mut Arrays,
    ) -> Result<()> {
        let examples = rows.iter().map(|row| row.map(example));
        collate_examples(rows, examples, rows.template().map(example), arrays)
    }
}

impl Collate for Example {
    fn collate(rows: &Rows<'_, Self>, arrays: &mut Arrays) -> Result<()> {
        Self::collate_within(rows, |example| example, arrays)
    }

    fn mask(&self) -> Option<bool> {
        Some(self.get("_mask")?.as_array()?.bytes().iter().any(|&byte| byte != 0))
    }
}

/// Adds a column for each field of `examples`, which has one for each of `rows` that is not padding.
pub(crate) fn collate_examples<'a, T>(
    rows: &Rows<'_, T>,
    examples: impl ExactSizeIterator<Item = Option<&'a Example>> + Clone,
    template: Option<&Example>,
    arrays: &mut Arrays,
) -> Result<()> {
    let template = template.ok_or_else(|| {
        Error::new("the pipeline keeps no sample from which a batch could take its fields")
    })?;
    for (row, example) in
        examples.clone().enumerate().filter_map(|(row, example)| Some((row, example?)))
    {
        if !example.columns().map(|field| field.0).eq(template.columns().map(|field| field.0)) {
            let message = format!(
                "it has the fields {}, but another has {}",
                example.names(),
                template.names()
            );
            return Err(rows
                .error(row, message)
                .cure("keep only the fields that all samples have"));
        }
        let mut pairs = example.columns().zip(template.columns());
        if let Some(((name, own), (_, other))) = pairs.find(|(a, b)| a.1.kind() != b.1.kind()) {
            return Err(rows.error(
                row,
                format!("its {name} is {}, but another's is {}", own.describe(), other.describe()),
            ));
        }
    }
    for (name, first) in template.columns() {
        let values = examples.clone().map(|example| example?.get(name));
        match first {
            Value::Array(first) => {
                stack(name, first, values.map(|value| value?.as_array()), arrays)
            }
            Value::Text(_) => {
                let text = |value: Option<&Value>| match value {
                    Some(Value::Text(text)) => text.clone(),
                    _ => String::new(),
                };
                *arrays.slot(name) = Column::Text(values.map(text).collect());
            }
        }
    }
    Ok(())
}

/// Adds a column of arrays that have the type of `first`: dense if they also have its shape.
fn stack<'a>(
    name: &str,
    first: &Array,
    rows: impl ExactSizeIterator<Item = Option<&'a Array>> + Clone,
    arrays: &mut Arrays,
) {
    if rows.clone().flatten().all(|row| row.shape() == first.shape()) {
        let shape = [&[rows.len()], first.shape()].concat();
        let [column] = arrays.add([(name, first.dtype(), &shape[..])]);
        for (cells, row) in
            column.bytes_mut().chunks_exact_mut(first.bytes().len().max(1)).zip(rows)
        {
            match row {
                Some(row) => cells.copy_from_slice(row.bytes()),
                None => cells.fill(0),
            }
        }
        return;
    }
    let (column, size) = (arrays.slot(name), first.dtype().size());
    let mut ragged = Ragged { values: column.take_array(), offsets: vec![0], shapes: Vec::new() };
    ragged
        .values
        .reset(first.dtype(), &[rows.clone().flatten().map(|row| row.bytes().len() / size).sum()]);
    let mut at = 0;
    for row in rows {
        let bytes = row.map_or(&[][..], Array::bytes);
        ragged.values.bytes_mut()[at..at + bytes.len()].copy_from_slice(bytes);
        at += bytes.len();
        ragged.offsets.push(at / size);
        ragged
            .shapes
            .extend((0..first.shape().len()).map(|axis| row.map_or(0, |row| row.shape()[axis])));
    }
    *column = Column::Ragged(ragged);
}
