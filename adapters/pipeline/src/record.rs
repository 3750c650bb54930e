//! A sample of any format, on its way from a file set to a batch.

use std::borrow::Cow;
use std::sync::Arc;

use feedline_core::Result;
use feedline_formats::{FileSet, Sample};
use feedline_loader::{
    Array, Arrays, Collate, DType, Example, Info, Packable, Request, Rows, Source,
};

/// The column that holds the samples' checksums.
pub(crate) const CRC32: &str = "_crc32";

#[derive(Default)]
pub(crate) struct Record {
    /// Its bytes, which share the read's buffer, until it is decoded.
    pub(crate) stored: Option<Sample>,
    pub(crate) fields: Example,
    pub(crate) crc32: Option<u32>,
}

impl Collate for Record {
    fn collate(rows: &Rows<'_, Self>, arrays: &mut Arrays) -> Result<()> {
        if rows.template().is_some_and(|record| record.crc32.is_some()) {
            let [column] = arrays.add([(CRC32, DType::U32, &[rows.len()][..])]);
            for (cell, row) in column.values_mut::<u32>()?.iter_mut().zip(rows.iter()) {
                *cell = row.and_then(|record| record.crc32).unwrap_or(0);
            }
        }
        if rows
            .samples()
            .iter()
            .chain(rows.template())
            .all(|record| record.fields.iter().len() == 0)
        {
            return Ok(());
        }
        Example::collate_within(rows, |record| &record.fields, arrays)
    }

    fn mask(&self) -> Option<bool> {
        self.fields.mask()
    }
}

impl Packable for Record {
    fn tokens(&self, name: &str) -> Result<Cow<'_, Array>> {
        self.fields.tokens(name)
    }

    fn carried(&self) -> Example {
        match self.crc32 {
            Some(crc32) => self.fields.carried().with(CRC32, crc32),
            None => self.fields.carried(),
        }
    }
}

/// A file set as a source of records.
pub(crate) struct Records(pub(crate) Arc<FileSet>);

impl Source for Records {
    type Sample = Record;

    fn info(&self) -> Info {
        self.0.info()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Record>) -> Result<()> {
        let mut samples = Vec::with_capacity(request.indices().len());
        self.0.read(request, &mut samples)?;
        out.extend(
            samples.into_iter().map(|sample| Record { stored: Some(sample), ..Record::default() }),
        );
        Ok(())
    }

    fn will_read(&self, indices: &[u64]) {
        self.0.will_read(indices);
    }

    fn fill(&self, request: &mut Request<'_>, rows: usize, out: &mut Arrays) -> Result<()> {
        self.0.fill(request, rows, out)
    }

    fn key(&self, index: u64, record: &Record, out: &mut String) {
        if let Some(sample) = &record.stored {
            self.0.key(index, sample, out);
        }
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.0.find(key)
    }
}
