//! Ops that turn one field into another.

use feedline_core::{Error, Result, SampleRng};
use feedline_loader::{Array, Example, Value};

use crate::args::Args;
use crate::call::Call;
use crate::op::{Access, Op};
use crate::spelling::suggest;

/// The field that an op reads and the one that it writes: `inkey` and `outkey`, or `key` for both.
///
/// ```
/// use feedline_core::Result;
/// use feedline_ops::{Call, Keys, Op, Ops};
///
/// fn darken(call: &Call) -> Result<impl Op + use<>> {
///     let (keys, args) = Keys::bind(call, "image", &["by"])?;
///     let by = args.within("by", Some(10), 0..=255usize)? as u8;
///     Ok(keys.map_array(move |mut image, _rng| {
///         image.values_mut::<u8>()?.iter_mut().for_each(|it| *it = it.saturating_sub(by));
///         Ok(image)
///     }))
/// }
///
/// let pp = Ops::default().with("darken", darken).compile("darken(5, key='a')|keep('b')")?;
/// assert!(pp.needs("a") && !pp.needs("image"));
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    pub(crate) input: String,
    pub(crate) output: String,
}

impl Keys {
    /// As [`Args::new`], for an op that also takes `key`, `inkey` and `outkey`. Both fields are
    /// `default` unless they are named, so `inkey` alone does not change where the result goes.
    pub fn bind<'a>(
        call: &'a Call,
        default: &str,
        parameters: &[&'a str],
    ) -> Result<(Self, Args<'a>)> {
        let args = Args::with_named(call, parameters, &["key", "inkey", "outkey"])?;
        let key: Option<String> = args.optional("key")?;
        let name = |parameter| -> Result<String> {
            let own = args.or(parameter, default.to_owned())?;
            Ok(key.clone().unwrap_or(own))
        };
        Ok((Self { input: name("inkey")?, output: name("outkey")? }, args))
    }

    /// The op that applies `change` to the input field.
    pub fn map<F>(self, change: F) -> impl Op + use<F>
    where
        F: Fn(Value, &mut SampleRng) -> Result<Value> + Send + Sync + 'static,
    {
        self.access().op(move |example, rng| self.apply(example, |value| change(value, rng)))
    }

    /// As [`Keys::map`], for a field that must be an array.
    pub fn map_array<F>(self, change: F) -> impl Op + use<F>
    where
        F: Fn(Array, &mut SampleRng) -> Result<Array> + Send + Sync + 'static,
    {
        self.access().op(move |example, rng| self.apply_array(example, |array| change(array, rng)))
    }

    pub(crate) fn access(&self) -> Access {
        Access::fields(&[&self.input], &[&self.output])
    }

    fn apply(
        &self,
        example: &mut Example,
        change: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<()> {
        let value = match self.input == self.output {
            true => example.remove(&self.input),
            false => example.get(&self.input).cloned(),
        };
        let value = value.ok_or_else(|| missing(example, &self.input))?;
        let changed = change(value).map_err(|it| it.context(format!("field {}", self.input)))?;
        example.set(&self.output, changed);
        Ok(())
    }

    pub(crate) fn apply_array(
        &self,
        example: &mut Example,
        change: impl FnOnce(Array) -> Result<Array>,
    ) -> Result<()> {
        self.apply(example, |value| match value {
            Value::Array(array) => change(array).map(Value::Array),
            Value::Null => Err(null(&self.input)),
            _ => Err(Error::new("it is text, not an array")),
        })
    }
}

/// The field `name`, unless it is null.
pub(crate) fn field<'a>(example: &'a Example, name: &str) -> Result<&'a Value> {
    match example.get(name) {
        None => Err(missing(example, name)),
        Some(Value::Null) => Err(null(name).context(format!("field {name}"))),
        Some(value) => Ok(value),
    }
}

pub(crate) fn missing(example: &Example, name: &str) -> Error {
    let error = Error::new(format!("the sample has no field {name}"));
    let names: Vec<_> = example.iter().map(|field| field.0).collect();
    // Fields that no op needs may not have been read.
    match names.is_empty() {
        true => error,
        false => error.cure(suggest(name, "fields that were read", &names)),
    }
}

pub(crate) fn null(name: &str) -> Error {
    Error::new("it is null").cure(require(name))
}

/// The cure for a field that some samples lack.
pub(crate) fn require(name: &str) -> String {
    format!("to drop such samples, give the source require = [\"{name}\"]")
}
