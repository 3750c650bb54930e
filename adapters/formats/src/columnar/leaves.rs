//! The fields that an Arrow schema gives: its columns, with structs taken apart.

use std::collections::HashSet;
use std::ops::Range;

use arrow_schema::{DataType, Field, Fields};
use feedline_core::{Error, Result};
use feedline_loader::DType;

use super::row::Cell;
use crate::columns::Columns;

const MAX_DEPTH: usize = 32;

/// One field of a sample.
#[derive(Clone, Debug)]
pub(super) struct Leaf {
    pub(super) name: String,
    /// The names of its column, and of each struct's field within that.
    pub(super) path: Vec<String>,
    /// The number of its column.
    pub(super) column: usize,
    /// Parquet's columns that hold it.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub(super) stored: Range<usize>,
    /// The shape of a `fixed_shape_tensor`.
    pub(super) tensor: Option<Vec<usize>>,
    kind: Option<String>,
}

#[derive(Debug)]
pub(super) struct Leaves(Vec<Leaf>);

/// The type of an array of `data_type`'s numbers. A time is its count of units.
pub(super) fn dtype(data_type: &DataType) -> Option<DType> {
    use DataType as T;
    Some(match data_type {
        T::Boolean => DType::Bool,
        T::UInt8 => DType::U8,
        T::UInt16 => DType::U16,
        T::UInt32 => DType::U32,
        T::UInt64 => DType::U64,
        T::Int8 => DType::I8,
        T::Int16 => DType::I16,
        T::Int32 | T::Date32 | T::Time32(_) => DType::I32,
        T::Int64 | T::Date64 | T::Time64(_) | T::Timestamp(..) | T::Duration(_) => DType::I64,
        T::Float16 => DType::F16,
        T::Float32 => DType::F32,
        T::Float64 => DType::F64,
        _ => return None,
    })
}

/// The fields directly within a type.
pub(super) fn children(data_type: &DataType) -> Vec<&Field> {
    use DataType as T;
    match data_type {
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::FixedSizeList(item, _)
        | T::Map(item, _) => vec![item],
        T::Struct(fields) => fields.iter().map(|field| &**field).collect(),
        T::Union(fields, _) => fields.iter().map(|(_, field)| &**field).collect(),
        T::RunEndEncoded(ends, values) => vec![ends, values],
        T::Dictionary(_, values) => children(values),
        _ => Vec::new(),
    }
}

/// The number of columns in which Parquet stores a type.
fn width(data_type: &DataType, depth: usize) -> Result<usize> {
    match children(data_type) {
        _ if depth > MAX_DEPTH => {
            Err(Error::new(format!("a column is nested over {MAX_DEPTH} deep")))
        }
        children if children.is_empty() && !matches!(data_type, DataType::Struct(_)) => Ok(1),
        children => children.iter().map(|it| width(it.data_type(), depth + 1)).sum(),
    }
}

/// What a sample's value is, in words that are the same for each way to store it. A type of
/// nulls, or of lists of them, is what writers give a column that has no value to go by.
fn kind(data_type: &DataType) -> Option<String> {
    use DataType as T;
    Some(match data_type {
        T::Null => return None,
        T::Utf8 | T::LargeUtf8 | T::Utf8View => "text".into(),
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => "bytes".into(),
        T::Dictionary(_, values) => kind(values)?,
        T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) => {
            format!("a list of {}", kind(item.data_type())?)
        }
        T::Struct(_) | T::Map(..) => "objects".into(),
        other if other.is_integer() || other.is_floating() => dtype(other)?.to_string(),
        other => other.to_string().to_lowercase(),
    })
}

fn tensor_shape(field: &Field) -> Result<Option<Vec<usize>>> {
    #[derive(serde::Deserialize)]
    struct Tensor {
        shape: Vec<usize>,
        permutation: Option<Vec<usize>>,
    }
    if field.extension_type_name() != Some("arrow.fixed_shape_tensor") {
        return Ok(None);
    }
    let tensor = serde_json::from_str(field.extension_type_metadata().unwrap_or_default());
    match tensor.map_err(|error| Error::at(format!("the column {}", field.name()), error))? {
        Tensor { shape, permutation }
            if permutation.as_ref().is_none_or(|it| it.is_sorted()) && shape.len() <= MAX_DEPTH =>
        {
            Ok(Some(shape))
        }
        _ => {
            Err(Error::new(format!("the column {} holds tensors with permuted axes", field.name())))
        }
    }
}

impl Leaves {
    pub(super) fn new(columns: &Fields) -> Result<Self> {
        let (mut leaves, mut start) = (Self(Vec::new()), 0);
        for (number, column) in columns.iter().enumerate() {
            let width = width(column.data_type(), 0)?;
            leaves.add(column, number, &[], start)?;
            start += width;
        }
        let mut seen = HashSet::new();
        if let Some(again) = leaves.0.iter().find(|leaf| !seen.insert(&leaf.name)) {
            return Err(Error::new(format!("it has two columns named {}", again.name)));
        }
        leaves.0.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(leaves)
    }

    fn add(
        &mut self,
        field: &Field,
        column: usize,
        above: &[String],
        mut start: usize,
    ) -> Result<()> {
        let path = [above, std::slice::from_ref(field.name())].concat();
        let DataType::Struct(fields) = field.data_type() else {
            let (name, tensor) = (path.join("/"), tensor_shape(field)?);
            let stored = start..start + width(field.data_type(), 0)?;
            self.0.push(Leaf { name, path, column, stored, tensor, kind: kind(field.data_type()) });
            return Ok(());
        };
        // Hugging Face's images and sounds.
        let is_file = fields.len() == 2
            && fields.find("path").is_some()
            && fields
                .find("bytes")
                .is_some_and(|it| kind(it.1.data_type()).as_deref() == Some("bytes"));
        for inner in fields {
            if !is_file || inner.name() == "bytes" {
                self.add(inner, column, &path, start)?;
            }
            start += width(inner.data_type(), 0)?;
        }
        if let Some(bytes) = self.0.last_mut().filter(|_| is_file) {
            bytes.name = path.join("/");
        }
        Ok(())
    }

    pub(super) fn wanted(&self, columns: &Columns) -> Vec<Leaf> {
        self.0.iter().filter(|leaf| columns.wants(&leaf.name)).cloned().collect()
    }

    pub(super) fn schema(&self) -> Vec<(String, Option<String>)> {
        self.0.iter().map(|leaf| (leaf.name.clone(), leaf.kind.clone())).collect()
    }

    /// What a decoded row takes beside its values.
    pub(super) fn row_overhead(&self) -> u64 {
        self.0.iter().map(|leaf| leaf.name.len() as u64 + Cell::OVERHEAD).sum::<u64>() + 8
    }
}
