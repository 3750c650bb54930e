//! Random pipelines with random phases, killed at random steps and resumed on random world sizes of
//! up to 512 ranks, always give the batches of one unbroken run on one rank. `FEEDLINE_CASES` sets
//! the number of cases.

mod pipeline;

use std::collections::BTreeMap;

use feedline_core::lane::{LaneState, Waiting};
use feedline_core::{Fingerprint, SampleId, SampleRng, State};

use self::pipeline::{Batch, Piece, Pipeline, pick};

fn cases() -> impl Iterator<Item = (u64, SampleRng)> {
    let cases = std::env::var("FEEDLINE_CASES").map_or(300, |cases| cases.parse().unwrap());
    (0..cases).map(|case| (case, SampleRng::keyed(Fingerprint::new().word(case))))
}

/// Any number of ranks that divides the batches of `steps`, whatever the lanes.
fn world(pipeline: &Pipeline, steps: std::ops::Range<u64>, rng: &mut SampleRng) -> usize {
    let batches: Vec<usize> = pipeline.timeline().batches(steps).collect();
    let divides = |ranks: &usize| batches.iter().all(|batch| batch.is_multiple_of(*ranks));
    pick(rng, &(1..=512).filter(divides).collect::<Vec<_>>())
}

#[test]
fn any_restarts_on_any_world_sizes_equal_one_run() {
    for (case, mut rng) in cases() {
        let pipeline = Pipeline::random(&mut rng);
        let (mut saved, mut end, mut resumed) = (None::<State>, 0, Vec::new());
        for _ in 0..2 + rng.below(3) {
            let start = end;
            end += rng.below(pipeline.span() / 2);
            // A job learns of its later phases only when it resumes.
            let known = pipeline.with_phases_before(end + rng.below(3));
            if rng.below(3) == 0 {
                let (ranks, lost) = (world(&known, start..end + 2, &mut rng), &mut resumed.clone());
                known.run(ranks, saved.as_ref(), end + 2, lost);
            }
            let ranks = world(&known, start..end, &mut rng);
            saved = Some(known.run(ranks, saved.as_ref(), end, &mut resumed));
        }
        let mut whole = Vec::new();
        let state = pipeline.run(1, None, end, &mut whole);
        assert!(resumed == whole, "case {case}: the batches differ");
        assert!(saved.unwrap().lanes() == state.lanes(), "case {case}: the states differ");
    }
}

#[test]
fn a_changed_past_is_refused() {
    for (case, mut rng) in cases() {
        let pipeline = Pipeline::random(&mut rng);
        let step = rng.below(pipeline.span());
        let state = State::new(pipeline.identity(), 0, step, Vec::new());
        let cut = 1 + rng.below(pipeline.span());
        let lost_one = pipeline.phases.iter().any(|phase| (cut..step).contains(&phase.from_step));
        let checked = state.check(&pipeline.with_phases_before(cut).identity());
        assert_eq!(checked.is_err(), lost_one, "case {case}");
    }
}

/// Each token that a lane has drawn is in exactly one row, or still waits.
#[test]
fn no_phase_repeats_or_loses_a_token() {
    for (case, mut rng) in cases() {
        let mut pipeline = Pipeline::random(&mut rng);
        pipeline.phases.iter_mut().for_each(|phase| phase.skip = 0);
        let mut batches: Vec<Batch> = Vec::new();
        let state = pipeline.run(1, None, pipeline.span(), &mut batches);

        let mut reached: BTreeMap<SampleId, u64> = BTreeMap::new();
        for row in batches.iter().flatten() {
            let tokens: u64 = row.iter().map(|piece| piece.length.min(pipeline.row as u64)).sum();
            assert!(!row.is_empty() && tokens <= pipeline.row as u64, "case {case}: {row:?}");
            assert!(
                !pipeline.concatenates(row[0].id) || tokens == pipeline.row as u64,
                "case {case}"
            );
            for &Piece { id, offset, length } in row {
                assert_eq!(reached.insert(id, offset + length).unwrap_or(0), offset, "case {case}");
            }
        }
        for &Waiting { id, offset } in state.lanes().iter().flat_map(LaneState::waiting) {
            assert_eq!(reached.insert(id, pipeline.length(id)).unwrap_or(0), offset, "case {case}");
        }
        let drawn = state.lanes().iter().flat_map(|lane| pipeline.kept(lane));
        let drawn: BTreeMap<SampleId, u64> = drawn.map(|id| (id, pipeline.length(id))).collect();
        assert!(reached == drawn, "case {case}: tokens are lost");
    }
}

#[test]
fn a_skip_leaves_out_whole_steps_and_nothing_else() {
    for (case, mut rng) in cases() {
        let mut plain = Pipeline::random(&mut rng).with_phases_before(1);
        plain.phases[0].skip = 0;
        let (from_step, skip, end) = (1 + rng.below(3), 1 + rng.below(3), 5);
        let mut skipping = plain.clone();
        skipping.phases.push(pipeline::Phase { from_step, skip, weights: None, ..plain.phases[0] });
        let (mut all, mut rest) = (Vec::new(), Vec::new());
        plain.run(1, None, end + skip, &mut all);
        skipping.run(1, None, end, &mut rest);
        all.drain(from_step as usize..(from_step + skip) as usize);
        assert!(all == rest, "case {case}");
    }
}
