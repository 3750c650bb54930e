//! Makes the figures that show the findings.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ops::RangeInclusive;

use super::case::Case;
use super::count::Counts;
use super::epochs::Epochs;
use super::{Axis, Figure, Guide, Kind, Marks, Series};
use crate::{Fingerprint, Result};

const MAX_DOTS: u64 = 1500;
const MAX_POINTS: u64 = 300;
const MAX_BARS: usize = 48;
/// More ranks than this share the rows of a matrix.
const MAX_ROWS: usize = u16::BITS as usize;

fn axis(label: impl Into<String>, range: [u64; 2]) -> Axis {
    Axis { label: label.into(), range }
}

/// Whether `key` is among about [`MAX_DOTS`] of `keys`.
fn is_drawn(key: u32, keys: u64) -> bool {
    Fingerprint::new().word(key.into()).finish().is_multiple_of(keys.div_ceil(MAX_DOTS).max(1))
}

/// For each two ranks, the share of one's keys that the other delivered too in the epoch at `place`.
pub(super) fn overlap(case: &Case<'_>, counts: &Counts<'_>, place: usize) -> Result<Figure> {
    let (epoch, ranks) = (&counts.epochs[place], counts.census.ranks.len());
    let width = ranks.div_ceil(MAX_ROWS);
    let rows = ranks.div_ceil(width);
    let (mut holders, mut again) = (vec![0u16; case.keys.len()], vec![0u16; case.keys.len()]);
    counts.walk(epoch.steps[1], |sight| {
        let (key, row) = (sight.key as usize, 1 << (sight.rank as usize / width));
        if sight.epoch == place {
            again[key] |= holders[key] & row;
            holders[key] |= row;
        }
    })?;
    let (mut keys, mut shared) = (vec![0.0; rows], vec![0.0; rows * rows]);
    for (&holders, &again) in holders.iter().zip(&again) {
        for row in (0..rows).filter(|row| holders >> row & 1 == 1) {
            keys[row] += 1.0;
            let others = holders & !(1 << row) | again & 1 << row;
            (0..rows).for_each(|it| shared[row * rows + it] += f64::from(others >> it & 1));
        }
    }
    let cells = shared.iter().enumerate().map(|(at, count)| count / f64::max(keys[at / rows], 1.0));
    let label = if width > 1 { format!("ranks, in groups of {width}") } else { "rank".into() };
    let name = |row: usize| case.rank_name((row * width) as u32);
    Ok(Figure {
        title: format!("Samples that two ranks both delivered in epoch {}", epoch.number),
        caption: "Each cell is the share of the row's samples that the column delivered too. On the diagonal are a rank's own repeats. In a sound run all cells are empty.",
        x: axis(&label, [0, rows as u64]),
        y: axis(label, [0, rows as u64]),
        marks: Marks::Matrix((0..rows).map(name).collect(), cells.collect()),
        guides: Vec::new(),
    })
}

/// Each key's step in the epoch at `place`, against that in an `earlier` one.
pub(super) fn orders(counts: &Counts<'_>, earlier: usize, place: usize) -> Result<Figure> {
    let (first, second) = (&counts.epochs[earlier], &counts.epochs[place]);
    let (mut offsets, mut dots) = (BTreeMap::new(), Vec::new());
    counts.walk(second.steps[1], |sight| {
        if sight.times > 1 || !is_drawn(sight.key, second.distinct) {
            return;
        }
        if sight.epoch == earlier {
            offsets.entry(sight.key).or_insert(sight.offset);
        } else if let Some(&offset) = offsets.get(&sight.key).filter(|_| sight.epoch == place) {
            // The samples of a step are spread over its width, so that they do not hide each other.
            let within = Fingerprint::new().word(1).word(sight.key.into()).finish();
            let [x, y] = [within as u16, (within >> 16) as u16].map(|it| f64::from(it) / 65536.0);
            dots.push([f64::from(sight.offset) + x, f64::from(offset) + y]);
        }
    })?;
    Ok(Figure {
        title: format!("The order of epoch {} against epoch {}", second.number, first.number),
        caption: "Each dot is a sample. Independent orders give an even cloud, and the same order gives a diagonal.",
        x: axis(format!("step within epoch {}", second.number), [0, second.ticks]),
        y: axis(format!("step within epoch {}", first.number), [0, first.ticks]),
        marks: Marks::Dots(dots),
        guides: Vec::new(),
    })
}

