//! Which rows of the global batch this process takes.

use std::ops::Range;

use feedline_core::{Error, Layout, Result, join_rows};

/// This process's place among those of a job.
#[derive(Clone, Debug)]
pub struct World {
    rank: usize,
    ranks: usize,
    rows: Option<Vec<Range<usize>>>,
    pub(super) variables: Option<String>,
}

impl PartialEq for World {
    fn eq(&self, other: &Self) -> bool {
        (self.rank, self.ranks, &self.rows) == (other.rank, other.ranks, &other.rows)
    }
}

impl Eq for World {}

impl World {
    /// Rank 0 of 1, which takes every row.
    pub fn single() -> Self {
        Self::new(0, 1)
    }

    /// `rank` of `ranks`, which takes that equal part of the rows.
    pub fn new(rank: usize, ranks: usize) -> Self {
        Self { rank, ranks, rows: None, variables: None }
    }

    /// The names of the variables that gave the rank, if any did: `RANK and WORLD_SIZE`.
    pub fn variables(&self) -> Option<&str> {
        self.variables.as_deref()
    }

    /// Takes these ascending ranges of rows, as a device mesh needs. Hosts may share rows.
    #[must_use]
    pub fn with_rows(self, rows: impl IntoIterator<Item = Range<usize>>) -> Self {
        Self { rows: Some(rows.into_iter().collect()), ..self }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The rows that this process takes of a batch. With `whole_lanes`, a split lane is refused.
    pub fn rows(&self, layout: Layout, whole_lanes: bool) -> Result<Vec<Range<usize>>> {
        let mut rows = match &self.rows {
            Some(rows) => rows.clone(),
            None => Vec::from([layout.rank_rows(self.rank, self.ranks)?]),
        };
        let ascending = rows.iter().all(|rows| !rows.is_empty())
            && rows.windows(2).all(|pair| pair[0].end <= pair[1].start)
            && rows.last().is_some_and(|last| last.end <= layout.batch());
        if !ascending {
            return Err(Error::new(format!(
                "rows {rows:?} are not ascending ranges within a batch of {}",
                layout.batch()
            )));
        }
        join_rows(&mut rows);
        for rows in rows.iter().filter(|_| whole_lanes) {
            let place = || format!("rank {} of {} ranks", self.rank, self.ranks);
            layout.lanes_of(rows).map_err(|error| error.context(place()))?;
        }
        Ok(rows)
    }
}
