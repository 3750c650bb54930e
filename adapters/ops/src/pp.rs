//! A compiled `pp` string.

use std::fmt;

use feedline_core::{Error, Fingerprint, Result, SampleRng};
use feedline_loader::{Example, Footprint};

use crate::fingerprint::{self, Signature};
use crate::op::{Access, Op, covers};

/// The bytes that the ops together may add to a sample.
const MAX_GROWTH: usize = 1 << 31;

pub(crate) struct Step {
    pub(crate) name: String,
    /// The key of the op's random numbers.
    pub(crate) key: Fingerprint,
    pub(crate) op: Box<dyn Op>,
}

/// The ops of one `pp` string.
pub struct Pp {
    steps: Vec<Step>,
    accesses: Vec<Access>,
    /// One for each op as it is written, whereas a step may be two ops fused.
    signatures: Vec<Signature>,
}

impl Pp {
    pub(crate) fn new(steps: Vec<Step>, signatures: Vec<Signature>) -> Self {
        Self { accesses: steps.iter().map(|step| step.op.access()).collect(), steps, signatures }
    }

    /// Applies the ops in turn. An op's random numbers depend on `rng` and on its name, and not on
    /// its place, so adding another op changes none of them.
    pub fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()> {
        let sample = rng.below(u64::MAX);
        let limit = example.footprint().saturating_add(MAX_GROWTH);
        for Step { name, key, op } in &self.steps {
            op.apply(example, &mut SampleRng::keyed(key.word(sample)))
                .map_err(|error| error.context(name))?;
            if example.footprint() > limit {
                return Err(Error::new("the sample has grown by over 2 GiB").context(name));
            }
        }
        Ok(())
    }

    /// Says that only these fields of the result are used, so that fewer are [needed](Pp::needs).
    #[must_use]
    pub fn using_only(mut self, fields: impl IntoIterator<Item = String>) -> Self {
        self.accesses.push(Access::Keep(fields.into_iter().collect()));
        self
    }

    /// Whether the result may depend on the input field `field`, or hold it. If not, the field need
    /// not be read.
    pub fn needs(&self, field: &str) -> bool {
        // The first op that looks at the field or discards it decides.
        let verdict = |access: &Access| match access {
            Access::Any => Some(true),
            Access::Fields { reads, .. } | Access::Keep(reads) if covers(reads, field) => {
                Some(true)
            }
            Access::Fields { writes, .. } => writes.iter().any(|it| it == field).then_some(false),
            Access::Keep(_) => (!field.starts_with('_')).then_some(false),
            Access::Drop(names) => covers(names, field).then_some(false),
        };
        self.accesses.iter().find_map(verdict).unwrap_or(true)
    }

    /// Whether some field whose name starts with `prefix` may be needed.
    pub fn needs_any(&self, prefix: &str) -> bool {
        let mut named = self.accesses.iter().flat_map(|access| match access {
            Access::Fields { reads, .. } | Access::Keep(reads) => &reads[..],
            _ => &[],
        });
        // The prefix itself stands for all the fields that no op names.
        self.needs(prefix) || named.any(|name| name.starts_with(prefix) && self.needs(name))
    }

    /// The ops' names, in their order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.signatures.iter().map(|signature| signature.name.as_str())
    }

    /// A hash of the ops that belong in every pipeline's fingerprint, if there are any: each
    /// `tokenize`, with its arguments and its file's contents but not its path. It is the same on
    /// every machine and in every release.
    pub fn pinned(&self) -> Option<u64> {
        fingerprint::pinned(&self.signatures)
    }

    /// A hash of the ops that can change these fields of the result, or 0 if none can. Spacing,
    /// quotes, the order of named arguments and a tokenizer's path do not count. It is the same on
    /// every machine and in every release.
    pub fn fingerprint_of(&self, fields: &[&str]) -> u64 {
        fingerprint::of_fields(&self.signatures, fields)
    }
}

impl fmt::Debug for Pp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.steps.iter().map(|step| &step.name)).finish()
    }
}
