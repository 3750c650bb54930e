//! Decoders for the fields that people store. Each takes a field's bytes.

mod containers;
mod json;
mod text;

use feedline_core::{Error, Result};
use feedline_formats::{Sample, tenbin_arrays};
use feedline_loader::{Array, Example, Value};

pub use self::containers::{gunzip, npz};
pub use self::json::json;
pub use self::text::{class, text};
use crate::pp::Pp;

/// An `npy` field.
pub fn npy(bytes: &[u8]) -> Result<Array> {
    feedline_formats::npy::read(bytes)
}

/// A `ten` field: the arrays in WebDataset's own format, tenbin.
pub fn tenbin(bytes: &[u8]) -> Result<Vec<Array>> {
    tenbin_arrays(bytes)
}

/// Decodes every field by its ending, as the Python package `webdataset` does:
///
/// | Ending | Value |
/// | --- | --- |
/// | `cls`, `cls2` | An `i64` |
/// | `index`, `inx`, `id` | An `i64`, or text if it is no integer |
/// | `txt`, `text`, `transcript`, `json`, `jsn` | Text |
/// | `npy` | Its array |
/// | `npz` | A field `NAME.KEY` for each array |
/// | `ten`, `tb` | Its array, or if there are several, the fields `NAME.0`, `NAME.1` and so on |
/// | That of a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM image | Pixels of the shape \[height, width, channels\], at the file's depth; an error without the feature `image` |
/// | `gz` | What the ending before it gives, once it is inflated |
/// | Any other | A list of its bytes. Nothing is unpickled. |
///
/// `tokens.npy` and `tokens.npy.gz` become the field `tokens`, unless another field has that name or
/// would get it.
pub fn fields(sample: &Sample) -> Result<Example> {
    needed_fields(sample, true, None, &Array::binary)
}

/// As [`fields`], but a list of bytes stays in the sample's buffer.
#[doc(hidden)]
pub fn shared_fields(sample: &Sample) -> Result<Example> {
    needed_fields(sample, true, None, &|bytes| Array::shared(sample.share(bytes)))
}

/// The fields that `pp` [needs](Pp::needs), as [`fields`] gives them, but an image stays a list of
/// bytes for an op to decode. The sample's only image is also `image`, and `cls` is also `label`,
/// unless it has fields of those names.
pub fn fields_for(sample: &Sample, pp: &Pp) -> Result<Example> {
    let example = fields_and_aliases(sample, Some(pp))?;
    // With none of its fields `pp` most likely fails, and its error can then name the right one.
    if example.iter().len() == 0 {
        return fields_and_aliases(sample, None).or(Ok(example));
    }
    Ok(example)
}

fn fields_and_aliases(sample: &Sample, pp: Option<&Pp>) -> Result<Example> {
    let mut example = needed_fields(sample, false, pp, &Array::binary)?;
    for name in ["image", "label"] {
        let wanted = pp.is_none_or(|pp| pp.needs(name));
        if wanted && find(sample, name).is_none() && find_alias(sample, name).is_some() {
            example.set(name, named(sample, name, false)?);
        }
    }
    Ok(example)
}

/// Makes the array of a field that is not decoded.
type Binary<'a> = &'a dyn Fn(&[u8]) -> Array;

fn needed_fields(
    sample: &Sample,
    pictures: bool,
    pp: Option<&Pp>,
    binary: Binary<'_>,
) -> Result<Example> {
    let wanted = |name: &str| pp.is_none_or(|pp| pp.needs(name));
    let mut example = Example::new();
    let mut add = |name: &str, value: Value| {
        if example.get(name).is_some() {
            return Err(Error::new(format!("two fields would be named {name}")));
        }
        if wanted(name) {
            example.set(name, value);
        }
        Ok(())
    };
    for (field, bytes) in sample.fields() {
        let name = stem(field);
        let mut others = sample.fields().map(|other| other.0).filter(|&other| other != field);
        let shared = others.any(|other| other == name || stem(other) == name);
        let name = if shared { field } else { name };
        let holds_wanted = |pp: &Pp| is_container(field) && pp.needs_any(&format!("{name}."));
        if !wanted(name) && !pp.is_some_and(holds_wanted) {
            continue;
        }
        match decode(field, bytes, pictures, binary)? {
            Decoded::One(value) => add(name, value)?,
            Decoded::Arrays(arrays) => arrays
                .into_iter()
                .try_for_each(|(key, array)| add(&format!("{name}.{key}"), array.into()))?,
        }
    }
    Ok(example)
}

enum Decoded {
    One(Value),
    /// Each with its key.
    Arrays(Vec<(String, Array)>),
}

fn without_gz(field: &str) -> &str {
    field.strip_suffix(".gz").unwrap_or(field)
}

/// A field's name without its ending and `.gz`, if it has more than that.
fn stem(field: &str) -> &str {
    let field = without_gz(field);
    field.rsplit_once('.').map_or(field, |parts| parts.0)
}

/// What says how a field is decoded, once it is inflated.
fn ending(field: &str) -> &str {
    let field = without_gz(field);
    field.rsplit_once('.').map_or(field, |parts| parts.1)
}

fn holds_arrays(field: &str) -> bool {
    matches!(ending(field), "npy" | "npz" | "ten" | "tb")
}

fn is_container(field: &str) -> bool {
    matches!(ending(field), "npz" | "ten" | "tb")
}

fn is_picture(ending: &str) -> bool {
    const ENDINGS: [&str; 15] = [
        "jpg", "jpeg", "jpe", "jfif", "png", "apng", "webp", "tif", "tiff", "gif", "bmp", "pbm",
        "pgm", "ppm", "pnm",
    ];
    ENDINGS.contains(&ending)
}

