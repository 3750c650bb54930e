//! Puts a loader's segments on one axis of steps, across restarts and epochs that count from 0.

use std::collections::BTreeMap;
use std::path::PathBuf;

use feedline_core::audit::{Facts, Writer};
use feedline_core::log::Process;

use crate::loaders::{LoggedLoader, Modality};
use crate::scan::{Owner, Scanned, Segment};
use crate::spool::Chunk;

/// A segment, placed on the run's axis of steps.
#[derive(Debug)]
pub(crate) struct Span {
    /// The rank, counted from 0 among those in the logs.
    pub(crate) rank: u32,
    pub(crate) chunks: Vec<Chunk>,
    /// Its first and last step as logged.
    pub(crate) logged: [u64; 2],
    /// The step that it begins at in the picture, and in the training run.
    pub(crate) drawn_at: u64,
    pub(crate) start: u64,
    /// From this step of the run on, it was redone by a later span.
    pub(crate) redone_from: u64,
    /// In a feedline log, its run's number in the file, and its process.
    pub(crate) run: Option<usize>,
    pub(crate) process: Option<Process>,
    /// If several feedline processes logged one row of a step, the highest precedence counts.
    pub(crate) precedence: usize,
    /// Its file's place among the files.
    pub(crate) file: usize,
    /// The loop's epoch, if [`Timeline::has_epochs`].
    pub(crate) epoch: u64,
    restart: bool,
}

impl Span {
    pub(crate) fn end(&self) -> u64 {
        self.start.saturating_add(self.logged[1] - self.logged[0])
    }

    pub(crate) fn drawn_end(&self) -> u64 {
        self.drawn_at.saturating_add(self.logged[1] - self.logged[0])
    }
}

/// The steps by which a rank may be ahead of another when both are stopped.
const MAX_LEAD: u64 = 4;

/// Phases give launches different batches, so their rows are compared as parts of this one.
const COMMON_BATCH: u64 = 1 << 62;

fn in_common_batch(mut process: Process) -> Process {
    let batch = std::mem::replace(&mut process.batch, COMMON_BATCH).max(1);
    let scale = |row: u64| {
        (u128::from(row.min(batch)) * u128::from(COMMON_BATCH) / u128::from(batch)) as u64
    };
    process.rows.iter_mut().for_each(|rows| *rows = scale(rows.start)..scale(rows.end));
    process
}

/// The segments of one rank in one file.
struct Stream<'a> {
    file: usize,
    owner: Owner,
    rank: u32,
    segments: Vec<&'a Segment>,
}

