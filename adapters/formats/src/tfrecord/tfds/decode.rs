//! The fields of a record, by its dataset's schema.

use feedline_core::{Error, Result};
use feedline_loader::{Array, Example, Value};
use serde_json::Value as Json;

use super::schema::{Encoding, Kind, Leaf, Schema, Shape, Tensor};
use super::tensor::{from_list, from_strings, resolve};
use crate::Columns;
use crate::record_values::{if_wanted, in_field, set, set_numbered, utf8};
use crate::tfrecord::proto::{self, Entry, Feature, values};

/// The wanted features of a `tf.train.Example`.
pub(crate) fn decode(schema: &Schema, record: &[u8], columns: &Columns) -> Result<Example> {
    let (record, mut example) = (Record::parse(record)?, Example::new());
    for leaf in &schema.leaves {
        let name = &leaf.name;
        if matches!(leaf.kind, Kind::File) && !leaf.sequences.is_empty() {
            if columns.wants_within(name) {
                if_wanted(name, columns, record.add_files(leaf, &mut example, columns))?;
            }
        } else if columns.wants(name) {
            set(&mut example, name, record.value(leaf).map_err(in_field(name))?)?;
        }
    }
    Ok(example)
}

/// A record's features by name, in name order.
struct Record<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Record<'a> {
    fn parse(record: &'a [u8]) -> Result<Self> {
        let mut features = Vec::new();
        proto::each_entry(record, |name, entry| {
            let Entry::Feature(feature) = entry else {
                return Err(Error::new("the record is a SequenceExample, which TFDS never writes"));
            };
            features.push((name, feature));
            Ok(())
        })?;
        features.sort_by_key(|feature| feature.0);
        Ok(Self(features))
    }

    /// The last feature of this name.
    fn find(&self, name: &str) -> Option<&'a [u8]> {
        let end = self.0.partition_point(|feature| feature.0 <= name.as_bytes());
        self.0[..end].last().filter(|feature| feature.0 == name.as_bytes()).map(|feature| feature.1)
    }

    fn feature(&self, name: &str) -> Result<Feature<'a>> {
        let missing = || Error::new(format!("the record has no {name}, which features.json lists"));
        Feature::parse(self.find(name).ok_or_else(missing)?)
    }

    /// The values that are stored under `name`. Within two or more sequences, TFDS stores them flat,
    /// with the lengths of each inner sequence.
    fn stored(&self, name: &str, leaf: &Leaf) -> Result<(Feature<'a>, Vec<Vec<i64>>)> {
        if leaf.sequences.len() < 2 {
            return Ok((self.feature(name)?, Vec::new()));
        }
        let lengths = (0..leaf.sequences.len() - 1).map(|level| {
            let lengths = self.feature(&format!("{name}/ragged_row_lengths_{level}"))?;
            values(lengths, Feature::append_integers)
        });
        Ok((self.feature(&format!("{name}/ragged_flat_values"))?, lengths.collect::<Result<_>>()?))
    }

    fn value(&self, leaf: &Leaf) -> Result<Value> {
        let name = &leaf.name;
        let is_absent =
            || self.find(name).or_else(|| self.find(&format!("{name}/value"))).is_none();
        if leaf.is_optional && leaf.sequences.len() < 2 && is_absent() {
            return Ok(Value::Null);
        }
        let is_single = leaf.sequences.is_empty();
        Ok(match &leaf.kind {
            Kind::Unsupported(why) => {
                return Err(Error::new(why).cure("leave it out with `fields`, or `keep` in `pp`"));
            }
            Kind::Tensor(tensor) => self.tensor(leaf, tensor)?.into(),
            Kind::File => Array::binary(self.string(name)?).into(),
            Kind::Text if is_single => utf8(self.string(name)?)?.into(),
            Kind::Strings(shape) if is_single && shape.is_empty() => {
                let bytes = self.string(name)?;
                utf8(bytes).map_or_else(|_| Array::binary(bytes).into(), Value::from)
            }
            Kind::Text => self.json(leaf, &[])?.into(),
            Kind::Strings(shape) => self.json(leaf, shape)?.into(),
        })
    }

    fn string(&self, name: &str) -> Result<&'a [u8]> {
        match values(self.feature(name)?, Feature::append_bytes)?[..] {
            [only] => Ok(only),
            ref all => Err(Error::new(format!("it holds {} strings, and not one", all.len()))),
        }
    }

    fn tensor(&self, leaf: &Leaf, tensor: &Tensor) -> Result<Array> {
        let name = &leaf.name;
        if tensor.encoding == Encoding::None {
            let (list, lengths) = self.stored(name, leaf)?;
            let mut shape = outer_shape(leaf, &lengths)?;
            shape.extend(&tensor.shape);
            return from_list(tensor.dtype, &shape, list);
        }
        let (mut shapes, has_own_shape) =
            (None, tensor.shape.iter().filter(|side| side.is_none()).count() > 1);
        let (strings, lengths) = if has_own_shape {
            let (sides, _) = self.stored(&format!("{name}/shape"), leaf)?;
            shapes = Some(values(sides, Feature::append_integers)?);
            self.stored(&format!("{name}/value"), leaf)?
        } else {
            self.stored(name, leaf)?
        };
        let strings = values(strings, Feature::append_bytes)?;
        from_strings(tensor, &outer_shape(leaf, &lengths)?, &strings, shapes.as_deref())
    }

    /// Strings, each tensor of them of the shape `inner`, as nested JSON lists.
    fn json(&self, leaf: &Leaf, inner: &[Option<usize>]) -> Result<String> {
        let (strings, lengths) = self.stored(&leaf.name, leaf)?;
        let texts = values(strings, Feature::append_bytes)?.into_iter().map(utf8);
        let mut items = texts.map(|text| text.map(Json::from)).collect::<Result<Vec<_>>>()?;
        let flat = if lengths.is_empty() { &leaf.sequences[..] } else { &[None] };
        let shape = resolve(&[flat, inner].concat(), items.len())?;
        for &side in shape.iter().skip(1).rev() {
            let lists = items.len().checked_div(side).unwrap_or(0);
            items = group(items, std::iter::repeat_n(Some(side), lists))?;
        }
        for lengths in lengths.iter().rev() {
            items = group(items, lengths.iter().map(|&len| len.try_into().ok()))?;
        }
        Ok(Json::Array(items).to_string())
    }

    /// Adds a sequence of images or sounds as numbered fields.
    fn add_files(&self, leaf: &Leaf, example: &mut Example, columns: &Columns) -> Result<()> {
        if leaf.sequences.len() > 1 {
            return Err(Error::new("sequences of sequences of files are not supported")
                .cure("leave it out with `fields`, or `keep` in `pp`"));
        }
        let files = values(self.feature(&leaf.name)?, Feature::append_bytes)?;
        set_numbered(example, &leaf.name, &files, columns, |file| Ok(Array::binary(file)))
    }
}

/// The shape of a leaf's sequences, whose inner ones have these `lengths`.
fn outer_shape(leaf: &Leaf, lengths: &[Vec<i64>]) -> Result<Shape> {
    let Some(outermost) = lengths.first() else { return Ok(leaf.sequences.clone()) };
    let mut shape = vec![Some(outermost.len())];
    for (lengths, declared) in lengths.iter().zip(&leaf.sequences[1..]) {
        if lengths.iter().any(|&len| len != lengths[0] || len < 0) {
            return Err(Error::new("the sequences within it have different lengths"));
        }
        shape.push(Some(lengths.first().map_or(declared.unwrap_or(0), |&len| len as usize)));
    }
    Ok(shape)
}

/// Gathers all `items` into lists of these lengths.
fn group(items: Vec<Json>, lengths: impl Iterator<Item = Option<usize>>) -> Result<Vec<Json>> {
    let mut items = items.into_iter();
    let lists = lengths.map(|len| {
        let len = len.filter(|&len| len <= items.len())?;
        Some(items.by_ref().take(len).collect::<Json>())
    });
    let lists = lists.collect::<Option<Vec<_>>>().filter(|_| items.len() == 0);
    lists.ok_or_else(|| Error::new("the lengths of its sequences do not add up to its values"))
}
