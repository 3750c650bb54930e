//! Errors and warnings, on their way to Python.

use std::fmt;
use std::sync::Once;

use antidote::Mutex;
use feedline::storage::PerProcess;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

pyo3::create_exception!(feedline, Error, PyException, "The base of all that feedline raises.");

/// Those that no call has passed on yet. They may come from any thread.
static WARNINGS: PerProcess<Mutex<Vec<String>>> = PerProcess::new(Mutex::default);

/// An exception of the user's own code, on its way through the loader.
#[derive(Debug)]
pub(crate) struct Raised {
    pub(crate) message: String,
    pub(crate) exception: Exception,
}

#[derive(Debug)]
pub(crate) enum Exception {
    Here(PyErr),
    /// As a worker process has pickled it.
    Pickled(Vec<u8>),
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Raised {}

impl Raised {
    fn to_python(&self, py: Python<'_>) -> PyResult<PyErr> {
        match &self.exception {
            Exception::Here(error) => Ok(error.clone_ref(py)),
            Exception::Pickled(bytes) => {
                let errors = py.import("feedline._errors")?;
                Ok(PyErr::from_value(errors.call_method1("unpickled", (PyBytes::new(py, bytes),))?))
            }
        }
    }
}

pub(crate) trait OrRaise<T> {
    /// Gives the warnings so far, and turns an error into a `feedline.Error`.
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for feedline::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        give_warnings(py)?;
        self.map_err(|error| {
            let raised = Error::new_err(error.to_string());
            let cause = error.cause::<Raised>().map(|cause| cause.to_python(py));
            raised.set_cause(py, cause.map(|cause| cause.unwrap_or_else(|failure| failure)));
            raised
        })
    }
}

/// From now on, warnings wait for [`give_warnings`]. The command leaves them on standard error.
pub(crate) fn keep_warnings() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| feedline::set_warning_handler(|text| WARNINGS.lock().push(text.into())));
}

pub(crate) fn give_warnings(py: Python<'_>) -> PyResult<()> {
    let warnings = std::mem::take(&mut *WARNINGS.lock());
    for warning in warnings {
        py.import("feedline._errors")?.call_method1("warn", (warning,))?;
    }
    Ok(())
}
