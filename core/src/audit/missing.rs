//! `missing`: samples that never came, though new ones had stopped coming.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::Kind;
use super::verdict::{Advice, Case, EXAMPLES};
use crate::log::Key;

const LEFT_OUT: Advice = (
    "Some shards are never listed or never reach a rank or a worker, a filter drops samples, or each epoch is cut short at the same place.",
    "Compare the list of shards with the data set, and check that it divides among all ranks and workers.",
);
const CROWDED_OUT: Advice = ("Repeated samples take their place.", "Cure the finding above.");

#[derive(Clone, Default)]
struct Source {
    size: u64,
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
        self.size.saturating_sub(self.distinct)
    }

    /// How many samples `drop_last` could leave out of every pass, by chance.
    fn allowance(&self, batch: f64) -> u64 {
        let dropped = (batch / self.size as f64).min(0.5);
        let passes = (self.deliveries / self.distinct.max(1)).min(64);
        let mean = (0..passes).fold(self.size as f64, |left, _| left * dropped);
        mean as u64 + ((25.0 * mean) as u64).isqrt() + u64::from(mean > 0.001)
    }
}

pub(super) fn judge(case: &mut Case<'_>) {
    let sizes = match (case.facts.samples, &case.facts.run) {
        (Some(samples), _) => vec![samples],
        (None, Some(run)) if run.filtered => {
            return case.notes.push(
                "A filter, or a packer that meets an empty document, leaves samples out, so none counts as missing.".into(),
            );
        }
        (None, Some(run)) if run.details.phases.iter().any(|phase| phase.skip > 0) => {
            return case.notes.push("A phase skips data, so no sample counts as missing.".into());
        }
        (None, Some(run)) => {
            run.sources.iter().map(|s| if s.weight > 0.0 { s.samples } else { 0 }).collect()
        }
        (None, None) => vec![],
    };
    if sizes.iter().all(|&size| size == 0) {
        return case.notes.push("The data set's size is not known, so the log cannot show missing samples: give --samples N.".into());
    }
    let sources = count(case, sizes);
    case.unseen = sources.iter().map(Source::unseen).fold(0, u64::saturating_add);
    if case.facts.samples.is_some_and(|samples| samples < case.census.distinct) {
        case.notes.push(format!(
            "The log holds {} distinct keys, more than the size given.",
            case.census.distinct
        ));
    }
    let crowded = case.has(&[Kind::RanksOverlap, Kind::Repeats]);
    let whole = !(case.facts.partial || case.facts.shared_keys || case.census.is_sparse());
    let (mut missing, mut size, mut examples) = (0u64, 0u64, Vec::new());
    for (number, source) in (0..).zip(&sources) {
        let settled = source.late <= source.unseen().min(source.distinct) / 1000;
        let long_enough = source.deliveries >= source.size && (settled || crowded);
        if whole && long_enough && source.unseen() > source.allowance(case.census.batch()) {
            (missing, size) = (missing + source.unseen(), size + source.size);
            let name = |&index: &u64| match &case.facts.run {
                Some(run) => run.sample_name(number, index),
                None => format!("{index}"),
            };
            examples.extend(source.skipped.iter().map(name));
        }
    }
    if missing > 0 {
        let percent = 100.0 * missing as f64 / size as f64;
        let seen = format!(
            "{missing} of {size} samples ({percent:.1}%) never appear in {} deliveries.",
            case.census.deliveries()
        );
        let evidence = case.everywhere(missing, vec![]);
        let finding = case.report(
            Kind::Missing,
            seen,
            if crowded { CROWDED_OUT } else { LEFT_OUT },
            evidence,
        );
        finding.examples = examples.into_iter().take(EXAMPLES).collect::<Vec<String>>();
    } else if case.unseen > 0 {
        case.notes.push(format!("{} samples have not appeared, but the log is too short or too incomplete to call them missing.", case.unseen));
    }
}

fn count(case: &Case<'_>, sizes: Vec<u64>) -> Vec<Source> {
    let mut sources: Vec<_> =
        sizes.into_iter().map(|size| Source { size, ..Source::default() }).collect();
    let late = 0.9 * case.census.deliveries() as f32;
    // Unseen samples can be named only if keys are places in storage.
    let mut nameable = true;
    for &key in case.stored {
        let (number, index) = match case.keys.get(key) {
            Key::Stored { source, index } if case.facts.samples.is_none() => (source, Some(index)),
            Key::Stored { .. } => (0, None),
            Key::Text(text) => (0, text.parse().ok()),
        };
        let (Some(source), sample) =
            (sources.get_mut(number as usize), &case.samples[key as usize])
        else {
            continue;
        };
        source.distinct += 1;
        source.deliveries += u64::from(sample.count);
        source.late += u64::from(sample.sights[0] >= late);
        match index {
            Some(index) if index < source.size => source.skip_to(index),
            _ => nameable = false,
        }
    }
    for source in &mut sources {
        source.skip_to(source.size);
        source.skipped.retain(|_| nameable);
    }
    sources
}
