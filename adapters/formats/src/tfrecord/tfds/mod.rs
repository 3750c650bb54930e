//! The datasets that TensorFlow Datasets prepares: TFRecords, with their splits and their schema.

pub(crate) mod decode;
mod format;
pub(crate) mod info;
pub(crate) mod schema;
mod tensor;

pub use format::Tfds;
