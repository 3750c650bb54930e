//! Calling Python on a thread that may outlive it.
//!
//! Before 3.14, an interpreter that is exiting ends any other thread that asks for the GIL, with
//! `pthread_exit`. That unwinds the thread's stack, and dropping its Python objects then crashes
//! the process. So the thread is parked in the first Rust frame, as 3.14 itself would park it.

#![allow(unsafe_code)]

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

unsafe extern "C-unwind" {
    // PyO3 declares it as a function that never unwinds.
    fn PyObject_CallObject(callable: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

struct ParkOnUnwind;

impl Drop for ParkOnUnwind {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// Calls `callable`. If Python exits meanwhile, this never returns.
pub(crate) fn call<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    let guard = ParkOnUnwind;
    // SAFETY: both objects are alive, the second is a tuple, and their `'py` proves the GIL.
    let result = unsafe { PyObject_CallObject(callable.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(guard);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(callable.py(), result) }
}