impl Stream<'_> {
    /// Where in the run it begins.
    fn start(&self) -> (u64, u64) {
        self.segments
            .first()
            .map_or((0, 0), |first| (first.epoch, first.first.max(first.made_before)))
    }

    fn name(&self) -> String {
        match self.owner {
            Owner::Disk { worker } => format!("{} worker {worker}", self.rank),
            _ => self.rank.to_string(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// By rank, and within a rank in order of time.
    pub(crate) spans: Vec<Span>,
    pub(crate) facts: Facts,
    /// Whether the loop logged its epochs, or began its steps again in each.
    pub(crate) has_epochs: bool,
    pub(crate) notes: Vec<String>,
}

impl Timeline {
    pub(crate) fn new(files: &[Scanned], paths: &[PathBuf], loader: &LoggedLoader) -> Self {
        let mut timeline = Self::default();
        timeline.facts.evaluation = loader.modality() == Modality::Val;
        let Some(&(first_file, owner)) = loader.files.first() else { return timeline };
        let ranks = chain(streams(files, loader));
        timeline.name_ranks(&ranks, paths);
        for (rank, streams) in (0..).zip(&ranks) {
            timeline.add_rank(rank, streams, files);
        }
        match owner {
            Owner::Feedline(run) => {
                timeline.facts.writer = Some(Writer::Feedline);
                timeline.follow_newest_plan(files, &files[first_file].runs[run]);
                timeline.weigh_launches();
                return timeline;
            }
            Owner::Energon(_) => {
                timeline.facts.writer = Some(Writer::Energon);
                timeline.draw_restores_after();
                let workers = |streams: &Vec<Stream<'_>>| {
                    streams[0].segments.first().map_or(0, |first| first.workers.len() as u64)
                };
                if let Some(config) = &loader.energon {
                    timeline.facts.buffered =
                        config.buffer.saturating_mul(ranks.iter().map(workers).sum());
                }
            }
            Owner::Plain => {
                timeline.continue_resumed_epochs();
                timeline.join_epochs(files);
            }
            // Workers read ahead of the loader, each by its own amount.
            Owner::Disk { .. } => timeline.facts.ends = Some(Vec::new()),
        }
        timeline.drop_redone_steps();
        timeline
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.spans.iter().any(|span| !span.chunks.is_empty())
    }

    /// The keys in all its spans, repeats included.
    pub(crate) fn kept(&self) -> u64 {
        self.spans.iter().flat_map(|span| &span.chunks).map(|chunk| u64::from(chunk.keys)).sum()
    }

    fn name_ranks(&mut self, ranks: &[Vec<Stream<'_>>], paths: &[PathBuf]) {
        let mut uses = BTreeMap::<String, usize>::new();
        ranks.iter().for_each(|streams| *uses.entry(streams[0].name()).or_default() += 1);
        let name = |streams: &Vec<Stream<'_>>| {
            let (name, file) =
                (streams[0].name(), paths[streams[0].file].file_name().unwrap_or_default());
            if uses[&name] > 1 { format!("{name} ({})", file.display()) } else { name }
        };
        self.facts.rank_names = ranks.iter().map(name).collect();
        if uses.len() < ranks.len() {
            self.notes.push("Several files have one rank number and begin at the same step, so they are read as separate ranks.".into());
        }
    }

    fn add_rank(&mut self, rank: u32, streams: &[Stream<'_>], files: &[Scanned]) {
        let mut epoch = 0;
        for (place, stream) in streams.iter().enumerate() {
            let epochs_before = epoch;
            let run = if let Owner::Feedline(run) = stream.owner { Some(run) } else { None };
            for (within, segment) in stream.segments.iter().enumerate() {
                self.has_epochs |= segment.epoch_is_logged || segment.epoch > 0;
                epoch = segment.epoch + if segment.epoch_is_logged { 0 } else { epochs_before };
                self.spans.push(Span {
                    rank,
                    chunks: segment.chunks.clone(),
                    logged: [segment.first, segment.last],
                    drawn_at: segment.first,
                    start: segment.first.max(segment.made_before),
                    redone_from: u64::MAX,
                    run,
                    process: run.map(|run| in_common_batch(files[stream.file].runs[run].process())),
                    precedence: 0,
                    file: stream.file,
                    epoch,
                    restart: segment.redone || segment.is_restored() || (place > 0 && within == 0),
                });
            }
        }
    }

    fn by_rank(&self) -> impl Iterator<Item = &[Span]> {
        self.spans.chunk_by(|a, b| a.rank == b.rank)
    }

    /// Energon counts from 0 after a restore. The picture shows each run after the one before.
    fn draw_restores_after(&mut self) {
        let from_the_start = self.spans.iter().any(|span| !span.restart);
        // A rank that a restore added has no earlier run of its own.
        let runs = self.by_rank().flat_map(|spans| {
            let first = usize::from(from_the_start && spans[0].restart);
            first..first + spans.len()
        });
        let runs: Vec<usize> = runs.collect();
        let mut starts = vec![0u64; runs.iter().max().map_or(0, |last| last + 2)];
        for (span, run) in self.spans.iter().zip(&runs) {
            starts[run + 1] = starts[run + 1].max(span.logged[1] + 1);
        }
        (1..starts.len()).for_each(|run| starts[run] = starts[run].saturating_add(starts[run - 1]));
        for (span, run) in self.spans.iter_mut().zip(runs) {
            span.drawn_at = span.drawn_at.saturating_add(starts[run]);
        }
    }

    /// A loop that skips batches on a resume may count the rest of the epoch from its first step
    /// again. That shows in an epoch that ends so much sooner than the others.
    fn continue_resumed_epochs(&mut self) {
        let length = |span: &Span| span.logged[1] - span.logged[0];
        for spans in self.spans.chunk_by_mut(|a, b| a.rank == b.rank) {
            let usual = spans.iter().map(length).max().unwrap_or(0);
            for place in 1..spans.len() {
                let (before, span) = (&spans[place - 1], &spans[place]);
                let is_rest =
                    span.epoch == before.epoch && span.logged[0] <= before.logged[0].min(1);
                let ends_epoch = spans.get(place + 1).is_some_and(|next| next.epoch > span.epoch);
                if is_rest && ends_epoch {
                    let skipped = (usual - length(span))
                        .min(before.end().saturating_add(1).saturating_sub(span.start));
                    spans[place].start += skipped;
                    spans[place].drawn_at += skipped;
                }
            }
        }
    }

    /// Where each epoch counts its steps afresh, puts it after the one before.
    fn join_epochs(&mut self, files: &[Scanned]) {
        let mut epochs = BTreeMap::<u64, [u64; 2]>::new();
        for span in &self.spans {
            let [first, last] = epochs.entry(span.epoch).or_insert([span.start, span.end()]);
            (*first, *last) = (span.start.min(*first), span.end().max(*last));
        }
        if epochs.values().is_sorted_by(|a, b| a[0] < b[0]) {
            return;
        }
        let (mut next, mut starts) = (None, BTreeMap::new());
        for (&epoch, &[first, last]) in &epochs {
            let start = next.unwrap_or(first);
            starts.insert(epoch, start);
            next = Some(start.saturating_add(last - first + 1));
        }
        for span in &mut self.spans {
            span.start = starts[&span.epoch].saturating_add(span.start - epochs[&span.epoch][0]);
            span.drawn_at = span.start;
        }
        let mut segments = files.iter().flat_map(|file| &file.segments);
        self.notes.push(if segments.any(Segment::epoch_is_inferred) {
            "A return to the first step is read as a new epoch, and steps are counted on through the epochs. Log `epoch` to be sure.".into()
        } else {
            "Each epoch's steps start again, so here they are counted on through the epochs.".into()
        });
        // An epoch that ranks leave at different steps hangs them, as the end of the run does.
        let mut ends = BTreeMap::<u64, Vec<(u32, u64)>>::new();
        for pair in self.spans.windows(2).filter(|pair| pair[0].rank == pair[1].rank) {
            // A rank that comes back within a later epoch was left out by a resume.
            let goes_on = !pair[1].restart && pair[1].logged[0] == epochs[&pair[1].epoch][0];
            if pair[0].epoch < pair[1].epoch && goes_on {
                ends.entry(pair[0].epoch).or_default().push((pair[0].rank, pair[0].end()));
            }
        }
        self.facts.ends = ends.into_values().find(|ends| are_uneven(ends));
    }

    /// A restart from a checkpoint undoes the steps after it, also on ranks that did not restart.
    fn drop_redone_steps(&mut self) {
        // For each step that a run restarted at, the last step at which a rank can have left it.
        let mut restarts = BTreeMap::<u64, u64>::new();
        for spans in self.spans.chunk_by_mut(|a, b| a.rank == b.rank) {
            let (mut from, end) = (u64::MAX, spans[spans.len() - 1].end());
            for place in (0..spans.len()).rev() {
                spans[place].redone_from = from;
                if spans[place].restart && place > 0 {
                    from = from.min(spans[place].start);
                    let reach = restarts.entry(spans[place].start).or_default();
                    // Ranks keep roughly in step, so one that ends much later went on after it.
                    let left = spans[place - 1].end();
                    let latest =
                        left.saturating_add(left.saturating_sub(spans[place].start) + MAX_LEAD);
                    *reach = end.saturating_sub(1).min(latest).max(left).max(*reach);
                }
            }
        }
        let mut ends = Vec::new();
        for spans in self.spans.chunk_by_mut(|a, b| a.rank == b.rank) {
            // Energon's ranks may restore a step apart.
            let own = spans.iter().rfind(|span| span.restart);
            let mut later = restarts.range(own.map_or(0, |span| span.start.saturating_add(2))..);
            let end = spans[spans.len() - 1].end();
            match later
                .rfind(|&(&step, &reach)| end <= reach && step <= end.saturating_add(MAX_LEAD))
            {
                Some((&step, _)) => {
                    spans.iter_mut().for_each(|span| span.redone_from = span.redone_from.min(step))
                }
                None => ends.push((spans[0].rank, end)),
            }
        }
        self.facts.ends.get_or_insert(ends);
    }
}

/// Whether ranks, each given with its last step, end at different steps.
pub(crate) fn are_uneven(ends: &[(u32, u64)]) -> bool {
    ends.iter().any(|end| end.1 != ends[0].1)
}

fn streams<'a>(files: &'a [Scanned], loader: &LoggedLoader) -> Vec<Stream<'a>> {
    let mut streams = Vec::new();
    for &(file, owner) in &loader.files {
        let mut ranks = BTreeMap::<u32, Vec<&Segment>>::new();
        for segment in files[file].segments.iter().filter(|segment| segment.owner == owner) {
            ranks.entry(segment.rank).or_default().push(segment);
        }
        if ranks.is_empty() {
            // In Energon's picture, a file that only made the loader takes up a colour.
            let made = files[file].loaders.iter().find(|made| Owner::Energon(made.id) == owner);
            ranks.extend(made.map(|made| (made.rank, Vec::new())));
        }
        streams.extend(ranks.into_iter().map(|(rank, segments)| Stream {
            file,
            owner,
            rank,
            segments,
        }));
    }
    streams
}

