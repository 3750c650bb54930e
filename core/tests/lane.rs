//! Mixing and packing within a lane.

mod common;

use common::steady;
use feedline_core::lane::{Lane, Mix, PackLong, Packer, Supply};
use feedline_core::{Fingerprint, Result, SampleRng};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Keeps everything. A document is its source and cursor, and its lengths follow from the cursor.
struct Lengths<F>(F);

impl<F: Fn(u64, usize) -> usize> Supply for Lengths<F> {
    type Document = (usize, u64);

    fn draw(&mut self, source: usize, cursor: u64) -> Result<Option<(usize, u64)>> {
        Ok(Some((source, cursor)))
    }

    fn source(&self, document: &(usize, u64)) -> usize {
        document.0
    }

    fn length(&self, document: &(usize, u64), key: usize) -> usize {
        self.0(document.1, key)
    }

    fn split(&mut self, _: &mut (usize, u64), _: usize) -> (usize, u64) {
        unreachable!("these packers truncate")
    }
}

fn schedule(lane: usize, weights: &[f64], turns: usize) -> Vec<usize> {
    let (mut lane, mut rows) = (Lane::new(lane, steady(weights, None)), Vec::new());
    (0..turns).for_each(|_| lane.next_row(&mut Lengths(|_, _| 1), &mut rows).unwrap());
    rows.into_iter().map(|(source, _)| source).collect()
}

fn packed(packer: Packer, rows: usize, length: impl Fn(u64, usize) -> usize) -> Vec<Vec<u64>> {
    let packer = packer.with_long(PackLong::Truncate);
    let mut lane = Lane::new(0, steady(&[1.0], Some(packer)));
    let row = |_| {
        let mut row = Vec::new();
        lane.next_row(&mut Lengths(&length), &mut row).unwrap();
        row.into_iter().map(|(_, cursor)| cursor).collect()
    };
    (0..rows).map(row).collect()
}

fn unit(document: u64, key: usize) -> f64 {
    SampleRng::keyed(Fingerprint::new().word(document).word(key as u64)).unit()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_prefix_is_within_one_sample_of_each_share(
        weights in prop::collection::vec(prop_oneof![Just(0.0), Just(1.0), 0.0..1.0, 0.0..0.01], 0..12),
        lane in 0..200usize,
    ) {
        let weights = [&weights[..], &[0.5]].concat();
        let (total, mut counts) = (weights.iter().sum::<f64>(), vec![0.0; weights.len()]);
        for (turn, source) in schedule(lane, &weights, 1000).into_iter().enumerate() {
            counts[source] += 1.0;
            prop_assert!(weights[source] > 0.0);
            for (count, weight) in counts.iter().zip(&weights) {
                prop_assert!((count - (turn + 1) as f64 * weight / total).abs() < 1.000_001);
            }
        }
    }

    #[test]
    fn a_seek_in_a_mix_equals_a_replay(
        weights in prop::collection::vec(prop_oneof![Just(0.1), Just(0.7), Just(2.0), 0.01..1.0], 1..4),
        (number, turn) in (0..64usize, 0..300usize),
    ) {
        let (sources, mix) = (schedule(number, &weights, turn + 1), Mix::new(&weights).unwrap());
        let count = sources[..turn].iter().filter(|&&source| source == sources[turn]).count() as u64;
        prop_assert_eq!(mix.turn_of(number, sources[turn], count), Some(turn as u64));

        let (mut lane, mut row) = (Lane::new(number, steady(&weights, None)), Vec::new());
        lane.seek(turn as u64 / 3, u64::MAX);
        while lane.row() < turn as u64 {
            lane.seek(turn as u64, 7);
        }
        lane.next_row(&mut Lengths(|_, _| 1), &mut row).unwrap();
        prop_assert_eq!(row, [(sources[turn], count)]);
    }

    #[test]
    fn rows_fit_and_no_document_waits_longer_than_the_pool(rows in (1..50usize, 1..50usize), pool in 1..20usize) {
        let rows = [rows.0, rows.1];
        let length = |document, key| 1 + (unit(document, key).powi(3) * 60.0) as usize;
        let packed = packed(Packer::new(&rows).unwrap().with_pool(pool).unwrap(), 200, length);
        let mut seen = std::collections::HashSet::new();
        for (number, row) in packed.iter().enumerate() {
            for (key, &room) in rows.iter().enumerate() {
                prop_assert!(row.iter().map(|&document| length(document, key).min(room)).sum::<usize>() <= room);
            }
            let drawn = (seen.len() + pool) as u64;
            let soon: Vec<u64> = packed.iter().skip(number).take(pool).flatten().copied().collect();
            prop_assert!(number + pool > 200 || (0..drawn).all(|one| seen.contains(&one) || soon.contains(&one)));
            prop_assert!(row.iter().all(|&document| seen.insert(document)));
        }
    }
}

