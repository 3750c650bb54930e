//! A state as one string, which no framework can take apart.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use feedline::{Error, Result, State};
use pyo3::prelude::*;

use crate::errors::OrRaise;

pub(crate) fn encode(state: &State) -> String {
    BASE64_STANDARD.encode(state.to_bytes())
}

pub(crate) fn decode(text: &str) -> Result<State> {
    State::from_bytes(
        &BASE64_STANDARD.decode(text).map_err(|it| Error::at("the state is damaged", it))?,
    )
}

/// The one state that the ranks' states make.
#[pyfunction]
pub(crate) fn merge(py: Python<'_>, states: Vec<String>) -> PyResult<String> {
    let states = states.iter().map(|text| decode(text)).collect::<Result<Vec<_>>>();
    states.and_then(State::merge).map(|state| encode(&state)).or_raise(py)
}

/// The step at which a state goes on.
#[pyfunction]
pub(crate) fn step_of(py: Python<'_>, state: &str) -> PyResult<u64> {
    decode(state).map(|state| state.step()).or_raise(py)
}
