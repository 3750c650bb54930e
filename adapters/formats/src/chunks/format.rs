//! A format of stored tokens, with chunks for its records.

use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::{DType, Example, Info};
use feedline_storage::Blob;

use super::file::{ChunkedFile, TokenFile};
use super::rows;
use super::settings::Chunks;
use crate::columns::Columns;
use crate::format::{Format, Part};
use crate::index::summary::Summary;
use crate::sample::Sample;
use crate::scanner::Scanner;

/// A format whose files hold tokens end to end.
pub(crate) trait StoredTokens: Format {
    /// Reads what describes the tokens in `file`, and gives it with a hash of any other file that
    /// it read.
    fn open(&self, file: &Blob) -> Result<(TokenFile, u64)>;

    /// What decides the records' checksums in an index, beside the chunks' places.
    fn index_settings(&self, chunks: Chunks) -> String;
}

#[derive(Debug)]
pub(crate) struct Chunked<F> {
    pub(crate) format: F,
    pub(crate) chunks: Chunks,
}

fn can_hold(dtype: DType, token: i32) -> bool {
    match dtype {
        DType::U8 => u8::try_from(token).is_ok(),
        DType::I8 => i8::try_from(token).is_ok(),
        DType::U16 => u16::try_from(token).is_ok(),
        DType::I16 => i16::try_from(token).is_ok(),
        DType::U32 | DType::U64 => token >= 0,
        _ => true,
    }
}

impl<F: StoredTokens> Format for Chunked<F> {
    fn name(&self) -> &str {
        self.format.name()
    }

    fn endings(&self) -> &[&str] {
        self.format.endings()
    }

    fn scan(&self, scanner: &mut Scanner<'_>) -> Result<()> {
        let (blob, chunks) = (scanner.blob(), self.chunks);
        let (mut file, others) = self.format.open(blob)?;
        if let Some(eos) = chunks.eos {
            if !can_hold(file.dtype, eos) {
                let problem = format!("eos is {eos}, which no token of {} can be", file.dtype);
                return Err(Error::new(problem).cure("give the eos of the data's own tokenizer"));
            }
            file.documents = None;
        }
        let file_bytes = blob.size()?;
        let probes = Summary::spread_probes(file_bytes);
        // Without `eos`, so that one index serves with any.
        let fingerprint = (Chunks { eos: None, ..chunks }.fingerprint())
            .bytes(file.dtype.to_string().as_bytes())
            .word(file.tokens)
            .word(Summary { file_bytes, probes, ..Summary::default() }.probe(blob)?)
            .word(others);
        scanner.chunks(ChunkedFile { file, chunks, fingerprint: fingerprint.finish() });
        Ok(())
    }

    fn decode(&self, sample: &Sample, _columns: &Columns) -> Option<Result<Example>> {
        Some(rows::example(sample))
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn describe(&self, parts: &[Part<'_>]) -> Info {
        let add = |hash: Fingerprint, part: &Part<'_>| {
            hash.word(part.structure).word(part.rows.start).word(part.rows.end)
        };
        // A slice has only its share of a file's bytes.
        let bytes = parts.iter().map(|part| part.bytes / part.records.max(1) * part.samples());
        Part::info(parts, parts.iter().fold(self.chunks.fingerprint(), add))
            .with_bytes(bytes.fold(0, u64::saturating_add))
            .finished_rows(self.chunks.length)
            .columnar()
    }

    fn chunks(&self) -> Option<Chunks> {
        Some(self.chunks)
    }

    fn index_tag(&self) -> u32 {
        let Chunks { length, overlap, .. } = self.chunks;
        let (name, settings) = (self.name(), self.format.index_settings(self.chunks));
        Summary::tag(&format!("{name} {length} {overlap} {settings}"))
    }
}
