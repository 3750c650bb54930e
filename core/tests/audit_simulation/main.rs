//! The audit against simulated loaders, over many seeds, sizes and world sizes.
//!
//! `AUDIT_RUNS=500 cargo test -p feedline-core --test audit_simulation -- --nocapture` prints the
//! table of docs/performance.md.

mod faulty;
mod setup;
mod sound;

use feedline_core::audit::{self, Delivery, Facts, Intended, Kind, Marks, Verdict};
use feedline_core::log::{KeyList, Keys};
use setup::{Run, Setup};

struct Model {
    name: &'static str,
    /// Each is right as the first finding. A sound loader has none.
    faults: &'static [Kind],
    /// Whether `poor-shuffle` may be said of it too.
    is_rough: bool,
    needs: Needs,
    intended: &'static [Intended],
    least_ranks: usize,
    least_epochs: usize,
    /// The batches of each rank in one step.
    accumulation: usize,
    /// Changes a random set-up into one that the model can run.
    fit: fn(&Setup) -> Setup,
    run: fn(&Setup) -> Run,
}

/// Whether the audit must be told the dataset's size, to judge a model rightly.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Size,
    NoSize,
}

/// What the audit is told.
#[derive(Clone, Copy, Debug)]
struct View {
    has_epochs: bool,
    has_size: bool,
}

impl Model {
    fn new(name: &'static str, faults: &'static [Kind], run: fn(&Setup) -> Run) -> Self {
        let (is_rough, needs, intended, fit) = (false, Needs::Nothing, &[][..], |s: &Setup| *s);
        let (least_ranks, least_epochs, accumulation) = (1, 1, 1);
        Self {
            name,
            faults,
            is_rough,
            needs,
            intended,
            least_ranks,
            least_epochs,
            accumulation,
            fit,
            run,
        }
    }

    fn audit(&self, setup: &Setup, view: View) -> Verdict {
        let (run, mut list, mut keys) = ((self.run)(setup), KeyList::new(), Keys::new());
        (0..setup.samples).for_each(|sample| list.push(&sample.to_string()));
        keys.number(&list, &mut Vec::new()).unwrap();
        let mut deliveries = Vec::new();
        for place in 0..run.iter().map(Vec::len).max().unwrap() {
            for (rank, batches) in (0..).zip(&run) {
                let Some((epoch, batch)) = batches.get(place).filter(|it| !it.1.is_empty()) else {
                    continue;
                };
                let delivery = Delivery::new((place / self.accumulation) as u64, rank, batch);
                deliveries.push(delivery.epoch(view.has_epochs.then_some(*epoch as u64)));
            }
        }
        let mut facts = Facts::default();
        facts.samples = view.has_size.then_some(setup.samples as u64);
        facts.intended = self.intended.to_vec();
        audit::audit(&deliveries, &keys, &facts).unwrap()
    }

    /// The wrong verdicts among `runs`, for logs with epochs and for those without.
    fn wrong(&self, runs: u64) -> [u64; 2] {
        let mut wrong = [0; 2];
        for seed in 0..runs {
            let setup = (self.fit)(&Setup::random(seed, self.least_ranks, self.least_epochs));
            let has_size =
                self.needs == Needs::Size || (self.needs == Needs::Nothing && seed % 4 < 2);
            let view = View { has_epochs: seed % 2 == 0, has_size };
            let verdict = self.audit(&setup, view);
            let mut kinds = Vec::from_iter(verdict.findings.iter().map(|finding| finding.kind));
            if self.is_rough && self.faults != [Kind::PoorShuffle] {
                kinds.retain(|&kind| kind != Kind::PoorShuffle);
            }
            assert!(verdict.findings.iter().all(|finding| !finding.figures.is_empty()));
            if !kinds.first().map_or(self.faults.is_empty(), |first| self.faults.contains(first)) {
                let count = &mut wrong[usize::from(!view.has_epochs)];
                *count += 1;
                if *count <= 3 {
                    let seen = verdict
                        .findings
                        .first()
                        .map_or(verdict.notes.join(" "), |it| it.seen.clone());
                    println!("    {kinds:?} for {setup:?}, {view:?}: {seen}");
                }
            }
        }
        println!("{}: {wrong:?} wrong with and without epochs, of {runs} in all", self.name);
        wrong
    }
}

