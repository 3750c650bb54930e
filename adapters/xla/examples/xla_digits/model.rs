//! The network's weights on the host, and their file.

use std::path::Path;

use feedline_core::{Error, Result, SampleId, SampleRng};
use feedline_loader::Array;
use feedline_storage::file;
use feedline_xla::{GlobalArray, Program};
use serde::{Deserialize, Serialize};

pub(crate) const BATCH: usize = 64;
pub(crate) const PIXELS: usize = 64;
const HIDDEN: usize = 64;
const CLASSES: usize = 10;
const SHAPES: [&[usize]; 4] = [&[PIXELS, HIDDEN], &[HIDDEN], &[HIDDEN, CLASSES], &[CLASSES]];
const FILE: &str = "model.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Model {
    pub(crate) step: u64,
    pub(crate) loss: Option<f32>,
    weights: Vec<Vec<f32>>,
}

impl Model {
    pub(crate) fn new() -> Self {
        let mut rng = SampleRng::new(0, SampleId::default(), 0);
        let random = |shape: &[usize]| {
            (0..shape.iter().product()).map(|_| (rng.unit() as f32 - 0.5) / 4.0).collect()
        };
        Self { step: 0, loss: None, weights: SHAPES.map(random).into() }
    }

    /// The weights, as the first arguments of `program`.
    pub(crate) fn place(&self, program: &Program) -> Result<Vec<GlobalArray>> {
        let place = |(index, (values, shape)): (usize, (&Vec<f32>, _))| {
            program.argument(index, Array::new(values, shape)?)
        };
        self.weights.iter().zip(SHAPES).enumerate().map(place).collect()
    }

    pub(crate) fn fetch(step: u64, loss: &GlobalArray, weights: &[GlobalArray]) -> Result<Self> {
        let values = |array: &GlobalArray| Ok(array.to_host()?.values::<f32>()?.to_vec());
        let weights = weights.iter().map(values).collect::<Result<_>>()?;
        Ok(Self { step, loss: values(loss)?.pop(), weights })
    }

    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        file::write(&folder.join(FILE), |out| Ok(serde_json::to_writer(out, self)?))
    }

    pub(crate) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let bytes = std::fs::read(&path).map_err(|error| Error::at(path.display(), error))?;
        serde_json::from_slice(&bytes).map_err(|error| Error::at(path.display(), error))
    }
}
