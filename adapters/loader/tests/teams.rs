//! Lanes that share a stream, and the jobs in which they must not begin to.

use feedline_core::{Fingerprint, History, Result, State};
use feedline_loader::{Batches, Info, Pipeline, Request, Source, World};

const SAMPLES: u64 = 10_000;

/// One file of samples of 100 KB, which is worth reading at one place if `has_groups`.
struct File {
    has_groups: bool,
}

impl Source for File {
    type Sample = u64;

    fn info(&self) -> Info {
        let info = Info::new(SAMPLES, Fingerprint::new()).with_bytes(SAMPLES * 100_000);
        if self.has_groups { info.in_groups([SAMPLES], 1) } else { info.sequential() }
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<u64>) -> Result<()> {
        out.extend(request.indices());
        Ok(())
    }
}

fn batches(has_groups: bool) -> Batches<Vec<u64>> {
    Pipeline::new(File { has_groups }).batch(64)
}

fn step(batches: Batches<Vec<u64>>) -> Result<(Vec<u64>, State)> {
    let mut loader = batches.start(World::single())?;
    Ok((loader.next().unwrap()?.to_vec(), loader.state()))
}

#[test]
fn a_job_that_began_in_version_1_keeps_a_reader_for_each_lane() {
    // One team starts with the file's first window.
    assert!(step(batches(true)).unwrap().0.iter().all(|&index| index < 1500));

    let lone = step(batches(false)).unwrap().1;
    assert!(step(batches(true).resume(lone.clone())).is_err());
    let history = History { began_in_version_1: true, ..lone.history().unwrap().clone() };
    let mut state = lone.with_history(history);
    for number in 1..3 {
        let resumed = step(batches(true).resume(state)).unwrap();
        assert_eq!(resumed.0, step(batches(false).from_step(number)).unwrap().0);
        state = resumed.1;
    }
}
