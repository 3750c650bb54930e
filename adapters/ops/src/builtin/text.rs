//! The ops on text.

use feedline_core::{Error, Result};
use feedline_loader::{DType, Value};

use crate::args::Args;
use crate::array::cast::integers;
use crate::array::limit;
use crate::call::Call;
use crate::keys::{Keys, field, null};
use crate::op::{Access, Op};

/// `lower`: as in TensorFlow, only the letters A to Z change.
pub(crate) fn lower(call: &Call) -> Result<impl Op + use<>> {
    let keys = Keys::bind(call, "text", &[])?.0;
    let name = keys.input.clone();
    Ok(keys.map(move |value, _| match value {
        Value::Text(text) => Ok(text.to_ascii_lowercase().into()),
        Value::Null => Err(null(&name)),
        _ => Err(Error::new("it is an array, not text")),
    }))
}

/// `strfmt("a photo of {name}")`: fills a template with texts and whole numbers.
pub(crate) fn strfmt(call: &Call) -> Result<impl Op + use<>> {
    let args = Args::new(call, &["template", "outkey"])?;
    let (texts, names) = parse_template(&args.required::<String>("template")?)?;
    let output = args.or("outkey", "text".to_owned())?;
    Ok(Access::fields(&names, &[&output]).op(move |example, _| {
        let mut filled = texts[0].clone();
        for (name, after) in names.iter().zip(&texts[1..]) {
            match field(example, name)? {
                Value::Text(text) => filled += text,
                Value::Array(number) if number.shape().is_empty() => {
                    filled += &integers(number)?[0].to_string();
                }
                _ => return Err(Error::new(format!("field {name} is not text or one number"))),
            }
            filled += after;
            limit::check(DType::U8, &[filled.len()])?;
        }
        example.set(&output, filled);
        Ok(())
    }))
}

/// The texts around the names in braces, and those names. A doubled brace stands for itself.
fn parse_template(mut rest: &str) -> Result<(Vec<String>, Vec<String>)> {
    let (mut texts, mut names, mut text) = (Vec::new(), Vec::new(), String::new());
    while let Some(at) = rest.find(['{', '}']) {
        text += &rest[..at];
        let (brace, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            text += brace;
            rest = after;
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && !name.contains(['{', ':', '!']);
        let (name, after) = (after.split_once('}').filter(|it| brace == "{" && is_name(it.0)))
            .ok_or_else(|| Error::new("template: braces must hold a field's name and no format"))?;
        texts.push(std::mem::take(&mut text));
        names.push(name.to_owned());
        rest = after;
    }
    texts.push(text + rest);
    Ok((texts, names))
}
