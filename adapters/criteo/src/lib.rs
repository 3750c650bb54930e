//! Criteo click logs as a feedline source, from raw days to DLRM batches.
//!
//! [`Prepare`] turns raw days into `.bin` files, and [`Convert`] does so for DLRM's day files.
//! [`Criteo`] reads those, the day files themselves, or torchrec's `.npy` files.
//!
//! ```
//! use feedline_criteo::{Criteo, Prepare, category_counts};
//! use feedline_loader::{Pipeline, World};
//!
//! # let folder = tempfile::tempdir()?;
//! # let out = folder.path();
//! let days: Vec<_> = (0..5).map(|day| format!("tests/data/day_{day}")).collect();
//! Prepare::new(days).max_ind_range(10_000_000).write(out)?;
//! let table_rows = category_counts(out.join("day_fea_count.npz"))?;
//!
//! let source = Criteo::builder([out.join("train_data.bin")]).i32_categories().open()?;
//! for batch in Pipeline::new(source).seed(7).batch_arrays(16).epochs(1).start(World::single())? {
//!     let batch = batch?;
//!     assert_eq!(batch.array("dense")?.shape(), [16, 13]);
//!     let first_column = &batch.array("sparse")?.values::<i32>()?[..16];
//!     assert!(first_column.iter().all(|&category| (category as u64) < table_rows[0]));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("Criteo files are little-endian, and are read in place");

mod ahead;
mod batch;
mod convert;
mod counts;
mod day;
mod days;
mod files;
mod format;
#[doc(hidden)]
pub mod fuzzing;
mod kernel;
mod layout;
mod math;
mod npy;
mod npz;
mod output;
mod prepare;
mod simd;
mod source;

pub use batch::Row;
pub use convert::Convert;
pub use counts::{category_counts, day_rows};
pub use days::sort_days;
pub use format::ClickLogs;
pub use layout::{CATEGORIES, DENSE, Split};
pub use output::Written;
pub use prepare::Prepare;
pub use source::{Criteo, CriteoBuilder};
