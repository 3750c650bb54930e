//! A file that a name stands for.

use feedline_storage::Location;

use crate::index::summary::Summary;

/// A file that was found, and is not opened yet.
#[derive(Debug)]
pub struct Listed {
    pub(crate) location: Location,
    /// What the shard's keys start with.
    pub(crate) name: String,
    /// What a store's listing says.
    pub(crate) size: Option<u64>,
    /// What a manifest says.
    pub(crate) summary: Option<Summary>,
    /// The keys of the samples to leave out.
    pub(crate) excluded: Vec<String>,
    /// The number of the name or the glob that it came from.
    pub(crate) argument: usize,
    /// Its place among all the files that were found.
    pub(crate) found_at: usize,
}

impl Listed {
    pub(crate) fn at(location: Location) -> Self {
        let (name, excluded) = (String::new(), Vec::new());
        Self { location, name, size: None, summary: None, excluded, argument: 0, found_at: 0 }
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Makes it stand for the file at `location`.
    pub fn replace(&mut self, location: Location) {
        if location != self.location {
            *self = Self { argument: self.argument, found_at: self.found_at, ..Self::at(location) };
        }
    }
}
