//! `missing`: samples that never came, though new ones had stopped coming.

use alloc::vec::Vec;
use alloc::{format, vec};

use crate::audit::advice::Cause;
use crate::audit::case::{Case, EXAMPLES, Evidence};
use crate::audit::count::Counts;
use crate::audit::epochs::Epochs;
use crate::audit::{Kind, plots};
use crate::log::Key;

#[derive(Clone, Default)]
struct Source {
    size: u64,
    /// Of the sampled keys, as the other counts are.
    sampled_size: u64,
    distinct: u64,
    deliveries: u64,
    /// The keys that first came in the last tenth of the log.
    late: u64,
    /// The index after the latest one seen, and the first few that were skipped.
    next: u64,
    skipped: Vec<u64>,
}

impl Source {
    fn skip_to(&mut self, index: u64) {
        self.skipped.extend((self.next..index).take(EXAMPLES - self.skipped.len()));
        self.next = index.saturating_add(1);
    }

    fn unseen(&self) -> u64 {
        self.sampled_size.saturating_sub(self.distinct)
    }

    /// How many samples could be left out of every epoch by chance, if each drops `dropped` of them.
    fn allowance(&self, dropped: u64) -> u64 {
        let (size, dropped) = (self.sampled_size as f64, dropped.min(self.sampled_size - 1));
        let epochs = (self.deliveries / (self.sampled_size - dropped).min(self.distinct).max(1))
            .min(1 << 12);
        let mean = (0..epochs).fold(size, |left, _| left * dropped as f64 / size);
        // The number of keys that the hash picks varies too.
        let noise = if self.sampled_size < self.size { 5 * self.sampled_size.isqrt() } else { 0 };
        mean as u64 + ((25.0 * mean) as u64).isqrt() + u64::from(mean > 0.001) + noise
    }
}

pub(super) fn judge(case: &mut Case<'_>, counts: &Counts<'_>) {
    let sources = match sizes(case) {
        Ok(sizes) => count(case, sizes),
        Err(why) => return case.notes.push(why.into()),
    };
    let census = case.census;
    if case.facts.samples.is_some_and(|size| size < census.distinct()) {
        let keys = case.number(census.distinct());
        case.notes.push(format!("The log holds {keys} distinct keys, more than the size given."));
    }
    let is_crowded = case.has(&[Kind::RanksOverlap, Kind::Repeats]);
    let is_whole = !(case.facts.partial || case.facts.shared_keys || census.is_sparse());
    // Epochs that each take another part of the data leave out more than `drop_last` does.
    let are_known = matches!(counts.bounds, Epochs::Logged(_) | Epochs::Inferred { .. });
    let longest = counts.epochs.iter().filter(|_| are_known).map(|epoch| epoch.deliveries).max();
    let part = longest.filter(|longest| longest + census.batch < counts.census.distinct());
    let (mut missing, mut size, mut examples) = (0u64, 0u64, Vec::new());
    for (number, source) in (0..).zip(&sources).filter(|(_, source)| source.unseen() > 0) {
        let is_settled = source.late <= source.unseen().min(source.distinct) / 1000;
        // A log that begins in mid-epoch holds a whole one only much later.
        let counted =
            if census.is_from_start() { source.deliveries } else { source.deliveries / 5 * 2 };
        let is_long = counted >= source.sampled_size;
        let has_repeated =
            counted * 2 >= source.distinct * 3 && !is_crowded && !case.has(&[Kind::Replayed]);
        let dropped = part.map_or(census.batch.min(source.sampled_size / 2), |it| {
            source.sampled_size.saturating_sub(it)
        });
        let allowance = source.allowance(dropped);
        if source.sampled_size == source.size || source.unseen() > 5 * source.sampled_size.isqrt() {
            case.unseen = case.unseen.saturating_add(case.scaled(source.unseen()));
        }
        let had_time = (is_settled && (is_long || has_repeated)) || (is_crowded && is_long);
        if is_whole && had_time && source.unseen() > allowance {
            (missing, size) = (missing + source.unseen(), size + source.size);
            let name = |&index: &u64| match &case.facts.run {
                Some(run) => run.sample_name(number, index),
                None => format!("{index}"),
            };
            examples.extend(source.skipped.iter().map(name));
        }
    }
    if missing == 0 {
        if case.unseen > 0 {
            case.notes.push(format!("{} samples have not appeared, but the log is too short or too incomplete to call them missing.", case.unseen));
        }
        return;
    }
    let percent = 100.0 * case.scaled(missing) as f64 / size as f64;
    let (count, deliveries) = (case.number(missing), case.scaled(census.deliveries()));
    let seen = format!(
        "Of {size} samples, {count} ({percent:.1}%) never appear in {deliveries} deliveries."
    );
    let cause = match () {
        () if is_crowded => Cause::CrowdedOut,
        () if case.has(&[Kind::SameOrder]) && missing < census.batch => Cause::SameTail,
        () if are_known && part.is_none() && percent >= 10.0 => Cause::SameSubset,
        () => Cause::NeverListed,
    };
    let all = sources.iter().map(|source| source.size).fold(0, u64::saturating_add);
    let evidence =
        Evidence { figures: vec![plots::discovery(case, all)], ..case.everywhere(missing) };
    examples.truncate(EXAMPLES);
    case.report(Kind::Missing, seen, cause, evidence).examples = examples;
}

/// The number of samples that should come from each source, or why none can be missed.
fn sizes(case: &Case<'_>) -> Result<Vec<u64>, &'static str> {
    let sizes = match (case.facts.samples, &case.facts.run) {
        _ if !case.facts.intended.is_empty() => {
            return Err("The intended repeats leave samples out, so none counts as missing.");
        }
        (Some(samples), _) => vec![samples],
        (None, Some(run)) if run.filtered => {
            return Err(
                "A filter, or a packer that meets an empty document, leaves samples out, so none counts as missing.",
            );
        }
        (None, Some(run)) if run.details.phases.iter().any(|phase| phase.skip > 0) => {
            return Err("A phase skips data, so no sample counts as missing.");
        }
        (None, Some(run)) => {
            run.sources.iter().map(|it| if it.weight > 0.0 { it.samples } else { 0 }).collect()
        }
        (None, None) => vec![],
    };
    if sizes.iter().all(|&size| size == 0) {
        return Err(
            "The dataset's size is not known, so the log cannot show missing samples: give --samples N.",
        );
    }
    Ok(sizes)
}

fn count(case: &Case<'_>, sizes: Vec<u64>) -> Vec<Source> {
    let source =
        |size| Source { size, sampled_size: size >> case.facts.halvings, ..Source::default() };
    let mut sources: Vec<_> = sizes.into_iter().map(source).collect();
    let late = 0.9 * case.census.deliveries() as f32;
    // Unseen samples can be named only if keys are places in storage, and all keys are taken.
    let mut are_nameable = case.facts.halvings == 0;
    for &key in case.stored {
        let (number, index) = match case.keys.get(key) {
            Key::Stored { source, index } if case.facts.samples.is_none() => (source, Some(index)),
            Key::Stored { .. } => (0, None),
            Key::Text(text) => (0, text.parse().ok()),
        };
        let Some(source) = sources.get_mut(number as usize) else { continue };
        let sample = &case.census.samples[key as usize];
        source.distinct += 1;
        source.deliveries += u64::from(sample.count);
        source.late += u64::from(sample.sights[0] >= late);
        match index {
            Some(index) if index < source.size => source.skip_to(index),
            _ => are_nameable = false,
        }
    }
    for source in &mut sources {
        source.skip_to(source.size);
        source.skipped.retain(|_| are_nameable);
    }
    sources
}
