//! Ops by name, and a `pp` string made of them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result, SampleRng};
use feedline_loader::Example;

use crate::call::Call;
use crate::general;
use crate::op::Op;

type Factory = Arc<dyn Fn(&Call) -> Result<Box<dyn Op>> + Send + Sync>;

/// The ops that `pp` can name. The default has the built-in ones.
#[derive(Clone)]
pub struct Ops(BTreeMap<String, Factory>);

impl Default for Ops {
    fn default() -> Self {
        Self(BTreeMap::new()).with("drop", general::drop).with("keep", general::keep)
    }
}

impl Ops {
    /// Adds or replaces the op `name`. `make` checks its arguments, before any sample is read.
    #[must_use]
    pub fn with<O: Op>(
        mut self,
        name: &str,
        make: impl Fn(&Call) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.into(), Arc::new(move |call| Ok(Box::new(make(call)?))));
        self
    }

    /// Makes the ops of `pp`.
    pub fn compile(&self, pp: &str) -> Result<Pp> {
        let calls = Call::parse_all(pp).map_err(|error| error.context("pp"))?;
        let step = |(at, call): (usize, &Call)| {
            let make = self.0.get(&call.name).ok_or_else(|| {
                Error::new(format!("pp: there is no op {}", call.name))
                    .cure(format!("the ops are: {self:?}"))
            })?;
            let earlier = calls[..at].iter().filter(|other| other.name == call.name).count();
            let key = Fingerprint::new().bytes(call.name.as_bytes()).word(earlier as u64);
            let op = make(call).map_err(|error| error.context(format!("pp: {}", call.name)))?;
            Ok((call.name.clone(), key, op))
        };
        calls.iter().enumerate().map(step).collect::<Result<_>>().map(Pp)
    }
}

impl fmt::Debug for Ops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", "))
    }
}

/// The ops of one `pp` string, each with its name and the key of its random numbers.
pub struct Pp(Vec<(String, Fingerprint, Box<dyn Op>)>);

impl Pp {
    /// Applies the ops in turn. An op's random numbers depend on `rng` and on its name, and not on
    /// its place, so adding another op changes none of them.
    pub fn apply(&self, example: &mut Example, rng: &mut SampleRng) -> Result<()> {
        let sample = rng.below(u64::MAX);
        self.0.iter().try_for_each(|(name, key, op)| {
            op.apply(example, &mut SampleRng::keyed(key.word(sample)))
                .map_err(|error| error.context(name))
        })
    }
}

impl fmt::Debug for Pp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|step| &step.0)).finish()
    }
}
