//! A checkpoint that is accepted survives a round trip, and a lane can go on from it or refuses it.

#![no_main]

use feedline_core::lane::{Lane, Packer, Rules, Supply, Weigh};
use feedline_core::{Layout, Result, State, Timeline};

struct Anything;

impl Supply for Anything {
    type Document = ();

    fn draw(&mut self, _source: usize, _cursor: u64) -> Result<Option<()>> {
        Ok(Some(()))
    }

    fn source(&self, _document: &()) -> usize {
        0
    }

    fn split(&mut self, _document: &mut (), _length: usize) {}
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A fuzzer cannot guess a checksum, so the input is also tried with the right one.
    let body = &bytes[..bytes.len().saturating_sub(4)];
    let mended = [body, &crc32fast::hash(body).to_le_bytes()].concat();
    for state in [bytes, &mended].into_iter().flat_map(State::from_bytes) {
        assert_eq!(State::from_bytes(&state.to_bytes()).unwrap(), state);
        if let Ok(once) = State::merge([state.clone()]) {
            assert_eq!(State::merge([once.clone(), state.clone()]).unwrap().lanes(), once.lanes());
            let later = once.clone().with_earlier(&state);
            assert!((0..4).flat_map(|lane| later.lane(lane)).all(|(step, _)| step <= once.step()));
        }
        let _ = (state.is_level(), state.differences(&state));
        for saved in state.lanes().iter().filter(|lane| lane.lane() < 4).take(4) {
            let weights = &[3.0, 1.0, 2.0][..saved.cursors().len().min(3)];
            let timeline = Timeline::new(Layout::new(4).unwrap());
            let rules = Rules::builder(timeline, weights.len()).weights(0, weights);
            let rules = rules.weigh([Weigh::Samples, Weigh::Tokens][saved.lane() / 2]);
            let Ok(rules) = rules.packer(Packer::new(&[4]).unwrap(), 0..weights.len()).build()
            else {
                continue;
            };
            let (mut lane, step) = (Lane::new(saved.lane(), rules), state.step() >> 4);
            let load = || Ok(vec![(); saved.waiting().len()]);
            if lane.restore(step, saved, &Anything, load).is_ok() {
                let mut row = Vec::new();
                lane.next_row(&mut Anything, &mut row).unwrap();
                assert_eq!(row.len(), 4);
            }
        }
    }
});