/// The runs of all `models`, and the wrong verdicts with and without epochs.
fn try_all(models: &[Model]) -> (u64, [u64; 2]) {
    let runs = std::env::var("AUDIT_RUNS").map_or(12, |runs| runs.parse().unwrap());
    let wrong = models.iter().map(|model| model.wrong(runs));
    (runs * models.len() as u64, wrong.fold([0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]))
}

fn audit_of(name: &str, setup: Setup) -> Verdict {
    let models = sound::models().into_iter().chain(faulty::models());
    let model = { models }.find(|model| model.name == name).unwrap();
    model.audit(&setup, View { has_epochs: true, has_size: true })
}

const PLAIN: Setup = Setup { seed: 1, samples: 1000, ranks: 2, batch: 10, epochs: 4 };

#[test]
fn sound_loaders_raise_no_alarm() {
    assert_eq!(try_all(&sound::models()).1, [0, 0]);
}

#[test]
fn the_root_cause_of_a_faulty_loader_comes_first() {
    let (runs, [with_epochs, without]) = try_all(&faulty::models());
    assert!(with_epochs * 100 <= runs / 2 && without * 16 <= runs / 2, "{with_epochs}, {without}");
}

#[test]
fn each_fault_is_given_its_true_cause() {
    for (name, cause) in [
        ("no sampler, one seed", "read the same stream"),
        ("a sampler with a seed per rank", "a seed of its own"),
        ("a resume with one rank's state on all", "the loader state that one of them"),
        ("workers that do not split", "do not split it"),
        ("a lone rank that draws with replacement", "drawn with replacement"),
        ("a resume that starts the epoch again", "without the loader's state"),
        ("a resume that skips half as many batches", "skipped fewer"),
        ("a resume in the first epoch's order", "another order"),
        ("a resume that drops the rest of the epoch", "dropped the rest"),
        ("a skip that stays on", "each later epoch"),
        ("a stream that is split twice", "between the ranks twice"),
        ("the same subset in every epoch", "the same part"),
    ] {
        let verdict = audit_of(name, PLAIN);
        assert!(verdict.findings[0].cause.contains(cause), "{name}: {verdict}");
    }
}

