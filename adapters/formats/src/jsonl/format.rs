//! JSON Lines as a format of a file set.

use std::sync::Arc;

use antidote::Mutex;
use feedline_core::{Error, Result};
use feedline_loader::Example;
use feedline_storage::{Blob, Location};

use super::lines::{self, LineNumbers};
use super::object;
use crate::{Columns, Fields, Format, Sample, Scanner, stream};

/// The format `jsonl`: one JSON object a line, whose keys are the fields.
#[derive(Debug, Default)]
pub struct JsonLines {
    /// The one file that this is set up for.
    file: Option<Location>,
    /// From the scan, or for an indexed file from one pass at its first bad line.
    numbers: Mutex<LineNumbers>,
}

impl JsonLines {
    fn line_number(&self, record: u64) -> Option<u64> {
        let count = || {
            let blob = Arc::new(Blob::new(self.file.as_ref()?));
            let (mut input, _) = stream::open(&blob, Arc::new(|| Ok(()))).ok()?;
            let mut numbers = LineNumbers::default();
            lines::scan(&mut input, |line, _| numbers.push(line)).ok().map(|()| numbers)
        };
        let mut numbers = self.numbers.lock();
        if record >= numbers.records {
            *numbers = count()?;
        }
        Some(numbers.of(record))
    }

    fn at_line(&self, sample: &Sample, error: Error) -> Error {
        match sample.key().parse().ok().and_then(|record| self.line_number(record)) {
            Some(line) => error.context(format_args!("line {line}")),
            None => error,
        }
    }
}

impl Format for JsonLines {
    fn name(&self) -> &str {
        "jsonl"
    }

    fn endings(&self) -> &[&str] {
        &[
            ".jsonl",
            ".jsonl.gz",
            ".jsonl.zst",
            ".jsonl.zstd",
            ".ndjson",
            ".ndjson.gz",
            ".ndjson.zst",
            ".ndjson.zstd",
            ".json.gz",
            ".json.zst",
            ".json.zstd",
        ]
    }

    fn for_file(&self, file: &Location) -> Result<Option<Arc<dyn Format>>> {
        Ok(Some(Arc::new(Self { file: Some(file.clone()), numbers: Mutex::default() })))
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        let (mut input, mut numbers) = (file.stream()?, LineNumbers::default());
        let scanned = lines::scan(&mut input, |line, range| {
            numbers.push(line);
            file.record(range);
        });
        // Also if a preview has stopped the scan, so that its bad lines take no pass over the file.
        if self.file.is_some() {
            *self.numbers.lock() = numbers;
        }
        scanned
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        fields.add("bytes", lines::content(record));
        Ok(())
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        let example = sample.field("bytes").and_then(|line| object::read_line(line, columns));
        Some(example.map_err(|error| self.at_line(sample, error)))
    }
}
