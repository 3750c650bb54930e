//! `feedline._native`: what the Python package calls. `python/feedline/_native.pyi` describes it.
//!
//! No call holds the GIL while it waits, and each wait lets Python handle its signals.

mod batch;
mod errors;
mod exit;
mod orders;
mod pipeline;
mod run;
mod stage;
mod state;
mod values;
mod waiting;
mod wire;

use std::ffi::OsString;
use std::path::PathBuf;

use feedline::logs::{Audit, Reader};
use feedline::{Error, World};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::waiting::wait_for;

/// What `feedline audit --json` prints.
#[pyfunction]
fn audit(
    py: Python<'_>,
    logs: Vec<PathBuf>,
    samples: Option<u64>,
    intended: Vec<String>,
) -> PyResult<String> {
    wait_for(py, move || {
        let intended = intended.iter().map(|name| name.parse()).collect::<Result<Vec<_>, _>>()?;
        let log = Reader::new(logs).read()?;
        log.warnings().iter().for_each(feedline::warn);
        let verdict = Audit::new().samples(samples).intended(intended).run(&log)?;
        serde_json::to_string(&verdict).map_err(Error::other)
    })
}

/// The rank and the number of ranks, by the launcher's variables.
#[pyfunction]
fn launcher_world(py: Python<'_>) -> PyResult<(usize, usize)> {
    World::from_env().map(|world| (world.rank(), world.ranks())).or_raise(py)
}

/// The cores that this process may use.
#[pyfunction]
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs the `feedline` command, and gives its exit code.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| feedline_cli::main(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{audit, command, cores, launcher_world};
    #[pymodule_export]
    use crate::errors::Error;
    #[pymodule_export]
    use crate::orders::{Epochs, ShardOrder};
    #[pymodule_export]
    use crate::pipeline::{Dataset, Pipeline, spec_of};
    #[pymodule_export]
    use crate::run::Run;
    #[pymodule_export]
    use crate::stage::Stage;
    #[pymodule_export]
    use crate::state::{merge, step_of};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
