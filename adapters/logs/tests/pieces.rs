//! The audit of packed runs that split their documents, with the rows of the real packer.

use feedline_core::lane::{Lane, Packer, Rules, Supply};
use feedline_core::{Fingerprint, Layout, SampleRng, Timeline};
use feedline_logs::{
    Format, Header, Kind, Pieces, Reader, Recorder, Result, SampleId, SourceInfo, Verdict,
};

const TOKENS: usize = 32;
const BATCH: usize = 8;

/// The documents in each row of a global batch.
type Step = Vec<Vec<SampleId>>;

/// Documents of 1 to `max_length` tokens. Their epochs count from `first_epoch`.
struct Documents {
    count: u64,
    max_length: u64,
    first_epoch: u64,
}

impl Supply for Documents {
    type Document = (SampleId, usize);

    fn draw(&mut self, _source: usize, cursor: u64) -> Result<Option<Self::Document>> {
        let hash = |a, b| Fingerprint::new().word(a).word(b);
        let epoch = self.first_epoch + cursor / self.count;
        let mut order = Vec::from_iter(0..self.count);
        let mut rng = SampleRng::keyed(hash(1, epoch));
        (1..order.len()).for_each(|at| order.swap(at, rng.below(at as u64 + 1) as usize));
        let index = order[(cursor % self.count) as usize];
        let length = 1 + SampleRng::keyed(hash(0, index)).below(self.max_length);
        Ok(Some((SampleId { source: 0, epoch, index }, length as usize)))
    }

    fn source(&self, _document: &Self::Document) -> usize {
        0
    }

    fn length(&self, document: &Self::Document, _key: usize) -> usize {
        document.1
    }

    fn split(&mut self, document: &mut Self::Document, length: usize) -> Self::Document {
        document.1 -= length;
        (document.0, length)
    }

    fn epoch(&self, document: &Self::Document) -> Option<(u32, u64)> {
        Some((0, document.0.epoch))
    }
}

struct Run {
    documents: u64,
    steps: Vec<Step>,
}

impl Run {
    /// Each lane has an equal share of the rows, and is 1,000 epochs ahead of the next.
    fn pack(documents: u64, max_length: u64, lanes: usize, steps: usize) -> Self {
        let mut steps = vec![Step::new(); steps];
        for number in 0..lanes {
            let first_epoch = 1000 * (lanes - 1 - number) as u64;
            let mut supply = Documents { count: documents, max_length, first_epoch };
            let rules =
                Rules::builder(Timeline::new(Layout::new(1).unwrap()), 1).weights(0, &[1.0]);
            let rules = rules.packer(Packer::new(&[TOKENS]).unwrap(), [0]).build().unwrap();
            let mut lane = Lane::new(0, rules);
            for step in &mut steps {
                for _ in 0..BATCH / lanes {
                    let mut row = Vec::new();
                    lane.next_row(&mut supply, &mut row).unwrap();
                    step.push(row.iter().map(|piece| piece.0).collect());
                }
            }
        }
        Self { documents, steps }
    }

    /// Audits the steps for which `is_logged(rank, step)` holds. A gap starts a new log.
    fn audit(&self, ranks: usize, is_logged: impl Fn(usize, usize) -> bool) -> Verdict {
        let dir = tempfile::tempdir().unwrap();
        for rank in 0..ranks {
            let mut recorder = None;
            for (step, rows) in self.steps.iter().enumerate() {
                if !is_logged(rank, step) {
                    recorder = None;
                    continue;
                }
                let recorder = recorder.get_or_insert_with(|| {
                    let header = Header::new(BATCH as u64).rank(rank as u32, ranks as u32);
                    let header =
                        header.first_step(step as u64).shuffle("full").pieces(Pieces::Consecutive);
                    let header = header.source(SourceInfo::new("", self.documents));
                    Recorder::create(&dir, &header, Format::Native).unwrap()
                });
                let ids = rows.chunks(BATCH / ranks).nth(rank).unwrap().concat();
                recorder.record(step as u64, &ids, [""; 0]).unwrap();
            }
        }
        Reader::new([dir.path()]).read().unwrap().audit(None).unwrap()
    }

    fn findings(&self, ranks: usize) -> Vec<Kind> {
        self.audit(ranks, |_, _| true).findings.iter().map(|finding| finding.kind).collect()
    }

    /// The step and the id of each piece.
    fn pieces(&self) -> impl Iterator<Item = (usize, SampleId)> {
        let steps = self.steps.iter().enumerate();
        steps.flat_map(|(step, rows)| rows.iter().flatten().map(move |&id| (step, id)))
    }
}

#[test]
fn ranks_that_share_a_lane_may_hold_pieces_of_one_document() {
    for max_length in [40, 90, 2000] {
        let run = Run::pack(300, max_length, 1, 400);
        for ranks in [1, 2, 4, 8] {
            assert_eq!(run.findings(ranks), [], "up to {max_length} tokens on {ranks} ranks");
        }
    }
}

#[test]
fn a_document_counts_once_in_each_epoch_however_many_are_in_flight() {
    let run = Run::pack(20, 600, 8, 1000);
    let mut distinct = Vec::from_iter(run.pieces().map(|(_, id)| (id.epoch, id.index)));
    distinct.sort_unstable();
    distinct.dedup();
    let verdict = run.audit(2, |_, _| true);
    assert!(verdict.findings.is_empty(), "{:?}", verdict.findings);
    assert_eq!(verdict.deliveries, distinct.len() as u64);
}

#[test]
fn a_gap_in_one_ranks_log_does_not_end_its_documents() {
    let verdict =
        Run::pack(20, 600, 8, 200).audit(2, |rank, step| step < [53, 50][rank] || step > 53);
    assert!(verdict.findings.is_empty(), "{:?}", verdict.findings);
}

#[test]
fn a_piece_after_a_documents_last_is_a_repeat() {
    let mut run = Run::pack(300, 90, 1, 200);
    let steps_of = |id| Vec::from_iter(run.pieces().filter(|it| it.1 == id).map(|it| it.0));
    let (id, last) = run
        .pieces()
        .find_map(|(_, id)| match steps_of(id)[..] {
            [first, last] if last > first + 1 => Some((id, last)),
            _ => None,
        })
        .unwrap();
    run.steps[last + 1][0].push(id);
    assert_eq!(run.findings(1), [Kind::Repeats]);
}

#[test]
fn a_rank_that_copies_another_is_found() {
    // With 20 tokens no document is split, and with 2,000 nearly all are.
    for max_length in [20, 90, 2000] {
        let mut run = Run::pack(300, max_length, 2, 1000);
        for step in &mut run.steps {
            let (first, second) = step.split_at_mut(BATCH / 2);
            second.clone_from_slice(first);
        }
        assert!(run.findings(2).contains(&Kind::RanksOverlap), "up to {max_length} tokens");
    }
}

#[test]
fn documents_that_come_again_in_their_epoch_are_found() {
    let mut run = Run::pack(2000, 90, 1, 100);
    run.steps.extend_from_within(40..);
    let findings = run.findings(2);
    assert!(findings.contains(&Kind::Repeats) || findings == [Kind::Replayed], "{findings:?}");
}

#[test]
fn lost_documents_are_missing() {
    let mut run = Run::pack(300, 90, 1, 400);
    run.steps.iter_mut().flatten().for_each(|row| row.retain(|id| id.index != 7));
    assert_eq!(run.findings(2), [Kind::Missing]);
}
