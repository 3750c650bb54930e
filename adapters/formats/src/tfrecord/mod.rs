//! TensorFlow's TFRecord files, alone or as a dataset of TFDS.

pub(crate) mod example;
mod format;
mod framing;
mod proto;
pub(crate) mod tfds;

pub use format::TfRecord;
pub use tfds::Tfds;
