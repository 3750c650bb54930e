//! Parquet and Arrow. A build without their features knows their files, and says what it lacks.

#[cfg(feature = "arrow")]
mod cells;
mod formats;
#[cfg(feature = "arrow")]
mod ipc;
#[cfg(feature = "arrow")]
mod json;
#[cfg(feature = "arrow")]
mod leaves;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_bytes;
mod row;
mod saved;
#[cfg(feature = "arrow")]
mod values;

pub use self::formats::{Arrow, Parquet};
