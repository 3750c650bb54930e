//! A random pipeline of made-up documents, and a job that runs it.

use std::sync::Arc;

use feedline_core::lane::{Lane, LaneState, PackMode, Packer, Rules, Supply, Waiting, Weigh};
use feedline_core::{
    Fingerprint, Identity, Layout, Order, Result, SampleId, SampleRng, Setting, Shuffle, State,
    Timeline,
};

#[derive(Clone)]
pub(crate) struct Pipeline {
    seed: u64,
    layout: Layout,
    sources: Vec<Source>,
    /// The tokens in a row, and how the sources that share their rows fill them.
    pub(crate) row: usize,
    mode: PackMode,
    pool: usize,
    weigh: Weigh,
    pub(crate) phases: Vec<Phase>,
}

#[derive(Clone)]
struct Source {
    order: Order,
    rows: Rows,
    /// The share of its samples that is dropped, and the most tokens in one.
    dropped: f64,
    longest: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Finished,
    Shared,
    Own(PackMode),
}

#[derive(Clone)]
pub(crate) struct Phase {
    pub(crate) from_step: u64,
    pub(crate) batch: usize,
    pub(crate) skip: u64,
    pub(crate) weights: Option<Vec<f64>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Piece {
    pub(crate) id: SampleId,
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

/// A step's rows.
pub(crate) type Batch = Vec<Vec<Piece>>;

pub(crate) fn pick<T: Copy>(rng: &mut SampleRng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u64) as usize]
}

fn random_order(rng: &mut SampleRng, layout: Layout, seed: u64, source: u32) -> Order {
    let samples = 1 + pick(rng, &[5, 300, 1 << 50]).min(rng.below(1 << 51)) + rng.below(9);
    let shuffle = pick(rng, &[Shuffle::Full, Shuffle::Window, Shuffle::None]);
    let order = Order::builder(samples, layout).seed(seed).source(source).shuffle(shuffle);
    let files = [samples / 3, samples - samples / 3];
    let order = if rng.below(4) == 0 { order.whole_files(files) } else { order }.build().unwrap();
    let turns: Vec<usize> = (0..layout.lanes()).rev().collect();
    let order = if order.is_small(1000) { order.interleaved(&turns) } else { order };
    if order.ties_samples_to_lanes() { order.rotated() } else { order }
}

impl Pipeline {
    pub(crate) fn random(rng: &mut SampleRng) -> Self {
        const MODES: [PackMode; 3] = [PackMode::BestFit, PackMode::Concat, PackMode::Single];
        let lanes = pick(rng, &[1, 2, 3, 6, 8, 12, 16, 30, 64, 512]);
        let layout =
            Layout::new(lanes * pick(rng, &[1, 1, 2, 3])).unwrap().with_lanes(lanes).unwrap();
        let (seed, count, packs) = (rng.below(u64::MAX), 1 + rng.below(4) as u32, rng.below(4) > 0);
        let source = |number| {
            let own = Rows::Own(pick(rng, &MODES));
            let rows = pick(rng, &[Rows::Shared, Rows::Shared, own, Rows::Finished]);
            Source {
                order: random_order(rng, layout, seed, number),
                rows: if packs { rows } else { Rows::Finished },
                dropped: pick(rng, &[0.0, 0.2, 0.7]),
                longest: pick(rng, &[1, 10, 30, 200]),
            }
        };
        let sources = (0..count).map(source).collect();
        let (row, mode, pool) =
            (pick(rng, &[1, 4, 17, 40]), pick(rng, &MODES), pick(rng, &[1, 3, 16]));
        let weigh = pick(rng, &[Weigh::Samples, Weigh::Tokens]);
        let mut pipeline =
            Self { seed, layout, sources, row, mode, pool, weigh, phases: Vec::new() };

        let (mut from_step, mut batch) = (0, layout.batch());
        for number in 0..1 + rng.below(5) {
            let mut weights: Vec<f64> =
                (0..count).map(|_| pick(rng, &[0.0, 1.0, 1.0]) * rng.unit()).collect();
            weights[rng.below(count.into()) as usize] += 0.1;
            let weights = (number == 0 || rng.below(2) == 0).then_some(weights);
            pipeline.phases.push(Phase {
                from_step,
                batch,
                skip: pick(rng, &[0, 0, 0, 2]),
                weights,
            });
            from_step += 1 + rng.below(pipeline.span() / 3);
            let any = 1 + rng.below(40) as usize;
            batch = pick(rng, &[batch, 2 * layout.batch(), layout.batch().div_ceil(2), 12, any]);
        }
        pipeline
    }

    /// A number of steps that is quick to run.
    pub(crate) fn span(&self) -> u64 {
        if self.layout.lanes() > 16 { 8 } else { 40 }
    }

    pub(crate) fn with_phases_before(&self, step: u64) -> Self {
        let phases = self.phases.iter().filter(|phase| phase.from_step < step.max(1));
        Self { phases: phases.cloned().collect(), ..self.clone() }
    }

    pub(crate) fn timeline(&self) -> Timeline {
        let mut timeline = Timeline::new(self.layout);
        self.phases
            .iter()
            .for_each(|it| timeline.add_phase(it.from_step, it.batch, it.skip).unwrap());
        timeline
    }

    fn rules(&self) -> Arc<Rules> {
        let packer = |mode| Packer::new(&[self.row])?.with_pool(self.pool)?.with_mode(mode);
        let numbers = 0..self.sources.len();
        let sharing = numbers.clone().filter(|&number| self.sources[number].rows == Rows::Shared);
        let mut rules = Rules::builder(self.timeline(), numbers.len()).weigh(self.weigh);
        rules = rules.packer(packer(self.mode).unwrap(), sharing);
        for number in numbers {
            if let Rows::Own(mode) = self.sources[number].rows {
                rules = rules.packer(packer(mode).unwrap(), [number]);
            }
        }
        for Phase { from_step, weights, .. } in &self.phases {
            if let Some(weights) = weights {
                rules = rules.weights(*from_step, weights);
            }
        }
        rules.build().unwrap()
    }

