//! Ending a run early, as a scheduler asks before it takes the machine away.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use feedline_core::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The cause of a stop that no signal asked for.
const NO_SIGNAL: usize = usize::MAX;

/// A request to stop, shared by its clones. A loader that was given it with
/// [`Batches::stop_on`](crate::Batches::stop_on) then ends at once, with a state to save.
///
/// ```
/// use feedline_loader::{Checkpoints, Memory, Pipeline, Stop, World};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let (stop, checkpoints) = (Stop::on_signals()?, Checkpoints::new(folder.path()));
/// let batches = Pipeline::new(Memory::new(vec![0u8; 100])).batch(8).stop_on(&stop);
/// let mut loader = batches.start(World::single())?;
/// for batch in &mut loader {
///     if batch?.step() == 40 {
///         stop.request(); // as SIGTERM would
///     }
/// }
/// checkpoints.save(&loader.state())?;
/// assert_eq!(checkpoints.latest()?.unwrap().step(), 41);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicUsize>);

impl Stop {
    /// One that only [`Stop::request`] sets.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that SIGTERM and SIGINT set, and that from now on they do not end the process.
    ///
    /// A second SIGINT still does. A second SIGTERM does not, since a scheduler and a launcher may
    /// each send one.
    pub fn on_signals() -> Result<Self> {
        let (stop, interrupted) = (Self::new(), Arc::new(AtomicBool::new(false)));
        let register = || {
            flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
            flag::register(SIGINT, interrupted)?;
            flag::register_usize(SIGINT, Arc::clone(&stop.0), SIGINT as usize)?;
            flag::register_usize(SIGTERM, Arc::clone(&stop.0), SIGTERM as usize)
        };
        register().map_err(|error| Error::at("handling signals", error))?;
        Ok(stop)
    }

    /// Asks for the stop, from any thread.
    pub fn request(&self) {
        self.0.store(NO_SIGNAL, SeqCst);
    }

    /// Whether the stop has been asked for.
    pub fn is_requested(&self) -> bool {
        self.0.load(SeqCst) != 0
    }

    /// The number of the signal that asked for it, if one did.
    pub fn signal(&self) -> Option<u8> {
        u8::try_from(self.0.load(SeqCst)).ok().filter(|&signal| signal != 0)
    }
}

/// Cancels one loader's jobs, when it is dropped or its [`Stop`] is requested.
#[derive(Clone, Debug)]
pub(crate) struct CancelToken {
    cancelled: Arc<AtomicBool>,
    stop: Option<Stop>,
}

impl CancelToken {
    pub(crate) fn new(stop: Option<Stop>) -> Self {
        Self { cancelled: Arc::default(), stop }
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.as_ref().is_some_and(Stop::is_requested)
    }

    pub(crate) fn still_wanted(&self) -> Result<()> {
        match self.cancelled.load(SeqCst) || self.is_stopped() {
            true => Err(Error::new("the loader was stopped")),
            false => Ok(()),
        }
    }
}
