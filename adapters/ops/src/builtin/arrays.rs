//! The ops on arrays of any kind.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use crate::args::{Args, FromLiteral, one_of};
use crate::array::{self, Padding, ValueRange, limit};
use crate::call::{Call, Literal};
use crate::keys::{Keys, field};
use crate::op::{Access, Op};

const MAX_CLASSES: usize = 1 << 24;

pub(crate) fn value_range(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) =
        Keys::bind(call, "image", &["vmin", "vmax", "in_min", "in_max", "clip_values"])?;
    let default = ValueRange::default();
    let range = ValueRange {
        vmin: args.or("vmin", default.vmin)?,
        vmax: args.or("vmax", default.vmax)?,
        in_min: args.or("in_min", default.in_min)?,
        in_max: args.or("in_max", default.in_max)?,
        clip_values: args.or("clip_values", default.clip_values)?,
    };
    range.widths()?;
    Ok(keys.map_array(move |array, _| range.apply(decoded(&array)?)))
}

pub(crate) fn vgg_value_range(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["mean", "std"])?;
    let mean = args.or("mean", levels([0.485, 0.456, 0.406]))?;
    normalize(keys, mean, args.or("std", levels([0.229, 0.224, 0.225]))?)
}

pub(crate) fn clip_value_range(call: &Call) -> Result<impl Op + use<>> {
    let mean = levels([0.481_454_66, 0.457_827_5, 0.408_210_73]);
    let std = levels([0.268_629_54, 0.261_302_58, 0.275_777_11]);
    normalize(Keys::bind(call, "image", &[])?.0, mean, std)
}

/// Refuses an image's file, whose bytes would pass for numbers.
fn decoded(array: &Array) -> Result<&Array> {
    const MAGICS: [&[u8]; 4] = [b"\xff\xd8\xff", b"\x89PNG", b"RIFF", b"GIF8"];
    let is_bytes = array.dtype() == DType::U8 && array.shape().len() == 1;
    match is_bytes && MAGICS.iter().any(|magic| array.bytes().starts_with(magic)) {
        true => {
            Err(Error::new("the field is still an image's file").cure("put decode before this op"))
        }
        false => Ok(array),
    }
}

fn levels(fractions: [f64; 3]) -> Vec<f32> {
    fractions.map(|fraction| (fraction * 255.0) as f32).into()
}

fn normalize(keys: Keys, mean: Vec<f32>, std: Vec<f32>) -> Result<impl Op + use<>> {
    // A trial on one grey pixel checks the arguments.
    array::normalize(&Array::list(&[0u8]), &mean, &std)?;
    Ok(keys.map_array(move |array, _| array::normalize(decoded(&array)?, &mean, &std)))
}

pub(crate) fn onehot(call: &Call) -> Result<impl Op + use<>> {
    let args = Args::new(call, &["depth", "key", "key_result", "multi", "on", "off"])?;
    let depth = args.within("depth", None, 1..=MAX_CLASSES)?;
    let input = args.or("key", "labels".to_owned())?;
    let output = args.optional("key_result")?.unwrap_or_else(|| input.clone());
    let encode = if args.or("multi", true)? { array::multihot } else { array::onehot };
    let (on, off) = (args.or("on", 1.0)?, args.or("off", 0.0)?);
    Ok(Keys { input, output }.map_array(move |labels, _| encode(&labels, depth, on, off)))
}

pub(crate) fn squeeze_last_dim(call: &Call) -> Result<impl Op + use<>> {
    Ok(Keys::bind(call, "image", &[])?.0.map_array(|array, _| array::squeeze_last_dim(&array)))
}

pub(crate) fn reshape(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["new_shape"])?;
    let sides: Vec<i64> = args.required("new_shape")?;
    if sides.iter().any(|&side| side < -1) || sides.iter().filter(|&&side| side < 0).count() > 1 {
        return Err(Error::new("new_shape: no side may be negative, except for one -1"));
    }
    let shape: Vec<_> = sides.into_iter().map(|side| usize::try_from(side).ok()).collect();
    Ok(keys.map_array(move |array, _| array::reshape(&array, &shape)))
}

pub(crate) fn concat(call: &Call) -> Result<impl Op + use<>> {
    let args = Args::new(call, &["inkeys", "outkey", "axis"])?;
    let inputs: Vec<String> = args.required("inkeys")?;
    let first = inputs.first().ok_or_else(|| Error::new("inkeys: it names no field"))?;
    let output = args.optional("outkey")?.unwrap_or_else(|| first.clone());
    let axis = args.or("axis", -1)?;
    Ok(Access::fields(&inputs, &[&output]).op(move |example, _| {
        let arrays =
            inputs.iter().map(|name| field(example, name).and_then(|_| example.array(name)));
        let joined = array::concat(&arrays.collect::<Result<Vec<_>>>()?, axis)?;
        example.set(&output, joined);
        Ok(())
    }))
}

pub(crate) fn pad_to_shape(call: &Call) -> Result<impl Op + use<>> {
    let (keys, args) = Keys::bind(call, "image", &["shape", "pad_value", "where"])?;
    let shape: Vec<Option<usize>> = args.required("shape")?;
    limit::check(DType::U8, &shape.iter().map(|side| side.unwrap_or(1)).collect::<Vec<_>>())?;
    let value = match args.optional("pad_value")? {
        Some(Literal::Bool(flag)) => flag.into(),
        _ => args.or("pad_value", 0.0)?,
    };
    let padding = args.or("where", Padding::After)?;
    Ok(keys.map_array(move |array, _| array::pad_to_shape(&array, &shape, value, padding)))
}

impl FromLiteral for Padding {
    fn from_literal(literal: &Literal) -> Result<Self> {
        one_of(literal, &[("before", Self::Before), ("after", Self::After), ("both", Self::Both)])
    }
}
