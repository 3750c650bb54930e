//! The launches of a feedline job. When a signal stops one, its ranks end at different steps, and a
//! later launch redoes the last steps, perhaps on other ranks.

use std::collections::BTreeMap;
use std::ops::Range;

use feedline_core::join_rows;
use feedline_core::log::{Header, Process};

use crate::scan::Scanned;
use crate::timeline::{Span, Timeline, are_uneven};

/// Launches with the same first step and world size deliver the same batches, so they are grouped.
fn launch_of(process: &Process) -> (u64, u32) {
    (process.first_step, process.ranks)
}

fn covers(mut rows: Vec<Range<u64>>, batch: u64) -> bool {
    join_rows(&mut rows);
    rows.first().is_some_and(|rows| rows.start == 0 && rows.end >= batch)
}

/// The stretches of steps that no log has all rows of, between steps that the logs have whole.
fn holes(spans: &[Span]) -> Vec<Range<u64>> {
    let mut changes = BTreeMap::<u64, Vec<&Span>>::new();
    for span in spans {
        changes.entry(span.start).or_default().push(span);
        changes.entry(span.end().saturating_add(1)).or_default();
    }
    let (mut running, mut holes) = (Vec::new(), Vec::new());
    let (mut was_whole, mut since) = (false, None);
    for (step, begun) in changes {
        running.extend(begun);
        running.retain(|span| span.end() >= step);
        let processes = || running.iter().filter_map(|span| span.process.as_ref());
        let rows = processes().flat_map(|process| process.rows.clone()).collect();
        let is_whole = processes().next().is_some_and(|first| covers(rows, first.batch));
        match (std::mem::replace(&mut was_whole, is_whole), is_whole) {
            (true, false) => since = Some(step),
            (false, true) => holes.extend(since.map(|since| since..step)),
            _ => {}
        }
    }
    holes
}

#[derive(Default)]
struct Launch<'a> {
    batch: u64,
    /// Each rank's spans.
    ranks: BTreeMap<u32, Vec<&'a Span>>,
    rows: Vec<Range<u64>>,
}

impl Launch<'_> {
    /// Whether its logs hold every row.
    fn is_whole(&self) -> bool {
        covers(self.rows.clone(), self.batch)
    }

    /// Each rank's last step, in its span with the largest `key`.
    fn ends(&self, key: fn(&Span) -> u64) -> Vec<(u32, u64)> {
        let end = |spans: &[&Span]| Some(spans.iter().max_by_key(|span| key(span))?.end());
        self.ranks.iter().filter_map(|(&rank, spans)| Some((rank, end(spans)?))).collect()
    }

    /// The last step that all its ranks took.
    fn reach(&self) -> Option<u64> {
        self.ends(Span::end).iter().map(|&(_, end)| end).min()
    }
}

impl Timeline {
    /// Takes the job's phases from its newest launch. What earlier launches delivered under other
    /// phases was rolled back. `any` is the run of a job that has logged no step.
    pub(crate) fn follow_newest_plan(&mut self, files: &[Scanned], any: &Header) {
        let header = |span: &Span| Some(&files[span.file].runs[span.run?]);
        let newest = self.newest().and_then(header).unwrap_or(any);
        let mut pieces = newest.has_pieces();
        for span in &mut self.spans {
            let Some(run) = header(span) else { continue };
            span.redone_from = run.diverges_from(newest).unwrap_or(u64::MAX);
            // A job that began before documents were split has both kinds of log.
            pieces = pieces.max(run.has_pieces());
        }
        self.facts.run = Some(newest.clone().pieces(pieces));
    }

    /// Every launch has a rank 0, whose files are numbered in order of time.
    fn newest(&self) -> Option<&Span> {
        let lowest = self.spans.iter().take_while(|span| span.rank == self.spans[0].rank);
        lowest.max_by_key(|span| span.file)
    }

    /// Decides which launch counts where they overlap, and which must have ended evenly.
    pub(crate) fn weigh_launches(&mut self) {
        let mut launches = BTreeMap::<_, Launch<'_>>::new();
        for span in &self.spans {
            let Some(process) = &span.process else { continue };
            let launch = launches.entry(launch_of(process)).or_default();
            launch.batch = process.batch;
            launch.ranks.entry(span.rank).or_default().push(span);
            launch.rows.extend_from_slice(&process.rows);
        }
        let Some(furthest) = launches.values().max_by_key(|launch| launch.reach()) else { return };
        // Files can be renamed, so it is enough that the newest launch or the furthest ended evenly.
        let newest = self.newest().and_then(|span| span.process.as_ref());
        let newest = newest.map_or(furthest, |process| &launches[&launch_of(process)]);
        let (last, ends) =
            [(newest, newest.ends(|span| span.file as u64)), (furthest, furthest.ends(Span::end))]
                .into_iter()
                .min_by_key(|(launch, ends)| (!launch.is_whole(), are_uneven(ends)))
                .expect("there are two");
        self.facts.ends = Some(ends);
        if !last.is_whole() {
            self.facts.partial = true;
            self.notes.push("The logs of some ranks are absent.".into());
        }
        if let [first, others @ ..] = &holes(&self.spans)[..] {
            let more = if others.is_empty() { "" } else { ", and so are later ones" };
            self.facts.partial = true;
            self.notes.push(format!(
                "Steps {} to {} are absent from the logs, in whole or in part{more}: a launch skipped them, or ran them with no log.",
                first.start,
                first.end - 1
            ));
        }
        let alone = launches.iter().filter(|((_, ranks), _)| *ranks == 1);
        let mut spans = alone.flat_map(|(_, launch)| launch.ranks.values());
        if spans.any(|spans| spans.iter().any(|span| span.file != spans[0].file)) {
            self.notes.push("Several logs are of rank 0 of 1 from the same step. They are read as reruns; if they ran at once, each rank believed that it was alone.".into());
        }

        // A launch that has all of a step goes before one that has a part, which would leave holes.
        let mut order: Vec<_> = launches.iter().collect();
        order.sort_by_cached_key(|(_, launch)| (launch.is_whole(), launch.reach()));
        let places: BTreeMap<_, _> = order.iter().map(|(key, _)| **key).zip(0..).collect();
        for span in &mut self.spans {
            span.precedence =
                span.process.as_ref().map_or(0, |process| places[&launch_of(process)]);
        }
    }
}
