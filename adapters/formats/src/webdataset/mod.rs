//! WebDataset: tar files in which the members that share a key are one sample.

mod first_dot;
mod format;
mod grouping;
mod links;
mod scan;
mod source;
mod tar;
mod tenbin;

pub use self::format::Tar;
pub use self::source::WebDataset;
#[doc(hidden)]
pub use self::tenbin::tenbin_arrays;
