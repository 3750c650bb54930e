//! The user's Python code, run on the loader's threads or in worker processes.
//!
//! A thread talks to a worker without the GIL, so a busy training loop cannot hold it up.

use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use antidote::{Condvar, Mutex};
use feedline::{Error, Example, Result};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{Exception, Raised};
use crate::exit;
use crate::values::{from_fields, to_dict};
use crate::wire::Wire;

const KEPT: u64 = 0;
const DROPPED: u64 = 1;
const FAILED: u64 = 2;

/// The methods of `feedline._stage.UserCode`. Each takes an example and a number.
#[derive(Clone, Copy)]
pub(crate) enum Method {
    Load,
    Transform,
}

/// A `feedline._stage.UserCode`, and the workers that run it.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct Stage {
    code: Py<PyAny>,
    workers: Mutex<Option<Arc<Workers>>>,
}

struct Workers {
    idle: Mutex<Vec<Wire>>,
    returned: Condvar,
}

#[pymethods]
impl Stage {
    #[new]
    fn new(code: Py<PyAny>) -> Self {
        Self { code, workers: Mutex::new(None) }
    }

    /// Takes over a socket to each worker. With none, the code runs in this process.
    fn connect(&self, sockets: Vec<RawFd>) -> PyResult<()> {
        let idle = sockets.into_iter().map(wire).collect::<io::Result<Vec<_>>>()?;
        let workers = (!idle.is_empty())
            .then(|| Workers { idle: Mutex::new(idle), returned: Condvar::new() });
        *self.workers.lock() = workers.map(Arc::new);
        Ok(())
    }

    /// In a worker, takes over `socket`, and answers requests until the loader hangs up.
    fn serve(&self, py: Python<'_>, socket: RawFd) -> PyResult<()> {
        let wire = &mut wire(socket)?;
        // Threads that the user's code has started go on while the worker waits.
        while let Ok((method, number, example)) = py.detach(|| read_request(wire)) {
            match self.call_here(py, method, example, number) {
                Ok(Some(example)) => {
                    wire.put_word(KEPT).and_then(|()| wire.put_example(&example))?
                }
                Ok(None) => wire.put_word(DROPPED)?,
                Err(error) => {
                    let (message, errors) = (error.to_string(), py.import("feedline._errors")?);
                    let pickled: Vec<u8> =
                        errors.call_method1("pickled", (error.into_value(py),))?.extract()?;
                    wire.put_word(FAILED)?;
                    wire.put_bytes(message.as_bytes())?;
                    wire.put_bytes(&pickled)?;
                }
            }
            wire.flush()?;
        }
        Ok(())
    }
}

impl Stage {
    /// What the user's code makes of `example`, unless it drops it.
    pub(crate) fn call(
        &self,
        method: Method,
        example: Example,
        number: u64,
    ) -> Result<Option<Example>> {
        let workers = self.workers.lock().clone();
        let Some(Workers { idle, returned }) = workers.as_deref() else {
            let raised = |error: PyErr| {
                Error::other(Raised {
                    message: error.to_string(),
                    exception: Exception::Here(error),
                })
            };
            let called = Python::try_attach(|py| {
                self.call_here(py, method, example, number).map_err(raised)
            });
            return called.unwrap_or_else(|| Err(Error::new("Python is exiting")));
        };
        let mut wire = {
            let mut idle = idle.lock();
            while idle.is_empty() {
                idle = returned.wait(idle);
            }
            idle.pop().expect("one is idle")
        };
        let reply = ask(&mut wire, method, &example, number);
        idle.lock().push(wire);
        returned.notify_one();
        // A panic ends the run even with `skip_errors`, and this one prints nothing.
        let died =
            "its process has died, as by a crash or for lack of memory; to debug, set processes=0";
        reply.unwrap_or_else(|_| std::panic::resume_unwind(Box::new(died)))
    }

    fn call_here(
        &self,
        py: Python<'_>,
        method: Method,
        example: Example,
        number: u64,
    ) -> PyResult<Option<Example>> {
        let name = match method {
            Method::Load => "load",
            Method::Transform => "transform",
        };
        let arguments = (to_dict(py, example)?, number).into_pyobject(py)?;
        let fields = exit::call(&self.code.bind(py).getattr(name)?, &arguments)?;
        (!fields.is_none()).then(|| from_fields(fields.cast::<PyDict>()?)).transpose()
    }
}

#[allow(unsafe_code)]
fn wire(socket: RawFd) -> io::Result<Wire> {
    // SAFETY: `feedline._stage` passes what `socket.detach()` gave it, which nothing else owns.
    Wire::new(unsafe { UnixStream::from_raw_fd(socket) })
}

fn ask(
    wire: &mut Wire,
    method: Method,
    example: &Example,
    number: u64,
) -> io::Result<Result<Option<Example>>> {
    wire.put_word(method as u64)?;
    wire.put_word(number)?;
    wire.put_example(example)?;
    wire.flush()?;
    Ok(match wire.word()? {
        KEPT => Ok(Some(wire.example()?)),
        DROPPED => Ok(None),
        _ => Err(Error::other(Raised {
            message: wire.text()?,
            exception: Exception::Pickled(wire.bytes()?),
        })),
    })
}

fn read_request(wire: &mut Wire) -> io::Result<(Method, u64, Example)> {
    let method = if wire.word()? == Method::Load as u64 { Method::Load } else { Method::Transform };
    Ok((method, wire.word()?, wire.example()?))
}
