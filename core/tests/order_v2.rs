//! What version 2 of the order adds, against its pinned values.

mod common;

use std::sync::Arc;

use feedline_core::lane::{Lane, Mix, Packer, Rules, Supply};
use feedline_core::{Layout, Order, Result, Shuffle, Timeline};
use serde_json::{Value, from_value, json};

fn pinned() -> Value {
    serde_json::from_str(include_str!("data/order-v2.json")).unwrap()
}

#[test]
fn lane_streams_never_change_and_can_be_inverted() {
    for case in pinned()["streams"].as_array().unwrap() {
        let number = |name: &str| case[name].as_u64().unwrap();
        let list = |name: &str| from_value::<Vec<u64>>(case[name].clone()).ok();
        let (lane, lanes) = (number("lane") as usize, number("lanes") as usize);
        let layout = Layout::new(number("batch") as usize).unwrap().with_lanes(lanes).unwrap();
        let mut builder = Order::builder(number("samples"), layout)
            .seed(number("seed"))
            .source(number("source") as u32)
            .shuffle(case["shuffle"].as_str().unwrap().parse().unwrap());
        if let Some(files) = list("files") {
            builder = builder.whole_files(files);
        }
        if let Some(most) = case["max_readers"].as_u64() {
            builder = builder.max_readers(most as usize).bytes(number("bytes"));
        }
        let mut order = builder.build().unwrap();
        order = order.with_fresh_starts(&list("fresh_starts").unwrap_or_default());
        if case["small"] == true {
            let turns = Mix::new(&[1.0; 2]).unwrap().turns(number("source") as usize, lanes);
            order = order.interleaved(&turns);
        }
        if case["rotated"] == true {
            assert!(order.ties_samples_to_lanes(), "{case}");
            order = order.rotated();
        }
        let mut ids = Vec::new();
        order.extend_lane(lane, number("cursor"), 40, &mut ids);
        assert_eq!(Some(ids.iter().map(|id| id.index).collect()), list("indices"), "{case}");
        for (cursor, id) in (number("cursor")..).zip(ids) {
            assert_eq!(order.lane_of(id.index, id.epoch), Some((lane, cursor)), "{case}");
        }
    }
}

#[test]
fn a_lane_of_a_team_picks_its_own_stream_from_each_window() {
    for (batch, lanes, most) in [(12, 6, 1), (12, 6, 3), (8, 8, 2), (30, 10, 5), (12, 4, 4)] {
        let layout = Layout::new(batch).unwrap().with_lanes(lanes).unwrap();
        let order = Order::builder(701, layout).shuffle(feedline_core::Shuffle::Window).block(1);
        let order = order.whole_files([300, 1, 400]).max_readers(most).build().unwrap();
        for (lane, cursor) in (0..lanes).flat_map(|lane| (0..250).map(move |at| (lane, at))) {
            let (window, mut stored) = (order.window(lane, cursor).unwrap(), Vec::new());
            window.runs(|run| stored.extend(run));
            let picked: Vec<u64> = window.picks().map(|pick| stored[pick]).collect();
            let mut ids = Vec::new();
            order.extend_lane(lane, cursor, picked.len() + 1, &mut ids);
            let next = ids.pop().unwrap();
            assert!(ids.iter().map(|id| id.index).eq(picked) && !ids.is_empty());
            assert!(next.epoch > window.epoch() || !stored.contains(&next.index));
        }
    }
}

/// A document is its number and the tokens that it has left.
struct Documents {
    epoch: Option<u64>,
}

impl Supply for Documents {
    type Document = (u64, usize);

    fn draw(&mut self, _source: usize, cursor: u64) -> Result<Option<(u64, usize)>> {
        Ok(Some((cursor, 1 + cursor as usize * 7 % 23)))
    }

    fn source(&self, _document: &(u64, usize)) -> usize {
        0
    }

    fn length(&self, document: &(u64, usize), _key: usize) -> usize {
        document.1
    }

    fn split(&mut self, document: &mut (u64, usize), length: usize) -> (u64, usize) {
        document.1 -= length;
        (document.0, length)
    }

    fn epoch(&self, document: &(u64, usize)) -> Option<(u32, u64)> {
        self.epoch.map(|samples| (0, document.0 / samples))
    }
}

