//! Examples and arrays as Python values, and back.

use std::any::Any;
use std::sync::Arc;

use feedline::{Array, DType, Error, Example, Value};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use crate::errors;

/// Each type, and NumPy's name for it without the byte order.
pub(crate) const DTYPES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

/// The place of `dtype` in [`DTYPES`].
pub(crate) fn dtype_number(dtype: DType) -> usize {
    DTYPES.iter().position(|known| known.0 == dtype).expect("all types are listed")
}

/// Where an array's values lie.
pub(crate) struct View {
    address: usize,
    dtype: DType,
    shape: Vec<usize>,
}

impl View {
    /// Python may write to the bytes, so nothing else may use them from here on.
    pub(crate) fn new(bytes: &mut [u8], dtype: DType, shape: Vec<usize>) -> Self {
        Self { address: bytes.as_mut_ptr().expose_provenance(), dtype, shape }
    }

    pub(crate) fn of(array: &mut Array) -> Self {
        let (dtype, shape) = (array.dtype(), array.shape().to_vec());
        Self::new(array.bytes_mut(), dtype, shape)
    }

    /// A NumPy array of the same memory. It keeps `owner` alive, which must hold that memory.
    pub(crate) fn into_numpy(self, py: Python<'_>, owner: Owner) -> PyResult<Bound<'_, PyAny>> {
        static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        AS_ARRAY.import(py, "numpy", "asarray")?.call1((Buffer { view: self, _owner: owner },))
    }
}

pub(crate) type Owner = Arc<dyn Any + Send + Sync>;

/// The base of a NumPy array whose memory is the loader's.
#[pyclass(frozen, module = "feedline._native")]
struct Buffer {
    view: View,
    _owner: Owner,
}

#[pymethods]
impl Buffer {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (View { address, dtype, shape }, interface) = (&self.view, PyDict::new(py));
        let order = if cfg!(target_endian = "little") { '<' } else { '>' };
        interface.set_item("version", 3)?;
        interface.set_item("typestr", format!("{order}{}", DTYPES[dtype_number(*dtype)].1))?;
        interface.set_item("shape", PyTuple::new(py, shape)?)?;
        interface.set_item("data", (address, false))?;
        Ok(interface)
    }
}

/// A dict of arrays, NumPy's scalars, `str`, `bytes` and `None`.
pub(crate) fn to_dict(py: Python<'_>, example: Example) -> PyResult<Bound<'_, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in example {
        let value = match value {
            Value::Array(array) if array.is_binary() => PyBytes::new(py, array.bytes()).into_any(),
            Value::Array(array) => {
                // The box keeps a scalar's bytes in their place.
                let (is_scalar, mut array) = (array.shape().is_empty(), Box::new(array));
                let values = View::of(&mut array).into_numpy(py, Arc::new(array))?;
                if is_scalar { values.get_item(())? } else { values }
            }
            Value::Text(text) => PyString::new(py, &text).into_any(),
            _ => py.None().into_bound(py),
        };
        dict.set_item(name.as_str(), value)?;
    }
    Ok(dict)
}

/// The example of what `feedline._fields.fields_of` gives.
pub(crate) fn from_fields(fields: &Bound<'_, PyDict>) -> PyResult<Example> {
    let mut example = Example::new();
    for (name, value) in fields {
        let value = if value.is_none() {
            Value::Null
        } else if let Ok(text) = value.cast::<PyString>() {
            text.to_str()?.into()
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            Array::binary(bytes.as_bytes()).into()
        } else {
            let (kind, shape, bytes): (String, Vec<usize>, Bound<'_, PyBytes>) = value.extract()?;
            let dtype = DTYPES.iter().find(|known| known.1 == kind).map(|known| known.0);
            let dtype =
                dtype.ok_or_else(|| Error::new(format!("no batch can hold {name}, of {kind}")));
            let array = dtype.and_then(|dtype| Array::from_bytes(dtype, &shape, bytes.as_bytes()));
            // This runs on the loader's threads, which must leave the warnings to the loop's.
            array.map_err(|error| errors::Error::new_err(error.to_string()))?.into()
        };
        example.set(name.cast::<PyString>()?.to_str()?, value);
    }
    Ok(example)
}
