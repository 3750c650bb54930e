//! TFRecord files as a format of a file set.

use feedline_core::Result;
use feedline_loader::Example;

use super::{example, framing};
use crate::{Columns, Fields, Format, Sample, Scanner};

/// The format `tfrecord`: files of `tf.train.Example`s or `SequenceExample`s, whose features are
/// the fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TfRecord;

impl Format for TfRecord {
    fn name(&self) -> &str {
        "tfrecord"
    }

    fn endings(&self) -> &[&str] {
        &[".tfrecord", ".tfrecord.gz", ".tfrecords", ".tfrecords.gz", ".tfrec"]
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        framing::scan(file)
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        framing::fields(record, fields)
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(sample.field("bytes").and_then(|record| example::decode(record, columns)))
    }
}
