//! The order's properties, and the values that must never move.

use feedline_core::{
    Finite, Layout, Order, Place, Remainder, SampleId, SampleRng, Shuffle, ShuffleBuffer,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn step(order: &Order, step: u64) -> Vec<u64> {
    let mut indices = vec![0; order.layout().batch()];
    order.fill(step, 0, &mut indices);
    indices
}

fn stream(order: &Order, len: usize) -> Vec<u64> {
    (0..).flat_map(|number| step(order, number)).take(len).collect()
}

fn build(samples: u64, batch: usize, lanes: usize, shuffle: Shuffle) -> Order {
    let layout = Layout::new(batch).unwrap().with_lanes(lanes).unwrap();
    Order::builder(samples, layout).seed(7).shuffle(shuffle).build().unwrap()
}

fn orders() -> impl Strategy<Value = Order> {
    let shuffles = prop_oneof![Just(Shuffle::Full), Just(Shuffle::Window), Just(Shuffle::None)];
    let files = prop::collection::vec(0..150u64, 1..8);
    let block = prop::option::of(1..40u64);
    (files, 1..9usize, 1..6usize, shuffles, block, any::<bool>(), any::<u64>()).prop_map(
        |(mut files, lanes, width, shuffle, block, whole, seed)| {
            files[0] += 1;
            let layout = Layout::new(lanes * width).unwrap().with_lanes(lanes).unwrap();
            let mut order = Order::builder(files.iter().sum(), layout).seed(seed).shuffle(shuffle);
            if let Some(block) = block {
                order = order.block(block);
            }
            if whole { order.whole_files(files) } else { order }.build().unwrap()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_epoch_is_a_permutation_that_locate_inverts(order in orders()) {
        let (samples, batch) = (order.samples() as usize, order.layout().batch());
        for (position, &index) in stream(&order, 3 * samples).iter().enumerate() {
            let place = Place { step: (position / batch) as u64, row: position % batch };
            prop_assert_eq!(order.locate(index, (position / samples) as u64), Some(place));
        }
    }

    #[test]
    fn any_cut_of_the_rows_gives_the_same_batch(order in orders(), number: u64, cut in 0..40usize) {
        let whole = step(&order, number);
        let cut = cut % whole.len();
        let mut parts = vec![0; whole.len()];
        order.fill(number, cut, &mut parts[cut..]);
        order.fill(number, 0, &mut parts[..cut]);
        prop_assert_eq!(parts, whole);
    }

    #[test]
    fn a_seek_lands_where_one_long_fill_does(order in orders()) {
        let mut ids: Vec<SampleId> = Vec::new();
        order.extend(0, 0, 1500, &mut ids);
        prop_assert_eq!(ids.iter().map(|id| id.index).collect::<Vec<_>>(), stream(&order, 1500));
        prop_assert!(ids.iter().zip(0..).all(|(id, position)| id.epoch == position / order.samples()));
    }

    #[test]
    fn a_lane_is_its_rows_of_every_step(order in orders(), lane in 0..8usize, from in 0..50usize) {
        let (lane, width) = (lane % order.layout().lanes(), order.layout().lane_width());
        let rows = (0..).flat_map(|number| step(&order, number).into_iter().skip(lane * width).take(width));
        let wanted: Vec<u64> = rows.skip(from).take(200).collect();
        let mut ids: Vec<SampleId> = Vec::new();
        order.extend_lane(lane, from as u64, 200, &mut ids);
        prop_assert_eq!(ids.iter().map(|id| id.index).collect::<Vec<_>>(), wanted);

        let mut by_window = Vec::new();
        while by_window.len() < 200 && let Some(window) = order.window(lane, (from + by_window.len()) as u64) {
            let mut loaded = Vec::new();
            window.runs(|run| loaded.extend(run));
            prop_assert!(loaded.len() as u64 <= order.window_samples());
            by_window.extend(window.picks().map(|pick| SampleId { source: 0, epoch: window.epoch(), index: loaded[pick] }));
        }
        if order.shuffle() == Shuffle::Window {
            prop_assert_eq!(&by_window[..200], &ids[..]);
        }
    }

    #[test]
    fn huge_sets_seek_and_invert(bits in 7..=63u32, less in 0..3u64, number: u32, window: bool) {
        let samples = (1 << bits) - less;
        let order = build(samples, 12, 4, if window { Shuffle::Window } else { Shuffle::Full });
        let number = u64::from(number) << 26;
        for (row, &index) in step(&order, number).iter().enumerate() {
            let epoch = (number * 12 + row as u64) / samples;
            prop_assert_eq!(order.locate(index, epoch), Some(Place { step: number, row }));
        }
    }
}

#[test]
fn no_sample_is_lost_next_to_a_power_of_two() {
    for samples in (6..=17).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]) {
        let mut epoch = stream(&build(samples, 1024, 8, Shuffle::Full), samples as usize);
        epoch.sort_unstable();
        assert!(epoch.into_iter().eq(0..samples), "{samples} samples");
    }
}

#[test]
fn the_last_step_of_all_is_in_reach() {
    for shuffle in [Shuffle::Full, Shuffle::Window, Shuffle::None] {
        for samples in [1, 5, 1 << 63] {
            assert!(
                step(&build(samples, 8, 4, shuffle), u64::MAX).iter().all(|&index| index < samples)
            );
        }
    }
}

#[test]
fn a_window_reads_whole_blocks_of_a_mebibyte() {
    let layout = Layout::new(32).unwrap().with_lanes(4).unwrap();
    let order = Order::builder(8000, layout).bytes(8000 * 20_000).shuffle(Shuffle::Window);
    let order = order.build().unwrap();
    let mut runs = Vec::new();
    for lane in 0..4 {
        let mut cursor = 0;
        while cursor < 2000 {
            let window = order.window(lane, cursor).unwrap();
            window.runs(|run| runs.push(run));
            cursor += window.picks().len() as u64;
        }
    }
    // 151 blocks of 53 samples, and at most three of them are shared by two lanes.
    assert_eq!(runs.iter().map(|run| run.end - run.start).sum::<u64>(), 8000);
    assert!((151..=154).contains(&runs.len()), "{} runs", runs.len());
}

#[test]
fn a_finite_run_counts_each_sample_once() {
    let layout = Layout::new(16).unwrap();
    for (samples, remainder, steps, rows) in [
        (21, Remainder::Pad, 3, 42),
        (21, Remainder::Short, 3, 42),
        (21, Remainder::Drop, 2, 32),
        (24, Remainder::Pad, 3, 48),
        (3, Remainder::Drop, 0, 0),
    ] {
        let run = Finite::new(samples, 2, layout, remainder);
        assert_eq!((run.steps(), (0..9).map(|step| run.real_rows(step)).sum()), (steps, rows));
    }
}

#[test]
fn bad_geometry_is_refused_by_name() {
    let layout = Layout::new(48).unwrap();
    assert_eq!(
        [48, 1024, 1000, 67].map(|batch| Layout::new(batch).unwrap().lanes()),
        [48, 64, 50, 1]
    );
    for (error, word) in [
        (Layout::new(0).unwrap_err(), "batch"),
        (layout.with_lanes(0).unwrap_err(), "lanes"),
        (layout.with_lanes(5).unwrap_err(), "lanes"),
        (layout.rank_rows(0, 0).unwrap_err(), "rank"),
        (layout.rank_rows(0, 5).unwrap_err(), "5 ranks"),
        (Order::builder(0, layout).build().unwrap_err(), "samples"),
        (Order::builder(u64::MAX, layout).build().unwrap_err(), "samples"),
        (Order::builder(9, layout).block(0).build().unwrap_err(), "block"),
        (Order::builder(9, layout).whole_files([4, 4]).build().unwrap_err(), "files"),
    ] {
        assert!(error.to_string().contains(word), "{error}");
    }
}

/// scripts/order_reference.py, written from docs/order.md alone, checks the same file.
#[test]
fn value_stability() {
    let cases: serde_json::Value =
        serde_json::from_str(include_str!("data/order-v1.json")).unwrap();
    let numbers =
        |value: &serde_json::Value| serde_json::from_value::<Vec<u64>>(value.clone()).unwrap();
    for case in cases["orders"].as_array().unwrap() {
        let number = |name: &str| case[name].as_u64().unwrap();
        let layout = Layout::new(number("batch") as usize).unwrap();
        let mut order =
            Order::builder(number("samples"), layout.with_lanes(number("lanes") as usize).unwrap())
                .seed(number("seed"))
                .source(number("source") as u32)
                .shuffle(case["shuffle"].as_str().unwrap().parse().unwrap());
        if let Some(bytes) = case["bytes"].as_u64() {
            order = order.bytes(bytes);
        }
        if case["files"].is_array() {
            order = order.whole_files(numbers(&case["files"]));
        }
        assert_eq!(
            step(&order.build().unwrap(), number("step")),
            numbers(&case["indices"]),
            "{case}"
        );
    }

    let buffered: Vec<u64> = ShuffleBuffer::new(0..12, 4, 7, 1, 2).collect();
    assert_eq!(buffered, numbers(&cases["buffer"]));
    let mut rng = SampleRng::new(7, SampleId { source: 1, epoch: 2, index: 3 }, 4);
    let words: Vec<u64> = (0..3).map(|_| rand_core::Rng::next_u64(&mut rng)).collect();
    assert_eq!(words, numbers(&cases["map"]));
}
