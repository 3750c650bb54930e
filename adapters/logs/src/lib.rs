//! Records, draws and audits the order in which a loader delivered its samples.

mod recorder;

pub use feedline_core::log::{Run, SourceInfo};
pub use recorder::{Format, Recorder};
