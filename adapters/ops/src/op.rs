//! One step of `pp`.

use std::any::Any;

use feedline_core::{Result, SampleRng};
use feedline_loader::Example;

/// Transforms an example. It must depend on nothing but its arguments. Any such closure is one.
pub trait Op: Any + Send + Sync {
    /// `rng` is keyed by the seed, the source, the epoch, the sample and the op's name.
    fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()>;

    /// Which fields the op touches. Fields that no op needs are not read.
    fn access(&self) -> Access {
        Access::Any
    }

    /// For an op that reads a file: a stable hash of the file's contents and of the other
    /// arguments. It stands for the op's call in fingerprints, and is part of [`Pp::pinned`].
    ///
    /// [`Pp::pinned`]: crate::Pp::pinned
    fn pinned(&self) -> Option<u64> {
        None
    }
}

impl<F: Fn(&mut Example, &mut SampleRng) -> Result<()> + Send + Sync + 'static> Op for F {
    fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()> {
        self(example, rng)
    }
}

/// Which fields an op touches. To read, keep or drop `a` is to do so with the nested `a/b` too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// It may read any field.
    Any,
    /// It leaves all other fields alone.
    Fields {
        /// The only fields that it looks at.
        reads: Vec<String>,
        /// The fields that it always sets.
        writes: Vec<String>,
    },
    /// It removes all fields but these, and those that start with an underscore.
    Keep(Vec<String>),
    /// It removes these fields.
    Drop(Vec<String>),
}

impl Access {
    /// [`Access::Fields`] with these names.
    pub fn fields(reads: &[impl AsRef<str>], writes: &[impl AsRef<str>]) -> Self {
        Self::Fields {
            reads: reads.iter().map(|name| name.as_ref().into()).collect(),
            writes: writes.iter().map(|name| name.as_ref().into()).collect(),
        }
    }

    /// The op that calls `apply`, and declares this access.
    pub fn op<F>(self, apply: F) -> impl Op + use<F>
    where
        F: Fn(&mut Example, &mut SampleRng) -> Result<()> + Send + Sync + 'static,
    {
        Declared(self, apply)
    }
}

struct Declared<O>(Access, O);

impl<O: Op> Op for Declared<O> {
    fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()> {
        self.1.apply(example, rng)
    }

    fn access(&self) -> Access {
        self.0.clone()
    }
}

/// Whether `field` is one of `names`, or nested in one.
pub(crate) fn covers(names: &[String], field: &str) -> bool {
    let mut rests = names.iter().filter_map(|name| field.strip_prefix(name));
    rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
}
