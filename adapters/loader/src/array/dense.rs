//! A typed array of any shape.

use std::fmt;

use bytes::Bytes;
use feedline_core::{Error, Result};
use smallvec::SmallVec;

use super::buffer::Buffer;

/// The type of an array's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// One byte each, 0 or 1.
    Bool,
    /// `u8`.
    U8,
    /// `u16`.
    U16,
    /// `u32`.
    U32,
    /// `u64`.
    U64,
    /// `i8`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// IEEE half precision, which is only available as bytes.
    F16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl DType {
    /// The bytes of one value.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust number that an [`Array`] can hold. It cannot be implemented for other types.
pub trait Element: Copy + Send + Sync + 'static + sealed::Plain {
    /// The array type of this number.
    const DTYPE: DType;
}

mod sealed {
    /// Keeps `bytemuck` out of the API.
    pub trait Plain: bytemuck::Pod {}
}

macro_rules! elements {
    ($($number:ty: $dtype:ident),*) => {$(
        impl sealed::Plain for $number {}

        impl Element for $number {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(u8: U8, u16: U16, u32: U32, u64: U64, i8: I8, i16: I16, i32: I32, i64: I64, f32: F32, f64: F64);

const TOO_LARGE: &str = "the array has more bytes than can be addressed";

/// The bytes of an array, unless a product of its sides is too large, even in an empty one.
fn checked_bytes(dtype: DType, shape: &[usize]) -> Option<usize> {
    let bytes =
        shape.iter().try_fold(dtype.size(), |bytes, &side| bytes.checked_mul(side.max(1)))?;
    isize::try_from(bytes).ok().map(|_| if shape.contains(&0) { 0 } else { bytes })
}

/// Values of one type in row-major order, in a buffer that is aligned to 64 bytes unless the array
/// has no dimension.
#[derive(Clone)]
pub struct Array {
    dtype: DType,
    shape: SmallVec<[usize; 2]>,
    buffer: Buffer,
    /// What [`Array::fill_once`] last wrote, if nothing has changed since.
    constant: Option<&'static str>,
    pub(super) is_binary: bool,
}

impl Array {
    /// An array of zeros.
    ///
    /// # Panics
    ///
    /// If the number of its bytes overflows.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Self {
        Self::filled(dtype, shape, &[])
    }

    /// A copy of `values`, which must fill `shape`.
    pub fn new<E: Element>(values: &[E], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(E::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// A copy of `bytes`, in the machine's byte order, which must fill `shape`.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if checked_bytes(dtype, shape) != Some(bytes.len()) {
            return Err(Error::new(format!(
                "{} bytes are not an array of {dtype} in the shape {shape:?}",
                bytes.len()
            )));
        }
        Ok(Self::filled(dtype, shape, bytes))
    }

    /// A one-dimensional copy of `values`.
    pub fn list<E: Element>(values: &[E]) -> Self {
        Self::filled(E::DTYPE, &[values.len()], bytemuck::cast_slice(values))
    }

    /// A list of `u8` that stands for a string of bytes, such as a file, and not for numbers.
    pub fn binary(bytes: &[u8]) -> Self {
        Self { is_binary: true, ..Self::list(bytes) }
    }

    /// [`Array::binary`] with no copy and no alignment. A batch of these is a [`Column::Shared`](super::Column::Shared).
    #[doc(hidden)]
    pub fn shared(bytes: Bytes) -> Self {
        let (shape, buffer) = (SmallVec::from_slice(&[bytes.len()]), Buffer::Shared(bytes));
        Self { dtype: DType::U8, shape, buffer, constant: None, is_binary: true }
    }

    pub(super) fn as_shared(&self) -> Option<&Bytes> {
        if let Buffer::Shared(bytes) = &self.buffer { Some(bytes) } else { None }
    }

    /// Whether it is [`Array::binary`], or a batch's column of such.
    pub fn is_binary(&self) -> bool {
        self.is_binary
    }

    /// One value, with no dimension.
    pub fn scalar<E: Element>(value: E) -> Self {
        Self::filled(E::DTYPE, &[], bytemuck::bytes_of(&value))
    }

    pub(super) fn filled(dtype: DType, shape: &[usize], bytes: &[u8]) -> Self {
        let len = checked_bytes(dtype, shape).expect(TOO_LARGE);
        let buffer = if shape.is_empty() { Buffer::scalar(bytes) } else { Buffer::new(bytes, len) };
        Self { dtype, shape: SmallVec::from_slice(shape), buffer, constant: None, is_binary: false }
    }

    /// Changes the type and the shape. The bytes stay as they were, unless the buffer must grow.
    pub(crate) fn reset(&mut self, dtype: DType, shape: &[usize]) {
        let len = checked_bytes(dtype, shape).expect(TOO_LARGE);
        self.constant.take_if(|_| (self.dtype, &self.shape[..]) != (dtype, shape));
        (self.dtype, self.is_binary) = (dtype, false);
        self.shape.clear();
        self.shape.extend_from_slice(shape);
        if len > self.buffer.bytes().len() || matches!(self.buffer, Buffer::Scalar(_)) {
            self.buffer = Buffer::new(&[], len);
        }
    }

    fn byte_len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values' bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer.bytes()[..self.byte_len()]
    }

    /// The values' bytes, to be changed.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.constant = None;
        let len = self.byte_len();
        &mut self.buffer.bytes_mut()[..len]
    }

    /// The values, if they are of type `E`. Booleans are read as `u8`.
    pub fn values<E: Element>(&self) -> Result<&[E]> {
        self.check::<E>()?;
        Ok(bytemuck::cast_slice(self.bytes()))
    }

    /// The values, to be changed, if they are of type `E`.
    pub fn values_mut<E: Element>(&mut self) -> Result<&mut [E]> {
        self.check::<E>()?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    /// Calls `write`, unless the array still holds what a call with this `name` wrote. A column that
    /// follows from its shape alone is thus written only once for each recycled batch.
    #[doc(hidden)] // For feedline-criteo, and not part of the API.
    pub fn fill_once(
        &mut self,
        name: &'static str,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.constant != Some(name) {
            write(self)?;
            self.constant = Some(name);
        }
        Ok(())
    }

    fn check<E: Element>(&self) -> Result<()> {
        match self.dtype == E::DTYPE || (self.dtype, E::DTYPE) == (DType::Bool, DType::U8) {
            true => Ok(()),
            false => Err(Error::new(format!("the array holds {}, not {}", self.dtype, E::DTYPE))),
        }
    }

    /// Appends up to `count` integers from the start, each of which must fit an `i32`.
    pub(crate) fn append_as_i32(&self, count: usize, out: &mut Vec<i32>) -> Result<()> {
        fn convert<E: Element + TryInto<i32>>(
            array: &Array,
            count: usize,
            out: &mut Vec<i32>,
        ) -> Result<()> {
            let values = array.values::<E>()?;
            let values = &values[..count.min(values.len())];
            // Two passes, because each alone is a loop that the compiler vectorises.
            if values.iter().fold(true, |fit, &value| fit & value.try_into().is_ok()) {
                out.extend(values.iter().map(|&value| value.try_into().unwrap_or(0)));
                return Ok(());
            }
            Err(Error::new("a token does not fit in 32 signed bits"))
        }
        match self.dtype {
            DType::Bool | DType::U8 => convert::<u8>(self, count, out),
            DType::U16 => convert::<u16>(self, count, out),
            DType::U32 => convert::<u32>(self, count, out),
            DType::U64 => convert::<u64>(self, count, out),
            DType::I8 => convert::<i8>(self, count, out),
            DType::I16 => convert::<i16>(self, count, out),
            DType::I32 => convert::<i32>(self, count, out),
            DType::I64 => convert::<i64>(self, count, out),
            // NumPy makes an empty list into floats.
            _ if self.bytes().is_empty() => Ok(()),
            other => Err(Error::new(format!("tokens must be integers, not {other}"))),
        }
    }

    pub(super) fn footprint(&self) -> usize {
        self.buffer.capacity() + size_of_val(&self.shape[..])
    }
}

impl Default for Array {
    /// An empty list of bytes.
    fn default() -> Self {
        Self::zeros(DType::U8, &[0])
    }
}

impl PartialEq for Array {
    /// Compares bits, so that a NaN equals itself.
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape, self.bytes()) == (other.dtype, &other.shape, other.bytes())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({} {:?})", self.dtype, self.shape)
    }
}
