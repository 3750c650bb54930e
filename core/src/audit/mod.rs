//! Says what is wrong with the order in which any loader delivered its samples.
//!
//! The audit finds the epochs, counts how often each sample came in each and on which rank, and
//! judges those counts. It goes through the deliveries a few times, in order of step, and its
//! memory follows the number of distinct keys. `rules/mod.rs` lists the rules.
//!
//! ```
//! use feedline_core::audit::{Delivery, Facts, Kind, audit};
//! use feedline_core::log::{KeyList, Keys};
//!
//! let (mut list, mut keys, mut numbers) = (KeyList::new(), Keys::new(), Vec::new());
//! (0..400).for_each(|sample| list.push(&sample.to_string()));
//! keys.number(&list, &mut numbers)?;
//!
//! // Two ranks deliver the same batches.
//! let deliveries: Vec<_> = (0..)
//!     .zip(numbers.chunks(8))
//!     .flat_map(|(step, batch)| [0, 1].map(|rank| Delivery::new(step, rank, batch)))
//!     .collect();
//! let verdict = audit(&deliveries, &keys, &Facts::default())?;
//! assert_eq!(verdict.findings[0].kind, Kind::RanksOverlap);
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod advice;
mod case;
mod census;
mod count;
mod deliberate;
mod epochs;
mod figure;
mod input;
mod plots;
mod rules;
mod stretches;
mod verdict;

use case::Case;
use census::Census;
use count::Counts;
use deliberate::Unintended;
pub use figure::{Axis, Figure, Guide, Marks, Series};
pub use input::{Deliveries, Delivery, Facts, Intended, Writer};
pub use verdict::{Finding, Kind, Verdict};

use crate::Result;
use crate::log::Keys;

/// Judges a run. `keys` is what numbered the deliveries' keys.
pub fn audit(deliveries: &dyn Deliveries, keys: &Keys, facts: &Facts) -> Result<Verdict> {
    let census = Census::take(deliveries, keys.len())?;
    let stored = keys.storage_order(&census.arrivals);
    let mut case = Case::new(facts, &census, &stored, keys);

    let (unintended, recount) = Unintended::of(deliveries, &mut case)?;
    let counts = Counts::new(&unintended, recount.as_ref().unwrap_or(&census), &case)?;
    let score = rules::judge(&mut case, deliveries, &counts)?;
    let overview = plots::epoch_sizes(&case, &counts);
    Ok(case.close(score, overview))
}
