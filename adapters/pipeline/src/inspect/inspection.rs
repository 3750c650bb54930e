//! What is found in all sources.

use std::fmt;
use std::path::Path;

use feedline_core::{Error, Result};
use feedline_formats::Count;
use feedline_loader::parallel_map;
use feedline_storage::file;

use super::source::SourceView;
use super::words::harmless_lines;
use super::{page, text};
use crate::registry::Registry;
use crate::spec::value::Spec;

/// Sources mostly wait for their files, so several are looked at together.
const THREADS: usize = 8;

/// A look at the data, from [`Config::inspect`](crate::Config::inspect). It displays itself as
/// `feedline inspect` prints it.
#[derive(Debug)]
pub struct Inspection {
    sources: Vec<SourceView>,
    /// The names of the sources of weight 0, which are not opened.
    unused: Vec<String>,
}

pub(crate) fn inspect(spec: &Spec, registry: &Registry, samples: usize) -> Result<Inspection> {
    spec.check()?;
    let (used, unused): (Vec<_>, Vec<_>) =
        (0..spec.sources.len()).partition(|&number| spec.uses(&spec.sources[number]));
    let sources = parallel_map(&used, THREADS, |&number| {
        SourceView::new(spec, number, registry, samples).map_err(|error| {
            match &spec.sources[number].name {
                Some(name) => error.context(format!("source {name}")),
                None => error,
            }
        })
    });
    // An error may quote the names of files and columns.
    let sources = sources.map_err(|error| match harmless_lines(&error.to_string()) {
        text if text == error.to_string() => error,
        text => Error::new(text),
    })?;
    let unused = unused.into_iter().filter_map(|at| spec.sources[at].name.clone()).collect();
    Ok(Inspection { sources, unused })
}

impl Inspection {
    /// The number of samples in each source with a weight above 0.
    pub fn samples(&self) -> impl Iterator<Item = Count> {
        self.sources.iter().map(|source| source.samples)
    }

    /// How many of the samples that were looked at could not be read, decoded or preprocessed.
    pub fn failures(&self) -> usize {
        self.sources.iter().map(|source| source.failures).sum()
    }

    /// Writes one HTML page that needs no script and no other file. It appears whole or not at all.
    pub fn report(&self, path: impl AsRef<Path>) -> Result<()> {
        let page = fmt::from_fn(|f| page::write(f, &self.sources, &self.unused));
        file::write(path.as_ref(), |out| write!(out, "{page}"))
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            fmt::from_fn(|f| text::write(f, &self.sources, &self.unused)).to_string().trim_end(),
        )
    }
}
