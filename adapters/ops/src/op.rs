//! One step of `pp`.

use feedline_core::{Result, SampleRng};
use feedline_loader::Example;

/// Transforms an example. It must depend on nothing but its arguments. Any such closure is one.
pub trait Op: Send + Sync + 'static {
    /// `rng` is keyed by the seed, the source, the epoch, the sample and the op's name.
    fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()>;
}

impl<F: Fn(&mut Example, &mut SampleRng) -> Result<()> + Send + Sync + 'static> Op for F {
    fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()> {
        self(example, rng)
    }
}
