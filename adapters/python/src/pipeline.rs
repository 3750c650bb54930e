//! Opening a spec, and starting its runs.

use std::path::PathBuf;
use std::sync::Arc;

use feedline::logs::Format;
use feedline::{Arrays, Batches, Config, Error, Example, Result, SampleRng, Spec, Stop, World};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::batch::Keys;
use crate::errors::OrRaise;
use crate::run::Run;
use crate::stage::{Method, Stage};
use crate::state::{decode, encode};
use crate::values::to_dict;
use crate::waiting::wait_for;

/// The spec of some paths or of a pipeline file, as JSON.
#[pyfunction]
pub(crate) fn spec_of(py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<String> {
    wait_for(py, move || serde_json::to_string(Config::new(paths)?.spec()).map_err(Error::other))
}

fn config(spec: &str) -> Result<Config> {
    // By way of a value, since a place in the text would mean nothing to the user.
    let spec = serde_json::from_str(spec).and_then(serde_json::from_value::<Spec>);
    spec.map(Config::from).map_err(Error::other)
}

/// What `feedline._stage.Stage` says of itself.
#[derive(FromPyObject)]
pub(crate) struct Code {
    stage: Py<Stage>,
    /// The length of a dataset of Python's.
    count: Option<u64>,
    /// Whether `transform` takes that dataset's items itself, given their `_index`.
    loads_late: bool,
    transforms: bool,
    filters: bool,
}

impl Code {
    fn add_to(self, mut config: Config) -> Config {
        let stage = Arc::new(self.stage);
        if let Some(count) = self.count {
            let stage = Arc::clone(&stage);
            config = config.examples(count, move |index, rng| {
                let place = Example::new().with("_index", index);
                if self.loads_late {
                    return Ok(place);
                }
                Ok(stage.get().call(Method::Load, place, rng.below(u64::MAX))?.unwrap_or_default())
            });
        }
        let transform = move |example, rng: &mut SampleRng| {
            stage.get().call(Method::Transform, example, rng.below(u64::MAX))
        };
        match (self.transforms, self.filters) {
            (false, _) => config,
            (true, true) => config.filter_map(transform),
            (true, false) => config
                .map(move |example, rng| transform(example, rng).map(Option::unwrap_or_default)),
        }
    }
}

/// `feedline._options.RunSettings`.
#[derive(FromPyObject)]
pub(crate) struct Settings {
    steps: Option<u64>,
    epochs: Option<u64>,
    eval: bool,
    remainder: Option<String>,
    from_step: u64,
    threads: Option<usize>,
    prefetch: Option<usize>,
    read_ahead: Option<u64>,
    keys: bool,
    log: Option<PathBuf>,
}

impl Settings {
    fn apply(&self, batches: Batches<Arrays>) -> Result<Batches<Arrays>> {
        let mut batches = batches.from_step(self.from_step);
        if let Some(steps) = self.steps {
            batches = batches.steps(steps);
        }
        if let Some(epochs) = self.epochs {
            batches = batches.epochs(epochs);
        }
        if let Some(remainder) = &self.remainder {
            batches = batches.remainder(remainder.parse()?);
        }
        if let Some(threads) = self.threads {
            batches = batches.threads(threads);
        }
        if let Some(prefetch) = self.prefetch {
            batches = batches.prefetch(prefetch);
        }
        if let Some(bytes) = self.read_ahead {
            batches = batches.read_ahead(bytes);
        }
        let batches = if self.eval { batches.eval() } else { batches };
        Ok(if self.keys { batches.keys() } else { batches })
    }
}

/// `feedline._options.Place`.
#[derive(FromPyObject)]
pub(crate) struct Place {
    rank: usize,
    ranks: usize,
    /// The number of equal shards of a batch, and those that this process takes.
    shards: Option<(usize, Vec<usize>)>,
}

impl Place {
    fn world(self) -> World {
        let world = World::new(self.rank, self.ranks);
        match self.shards {
            Some((count, own)) => {
                world.with_rows(own.into_iter().map(|it| it..it + 1)).of_batch(count)
            }
            None => world,
        }
    }
}

/// Open data, and the settings of a run.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct Pipeline {
    batches: Batches<Arrays>,
    world: World,
    keys: bool,
    log: Option<PathBuf>,
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(
        py: Python<'_>,
        spec: &str,
        settings: Settings,
        place: Place,
        code: Option<Code>,
    ) -> PyResult<Self> {
        let config = config(spec).or_raise(py)?;
        let config = match code {
            Some(code) => code.add_to(config),
            None => config,
        };
        wait_for(py, move || {
            let batches = settings.apply(config.share_bytes().open()?)?;
            Ok(Self { batches, world: place.world(), keys: settings.keys, log: settings.log })
        })
    }

    /// The step before which the run ends, if that is known. It refuses a state that does not fit.
    fn end(&self, py: Python<'_>, state: Option<&str>) -> PyResult<Option<u64>> {
        self.with(py, state, |batches, world| Ok(batches.describe(world)?.end))
    }

    /// The table of each source's share, tokens and epochs.
    fn plan(&self, py: Python<'_>, state: Option<&str>) -> PyResult<String> {
        self.with(py, state, |batches, world| Ok(batches.estimate(world)?.to_string()))
    }

    /// The state before step 0, which takes no reading.
    fn first_state(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, None, |batches, world| Ok(encode(&batches.steps(0).start(world)?.state())))
    }

    fn start(&self, py: Python<'_>, state: Option<&str>) -> PyResult<Run> {
        let (has_keys, log) = (self.keys, self.log.clone());
        self.with(py, state, move |batches, world| {
            let loader = batches.start(world)?;
            let run = loader.describe();
            let log = log.map(|folder| feedline::recorder(folder, &run, Format::Native));
            let keys = match (has_keys, run.packed) {
                (false, _) => Keys::Absent,
                (true, false) => Keys::OneInRow,
                (true, true) => Keys::ListInRow,
            };
            Ok(Run::new(loader, log.transpose()?, keys))
        })
    }
}

impl Pipeline {
    /// Does `work`, which may replay or count for a long time, and stops that at Ctrl-C.
    fn with<T: Send + 'static>(
        &self,
        py: Python<'_>,
        state: Option<&str>,
        work: impl FnOnce(Batches<Arrays>, World) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (stop, world) = (Stop::new(), self.world.clone());
        let mut batches = self.batches.clone().stop_on(&stop);
        if let Some(state) = state {
            batches = batches.resume(decode(state).or_raise(py)?);
        }
        wait_for(py, move || work(batches, world)).inspect_err(|_| stop.request())
    }
}

/// One source's examples by number.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct Dataset(feedline::Dataset);

#[pymethods]
impl Dataset {
    #[new]
    fn new(py: Python<'_>, spec: &str) -> PyResult<Self> {
        let config = config(spec).or_raise(py)?;
        wait_for(py, move || config.dataset().map(Self))
    }

    fn samples(&self) -> u64 {
        self.0.samples()
    }

    fn get<'py>(&self, py: Python<'py>, index: u64, epoch: u64) -> PyResult<Bound<'py, PyDict>> {
        to_dict(py, py.detach(|| self.0.get(index, epoch)).or_raise(py)?)
    }
}