#[test]
fn lanes_take_turns_so_that_each_batch_is_mixed() {
    // Lanes in lockstep would misplace 0.42, 0.5, 0.53 and 0.9 of a batch of one row a lane.
    let cases: [(&[f64], f64); 4] =
        [(&[0.7, 0.3], 0.02), (&[1.0, 1.0], 0.02), (&[5.0, 2.0, 1.0], 0.25), (&[1.0; 10], 0.2)];
    for (weights, most) in cases {
        let lanes: Vec<_> = (0..64).map(|lane| schedule(lane, weights, 200)).collect();
        let mut misplaced = 0.0;
        for (source, weight) in weights.iter().enumerate() {
            for turn in 0..200 {
                let share = lanes.iter().filter(|lane| lane[turn] == source).count() as f64 / 64.0;
                misplaced += (share - weight / weights.iter().sum::<f64>()).max(0.0) / 200.0;
            }
        }
        assert!(misplaced <= most, "{weights:?}: {misplaced}");
    }
}

#[test]
fn rows_are_at_least_95_percent_full() {
    type Shape = fn(f64) -> f64;
    let shapes: [(&str, Shape); 4] = [
        ("up to a row", |unit| unit * 2048.0),
        ("up to two thirds", |unit| unit * 1400.0),
        ("exponential", |unit| -(1.0 - unit).ln() * 600.0),
        ("heavy tail", |unit| 100.0 / (1.0 - unit)),
    ];
    for (name, shape) in shapes {
        let length = |document, key| (1 + shape(unit(document, key)) as usize).min(2048);
        let rows = packed(Packer::new(&[2048]).unwrap(), 5000, length);
        let tokens: usize = rows.iter().flatten().map(|&document| length(document, 0)).sum();
        let full = tokens as f64 / (5000.0 * 2048.0);
        assert!(full >= 0.95, "{name}: rows are {full} full");
    }
}

#[test]
fn value_stability() {
    let cases: serde_json::Value =
        serde_json::from_str(include_str!("data/order-v1.json")).unwrap();
    for case in cases["mixes"].as_array().unwrap() {
        let weights: Vec<f64> = serde_json::from_value(case["weights"].clone()).unwrap();
        let (mix, lane) = (Mix::new(&weights).unwrap(), case["lane"].as_u64().unwrap() as usize);
        let mut sources = [usize::MAX; 40];
        for source in 0..weights.len() {
            let turns = (0..).map_while(|count| mix.turn_of(lane, source, count));
            turns.take_while(|&turn| turn < 40).for_each(|turn| sources[turn as usize] = source);
        }
        // A lane leaves out the sources of weight 0.
        assert!(weights.contains(&0.0) || schedule(lane, &weights, 40) == sources);
        assert_eq!(serde_json::json!(sources[..]), case["sources"]);
    }
    let length = |document, key| 1 + (document as usize * (7 + 4 * key)) % 13;
    let rows = packed(Packer::new(&[16, 12]).unwrap().with_pool(5).unwrap(), 10, length);
    assert_eq!(serde_json::json!(rows), cases["packed"]);
}

#[test]
fn bad_settings_are_refused() {
    for weights in [&[][..], &[0.0], &[1.0, -1.0], &[f64::NAN], &[f64::INFINITY]] {
        assert!(Mix::new(weights).unwrap_err().to_string().contains("weight"));
    }
    assert!(Packer::new(&[]).is_err() && Packer::new(&[0]).is_err());
    assert!(Packer::new(&[1]).unwrap().with_pool(0).is_err());
}
