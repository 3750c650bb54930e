#![allow(dead_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use feedline_core::{Fingerprint, Result, SampleRng};
use feedline_loader::{Batches, Info, Request, Source, World, set_warning_handler};

/// The numbers below a count, as one or more files that may be sequential. It counts what it reads.
#[derive(Clone, Default)]
pub(crate) struct Numbers {
    parts: Vec<u64>,
    sequential: bool,
    remote: bool,
    unreadable: Option<u64>,
    pub(crate) read: Arc<AtomicU64>,
    /// The samples that a sequential stream went through, wanted or not.
    pub(crate) streamed: Arc<AtomicU64>,
}

impl Numbers {
    pub(crate) fn new(count: u64) -> Self {
        Self { parts: vec![count], ..Self::default() }
    }

    pub(crate) fn sequential(parts: &[u64]) -> Self {
        Self { parts: parts.to_vec(), sequential: true, ..Self::default() }
    }

    pub(crate) fn remote(self, remote: bool) -> Self {
        Self { remote, ..self }
    }

    /// Makes each read of sample `index` fail.
    pub(crate) fn unreadable(self, index: u64) -> Self {
        Self { unreadable: Some(index), ..self }
    }

    fn start_of_part(&self, index: u64) -> u64 {
        let ends = self.parts.iter().scan(0, |end, part| Some(std::mem::replace(end, *end + part)));
        ends.take_while(|&start| start <= index).last().unwrap()
    }
}

impl Source for Numbers {
    type Sample = u64;

    fn info(&self) -> Info {
        let count = self.parts.iter().sum();
        let info = Info::new(count, Fingerprint::new()).with_bytes(count.saturating_mul(200_000));
        let info = info.with_parts(self.parts.iter().map(|&part| (String::new(), part)));
        let info = if self.remote { info.remote() } else { info };
        if self.sequential { info.sequential() } else { info }
    }

    fn read(&self, request: &mut Request, out: &mut Vec<u64>) -> Result<()> {
        for &index in request.indices() {
            if self.unreadable == Some(index) {
                return Err(feedline_core::Error::new("it is damaged"));
            }
            let next = std::mem::replace(request.cursor::<u64>(), index + 1);
            let from = Some(next)
                .filter(|&next| next <= index)
                .unwrap_or(0)
                .max(self.start_of_part(index));
            self.streamed.fetch_add(index + 1 - from, Ordering::Relaxed);
            self.read.fetch_add(1, Ordering::Relaxed);
            out.push(index);
        }
        Ok(())
    }
}

pub(crate) fn pick<T: Copy>(rng: &mut SampleRng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u64) as usize]
}

/// A step's rows, each with its samples.
pub(crate) type Step<T> = Vec<Vec<T>>;

pub(crate) fn steps<T: Clone + Send + 'static>(
    batches: &Batches<Vec<T>>,
    world: World,
) -> Vec<Step<T>> {
    let rows = |batch: Result<feedline_loader::Batch<Vec<T>>>| {
        let batch = batch.unwrap();
        (0..batch.rows()).map(|row| batch[batch.row(row)].to_vec()).collect()
    };
    batches.start(world).unwrap().map(rows).collect()
}

/// The ranks' rows joined in rank order.
pub(crate) fn global<T: Clone + Send + 'static>(
    batches: &Batches<Vec<T>>,
    ranks: usize,
) -> Vec<Step<T>> {
    let mut whole = steps(batches, World::new(0, ranks));
    for rank in 1..ranks {
        let part = steps(batches, World::new(rank, ranks));
        assert_eq!(part.len(), whole.len(), "ranks take different numbers of steps");
        whole.iter_mut().zip(part).for_each(|(rows, more)| rows.extend(more));
    }
    whole
}

pub(crate) fn flat<T: Clone>(steps: &[Step<T>]) -> Vec<T> {
    steps.iter().flatten().flatten().cloned().collect()
}

/// The first error of a run, as text.
pub(crate) fn failure<B: Default + Send + 'static>(batches: &Batches<B>) -> String {
    let run = batches
        .start(World::single())
        .and_then(|mut loader| loader.try_for_each(|batch| batch.map(drop)));
    run.expect_err("the run should fail").to_string()
}

/// The warnings of all tests since the first call that hold `words`.
pub(crate) fn warnings(words: &str) -> Vec<String> {
    static ALL: Mutex<Vec<String>> = Mutex::new(Vec::new());
    set_warning_handler(|warning| ALL.lock().unwrap().push(warning.into()));
    ALL.lock().unwrap().iter().filter(|warning| warning.contains(words)).cloned().collect()
}
