use std::collections::BTreeMap;

use feedline_loader::{Array, DType, Example};
use feedline_ops::Ops;
use feedline_ops::vision::{Distortion, RandAugment};

use crate::common::{cases, recorded, rng};

/// The top, left, height and width of many crops. For a flipped image, the left is its last column.
fn windows(pp: &str, [height, width]: [usize; 2], count: u64) -> Vec<[usize; 4]> {
    let places: Vec<u8> =
        (0..height * width).flat_map(|at| [(at / width) as u8, (at % width) as u8]).collect();
    let example = Example::new().with("image", Array::new(&places, &[height, width, 2]).unwrap());
    let pp = Ops::default().compile(pp).unwrap();
    let window = |seed| {
        let mut example = example.clone();
        pp.apply(&mut example, &mut rng(seed)).unwrap();
        let part = example.array("image").unwrap();
        [part.bytes()[0].into(), part.bytes()[1].into(), part.shape()[0], part.shape()[1]]
    };
    (0..count).map(window).collect()
}

/// Asserts that `values` has this many outcomes, each within four deviations of its share.
#[track_caller]
fn assert_uniform<T: Ord>(values: Vec<T>, outcomes: usize) {
    let mean = values.len() as f64 / outcomes as f64;
    let mut counts = BTreeMap::<T, f64>::new();
    values.into_iter().for_each(|value| *counts.entry(value).or_default() += 1.0);
    assert_eq!(counts.len(), outcomes);
    assert!(counts.values().all(|count| (count - mean).abs() < 4.0 * mean.sqrt()));
}

#[test]
fn inception_crops_have_tensorflows_distribution() {
    for case in cases("crops") {
        let size = serde_json::from_value(case["size"].clone()).unwrap();
        let windows = windows(case["pp"].as_str().unwrap(), size, 10_000);
        for (axis, marks) in recorded(&case["percentiles"]).bytes().chunks(99).enumerate() {
            for (percent, &mark) in (1..).zip(marks) {
                let under = |end: usize| windows.iter().filter(|it| it[axis] < end).count() / 100;
                let [least, most] = [under(mark.into()), under(usize::from(mark) + 1)];
                assert!(least < percent + 2 && percent <= most + 2, "{case}: {axis}, {percent}%");
            }
        }
    }
}

#[test]
fn crops_and_flips_are_uniform_and_independent() {
    assert_uniform(windows("random_crop((2, 3))", [4, 6], 3000), 3 * 4);
    assert_uniform(windows("flip_lr", [2, 5], 3000), 2);
    assert_uniform(windows("random_crop((1, 5))|flip_lr", [2, 5], 3000), 4);
    assert_eq!(windows("flip_lr", [2, 5], 50), windows("flatten|flip_lr", [2, 5], 50));
}

#[test]
fn randaug_draws_each_distortion_equally_often() {
    let values: Vec<u8> = (0..24 * 24 * 3).map(|at| (at * at / 7 % 200 + 20) as u8).collect();
    let image = Array::new(&values, &[24, 24, 3]).unwrap();
    let mut known = BTreeMap::new();
    for (number, distortion) in Distortion::ALL.into_iter().enumerate() {
        for seed in 0..12 {
            let result = distortion.apply(image.clone(), 2.0, &mut rng(seed)).unwrap();
            known.insert(result.bytes().to_vec(), number);
        }
    }
    let cutout = Distortion::ALL.iter().position(|&it| it == Distortion::Cutout).unwrap();
    let augment = RandAugment { num_layers: 1, magnitude: 2.0 };
    let drawn = |seed| {
        let result = augment.apply(image.clone(), &mut rng(seed)).unwrap();
        known.get(result.bytes()).copied().unwrap_or(cutout)
    };
    assert_uniform((0..3200).map(drawn).collect(), 16);
}

#[test]
fn a_cutout_is_a_grey_square_around_any_pixel() {
    let hidden = |seed| {
        let image = Array::zeros(DType::U8, &[1, 12, 3]);
        let image = Distortion::Cutout.apply(image, 1.0, &mut rng(seed)).unwrap();
        let is_grey = |x: &usize| image.bytes()[x * 3..][..3] == [128; 3];
        (0..12).filter(is_grey).collect::<Vec<_>>()
    };
    let all: Vec<_> = (0..1200).map(hidden).collect();
    assert!(
        all.iter()
            .all(|it| (0..12usize)
                .any(|x| it.iter().copied().eq(x.saturating_sub(4)..12.min(x + 4))))
    );
    assert_uniform(all, 12);
}