    pub(crate) fn identity(&self) -> Identity {
        let setting = |Phase { from_step, batch, skip, weights }: &Phase| {
            Setting::new("phase", format!("{batch} {skip} {weights:?}")).in_phase(*from_step)
        };
        let identity = Identity::new(self.seed, self.layout, Fingerprint::new());
        let add = |identity: Identity, it: &Source| identity.source(&it.order, Fingerprint::new());
        let identity = self.sources.iter().fold(identity, add).stateful_lanes(self.layout);
        identity.settings(self.phases.iter().map(setting))
    }

    pub(crate) fn length(&self, id: SampleId) -> u64 {
        match &self.sources[id.source as usize] {
            Source { rows: Rows::Finished, .. } => self.row as u64,
            source => 1 + SampleRng::new(self.seed, id, 1).below(source.longest),
        }
    }

    pub(crate) fn concatenates(&self, id: SampleId) -> bool {
        let rows = self.sources[id.source as usize].rows;
        rows == Rows::Own(PackMode::Concat) || (rows, self.mode) == (Rows::Shared, PackMode::Concat)
    }

    /// The sample at a position of a lane's stream, unless it is dropped.
    fn sample(&self, lane: usize, source: usize, cursor: u64) -> Option<SampleId> {
        let (source, mut ids) = (&self.sources[source], Vec::new());
        source.order.extend_lane(lane, cursor, 1, &mut ids);
        ids.pop().filter(|&id| SampleRng::new(self.seed, id, 0).unit() >= source.dropped)
    }

    /// The samples that a lane has drawn and kept.
    pub(crate) fn kept<'a>(&'a self, lane: &'a LaneState) -> impl Iterator<Item = SampleId> {
        lane.cursors().iter().enumerate().flat_map(move |(source, &end)| {
            (0..end).filter_map(move |cursor| self.sample(lane.lane(), source, cursor))
        })
    }

    /// Runs every rank from `saved` up to step `end`, and merges their checkpoint files.
    pub(crate) fn run(
        &self,
        ranks: usize,
        saved: Option<&State>,
        end: u64,
        batches: &mut Vec<Batch>,
    ) -> State {
        let (rules, began) = (self.rules(), saved.map_or(0, State::step));
        saved.iter().for_each(|saved| saved.check(&self.identity()).unwrap());
        batches.resize(end as usize, Batch::new());
        let timeline = rules.timeline();
        let run_rank = |rank: usize| {
            let own = |batch: usize| rank * batch / ranks..(rank + 1) * batch / ranks;
            let mut numbers: Vec<usize> = timeline
                .batches(began..end)
                .flat_map(|it| timeline.lanes_of(&own(it), it))
                .collect();
            numbers.sort_unstable();
            numbers.dedup();
            let run_lane = |number: usize| {
                let (mut lane, mut supply) = (Lane::new(number, rules.clone()), Feed(self, number));
                if let Some(state) = saved.map(|saved| &saved.lanes()[number]) {
                    let rest = |&Waiting { id, offset }| Piece {
                        id,
                        offset,
                        length: self.length(id) - offset,
                    };
                    let load = || Ok(state.waiting().iter().map(rest).collect());
                    lane.restore(began, state, &supply, load).unwrap();
                }
                for step in began..end {
                    while lane.row() < timeline.lane_rows(number, step).start {
                        lane.next_row(&mut supply, &mut Vec::new()).unwrap();
                    }
                    for place in timeline.batch_rows(number, step) {
                        let mut row = Vec::new();
                        lane.next_row(&mut supply, &mut row).unwrap();
                        if own(timeline.batch(step)).contains(&place) {
                            assert_eq!(batches[step as usize].len(), place);
                            batches[step as usize].push(row);
                        }
                    }
                }
                lane.state(|piece| Waiting { id: piece.id, offset: piece.offset })
            };
            let (lanes, batch) =
                (numbers.into_iter().map(run_lane).collect(), timeline.batch(began));
            let state = State::new(self.identity(), began, end, Vec::from([own(batch)]));
            State::from_bytes(&state.with_batch(batch).with_lanes(lanes).to_bytes()).unwrap()
        };
        let merged = State::merge((0..ranks).map(run_rank)).unwrap();
        assert!(merged.is_complete());
        assert!((began..end).all(|step| batches[step as usize].len() == timeline.batch(step)));
        merged
    }
}

/// A pipeline, and the number of a lane.
struct Feed<'a>(&'a Pipeline, usize);

impl Supply for Feed<'_> {
    type Document = Piece;

    fn draw(&mut self, source: usize, cursor: u64) -> Result<Option<Piece>> {
        let id = self.0.sample(self.1, source, cursor);
        Ok(id.map(|id| Piece { id, offset: 0, length: self.0.length(id) }))
    }

    fn source(&self, piece: &Piece) -> usize {
        piece.id.source as usize
    }

    fn length(&self, piece: &Piece, _key: usize) -> usize {
        piece.length as usize
    }

    fn split(&mut self, rest: &mut Piece, length: usize) -> Piece {
        let (piece, length) = (*rest, length as u64);
        (rest.offset, rest.length) = (rest.offset + length, rest.length - length);
        Piece { length, ..piece }
    }

    fn epoch(&self, Piece { id, .. }: &Piece) -> Option<(u32, u64)> {
        self.0.sources[id.source as usize].order.is_small(1000).then_some((id.source, id.epoch))
    }
}
