//! `choice`: the same random entries of one or more lists.

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::{Array, Value};

use crate::args::{Args, FromLiteral, expected};
use crate::array::gather;
use crate::call::{Call, Literal};
use crate::keys::field;
use crate::op::{Access, Op};

/// How many entries to take.
#[derive(Clone, Copy)]
enum Count {
    /// One, without the list around it.
    Single,
    /// From the first number to the second.
    Between(usize, usize),
}

impl FromLiteral for Count {
    fn from_literal(literal: &Literal) -> Result<Self> {
        match (literal, <[usize; 2]>::from_literal(literal)) {
            (Literal::Text(text), _) if text == "single" => Ok(Self::Single),
            (_, Ok([least, most])) if least <= most => Ok(Self::Between(least, most)),
            _ => expected("\"single\", a count, or a least and a greatest count", literal),
        }
    }
}

impl Count {
    /// Distinct indices below `len`, in rising order.
    fn draw(self, len: usize, fewer_ok: bool, rng: &mut SampleRng) -> Result<Vec<usize>> {
        let mut left = match self {
            Self::Single if len > 0 => return Ok(vec![rng.below(len as u64) as usize]),
            Self::Single => return Err(Error::new("the list is empty")),
            Self::Between(least, _) if len < least && !fewer_ok => {
                return Err(Error::new(format!("the list has {len} entries, not {least}"))
                    .cure("pass fewer_ok=True to take them all"));
            }
            Self::Between(least, most) => least as u64 + rng.below((most - least) as u64 + 1),
        };
        let is_taken = |&index: &usize| {
            let is_taken = rng.below((len - index) as u64) < left;
            left -= u64::from(is_taken);
            is_taken
        };
        Ok((0..len).filter(is_taken).collect())
    }
}

enum List<'a> {
    Array(&'a Array),
    Texts(Vec<String>),
}

impl<'a> List<'a> {
    fn new(value: &'a Value) -> Option<Self> {
        match value {
            // An empty array may claim any length.
            Value::Array(array) => (array.shape().first())
                .filter(|&&len| len <= array.bytes().len())
                .map(|_| Self::Array(array)),
            Value::Text(text) => serde_json::from_str(text).ok().map(Self::Texts),
            _ => None,
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Array(array) => array.shape()[0],
            Self::Texts(texts) => texts.len(),
        }
    }

    fn take(&self, indices: &[usize], count: Count) -> Result<Value> {
        Ok(match (self, count) {
            (Self::Array(array), Count::Single) => {
                let entry = gather(array, indices)?;
                Array::from_bytes(array.dtype(), &array.shape()[1..], entry.bytes())?.into()
            }
            (Self::Array(array), _) => gather(array, indices)?.into(),
            (Self::Texts(texts), Count::Single) => texts[indices[0]].as_str().into(),
            (Self::Texts(texts), _) => {
                let taken: Vec<_> = indices.iter().map(|&index| &texts[index]).collect();
                serde_json::json!(taken).to_string().into()
            }
        })
    }
}

pub(crate) fn choice(call: &Call) -> Result<impl Op + use<>> {
    let args = Args::new(call, &["n", "key", "fewer_ok", "inkey", "outkey"])?;
    let (count, fewer_ok) = (args.or("n", Count::Single)?, args.or("fewer_ok", false)?);
    let key: Option<Vec<String>> = args.optional("key")?;
    let inputs = args.optional("inkey")?.or(key.clone()).unwrap_or_default();
    let outputs = args.optional("outkey")?.or(key).unwrap_or_default();
    if inputs.is_empty() || inputs.len() != outputs.len() {
        return Err(Error::new("it needs key, or inkey and outkey with as many names each"));
    }
    let outputs: Vec<_> =
        outputs.iter().zip(&inputs).map(|(output, input)| output.replace("{key}", input)).collect();
    Ok(Access::fields(&inputs, &outputs).op(move |example, rng| {
        let list = |name: &String| {
            List::new(field(example, name)?)
                .ok_or_else(|| Error::new(format!("field {name} is not a list")))
        };
        let lists = inputs.iter().map(list).collect::<Result<Vec<_>>>()?;
        let lengths: Vec<_> = lists.iter().map(List::len).collect();
        if lengths.iter().any(|&len| len != lengths[0]) {
            return Err(Error::new(format!("the lists {inputs:?} have the lengths {lengths:?}")));
        }
        let indices = (count.draw(lengths[0], fewer_ok, rng))
            .map_err(|error| error.context(format!("field {}", inputs[0])))?;
        let taken = lists.iter().map(|list| list.take(&indices, count));
        for (name, value) in outputs.iter().zip(taken.collect::<Result<Vec<_>>>()?) {
            example.set(name, value);
        }
        Ok(())
    }))
}
