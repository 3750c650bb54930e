//! Several pipelines as one.

use std::fmt;

use feedline_core::{Error, Result, lane};

use crate::{Pipeline, parallel_map};

/// Opening is mostly waiting, so more sources open at once than there are cores.
const OPENING_THREADS: usize = 16;

type Open<'a, T> = Box<dyn Fn() -> Result<Pipeline<T>> + Sync + 'a>;

/// Weighted sources, each with its own stages and its own epochs.
///
/// Weights are relative, and count the samples that are kept, unless
/// [`Packing::weigh`](crate::Packing::weigh) makes them count tokens. On every prefix of a phase,
/// each lane is within one sample of each source's share.
///
/// ```
/// use feedline_loader::{Memory, Mix, Pipeline, World};
///
/// let mix = Mix::new()
///     .source("web", 0.75, || Ok(Pipeline::new(Memory::new(vec!['w'; 1000]))))
///     .source("code", 0.25, || Ok(Pipeline::new(Memory::new(vec!['c'; 10]))))
///     .open()?;
/// let batch = mix.batch(16).lanes(4).start(World::single())?.next().unwrap()?;
/// assert_eq!(batch.iter().filter(|&&letter| letter == 'c').count(), 4);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[must_use]
pub struct Mix<'a, T> {
    /// A source with no weight is one for a later phase.
    sources: Vec<(String, Option<f64>, Open<'a, T>)>,
}

impl<'a, T: Send + 'static> Mix<'a, T> {
    /// A mix with no source yet.
    pub fn new() -> Self {
        Self { sources: Vec::new() }
    }

    /// Adds a source, whose samples' keys start with `name` and a colon. With a weight of 0, `open`
    /// is never called, and the other sources keep the orders that they would have beside it.
    pub fn source(
        mut self,
        name: impl Into<String>,
        weight: f64,
        open: impl Fn() -> Result<Pipeline<T>> + Sync + 'a,
    ) -> Self {
        self.sources.push((name.into(), Some(weight), Box::new(open)));
        self
    }

    /// Adds a source that has a weight of 0 until a [`Phase`](crate::Phase) gives it one.
    pub fn later_source(
        mut self,
        name: impl Into<String>,
        open: impl Fn() -> Result<Pipeline<T>> + Sync + 'a,
    ) -> Self {
        self.sources.push((name.into(), None, Box::new(open)));
        self
    }

    /// Opens the sources, in parallel. A stage added to the result applies to each of them.
    pub fn open(self) -> Result<Pipeline<T>> {
        let sources = &self.sources;
        lane::Mix::check(&sources.iter().map(|it| it.1.unwrap_or(0.0)).collect::<Vec<f64>>())?;
        let numbers: Vec<usize> =
            (0..sources.len()).filter(|&at| sources[at].1 != Some(0.0)).collect();
        let branches = parallel_map(&numbers, OPENING_THREADS, |&number| {
            let (name, weight, open) = &sources[number];
            if sources[..number].iter().any(|earlier| earlier.0 == *name) {
                return Err(Error::new(format!("two sources are named {name}")));
            }
            let place = format!("source {name}");
            let mut branches = open().map_err(|error| error.context(&place))?.branches;
            let Some((mut config, node)) = branches.pop().filter(|_| branches.is_empty()) else {
                return Err(Error::new("a mix cannot hold another mix").context(place));
            };
            (config.number, config.name, config.weight) =
                (number as u32, Some(name.clone()), weight.unwrap_or(0.0));
            Ok((config, node))
        })?;
        Ok(Pipeline { branches, seed: 0 })
    }
}

impl<T: Send + 'static> Default for Mix<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Mix<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.sources.iter().map(|(name, weight, _)| (name, weight))).finish()
    }
}
