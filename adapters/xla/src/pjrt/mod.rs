//! The binding to the PJRT C API. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

mod api;
mod buffer;
mod builder;
mod callbacks;
mod client;
mod executable;
mod ffi;
mod option;
mod profiler;
mod queue;
mod staging;
mod vendor;

pub use self::buffer::Buffer;
pub use self::builder::ClientBuilder;
pub use self::client::Client;
pub(crate) use self::executable::Executable;
pub use self::option::OptionValue;
pub use self::profiler::DeviceProfiler;
