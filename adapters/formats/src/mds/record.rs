//! A sample is the size of each column that varies, in 4 bytes, and then all columns' values.

use feedline_core::{Error, Result};
use feedline_loader::Example;

use super::encoding::Encoding;
use crate::Columns;

#[derive(Debug, PartialEq)]
struct Column {
    name: String,
    encoding: Encoding,
    /// The bytes of its value, if they are the same in all samples.
    size: Option<u32>,
}

/// The columns of a shard.
#[derive(Debug, PartialEq)]
pub(crate) struct Schema {
    columns: Vec<Column>,
    /// The bytes of the sizes at a sample's start.
    head_bytes: usize,
}

impl Schema {
    pub(crate) fn new(
        names: Vec<String>,
        encodings: Vec<String>,
        sizes: Vec<Option<u32>>,
    ) -> Result<Self> {
        if names.is_empty() || names.len() != encodings.len() || names.len() != sizes.len() {
            return Err(Error::new("it must have a name, an encoding and a size for each column"));
        }
        let column = |((name, encoding), size): ((String, String), Option<u32>)| Column {
            name,
            encoding: Encoding::named(&encoding),
            size: size.filter(|&size| size > 0),
        };
        let columns: Vec<_> = names.into_iter().zip(encodings).zip(sizes).map(column).collect();
        let head_bytes = 4 * columns.iter().filter(|column| column.size.is_none()).count();
        Ok(Self { columns, head_bytes })
    }

    /// Calls `value` with each column's bytes, which together must fill the record.
    fn each(
        &self,
        record: &[u8],
        mut value: impl FnMut(&Column, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mismatch = || {
            Error::new(format!(
                "the sizes of its columns do not add up to its {} bytes",
                record.len()
            ))
            .cure("the shard is damaged, or index.json is another dataset's")
        };
        let (head, mut body) = record.split_at_checked(self.head_bytes).ok_or_else(mismatch)?;
        let mut sizes = head.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size));
        for column in &self.columns {
            let size = column.size.or_else(|| sizes.next());
            let bytes = size.and_then(|size| body.split_off(..size as usize));
            value(column, bytes.ok_or_else(mismatch)?)?;
        }
        if body.is_empty() { Ok(()) } else { Err(mismatch()) }
    }

    /// Fails if the record does not have these columns.
    pub(crate) fn check(&self, record: &[u8]) -> Result<()> {
        self.each(record, |_, _| Ok(()))
    }

    pub(crate) fn decode(&self, record: &[u8], columns: &Columns) -> Result<Example> {
        let mut example = Example::new();
        self.each(record, |Column { name, encoding, .. }, bytes| {
            encoding.add(&mut example, name, bytes, columns)
        })?;
        Ok(example)
    }
}
