//! The size and the abilities of a source.

use std::sync::Arc;

use feedline_core::{Fingerprint, Shuffle};

/// What a loader must know of a [`Source`](crate::Source) before it reads.
#[derive(Clone, Debug)]
pub struct Info {
    samples: u64,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) contents: Option<u64>,
    bytes: u64,
    parts: Arc<[(String, u64)]>,
    pub(crate) sequential: bool,
    /// What a `window` shuffle permutes in place of the parts, and at how many places it may read.
    pub(crate) groups: Option<(Arc<[u64]>, usize)>,
    pub(crate) any_order: bool,
    pub(crate) columnar: bool,
    pub(crate) remote: bool,
    pub(crate) row_tokens: Option<usize>,
    shuffle: Option<Shuffle>,
    misread: Option<Arc<(Info, String)>>,
}

impl Info {
    /// A set that can be read in any order. The fingerprint should follow the contents and not the
    /// place, so that a checkpoint is refused on other data and survives a move.
    pub fn new(samples: u64, fingerprint: Fingerprint) -> Self {
        Self {
            samples,
            fingerprint,
            contents: None,
            bytes: 0,
            parts: [].into(),
            sequential: false,
            groups: None,
            any_order: false,
            columnar: false,
            remote: false,
            row_tokens: None,
            shuffle: None,
            misread: None,
        }
    }

    /// A hash of every byte of every sample, where that is known without reading them. A resume is
    /// refused if the checkpoint has another, and goes on if either has none.
    #[must_use]
    pub fn with_contents(self, hash: u64) -> Self {
        Self { contents: Some(hash), ..self }
    }

    /// The size of all samples, not compressed. It sets the size of reads and of a window's blocks,
    /// and is how samples are counted against [`Batches::read_ahead`](crate::Batches::read_ahead).
    #[must_use]
    pub fn with_bytes(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// The files that the set is stored in: each one's name and number of samples.
    #[must_use]
    pub fn with_parts(self, parts: impl IntoIterator<Item = (String, u64)>) -> Self {
        Self { parts: parts.into_iter().collect(), ..self }
    }

    /// Says that each part can only be read from its start. See [`Request::cursor`](crate::Request::cursor).
    #[must_use]
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    /// Says that the set is stored in groups with these numbers of samples, each of which can only
    /// be read from its start, and that it is worth reading at up to `max_readers` places at once.
    /// More lanes than that share what they read: see [`Request::shared_bytes`](crate::Request::shared_bytes).
    #[must_use]
    pub fn in_groups(self, samples: impl IntoIterator<Item = u64>, max_readers: usize) -> Self {
        Self { groups: Some((samples.into_iter().collect(), max_readers)), ..self.sequential() }
    }

    /// Says that the source takes no more requests in one order than in another, although it is remote.
    #[must_use]
    pub fn cheap_in_any_order(self) -> Self {
        Self { any_order: true, ..self }
    }

    /// Says that [`Source::fill`](crate::Source::fill) works. It is used for arrays when a pipeline
    /// has no stages, unless the source is sequential or remote and takes the `window` shuffle.
    #[must_use]
    pub fn columnar(self) -> Self {
        Self { columnar: true, ..self }
    }

    /// Says that a read mostly waits, as on a network. The loader then asks for a whole window or
    /// step in each request, and has many under way on threads of their own. No batch changes.
    #[must_use]
    pub fn remote(self) -> Self {
        Self { remote: true, ..self }
    }

    /// Says that each sample is a finished row of this many tokens: the `i32` arrays `tokens`,
    /// `tokens_seg` and `tokens_pos`.
    #[must_use]
    pub fn finished_rows(self, length: usize) -> Self {
        Self { row_tokens: Some(length), ..self }
    }

    /// The shuffle of a pipeline that names none, in place of `full` (`window` if sequential).
    #[must_use]
    pub fn with_shuffle(self, shuffle: Shuffle) -> Self {
        Self { shuffle: Some(shuffle), ..self }
    }

    /// Says that version 1 of the order misread this data: it saw it as `then`, because of `fault`.
    /// A checkpoint from such a run still resumes at its step, with a warning that holds `fault`.
    #[doc(hidden)]
    #[must_use]
    pub fn misread_as(self, then: Self, fault: impl Into<String>) -> Self {
        Self { misread: Some(Arc::new((then, fault.into()))), ..self }
    }

    /// What [`Info::misread_as`] was given.
    #[doc(hidden)]
    pub fn misread(&self) -> Option<(&Self, &str)> {
        self.misread.as_deref().map(|(then, fault)| (then, fault.as_str()))
    }

    /// The number of samples.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The size of all samples, or 0 if it is not known.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Each file's name and number of samples.
    pub fn parts(&self) -> &[(String, u64)] {
        &self.parts
    }

    /// The tokens in each sample, if the samples are [finished rows](Info::finished_rows).
    pub fn row_tokens(&self) -> Option<usize> {
        self.row_tokens
    }

    /// Whether it is read in large requests, apart from the stages, and not a chunk at a time.
    pub fn reads_in_bulk(&self) -> bool {
        self.sequential || self.remote
    }

    /// The shuffle of a pipeline that names none.
    pub fn default_shuffle(&self) -> Shuffle {
        self.shuffle.unwrap_or(if self.sequential { Shuffle::Window } else { Shuffle::Full })
    }
}
