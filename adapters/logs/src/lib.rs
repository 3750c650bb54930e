//! Records, draws and audits the order in which a loader delivered its samples.
//!
//! A [`Recorder`] writes a log. A [`Reader`] reads feedline's, Energon's or the plain log into a
//! [`Log`], which can be drawn and audited.
//!
//! ```
//! use feedline_logs::{Drawing, Format, Kind, Reader, Recorder, Header, SampleId, SourceInfo};
//!
//! let dir = tempfile::tempdir()?;
//! let run = Header::new(10).source(SourceInfo::new("web", 100));
//! let mut recorder = Recorder::create(dir.path(), &run, Format::Native)?;
//! for step in 0..30 {
//!     // Three epochs, all in storage order.
//!     let id = |at| SampleId { source: 0, epoch: at / 100, index: at % 100 };
//!     let samples: Vec<_> = (step * 10..step * 10 + 10).map(id).collect();
//!     recorder.record(step, &samples, [""; 0])?;
//! }
//! recorder.flush()?;
//!
//! let log = Reader::new([dir.path()]).read()?;
//! log.draw(&Drawing::new())?.save(dir.path().join("heatmap.png"))?;
//! assert_eq!(log.audit(None)?.findings[0].kind, Kind::SameOrder);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod audit;
mod launch;
mod loaders;
mod log;
mod picture;
mod pieces;
mod reader;
mod recorder;
mod replay;
mod report;
mod scan;
mod spool;
mod timeline;

pub use audit::Audit;
pub use feedline_core::audit::{Finding, Intended, Kind, Verdict};
pub use feedline_core::log::{Header, PhaseInfo, Pieces, SourceInfo};
pub use feedline_core::{Error, Result, SampleId};
pub use loaders::{LoggedLoader, Modality};
pub use log::Log;
pub use picture::{Drawing, Picture};
pub use reader::Reader;
pub use recorder::{Format, Recorder};

/// The file extensions of logs.
const EXTENSIONS: [&str; 4] = ["feedlog", "jsonl", "feedlog.gz", "jsonl.gz"];
