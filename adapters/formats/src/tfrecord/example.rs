//! The fields of a record that has no schema.

use feedline_core::{Error, Result};
use feedline_loader::{Array, Element, Example, Value};

use super::proto::{self, Entry, Feature, values};
use crate::Columns;
use crate::record_values::{if_wanted, set, set_numbered, utf8};

/// The wanted features of a `tf.train.Example` or `SequenceExample`.
pub(crate) fn decode(record: &[u8], columns: &Columns) -> Result<Example> {
    let (mut context, mut lists) = (Example::new(), Example::new());
    proto::each_entry(record, |name, entry| {
        let name = utf8(name).map_err(|error| error.context("a feature's name"))?;
        if !columns.wants(name) && !columns.wants_within(name) {
            return Ok(());
        }
        let added = match entry {
            Entry::Feature(feature) => add_feature(&mut context, name, feature, columns),
            Entry::Steps(list) => add_steps(&mut lists, name, list, columns),
        };
        if_wanted(name, columns, added)
    })?;
    for (name, value) in lists.iter() {
        if context.get(name).is_some() {
            return Err(Error::new(format!("{name} is both a feature and a feature list")));
        }
        set(&mut context, name, value.clone())?;
    }
    Ok(context)
}

fn add_feature(example: &mut Example, name: &str, message: &[u8], columns: &Columns) -> Result<()> {
    let feature = Feature::parse(message)?;
    let value = match feature {
        Feature::Bytes(_) => match &values(feature, Feature::append_bytes)?[..] {
            several @ [_, _, ..] => return add_strings(example, name, several, columns),
            _ if !columns.wants(name) => return Ok(()),
            [only] => Array::binary(only).into(),
            [] => Value::Null,
        },
        _ if !columns.wants(name) => return Ok(()),
        Feature::Floats(_) => Array::list(&values(feature, Feature::append_floats)?).into(),
        Feature::Integers(_) => Array::list(&values(feature, Feature::append_integers)?).into(),
        Feature::Unset => Value::Null,
    };
    set(example, name, value)
}

/// Strings as one JSON list, or as numbered fields if any is binary.
fn add_strings(example: &mut Example, name: &str, all: &[&[u8]], columns: &Columns) -> Result<()> {
    match all.iter().map(|bytes| utf8(bytes)).collect::<Result<Vec<_>>>() {
        Ok(_) if !columns.wants(name) => Ok(()),
        Ok(texts) => set(example, name, serde_json::to_string(&texts).map_err(Error::other)?),
        Err(_) => set_numbered(example, name, all, columns, |bytes| Ok(Array::binary(bytes))),
    }
}

fn add_steps(example: &mut Example, name: &str, list: &[u8], columns: &Columns) -> Result<()> {
    let steps = proto::steps(list)?;
    let value = match steps.iter().find(|step| !matches!(step, Feature::Unset)) {
        Some(Feature::Bytes(_)) => {
            let (strings, width) = rows(&steps, Feature::append_bytes)?;
            if width != 1 {
                return Err(Error::new(format!("each step holds {width} strings, and not one")));
            }
            return add_strings(example, name, &strings, columns);
        }
        _ if !columns.wants(name) => return Ok(()),
        Some(Feature::Floats(_)) => matrix(&steps, Feature::append_floats)?,
        Some(_) => matrix(&steps, Feature::append_integers)?,
        None => Value::Null,
    };
    set(example, name, value)
}

/// The values of all steps, and how many each has.
fn rows<'a, T>(
    steps: &[Feature<'a>],
    append: impl Fn(Feature<'a>, &mut Vec<T>) -> Result<()>,
) -> Result<(Vec<T>, usize)> {
    let (mut values, mut width) = (Vec::new(), None);
    for &step in steps {
        let before = values.len();
        append(step, &mut values)?;
        if *width.get_or_insert(values.len() - before) != values.len() - before {
            return Err(Error::new("its steps have different lengths"));
        }
    }
    Ok((values, width.unwrap_or(0)))
}

fn matrix<'a, E: Element>(
    steps: &[Feature<'a>],
    append: impl Fn(Feature<'a>, &mut Vec<E>) -> Result<()>,
) -> Result<Value> {
    let (values, width) = rows(steps, append)?;
    Array::new(&values, &[steps.len(), width]).map(Value::Array)
}
