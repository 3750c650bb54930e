//! Rollbacks, and folders that hold more than one job's files.

mod common;

use std::fs;
use std::path::Path;

use common::Numbers;
use feedline_core::State;
use feedline_loader::{Batches, Checkpoints, Pipeline, World};
use tempfile::tempdir;

fn batches(seed: u64) -> Batches<Vec<u64>> {
    Pipeline::new(Numbers::new(100)).seed(seed).batch(4).threads(1)
}

fn state(seed: u64, (rank, ranks): (usize, usize), began: u64, step: u64) -> State {
    let batches = batches(seed).from_step(began).steps(step);
    let mut loader = batches.start(World::new(rank, ranks)).unwrap();
    loader.by_ref().for_each(drop);
    loader.state()
}

/// One process, which saves at these steps.
fn process(folder: impl AsRef<Path>, rank: (usize, usize), began: u64, steps: &[u64]) {
    let checkpoints = Checkpoints::new(folder.as_ref());
    steps.iter().for_each(|&step| checkpoints.save(&state(0, rank, began, step)).unwrap());
}

fn job(folder: impl AsRef<Path>, ranks: usize, began: u64, steps: &[u64]) {
    (0..ranks).for_each(|rank| process(&folder, (rank, ranks), began, steps));
}

fn latest(folder: impl AsRef<Path>) -> u64 {
    Checkpoints::new(folder.as_ref()).latest().unwrap().unwrap().step()
}

#[test]
fn a_rollback_stays_rolled_back_on_any_ranks() {
    for (before, after) in [(1, 1), (2, 2), (4, 1), (1, 4), (2, 4)] {
        let folder = tempdir().unwrap();
        let checkpoints = Checkpoints::new(folder.path());
        job(&folder, before, 0, &[70, 80, 90]);
        job(&folder, after, 70, &[75]);
        assert_eq!((latest(&folder), checkpoints.up_to(90).unwrap().step()), (75, 75));
        assert!(checkpoints.at(90).unwrap_err().to_string().contains("abandoned"));
        job(&folder, before, 70, &[72]);
        assert_eq!(latest(&folder), 72, "a second rollback to the same step");
        job(&folder, after, 0, &[10, 20, 30, 40]);
        assert_eq!(latest(&folder), 72, "a restart from step 0 by mistake");
        job(&folder, after, 72, &[80, 85]);
        assert_eq!(latest(&folder), 85);
    }
}

#[test]
fn one_value_serves_a_loop_that_rolls_back_twice_and_prunes() {
    let folder = tempdir().unwrap();
    let checkpoints = Checkpoints::new(folder.path());
    for (began, step) in [(0, 70), (0, 80), (0, 90), (70, 85), (70, 95), (70, 75), (70, 99)] {
        checkpoints.save(&state(0, (0, 1), began, step)).unwrap();
        assert_eq!(latest(&folder), step);
    }
    assert_eq!(checkpoints.steps().unwrap(), [70, 75, 99]);
}

#[test]
fn a_rollback_whose_other_rank_dies_leaves_a_checkpoint() {
    let folder = tempdir().unwrap();
    job(&folder, 2, 0, &[70, 80, 90]);
    // There is nothing to go back to until rank 1 has saved too.
    process(&folder, (0, 2), 30, &[30, 35]);
    assert_eq!(latest(&folder), 90);
    process(&folder, (1, 2), 70, &[70, 75, 80, 90]);
    assert_eq!(latest(&folder), 70);
    process(&folder, (1, 2), 30, &[30]);
    assert_eq!(latest(&folder), 30);
}

#[test]
fn a_resume_keeps_the_ranks_that_ran_ahead_of_its_checkpoint() {
    let folder = tempdir().unwrap();
    for (rank, step) in [(0, 7), (1, 40)] {
        Checkpoints::new(folder.path()).save(&state(0, (rank, 2), 0, step).stopped()).unwrap();
    }
    process(&folder, (1, 2), 7, &[7, 20]);
    assert_eq!(latest(&folder), 7);
}

#[test]
fn pruning_leaves_all_that_is_not_feedlines() {
    let folder = tempdir().unwrap();
    let checkpoints = Checkpoints::new(folder.path()).keep(2);
    let foreign = ["step-1/model", "step-3/model", "step-000000000001/notes", "step-000000000000"];
    for path in foreign.map(|name| folder.path().join(name)) {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "mine")).unwrap();
    }
    (1..=4).for_each(|step| checkpoints.save(&state(0, (0, 1), 0, step)).unwrap());
    assert_eq!(checkpoints.steps().unwrap(), [3, 4]);
    assert!(foreign.iter().all(|name| folder.path().join(name).exists()));
    assert!(!folder.path().join("step-000000000002").exists());
}

#[test]
fn another_run_is_refused_but_two_that_share_a_folder_already_both_go_on() {
    let (folder, apart) = (tempdir().unwrap(), tempdir().unwrap());
    let checkpoints = Checkpoints::new(folder.path()).keep(1);
    job(&folder, 1, 0, &[30]);
    let error = checkpoints.save(&state(1, (0, 1), 30, 40)).unwrap_err().to_string();
    assert!(error.contains("seed 0, not 1"), "{error}");

    Checkpoints::new(apart.path()).save(&state(1, (0, 1), 0, 10)).unwrap();
    let name = "step-000000000010";
    fs::rename(apart.path().join(name), folder.path().join(name)).unwrap();
    for step in [20, 30, 40] {
        checkpoints.save(&state(1, (0, 1), 0, step)).unwrap();
        let resumed = |seed| checkpoints.up_to_for(99, &batches(seed), &World::single()).unwrap();
        assert_eq!((resumed(0).step(), resumed(1).step()), (30, step));
    }
}

#[test]
fn a_rank_that_differs_is_stopped_at_its_start_but_a_new_job_is_not() {
    let folder = tempdir().unwrap();
    let start = |seed, rank| Checkpoints::new(folder.path()).start(&state(seed, (rank, 4), 0, 0));
    start(0, 0).and(start(0, 2)).unwrap();
    for _ in 0..2 {
        assert!(start(1, 1).unwrap_err().to_string().contains("seed 0, not 1"));
    }
    (0..4).try_for_each(|rank| start(1, rank)).unwrap();
}
