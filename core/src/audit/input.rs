//! What the audit is given: the deliveries, and what else is known of the run.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::str::FromStr;

use crate::log::Header;
use crate::{Error, Result};

/// What one rank delivered in one step.
#[derive(Clone, Copy, Debug)]
pub struct Delivery<'a> {
    pub(super) step: u64,
    pub(super) rank: u32,
    pub(super) keys: &'a [u32],
    pub(super) epoch: Option<u64>,
    pub(super) key_epochs: &'a [u32],
}

impl<'a> Delivery<'a> {
    /// `keys` are numbers from [`Keys`](crate::log::Keys). Ranks count from 0, with no large gap.
    pub fn new(step: u64, rank: u32, keys: &'a [u32]) -> Self {
        Self { step, rank, keys, epoch: None, key_epochs: &[] }
    }

    /// The epoch that the training loop was in. Give it for all deliveries or for none.
    #[must_use]
    pub fn epoch(self, epoch: Option<u64>) -> Self {
        Self { epoch, ..self }
    }

    /// Each key's pass over its own source, where the loader knows it. Then no key may come twice
    /// in a pass, not even as padding.
    #[must_use]
    pub fn key_epochs(self, key_epochs: &'a [u32]) -> Self {
        Self { key_epochs, ..self }
    }
}

/// A run's deliveries, which the audit goes through several times.
pub trait Deliveries {
    /// Visits those up to `last_step`, in order of step, and the same each time.
    fn replay(&self, last_step: u64, visit: &mut dyn FnMut(Delivery<'_>)) -> Result<()>;
}

impl Deliveries for Vec<Delivery<'_>> {
    fn replay(&self, last_step: u64, visit: &mut dyn FnMut(Delivery<'_>)) -> Result<()> {
        self.iter().take_while(|it| it.step <= last_step).for_each(|&it| visit(it));
        Ok(())
    }
}

/// Repeats that a run makes on purpose. It parses from `replacement` or `copies`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intended {
    /// Samples are drawn with replacement, as by a weighted sampler.
    Replacement,
    /// Each drawn sample comes several times in a row, as in repeated augmentation.
    Copies,
}

impl FromStr for Intended {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "replacement" => Ok(Self::Replacement),
            "copies" => Ok(Self::Copies),
            _ => Err(Error::new(format!("`{name}` is neither `replacement` nor `copies`"))),
        }
    }
}

/// The kind of loader that wrote a log, whose terms a cure is given in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Writer {
    /// feedline.
    Feedline,
    /// Megatron Energon.
    Energon,
    /// A sampler over indices, as with a map-style dataset.
    Sampler,
    /// A stream of named samples, as from WebDataset.
    Stream,
}

/// What is known of a run besides its deliveries. The default is a whole training run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// The size of the dataset.
    pub samples: Option<u64>,
    /// The repeats that are made on purpose.
    pub intended: Vec<Intended>,
    /// The header of a feedline log, which names the samples and gives their number.
    pub run: Option<Header>,
    /// What wrote the log. By default, a sampler if the keys are integers, and else a stream.
    pub writer: Option<Writer>,
    /// What to call each rank, if not its number.
    pub rank_names: Vec<String>,
    /// The ranks that must end together, each with its last step. By default, all of them.
    pub ends: Option<Vec<(u32, u64)>>,
    /// The loader evaluates, so it need not shuffle.
    pub evaluation: bool,
    /// Some ranks' logs are absent.
    pub partial: bool,
    /// Different samples may have the same key.
    pub shared_keys: bool,
    /// The samples that all of the run's shuffle buffers hold together.
    pub buffered: u64,
    /// The deliveries hold only one key in 2 to this power, chosen by hash.
    pub halvings: u32,
}
