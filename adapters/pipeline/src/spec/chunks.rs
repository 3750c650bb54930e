//! The keys `chunk`, `overlap` and `eos` of a source.

use feedline_formats::Chunks;

use super::value::{SourceSpec, Spec};

/// A key that cannot be used, and why.
type BadKey = (&'static str, &'static str);

impl SourceSpec {
    /// How its files are cut into chunks, if they are.
    pub(crate) fn chunks(&self) -> Result<Option<Chunks>, BadKey> {
        const NO_CHUNK: &str = "there is no chunk for this to set";
        let length = match (self.chunk, self.overlap, self.eos) {
            (Some(length), ..) => length,
            (None, Some(_), _) => return Err(("overlap", NO_CHUNK)),
            (None, None, Some(_)) => {
                return Err((
                    "eos",
                    "there is no chunk for this to set; for text, give eos to `tokenize`",
                ));
            }
            (None, None, None) => return Ok(None),
        };
        if !(1..=Chunks::MAX_LENGTH as u64).contains(&length) {
            return Err(("chunk", "it must be from 1 to 16777216"));
        }
        let overlap = self.overlap.unwrap_or(0);
        if overlap >= length {
            return Err(("overlap", "it must be less than chunk"));
        }
        let chunks = Chunks::new(length as usize).overlap(overlap as usize);
        match self.eos.map(i32::try_from) {
            None => Ok(Some(chunks)),
            Some(Ok(eos)) => Ok(Some(chunks.eos(eos))),
            Some(Err(_)) => Err(("eos", "it must fit in 32 signed bits")),
        }
    }
}

impl Spec {
    /// What is wrong with the chunks of source `number`, if anything is.
    pub(super) fn chunks_problem(&self, number: usize) -> Option<BadKey> {
        // Ops may change the length of a row.
        let length = |source: &SourceSpec| source.chunk.filter(|_| source.pp.is_none());
        let source = &self.sources[number];
        let first = self.sources[..number].iter().find_map(length).filter(|_| self.pp.is_none());
        let differs = length(source).zip(first).is_some_and(|(own, first)| own != first);
        let message = "the rows of a batch have one length, so give all sources the same chunk";
        source.chunks().err().or(differs.then_some(("chunk", message)))
    }
}
