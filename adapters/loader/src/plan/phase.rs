//! A change of plan from some step on, as the user gives it.

use feedline_core::{Error, Result};

/// A change of the batch or of the weights, or a jump in the data, from some step on.
///
/// Each source goes on from where it was. A checkpoint fits any pipeline that has the same phases
/// before its step, so a job can be given a new phase when it resumes.
///
/// ```
/// use feedline_loader::{Memory, Mix, Phase, Pipeline, World};
///
/// let batches = Mix::new()
///     .source("web", 1.0, || Ok(Pipeline::new(Memory::new(vec!['w'; 1000]))))
///     .later_source("math", || Ok(Pipeline::new(Memory::new(vec!['m'; 1000]))))
///     .open()?
///     .batch(4)
///     .phase(Phase::from_step(100).batch(16))
///     .phase(Phase::from_step(200).weights([("web", 1.0), ("math", 3.0)]));
/// let batch = batches.from_step(200).start(World::single())?.next().unwrap()?;
/// assert_eq!(batch.iter().filter(|&&letter| letter == 'm').count(), 12);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Phase {
    pub(super) from_step: u64,
    pub(super) batch: Option<usize>,
    pub(super) weights: Option<Vec<(String, f64)>>,
    pub(super) skip: Option<u64>,
}

impl Phase {
    /// A phase that starts at `step`, and changes nothing yet.
    pub fn from_step(step: u64) -> Self {
        Self { from_step: step, batch: None, weights: None, skip: None }
    }

    /// The rows of the global batch, until another phase changes them.
    pub fn batch(self, rows: usize) -> Self {
        Self { batch: Some(rows), ..self }
    }

    /// The weights of a mix's sources by name, until another phase changes them. A source that is
    /// not named gets 0.
    pub fn weights(self, weights: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Self {
        let weights = weights.into_iter().map(|(name, weight)| (name.into(), weight));
        Self { weights: Some(weights.collect()), ..self }
    }

    /// Passes over the data of this many steps, once. The step numbers go on without a gap.
    pub fn skip(self, steps: u64) -> Self {
        Self { skip: Some(steps), ..self }
    }

    pub(crate) fn starts_after(&self, step: u64) -> bool {
        self.from_step > step
    }

    /// The one phase that several with the same step make.
    pub(super) fn join(phases: &[Self]) -> Result<Self> {
        fn only<T>(key: &str, values: impl Iterator<Item = Option<T>>) -> Result<Option<T>> {
            let mut values = values.flatten();
            match (values.next(), values.next()) {
                (first, None) => Ok(first),
                _ => Err(Error::new(format!("two phases set {key} at this step"))),
            }
        }
        Ok(Self {
            from_step: phases[0].from_step,
            batch: only("batch", phases.iter().map(|phase| phase.batch))?,
            weights: only("weights", phases.iter().map(|phase| phase.weights.clone()))?,
            skip: only("skip", phases.iter().map(|phase| phase.skip))?,
        })
    }
}