#[test]
fn faults_that_look_alike_are_told_apart() {
    type Case = (fn(&Setup) -> Run, Kind, &'static str);
    let cases: [Case; 7] = [
        (
            |s| s.each_epoch(|rank, epoch| s.sampler(rank % 2, epoch)),
            Kind::RanksOverlap,
            "LOCAL_RANK",
        ),
        (
            |s| s.each_epoch(|rank, epoch| s.shuffled(s.all(), epoch, rank)),
            Kind::RanksOverlap,
            "Pass `sampler=",
        ),
        (
            |s| s.each_epoch(|rank, epoch| s.sampler(rank, if rank == 0 { epoch } else { 0 })),
            Kind::RanksOverlap,
            "on every rank, outside",
        ),
        (|s| s.each_epoch(|rank, _| s.deal(&s.all(), rank)), Kind::SameOrder, "shuffle=True"),
        (
            |s| s.each_epoch(|rank, _| s.sampler(rank, 0)[..245].to_vec()),
            Kind::SameOrder,
            "set_epoch",
        ),
        (
            |s| s.each_epoch(|rank, epoch| s.sampler(rank, epoch)[..60 * epoch + 70].to_vec()),
            Kind::ShortEpoch,
            "If that is not meant",
        ),
        (
            |s| {
                let share = |rank: usize| [0..300, 300..600, 600..800, 800..1000][rank].clone();
                let own = |rank, epoch| s.shuffled(s.all(), epoch, 0)[share(rank)].to_vec();
                let batches = |rank, epoch| {
                    Vec::from_iter(own(rank, epoch).chunks(10).map(|it| (epoch as _, it.to_vec())))
                };
                (0..4).map(|rank| (0..4).flat_map(|epoch| batches(rank, epoch)).collect()).collect()
            },
            Kind::UnevenRanks,
            "same number of steps",
        ),
    ];
    for (run, kind, cure) in cases {
        let view = View { has_epochs: true, has_size: true };
        let verdict = Model::new("", &[], run).audit(&Setup { ranks: 4, ..PLAIN }, view);
        let first = verdict.findings.first();
        assert!(
            first.is_some_and(|it| it.kind == kind && it.cure.contains(cure)),
            "{cure}: {verdict}"
        );
    }
}

#[test]
fn a_data_set_that_is_padded_to_one_step_is_sound() {
    let padded = Model::new("", &[], |s| {
        s.each_epoch(|rank, epoch| {
            s.shuffled(s.all(), epoch, 0).repeat(2)[10 * rank..][..10].to_vec()
        })
    });
    let setup = Setup { samples: 40, ranks: 8, ..PLAIN };
    let verdict = padded.audit(&setup, View { has_epochs: true, has_size: false });
    assert!(verdict.findings.is_empty(), "{verdict}");
}

#[test]
fn a_resume_is_named_by_its_step_and_by_the_order_that_it_took() {
    let verdict = audit_of("a resume in the first epoch's order", Setup { epochs: 3, ..PLAIN });
    let step = 50 + PLAIN.stop();
    let wanted = format!("At step {step}, on ranks 0, 1, epoch 1 goes on in the order of epoch 0.");
    assert!(verdict.findings[0].seen.starts_with(&wanted), "{verdict}");
}

#[test]
fn a_fault_that_may_be_meant_names_its_flag() {
    let cure = |name| audit_of(name, PLAIN).findings.remove(0).cure;
    assert!(cure("a lone rank that draws with replacement").contains("--intended replacement"));
    assert!(cure("repeated augmentation, not declared").contains("--intended copies"));
}

#[test]
fn the_matrix_of_an_overlap_shows_which_ranks_copy_each_other() {
    let verdict = audit_of("two ranks with one number", Setup { ranks: 4, ..PLAIN });
    let Marks::Matrix(_, cells) = &verdict.findings[0].figures[0].marks else { panic!() };
    let full = Vec::from_iter((0..16).filter(|&at| cells[at] > 0.0).map(|at| (at, cells[at])));
    assert_eq!(full, [(1, 1.0), (4, 1.0)]);
}

#[test]
fn a_uniform_shuffle_scores_above_nine_tenths() {
    for seed in 0..20 {
        let score = audit_of("DistributedSampler", Setup::random(seed, 1, 1)).shuffle_score;
        assert!(score > 0.9, "{score} for seed {seed}");
    }
}

#[test]
fn two_steps_show_that_ranks_copy_each_other_and_say_what_they_cannot_show() {
    let model =
        Model::new("", &[], |_| vec![vec![(0, vec![5, 1, 9, 2]), (0, vec![7, 0, 3, 8])]; 2]);
    let verdict = model.audit(&PLAIN, View { has_epochs: false, has_size: true });
    assert_eq!(verdict.findings.len(), 1, "{verdict}");
    let finding = &verdict.findings[0];
    assert_eq!((finding.kind, finding.steps, finding.affected), (Kind::RanksOverlap, [0, 1], 8));
    assert_eq!(finding.ranks, ["0", "1"]);
    for topic in ["same-order", "missing", "shuffle"] {
        assert!(verdict.notes.iter().any(|note| note.contains(topic)), "{topic}");
    }
}

#[test]
fn missing_samples_are_named_where_keys_are_their_numbers() {
    let verdict = audit_of("a tenth never listed", Setup { epochs: 3, ..PLAIN });
    assert_eq!(verdict.findings[0].examples, ["900", "901", "902"]);
    assert_eq!(verdict.times_seen, [(0, 100), (3, 900)].into());
}