/// Joins each stream to the one that it continues. Ranks come in the order of their colours.
fn chain(streams: Vec<Stream<'_>>) -> Vec<Vec<Stream<'_>>> {
    let mut by_rank_name = BTreeMap::<String, Vec<Stream<'_>>>::new();
    streams
        .into_iter()
        .for_each(|stream| by_rank_name.entry(stream.name()).or_default().push(stream));
    let mut ranks: Vec<Vec<Stream<'_>>> = Vec::new();
    for mut streams in by_rank_name.into_values() {
        let earliest = streams.iter().map(Stream::start).min();
        // With inferred epochs, a later file may begin at a lower step, so file names decide.
        let by_name =
            streams.iter().flat_map(|stream| &stream.segments).any(|one| one.epoch_is_inferred());
        streams.sort_by_key(|stream| {
            if by_name { (0, u64::from(Some(stream.start()) != earliest)) } else { stream.start() }
        });
        let first = ranks.len();
        for stream in streams {
            let is_restored = stream.segments.first().is_some_and(|first| first.is_restored());
            let continues = match stream.owner {
                Owner::Feedline(_) => true,
                Owner::Energon(_) if !is_restored => false,
                _ => Some(stream.start()) != earliest,
            };
            let begun = ranks[first..].iter_mut().filter(|rank| !rank[0].segments.is_empty());
            match begun.min_by_key(|rank| rank.len()).filter(|_| continues) {
                Some(rank) => rank.push(stream),
                None => ranks.push(vec![stream]),
            }
        }
    }
    ranks.sort_by_key(|rank| match rank[0].owner {
        Owner::Energon(_) | Owner::Disk { .. } => (0, rank[0].file, rank[0].rank),
        _ => (rank[0].rank, rank[0].file, 0),
    });
    ranks
}
