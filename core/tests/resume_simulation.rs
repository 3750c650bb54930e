//! Random pipelines, stopped at random steps and resumed on random world sizes of up to 512 ranks,
//! always give the batches of one uninterrupted run. `FEEDLINE_CASES` sets the number of cases.

use feedline_core::lane::{Lane, Mix, Packer, Supply, Waiting};
use feedline_core::{Fingerprint, Identity, Layout, Order, Result, SampleRng, Shuffle, State};

struct Pipeline {
    seed: u64,
    layout: Layout,
    orders: Vec<Order>,
    /// Of each source, the share that a filter drops and the share that fails in a map.
    losses: Vec<(f64, f64)>,
    mix: Mix,
    packer: Option<Packer>,
}

/// A step's rows, each a list of documents.
type Batch = Vec<Vec<Waiting>>;

fn pick<T: Copy>(rng: &mut SampleRng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u64) as usize]
}

impl Pipeline {
    fn random(rng: &mut SampleRng) -> Self {
        let lanes = pick(rng, &[1, 2, 3, 6, 8, 12, 16, 30, 64, 512]);
        let layout =
            Layout::new(lanes * pick(rng, &[1, 1, 2, 3])).unwrap().with_lanes(lanes).unwrap();
        let (seed, sources) = (rng.below(u64::MAX), 1 + rng.below(4) as u32);
        let order = |source| {
            let samples = 1 + pick(rng, &[5, 300, 1 << 50]).min(rng.below(1 << 51)) + rng.below(9);
            let shuffle = pick(rng, &[Shuffle::Full, Shuffle::Window, Shuffle::None]);
            let order = Order::builder(samples, layout).seed(seed).source(source).shuffle(shuffle);
            let files = [samples / 3, samples - samples / 3];
            let order = if rng.below(4) == 0 { order.whole_files(files) } else { order }.build()?;
            let turns: Vec<usize> = (0..lanes).rev().collect();
            let order = if order.is_small(1000) { order.interleaved(&turns) } else { order };
            Ok(if order.ties_samples_to_lanes() { order.rotated() } else { order })
        };
        let orders: Vec<Order> = (0..sources).map(order).collect::<Result<_>>().unwrap();
        let losses =
            (0..sources).map(|_| (pick(rng, &[0.0, 0.2, 0.7]), pick(rng, &[0.0, 0.1]))).collect();
        let mut weights: Vec<f64> =
            (0..sources).map(|_| pick(rng, &[0.0, 1.0, 1.0]) * rng.unit()).collect();
        weights[rng.below(sources.into()) as usize] += 0.1;
        let packer = (rng.below(2) == 0).then(|| {
            let lengths = vec![4 + rng.below(40) as usize; 1 + rng.below(2) as usize];
            Packer::new(&lengths).unwrap().with_pool(pick(rng, &[1, 3, 16])).unwrap()
        });
        Self { seed, layout, orders, losses, mix: Mix::new(&weights).unwrap(), packer }
    }

    fn identity(&self) -> Identity {
        let identity =
            Identity::new(self.seed, self.layout, self.mix.fingerprint(Fingerprint::new()));
        let add = |identity: Identity, order| identity.source(order, Fingerprint::new());
        self.orders.iter().fold(identity, add).stateful_lanes(self.layout)
    }

    /// Runs every rank from `saved` up to step `end`, and merges their checkpoint files.
    fn run(
        &self,
        ranks: usize,
        saved: Option<&State>,
        end: u64,
        batches: &mut Vec<Batch>,
    ) -> State {
        let began = saved.map_or(0, State::step);
        batches.resize(end as usize, Batch::new());
        let run_rank = |rank| {
            let rows = self.layout.rank_rows(rank, ranks).unwrap();
            let run_lane = |number| {
                let mut supply = Feed { pipeline: self, lane: number };
                let mut lane = Lane::new(number, self.mix.clone(), self.packer.clone());
                if let Some(saved) = saved {
                    saved.check(&self.identity()).unwrap();
                    let state = &saved.lanes()[number];
                    lane.restore(state, &supply, || Ok(state.waiting().to_vec())).unwrap();
                }
                for batch in &mut batches[began as usize..] {
                    for _ in 0..self.layout.lane_width() {
                        let mut row = Vec::new();
                        lane.next_row(&mut supply, &mut row).unwrap();
                        batch.push(row);
                    }
                }
                lane.state(|document| *document)
            };
            let lanes = self.layout.lanes_of(&rows).unwrap().map(run_lane).collect();
            let file =
                State::new(self.identity(), began, end, vec![rows]).with_lanes(lanes).to_bytes();
            State::from_bytes(&file).unwrap()
        };
        let merged = State::merge((0..ranks).map(run_rank)).unwrap();
        assert!(merged.is_complete());
        merged
    }
}

struct Feed<'a> {
    pipeline: &'a Pipeline,
    lane: usize,
}

impl Supply for Feed<'_> {
    type Document = Waiting;

    fn draw(&mut self, source: usize, cursor: u64) -> Result<Option<Waiting>> {
        let mut ids = Vec::new();
        self.pipeline.orders[source].extend_lane(self.lane, cursor, 1, &mut ids);
        let (filtered, failing) = self.pipeline.losses[source];
        let mut rng = SampleRng::new(self.pipeline.seed, ids[0], 0);
        Ok((rng.unit() >= filtered && rng.unit() >= failing)
            .then_some(Waiting { id: ids[0], offset: 0 }))
    }

    fn length(&self, document: &Waiting, _key: usize) -> usize {
        (1 + SampleRng::new(self.pipeline.seed, document.id, 1).below(30) - document.offset)
            as usize
    }

    fn split(&mut self, document: &mut Waiting, length: usize) -> Waiting {
        let piece = *document;
        document.offset += length as u64;
        piece
    }

    fn epoch(&self, Waiting { id, .. }: &Waiting) -> Option<(u32, u64)> {
        self.pipeline.orders[id.source as usize].is_small(1000).then_some((id.source, id.epoch))
    }
}

#[test]
fn any_restarts_on_any_world_sizes_equal_one_run() {
    let cases = std::env::var("FEEDLINE_CASES").map_or(300, |cases| cases.parse().unwrap());
    for case in 0..cases {
        let mut rng = SampleRng::keyed(Fingerprint::new().word(case));
        let pipeline = Pipeline::random(&mut rng);
        let lanes = pipeline.layout.lanes();
        let worlds: Vec<usize> = (1..=lanes).filter(|&ranks| lanes.is_multiple_of(ranks)).collect();

        let (mut saved, mut end, mut resumed) = (None, 0, Vec::new());
        for _ in 0..2 + rng.below(3) {
            end += rng.below(if lanes > 16 { 4 } else { 20 });
            saved = Some(pipeline.run(pick(&mut rng, &worlds), saved.as_ref(), end, &mut resumed));
        }
        let mut whole = Vec::new();
        let state = pipeline.run(1, None, end, &mut whole);
        assert!(resumed == whole, "case {case}: the batches differ");
        assert!(saved.unwrap().lanes() == state.lanes(), "case {case}: the states differ");
    }
}
