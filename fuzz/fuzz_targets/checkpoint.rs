//! A checkpoint that is accepted survives a round trip, and a lane can go on from it or refuses it.

#![no_main]

use feedline_core::lane::{Lane, Mix, Packer, Supply};
use feedline_core::{Result, State};

struct Anything;

impl Supply for Anything {
    type Document = ();

    fn draw(&mut self, _source: usize, _cursor: u64) -> Result<Option<()>> {
        Ok(Some(()))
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
        for saved in state.lanes().iter().take(4) {
            let Ok(mix) = Mix::new(&[3.0, 1.0, 2.0][..saved.cursors().len().min(3)]) else {
                continue;
            };
            let mut lane = Lane::new(saved.lane(), mix, Packer::new(&[4]).ok());
            if lane.restore(saved, &Anything, || Ok(vec![(); saved.waiting().len()])).is_ok() {
                let mut row = Vec::new();
                lane.next_row(&mut Anything, &mut row).unwrap();
                assert_eq!(row.len(), 4);
            }
        }
    }
});
