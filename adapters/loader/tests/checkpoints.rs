//! The folder of checkpoints.

mod common;

use std::fs;

use common::{Numbers, warnings};
use feedline_core::State;
use feedline_loader::{Checkpoints, Pipeline, World};

fn state(rank: usize, ranks: usize, began: u64, step: u64) -> State {
    let batches = Pipeline::new(Numbers::new(100)).batch(4).threads(1).from_step(began).steps(step);
    let mut loader = batches.start(World::new(rank, ranks)).unwrap();
    loader.by_ref().for_each(drop);
    loader.state()
}

fn latest(checkpoints: &Checkpoints) -> Option<u64> {
    checkpoints.latest().unwrap().map(|state| state.step())
}

#[test]
fn a_checkpoint_is_complete_when_one_run_covers_every_row() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoints = Checkpoints::new(folder.path().join("new"));
    assert_eq!(latest(&checkpoints), None);
    checkpoints.save(&state(0, 2, 0, 9)).unwrap();
    checkpoints.save(&state(1, 2, 5, 9)).unwrap();
    assert_eq!(latest(&checkpoints), None);
    assert!(checkpoints.at(9).unwrap_err().to_string().contains("step 9"));
    for rank in [2, 3] {
        checkpoints.save(&state(rank, 4, 0, 9)).unwrap();
    }
    assert!(checkpoints.at(9).unwrap().is_complete());
}

#[test]
fn only_what_is_older_than_the_kept_checkpoints_is_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoints = Checkpoints::new(folder.path()).keep(2);
    (1..=8).for_each(|step| checkpoints.save(&state(0, 2, 0, step)).unwrap());
    assert_eq!(checkpoints.steps().unwrap().len(), 8);
    [1, 2, 3, 5].into_iter().for_each(|step| checkpoints.save(&state(1, 2, 0, step)).unwrap());
    assert_eq!(
        (checkpoints.steps().unwrap(), latest(&checkpoints)),
        (vec![3, 4, 5, 6, 7, 8], Some(5))
    );
}

#[test]
fn a_damaged_checkpoint_is_named_and_the_one_before_is_taken_and_kept() {
    warnings("");
    let folder = tempfile::tempdir().unwrap();
    let checkpoints = Checkpoints::new(folder.path()).keep(2);
    (1..=2).for_each(|step| checkpoints.save(&state(0, 1, 0, step)).unwrap());
    let file = fs::read_dir(folder.path().join("step-000000000002"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fs::write(&file, &fs::read(&file).unwrap()[..20]).unwrap();
    assert_eq!((latest(&checkpoints), warnings(file.to_str().unwrap()).len()), (Some(1), 1));
    checkpoints.save(&state(0, 1, 0, 3)).unwrap();
    assert_eq!(checkpoints.at(1).unwrap().step(), 1);
}

#[test]
fn ranks_that_save_at_once_always_leave_a_complete_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoints = &Checkpoints::new(folder.path()).keep(1);
    std::thread::scope(|scope| {
        // Two of them are replicas.
        for rank in [0, 1, 2, 3, 3] {
            scope.spawn(move || {
                (1..=30).for_each(|step| checkpoints.save(&state(rank, 4, 0, step)).unwrap())
            });
        }
    });
    assert_eq!(latest(checkpoints), Some(30));
}

#[test]
fn a_rank_that_prunes_fails_neither_a_slower_save_nor_a_resume() {
    let folder = tempfile::tempdir().unwrap();
    let (checkpoints, first) = (&Checkpoints::new(folder.path()).keep(1), state(0, 1, 0, 1));
    checkpoints.save(&first).unwrap();
    std::thread::scope(|scope| {
        let ahead = scope.spawn(|| {
            (2..200).for_each(|step| checkpoints.save(&state(0, 1, step, step)).unwrap());
        });
        while !ahead.is_finished() {
            assert!(latest(checkpoints).is_some());
            checkpoints.save(&first).unwrap();
        }
    });
}

#[test]
fn an_earlier_jobs_file_does_not_carry_a_resume_past_the_lowest_rank() {
    let folder = tempfile::tempdir().unwrap();
    let stop = |rank, step| {
        let checkpoints = Checkpoints::new(folder.path());
        checkpoints.save(&state(rank, 2, 0, step).stopped()).unwrap();
        latest(&checkpoints)
    };
    // In the first job, rank 1 never saves.
    assert_eq!([stop(0, 90), stop(0, 7), stop(1, 40)], [None, None, Some(7)]);
    // One that is started from step 0 by mistake leaves that checkpoint whole.
    assert_eq!([stop(1, 2), stop(0, 2)], [Some(7), Some(7)]);
}