/// For `image`, the sample's only image, and for `label`, its field `cls`.
fn find_alias<'a>(sample: &'a Sample, name: &str) -> Option<(&'a str, &'a [u8])> {
    match name {
        "image" => {
            let mut pictures = sample.fields().filter(|field| is_picture(ending(field.0)));
            pictures.next().filter(|_| pictures.next().is_none())
        }
        "label" => find(sample, "cls"),
        _ => None,
    }
}

/// The field that `name` stands for, with or without its endings, and its bytes.
fn find<'a>(sample: &'a Sample, name: &str) -> Option<(&'a str, &'a [u8])> {
    let fields = sample.fields();
    let named =
        fields.filter(|&(field, _)| [field, without_gz(field), stem(field)].contains(&name));
    // The closest name wins, and of tokens.npy and tokens.txt, the array is meant.
    named.max_by_key(|&(field, _)| {
        let is_plain_npy = field.ends_with(".npy");
        (field == name, without_gz(field) == name, is_plain_npy, holds_arrays(field))
    })
}

/// Whether the sample has the field `name`, which may be given without its endings, or be
/// `image` or `label` as in [`fields_for`].
pub fn has(sample: &Sample, name: &str) -> bool {
    find(sample, name).or_else(|| find_alias(sample, name)).is_some()
        || (find_container(sample, name).is_some() && named(sample, name, false).is_ok())
}

/// For the `name` `x.ids`: the field `x.npz`, its bytes, and the key `ids`.
fn find_container<'a>(sample: &'a Sample, name: &'a str) -> Option<(&'a str, &'a [u8], &'a str)> {
    name.rmatch_indices('.').find_map(|(dot, _)| {
        let (field, bytes) = find(sample, &name[..dot])?;
        is_container(field).then(|| (field, bytes, &name[dot + 1..]))
    })
}

/// Decodes the field `name`, which may be given without its endings, or be one array of a field,
/// or `image` or `label` as in [`fields_for`]. Without `pictures`, an image stays a list of bytes.
pub fn named(sample: &Sample, name: &str, pictures: bool) -> Result<Value> {
    let whole = find(sample, name).or_else(|| find_alias(sample, name));
    let whole = whole.map(|(field, bytes)| (field, bytes, ""));
    let (field, bytes, key) = match whole.or_else(|| find_container(sample, name)) {
        Some(found) => found,
        None => (name, sample.field(name)?, ""),
    };
    let mut arrays = match decode(field, bytes, pictures, &Array::binary)? {
        Decoded::One(value) if matches!(key, "" | "0") => return Ok(value),
        Decoded::One(_) => return Err(Error::new(format!("field {field} holds only one array"))),
        Decoded::Arrays(arrays) => arrays,
    };
    // A pipeline file's names are in lower case.
    let wanted = arrays.iter().position(|(other, _)| other.to_lowercase() == key);
    if let Some(at) = wanted.or((key.is_empty() && arrays.len() == 1).then_some(0)) {
        return Ok(arrays.swap_remove(at).1.into());
    }
    let names: Vec<_> = arrays.iter().map(|(key, _)| format!("{}.{key}", stem(field))).collect();
    Err(Error::new(format!("{name} is not one of the arrays in field {field}"))
        .cure(format!("name one of: {}", names.join(", "))))
}

/// The tokens in the field `name`. Only an array says how wide they are.
pub fn tokens(sample: &Sample, name: &str) -> Result<Array> {
    let field = find(sample, name).map(|found| found.0);
    if field.is_none_or(holds_arrays)
        && let Value::Array(tokens) = named(sample, name, false)?
    {
        return Ok(tokens);
    }
    let field = field.unwrap_or(name);
    Err(Error::new(format!(
        "field {field}: only an npy field can be packed, or an array in an npz or ten field"
    )))
}

fn decode(field: &str, bytes: &[u8], pictures: bool, binary: Binary<'_>) -> Result<Decoded> {
    let decoded = match field == "gz" || field.ends_with(".gz") {
        true => gunzip(bytes)
            .and_then(|bytes| decode_as(ending(field), &bytes, pictures, &Array::binary)),
        false => decode_as(ending(field), bytes, pictures, binary),
    };
    decoded.map_err(|error| error.context(format!("field {field}")))
}

fn decode_as(ending: &str, bytes: &[u8], pictures: bool, binary: Binary<'_>) -> Result<Decoded> {
    Ok(Decoded::One(match ending {
        "cls" | "cls2" => class(bytes)?.into(),
        "index" | "inx" | "id" => match class(bytes) {
            Ok(number) => number.into(),
            // Such as `doc-70`, which is no reason to lose the sample.
            Err(_) => text(bytes)?.into(),
        },
        "txt" | "text" | "transcript" => text(bytes)?.into(),
        "json" | "jsn" => json::checked(bytes)?.into(),
        "npy" => npy(bytes)?.into(),
        "npz" => return npz(bytes).map(Decoded::Arrays),
        "ten" | "tb" => match <[Array; 1]>::try_from(tenbin(bytes)?) {
            Ok([array]) => array.into(),
            Err(arrays) => {
                let keys = (0usize..).map(|number| number.to_string());
                return Ok(Decoded::Arrays(keys.zip(arrays).collect()));
            }
        },
        _ if pictures && is_picture(ending) => pixels(bytes)?.into(),
        _ => binary(bytes).into(),
    }))
}

#[cfg(feature = "image")]
use crate::image::pixels;

/// Any crate of a program may turn a feature on, so none may change a batch.
#[cfg(not(feature = "image"))]
fn pixels(_bytes: &[u8]) -> Result<Array> {
    Err(Error::new("images are not decoded in this build")
        .cure("turn on feedline's feature `image`, or decode only the other fields"))
}