#[test]
fn split_rows_never_change() {
    for (name, pool, epoch) in [("split", 5, None), ("split_small", 9, Some(4))] {
        let packer = Packer::new(&[10]).unwrap().with_pool(pool).unwrap();
        let mut lane = Lane::new(0, common::steady(&[1.0], Some(packer)));
        let row = |_| {
            let mut row = Vec::new();
            lane.next_row(&mut Documents { epoch }, &mut row).unwrap();
            row.into_iter().map(|document| document.0).collect::<Vec<_>>()
        };
        assert_eq!(json!((0..30).map(row).collect::<Vec<_>>()), pinned()[name]);
    }
}

/// A document is its source, its number and the tokens that it has left.
struct Numbered<'a>(&'a Value);

impl Supply for Numbered<'_> {
    type Document = [usize; 3];

    fn draw(&mut self, source: usize, cursor: u64) -> Result<Option<[usize; 3]>> {
        let tokens = match self.0["packer_of"][source] {
            Value::Null => self.0["row"].as_u64().unwrap() as usize,
            _ => 1 + cursor as usize * (7 + 4 * source) % 37,
        };
        Ok(Some([source, cursor as usize, tokens]))
    }

    fn source(&self, document: &[usize; 3]) -> usize {
        document[0]
    }

    fn length(&self, document: &[usize; 3], _key: usize) -> usize {
        document[2]
    }

    fn split(&mut self, document: &mut [usize; 3], length: usize) -> [usize; 3] {
        document[2] -= length;
        [document[0], document[1], length]
    }
}

fn rules_of(case: &Value) -> Result<Arc<Rules>> {
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let (phases, size) = (case["phases"].as_array().unwrap(), |it: &Value| number(it) as usize);
    let mut timeline =
        Timeline::new(Layout::new(size(&phases[0]["batch"]))?.with_lanes(size(&case["lanes"]))?);
    for phase in phases {
        timeline.add_phase(
            number(&phase["from_step"]),
            size(&phase["batch"]),
            number(&phase["skip"]),
        )?;
    }
    let mut rules = Rules::builder(timeline, 3).weigh(from_value(case["weigh"].clone()).unwrap());
    for phase in phases {
        if let Ok(weights) = from_value::<Vec<f64>>(phase["weights"].clone()) {
            rules = rules.weights(number(&phase["from_step"]), &weights);
        }
    }
    for (at, packer) in case["packers"].as_array().unwrap().iter().enumerate() {
        let own = Packer::new(&[size(&case["row"])])?.with_pool(size(&packer["pool"]))?;
        let own = own.with_mode(from_value(packer["mode"].clone()).unwrap())?;
        rules = rules.packer(own, (0..3).filter(|&source| case["packer_of"][source] == at));
    }
    rules.build()
}

#[test]
fn rows_with_phases_modes_and_weights_in_tokens_never_change() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("data/lanes-v2.json")).unwrap();
    for (number, case) in cases.iter().enumerate() {
        let rules = rules_of(case).unwrap();
        let (timeline, pinned) = (rules.timeline(), case["batches"].as_array().unwrap());
        let mut batches = vec![Vec::new(); pinned.len()];
        for number in 0..timeline.layout().lanes() {
            let mut lane = Lane::new(number, rules.clone());
            for (step, batch) in (0..).zip(&mut batches) {
                while lane.row() < timeline.lane_rows(number, step).end {
                    let mut row = Vec::new();
                    lane.next_row(&mut Numbered(case), &mut row).unwrap();
                    let place = timeline.locate(number, lane.row() - 1);
                    assert!(
                        place.is_none_or(|place| (place.step, place.row) == (step, batch.len()))
                    );
                    batch.extend(place.map(|_| row));
                }
            }
        }
        assert_eq!(json!(batches), case["batches"], "case {number}");
    }
}

#[test]
fn only_the_orders_that_were_uneven_are_changed() {
    let order = |samples, shuffle| {
        Order::builder(samples, Layout::new(32).unwrap().with_lanes(8).unwrap()).shuffle(shuffle)
    };
    let files =
        |count: u64| order(6400, Shuffle::Window).whole_files(vec![6400 / count; count as usize]);
    for (order, tied) in [
        (order(6400, Shuffle::Full), false),
        (order(6400, Shuffle::Window), false),
        (order(6400, Shuffle::Window).block(101), true),
        (order(6400, Shuffle::None), true),
        (order(6404, Shuffle::None), false),
        (files(64), false),
        (files(50), true),
    ] {
        assert_eq!(order.clone().build().unwrap().ties_samples_to_lanes(), tied, "{order:?}");
    }
    for (samples, lookahead, small) in
        [(31, 32, true), (32, 32, false), (263, 33, true), (264, 33, false)]
    {
        assert_eq!(order(samples, Shuffle::Full).build().unwrap().is_small(lookahead), small);
    }
}