/// The deliveries and the distinct keys so far in each of the epochs at `places`.
pub(super) fn coverage(
    case: &Case<'_>,
    counts: &Counts<'_>,
    places: RangeInclusive<usize>,
    mark: Option<Guide>,
) -> Result<Figure> {
    let (first, epochs) = (*places.start(), &counts.epochs[places.clone()]);
    let logged = || epochs.iter().filter(|epoch| epoch.deliveries > 0);
    let start = logged().map(|epoch| epoch.steps[0]).min().unwrap_or(0);
    let end = logged().fold(start, |end, epoch| epoch.steps[1].max(end));
    let stride = (end - start) / MAX_POINTS + 1;
    // For each epoch: a step, and its deliveries and distinct keys when that step was done.
    let mut curves = vec![Vec::<[u64; 3]>::new(); epochs.len()];
    counts.walk(end, |sight| {
        if !places.contains(&sight.epoch) {
            return;
        }
        let curve = &mut curves[sight.epoch - first];
        let [step, deliveries, distinct] = *curve.last().unwrap_or(&[sight.step, 0, 0]);
        if curve.is_empty() {
            curve.push([step, 0, 0]);
        } else if (step - 1) / stride == sight.step / stride {
            curve.pop();
        }
        let is_new = u64::from(sight.times == 0);
        curve.push([sight.step.saturating_add(1), deliveries + 1, distinct + is_new]);
    })?;
    let series = |name, column: usize| {
        let point = |it: &[u64; 3]| [it[0] as f64, case.scaled(it[column]) as f64];
        Series { name, parts: curves.iter().map(|it| it.iter().map(point).collect()).collect() }
    };
    let top = case.scaled(logged().fold(0, |top, epoch| epoch.deliveries.max(top)));
    Ok(Figure {
        title: "Coverage of each epoch, step by step".into(),
        caption: "Both lines start again with each epoch. In a sound run they lie on each other, and the gap between them is repeats.",
        x: axis("step", [start, end.saturating_add(1)]),
        y: axis("samples", [0, top]),
        marks: Marks::Lines(vec![series("different samples", 2), series("delivered", 1)]),
        guides: mark.into_iter().collect(),
    })
}

/// The distinct keys of each epoch, from a few before the first that is `short`.
pub(super) fn epoch_bars(case: &Case<'_>, counts: &Counts<'_>, short: &[usize]) -> Figure {
    let first = short.first().map_or(0, |first| first.saturating_sub(MAX_BARS / 4));
    let epochs = counts.epochs.iter().enumerate().skip(first);
    let bars: Vec<_> = (epochs.filter(|(_, epoch)| epoch.deliveries > 0).take(MAX_BARS))
        .map(|(at, it)| (it.number.to_string(), case.scaled(it.distinct), short.contains(&at)))
        .collect();
    let size = case.epoch_size().map(|size| case.scaled(size));
    let top = bars.iter().map(|bar| bar.1).chain(size).max().unwrap_or(1);
    Figure {
        title: "Different samples in each epoch".into(),
        caption: "In a sound run each finished epoch holds the whole dataset. The log may end within the last.",
        x: axis("epoch", [0, bars.len() as u64]),
        y: axis("samples", [0, top]),
        marks: Marks::Bars(bars),
        guides: size.map(|size| Guide::Level(size, "dataset".into())).into_iter().collect(),
    }
}

