//! How a batch of examples becomes columns.

use feedline_core::{Error, Result};

use super::arrays::write_own_masks;
use super::{Array, Arrays, Collate, Column, DType, Example, Ragged, Value};
use crate::Rows;

const NULL: &str =
    "leave the field out with `fields` or `keep`, or leave such samples out with `require`";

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

    /// Adds a column for each field of the example that `decode` makes of each of `rows`. For a
    /// cheap `decode`, that is quicker than a stage, whose examples cross to another thread.
    pub fn collate_decoded<T>(
        rows: &Rows<'_, T>,
        decode: impl Fn(&T) -> Result<Self>,
        arrays: &mut Arrays,
    ) -> Result<()> {
        let decoded = |(row, sample): (usize, Option<&T>)| {
            sample.map(&decode).transpose().map_err(|error| rows.name(row, error))
        };
        let examples = rows.iter().enumerate().map(decoded).collect::<Result<Vec<_>>>()?;
        let first = examples.iter().flatten().next();
        let kept = rows.template().filter(|_| first.is_none()).map(&decode).transpose()?;
        let examples = examples.iter().map(Option::as_ref);
        collate_examples(rows, examples.clone(), first.or(kept.as_ref()), arrays)?;
        write_own_masks(arrays, examples);
        Ok(())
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
        if let Some((name, _)) = example.columns().find(|field| matches!(field.1, Value::Null)) {
            return Err(rows.error(row, format!("its {name} is null")).cure(NULL));
        }
    }
    // All have the same fields, so each row's next one is of the next column.
    let mut fields: Vec<_> = examples.map(|example| example.map(Example::columns)).collect();
    let mut column = Vec::with_capacity(fields.len());
    for (name, first) in template.columns() {
        column.clear();
        column.extend(fields.iter_mut().map(|row| Some(row.as_mut()?.next()?.1)));
        let values = column.iter().copied();
        let usual = values.clone().flatten().fold(first, wider);
        if values.clone().flatten().all(|value| kind(value) == kind(usual)) {
            add_column(name, usual, values, arrays);
            continue;
        }
        let convert = |(row, value): (usize, Option<&Value>)| {
            let Some(value) = value else { return Ok(None) };
            converted(value, usual).map(Some).ok_or_else(|| {
                let (own, other) = (value.describe(), usual.describe());
                rows.error(row, format!("its {name} is {own}, but another's is {other}"))
            })
        };
        let values = values.enumerate().map(convert).collect::<Result<Vec<_>>>()?;
        add_column(name, usual, values.iter().map(Option::as_ref), arrays);
    }
    Ok(())
}

/// What must agree between the rows of a column.
fn kind(value: &Value) -> Option<(DType, usize)> {
    value.as_array().map(|array| (array.dtype(), array.shape().len()))
}

/// JSON gives `[]` no type, and `1` another than `1.5`. Of two such values, this is the one whose
/// type can hold both.
fn wider<'a>(a: &'a Value, b: &'a Value) -> &'a Value {
    match (kind(a), kind(b)) {
        (first, second) if first == second => a,
        _ if is_untyped(a) || *a == Value::Null => b,
        (Some((DType::I64, _)), Some((DType::F64, _))) => b,
        _ => a,
    }
}

fn is_untyped(value: &Value) -> bool {
    matches!(value, Value::Array(array) if array.dtype() == DType::I64 && array.shape() == [0])
}

/// `value` in the type of `usual`, if that loses nothing.
fn converted(value: &Value, usual: &Value) -> Option<Value> {
    match (value, kind(usual)) {
        (_, usual) if kind(value) == usual => Some(value.clone()),
        (_, None) if is_untyped(value) => Some("[]".into()),
        (_, Some((dtype, axes @ 1..))) if is_untyped(value) => {
            Some(Array::zeros(dtype, &vec![0; axes]).into())
        }
        (Value::Array(array), Some((DType::F64, axes))) if array.shape().len() == axes => {
            let exact = |&whole: &i64| (whole.unsigned_abs() <= 1 << 53).then_some(whole as f64);
            let floats: Option<Vec<f64>> = array.values().ok()?.iter().map(exact).collect();
            Array::new(&floats?, array.shape()).ok().map(Value::Array)
        }
        _ => None,
    }
}

/// Adds a column of values that are all of the kind of `usual`.
fn add_column<'a>(
    name: &str,
    usual: &Value,
    values: impl ExactSizeIterator<Item = Option<&'a Value>> + Clone,
    arrays: &mut Arrays,
) {
    if let Value::Array(first) = usual {
        return stack(name, first, values.map(|value| value?.as_array()), arrays);
    }
    // The strings of an earlier batch are used again.
    let column = arrays.slot(name);
    let mut texts =
        if let Column::Text(texts) = column { std::mem::take(texts) } else { Vec::new() };
    texts.resize(values.len(), String::new());
    for (text, value) in texts.iter_mut().zip(values) {
        let new = if let Some(Value::Text(new)) = value { new.as_str() } else { "" };
        if (new.len()..=4 * new.len() + 4096).contains(&text.capacity()) {
            new.clone_into(text);
        } else {
            *text = new.into();
        }
    }
    *column = Column::Text(texts);
}

/// Adds a column of arrays that have the type of `first`: dense if they also have its shape.
fn stack<'a>(
    name: &str,
    first: &Array,
    rows: impl ExactSizeIterator<Item = Option<&'a Array>> + Clone,
    arrays: &mut Arrays,
) {
    if first.as_shared().is_some() && rows.clone().flatten().all(|row| row.as_shared().is_some()) {
        let shared = rows.map(|row| row.and_then(Array::as_shared).cloned().unwrap_or_default());
        *arrays.slot(name) = Column::Shared(shared.collect());
        return;
    }
    if rows.clone().flatten().all(|row| row.shape() == first.shape()) {
        let shape = [&[rows.len()], first.shape()].concat();
        let [column] = arrays.add([(name, first.dtype(), &shape[..])]);
        column.is_binary = first.is_binary;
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
    ragged.values.is_binary = first.is_binary;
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
