//! The ops that add and remove fields.

use std::sync::Once;

use feedline_core::{Error, Result};
use feedline_loader::{Array, Example, Value, warn};

use crate::args::{Args, FromLiteral, expected};
use crate::array::cast::cast_exactly;
use crate::array::limit::zeros;
use crate::call::{Call, Literal};
use crate::keys::missing;
use crate::op::{Access, Op, covers};

fn remove_where(example: &mut Example, goes: impl Fn(&str) -> bool) {
    let names = example.iter().map(|field| field.0).filter(|name| goes(name));
    for name in names.map(str::to_owned).collect::<Vec<_>>() {
        example.remove(&name);
    }
}

/// `keep("image", "labels")`: only these fields stay, and those that start with an underscore.
pub(crate) fn keep(call: &Call) -> Result<impl Op + use<>> {
    let names = call.texts()?;
    if names.is_empty() {
        return Err(Error::new("it names no field"));
    }
    let warned = Once::new();
    Ok(Access::Keep(names.clone()).op(move |example, _| {
        if !example.iter().any(|field| covers(&names, field.0)) {
            return Err(missing(example, &names.join(" or ")));
        }
        let lacks = |name: &&String| {
            !example.iter().any(|field| covers(std::slice::from_ref(name), field.0))
        };
        if let Some(name) = names.iter().filter(|_| !warned.is_completed()).find(lacks) {
            warned.call_once(|| {
                warn(format_args!("pp: keep names {name}, which a sample does not have"))
            });
        }
        remove_where(example, |name| !name.starts_with('_') && !covers(&names, name));
        Ok(())
    }))
}

/// `drop("note")`: these fields go, if they are there.
pub(crate) fn drop(call: &Call) -> Result<impl Op + use<>> {
    let names = call.texts()?;
    Ok(Access::Drop(names.clone()).op(move |example, _| {
        remove_where(example, |name| covers(&names, name));
        Ok(())
    }))
}

/// `copy("label", "target")`, with the fields that are nested in it.
pub(crate) fn copy(call: &Call) -> Result<impl Op + use<>> {
    let args = Args::new(call, &["inkey", "outkey"])?;
    Ok(copy_field(args.required("inkey")?, args.required("outkey")?))
}

/// `coco_captions`: `captions/text` takes the place of the nested `captions`.
pub(crate) fn coco_captions(call: &Call) -> Result<impl Op + use<>> {
    let output = Args::new(call, &["outkey"])?.or("outkey", "captions".into())?;
    Ok(copy_field("captions/text".into(), output))
}

fn copy_field(from: String, to: String) -> impl Op {
    let (from, to) = ([from], [to]);
    Access::fields(&from, &to).op(move |example, _| {
        let copies: Vec<_> = (example.iter().filter(|field| covers(&from, field.0)))
            .map(|(name, value)| (name.replacen(&from[0], &to[0], 1), value.clone()))
            .collect();
        if copies.is_empty() {
            return Err(missing(example, &from[0]));
        }
        remove_where(example, |name| covers(&to, name));
        copies.into_iter().for_each(|(name, value)| example.set(&name, value));
        Ok(())
    })
}

/// `flatten`: nested fields are already named `a/b`.
pub(crate) fn flatten(call: &Call) -> Result<impl Op + use<>> {
    Args::new(call, &["keys"])?.optional::<Vec<String>>("keys")?;
    Ok(Access::Drop(Vec::new()).op(|_, _| Ok(())))
}

/// `setdefault("label", -1)`: sets a field that is missing or an empty list.
pub(crate) fn setdefault(call: &Call) -> Result<impl Op + use<>> {
    let args = Args::new(call, &["key", "value"])?;
    let (key, default): (String, Value) = (args.required("key")?, args.required("value")?);
    Ok(Access::fields(&[&key], &[&key]).op(move |example, _| {
        let value = match (example.get(&key), &default) {
            (None, _) => default.clone(),
            (Some(Value::Array(empty)), Value::Array(default)) if empty.bytes().is_empty() => {
                broadcast(default, empty)?.into()
            }
            (Some(Value::Text(list)), Value::Text(default)) if list == "[]" => {
                match serde_json::from_str::<Vec<String>>(default) {
                    Ok(_) => default.as_str().into(),
                    Err(_) => serde_json::json!([default]).to_string().into(),
                }
            }
            _ => return Ok(()),
        };
        example.set(&key, value);
        Ok(())
    }))
}

/// `default` in the type and shape of `empty`, whose empty axes get one entry.
fn broadcast(default: &Array, empty: &Array) -> Result<Array> {
    let shape: Vec<_> = empty.shape().iter().map(|&side| side.max(1)).collect();
    if default.shape() != [1] && !shape.ends_with(default.shape()) {
        return Err(Error::new(format!("the value does not fit the shape {shape:?}")));
    }
    let (default, mut out) = (cast_exactly(default, empty.dtype())?, zeros(empty.dtype(), &shape)?);
    out.bytes_mut().iter_mut().zip(default.bytes().iter().cycle()).for_each(|(to, it)| *to = *it);
    Ok(out)
}

/// Whole numbers are `i64`, others `f32`, and a list of strings is its JSON.
impl FromLiteral for Value {
    fn from_literal(literal: &Literal) -> Result<Self> {
        Ok(match literal {
            Literal::Bool(flag) => (*flag).into(),
            Literal::Int(number) => (*number).into(),
            Literal::Float(_) => f32::from_literal(literal)?.into(),
            Literal::Text(text) => text.as_str().into(),
            Literal::List(items) => match (items.first(), Vec::<i64>::from_literal(literal)) {
                (_, Ok(numbers)) => Array::list(&numbers).into(),
                (Some(Literal::Text(_)), _) => {
                    serde_json::json!(Vec::<String>::from_literal(literal)?).to_string().into()
                }
                _ => Array::list(&Vec::<f32>::from_literal(literal)?).into(),
            },
            Literal::None => return expected("a number, a string or a list", literal),
        })
    }
}
