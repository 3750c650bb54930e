//! Which rows of the global batch this process takes.

use std::ops::Range;

use feedline_core::{Error, Layout, Result, join_rows};

/// This process's place among those of a job.
#[derive(Clone, Debug)]
pub struct World {
    rank: usize,
    ranks: usize,
    rows: Option<Vec<Range<usize>>>,
    /// The batch that `rows` are of, if not the one at a run's first step.
    batch: Option<usize>,
    pub(super) variables: Option<String>,
}

impl PartialEq for World {
    fn eq(&self, other: &Self) -> bool {
        (self.rank, self.ranks, &self.rows, self.batch)
            == (other.rank, other.ranks, &other.rows, other.batch)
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
        Self { rank, ranks, rows: None, batch: None, variables: None }
    }

    /// The names of the variables that gave the rank, if any did: `RANK and WORLD_SIZE`.
    pub fn variables(&self) -> Option<&str> {
        self.variables.as_deref()
    }

    /// Takes these ascending ranges of rows, as a device mesh needs. Hosts may share rows. They
    /// are rows of the batch at a run's first step, and stand for the same part of any later one.
    #[must_use]
    pub fn with_rows(self, rows: impl IntoIterator<Item = Range<usize>>) -> Self {
        Self { rows: Some(rows.into_iter().collect()), batch: None, ..self }
    }

    /// Says that the rows of [`World::with_rows`] are of a batch of this size, wherever a run starts.
    #[must_use]
    pub fn of_batch(self, rows: usize) -> Self {
        Self { batch: Some(rows), ..self }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The rows that this process takes of a batch.
    pub fn rows(&self, layout: Layout) -> Result<Vec<Range<usize>>> {
        let mut rows = match &self.rows {
            Some(rows) => rows.clone(),
            None => Vec::from([layout.rank_rows(self.rank, self.ranks)?]),
        };
        let given = self.batch.filter(|_| self.rows.is_some()).unwrap_or(layout.batch());
        let ascending = rows.iter().all(|rows| !rows.is_empty())
            && rows.windows(2).all(|pair| pair[0].end <= pair[1].start)
            && rows.last().is_some_and(|last| last.end <= given);
        if !ascending {
            return Err(Error::new(format!(
                "rows {rows:?} are not ascending ranges within a batch of {given}"
            )));
        }
        join_rows(&mut rows);
        let edge = |row: usize| {
            let (scaled, batch) = (row as u128 * layout.batch() as u128, layout.batch());
            match scaled.is_multiple_of(given as u128) {
                true => Ok((scaled / given as u128) as usize),
                false => Err(Error::new(format!(
                    "rows {rows:?} of {given} are no whole rows of a batch of {batch}"
                ))),
            }
        };
        rows.iter().map(|rows| Ok(edge(rows.start)?..edge(rows.end)?)).collect()
    }

    /// The world for the later batches of a run whose first has this many rows.
    pub(crate) fn starting_with(&self, batch: usize) -> Self {
        Self { batch: self.batch.or(Some(batch)), ..self.clone() }
    }
}