/// [`epoch_bars`], if there are several epochs, they are known, and no finding shows them.
pub(super) fn epoch_sizes(case: &Case<'_>, counts: &Counts<'_>) -> Option<Figure> {
    let is_blend = case.facts.run.as_ref().is_some_and(|run| run.sources.len() > 1);
    let are_known = !matches!(counts.bounds, Epochs::Estimated { .. }) && !case.facts.shared_keys;
    let is_shown = case.has(&[Kind::ShortEpoch]);
    (are_known && !is_blend && !is_shown && counts.epochs.len() > 1)
        .then(|| epoch_bars(case, counts, &[]))
}

/// The keys seen so far in the whole run, against the dataset's `size`.
pub(super) fn discovery(case: &Case<'_>, size: u64) -> Figure {
    let (census, deliveries) = (case.census, case.scaled(case.census.deliveries()));
    let stride = census.arrivals.len() / MAX_POINTS as usize + 1;
    let point = |(seen, &key): (usize, &u32)| {
        let position = census.samples[key as usize].sights[0] as u64;
        [case.scaled(position) as f64, case.scaled(seen as u64) as f64]
    };
    let mut points: Vec<_> =
        census.arrivals.iter().enumerate().step_by(stride).map(point).collect();
    points.extend(census.arrivals.iter().enumerate().next_back().map(point));
    points.push([deliveries as f64, case.scaled(census.distinct()) as f64]);
    Figure {
        title: "Samples seen at least once".into(),
        caption: "In a sound run the line rises until it meets the size of the dataset. Here it ends below that.",
        x: axis("deliveries", [0, deliveries]),
        y: axis("samples", [0, size]),
        marks: Marks::Lines(vec![Series { name: "different samples", parts: vec![points] }]),
        guides: vec![Guide::Level(size, "dataset".into())],
    }
}

/// When each of `keys` came for the `sight`th time, from 0, against its place among them.
pub(super) fn arrivals(case: &Case<'_>, keys: &[u32], sight: usize) -> Figure {
    let drawn = (0..).zip(keys).filter(|&(_, &key)| is_drawn(key, keys.len() as u64));
    let time = |key: u32| case.scaled(case.census.samples[key as usize].sights[sight] as u64);
    let dots: Vec<_> = drawn.map(|(at, &key)| [time(key) as f64, case.scaled(at) as f64]).collect();
    let times = || dots.iter().map(|dot| dot[0] as u64);
    let range = [times().min().unwrap_or(0), times().max().unwrap_or(0) + 1];
    let (title, order) = match sight {
        0 => ("When each sample first came", "place in storage"),
        _ => ("When each sample came again", "place in the first epoch"),
    };
    Figure {
        title: title.into(),
        caption: "Each dot is a sample. A good shuffle gives an even cloud, and streaks are samples that stay together.",
        x: axis("deliveries so far", range),
        y: axis(order, [0, case.scaled(keys.len() as u64)]),
        marks: Marks::Dots(dots),
        guides: Vec::new(),
    }
}

/// The last step of each rank in `ends`. Of many, those that end soonest and one that ends last.
pub(super) fn rank_ends(case: &Case<'_>, ends: &[(u32, u64)]) -> Figure {
    let (mut ends, last) = (ends.to_vec(), ends.iter().fold(0, |last, end| end.1.max(last)));
    ends.sort_by_key(|&(_, end)| end);
    ends.drain(ends.len().min(MAX_BARS) - 1..ends.len() - 1);
    ends.sort_unstable();
    let first = ends.iter().fold(last, |first, end| end.1.min(first));
    // The bars start above 0 if they would otherwise look alike.
    let floor = first.saturating_sub((last - first).saturating_mul(4));
    let bar = |&(rank, end): &(u32, u64)| (case.rank_name(rank), end, end < last);
    Figure {
        title: "The last step of each rank".into(),
        caption: "In a sound run all bars are equally high. A rank that ends early leaves the others waiting.",
        x: axis("rank", [0, ends.len() as u64]),
        y: axis("last step", [floor, last]),
        marks: Marks::Bars(ends.iter().map(bar).collect()),
        guides: Vec::new(),
    }
}
