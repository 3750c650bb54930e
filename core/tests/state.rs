//! The checkpoint's bytes, and what it refuses.

use feedline_core::lane::LaneState;
use feedline_core::{Fingerprint, History, Identity, Layout, Order, Setting, Shuffle, State};

fn identity(seed: u64, batch: usize, shuffle: Shuffle, samples: u64, data: u64) -> Identity {
    let layout = Layout::new(batch).unwrap();
    let order = Order::builder(samples, layout).seed(seed).shuffle(shuffle).build().unwrap();
    Identity::new(seed, layout, Fingerprint::new()).source(&order, Fingerprint::new().word(data))
}

fn rank(rank: usize, step: u64) -> State {
    let rows = Layout::new(8).unwrap().rank_rows(rank, 4).unwrap();
    State::new(identity(7, 8, Shuffle::Full, 100, 1), 0, step, vec![rows])
        .with_lanes(vec![LaneState::unskipped(rank, step)])
}

#[test]
fn version_1_opens_whole_and_stays_marked_as_such() {
    let stored = State::from_bytes(include_bytes!("data/checkpoint-v1.state")).unwrap();
    let state = State::merge([rank(1, 300).with_padding(3).stopped(), rank(2, 310)]).unwrap();
    let state = state.with_earlier(&rank(2, 200));
    assert_eq!((stored.history(), stored.fingerprint()), (None, state.fingerprint()));
    assert_eq!(State::from_bytes(&stored.to_bytes()).unwrap(), stored);
    assert_eq!(stored.lane(2), Some((200, &LaneState::unskipped(2, 200))));
    assert_eq!(stored.with_history(state.history().unwrap().clone()), state);

    let stored: State = serde_json::from_str(include_str!("data/checkpoint-v1.json")).unwrap();
    assert_eq!(stored.history(), None);
    assert_eq!(stored.with_history(rank(1, 300).history().unwrap().clone()), rank(1, 300));
}

#[test]
fn version_2_has_these_bytes_and_this_serde_value() {
    let text = include_str!("data/checkpoint-v2.json").trim();
    let state: State = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&state).unwrap(), text);
    let bytes = include_bytes!("data/checkpoint-v2.state");
    assert_eq!((&state.to_bytes()[..], &State::from_bytes(bytes).unwrap()), (&bytes[..], &state));
    let history = History {
        fingerprint: 99,
        rotated: vec![0],
        fresh_starts: vec![1, 3],
        shared_lane: true,
        corrected_at: 100,
        began_in_version_1: true,
    };
    assert_eq!((state.history(), state.lanes()[0].waiting()[0].offset), (Some(&history), 4096));
}

#[test]
fn a_plain_checkpoint_is_under_256_bytes() {
    let layout = Layout::new(1 << 24).unwrap();
    let identity = identity(u64::MAX, 1 << 24, Shuffle::Window, 1 << 63, 1);
    let state = State::new(identity, u64::MAX, u64::MAX, vec![layout.rank_rows(1, 2).unwrap()]);
    assert!(state.to_bytes().len() < 256);
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let bytes = rank(1, 300).to_bytes();
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(
            State::from_bytes(&damaged).is_err() && State::from_bytes(&bytes[..bit / 8]).is_err()
        );
    }
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let mut bytes = b"FEEDCKPT\x03anything".to_vec();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    assert!(State::from_bytes(&bytes).unwrap_err().to_string().contains("version 3"));
}

#[test]
fn another_pipeline_is_refused_with_what_differs() {
    for (other, words) in [
        (identity(8, 8, Shuffle::Full, 100, 1), "seed 7, not 8"),
        (identity(7, 16, Shuffle::Full, 100, 1), "batch size 8, not 16"),
        (identity(7, 8, Shuffle::None, 100, 1), "shuffle full, not none"),
        (identity(7, 8, Shuffle::Full, 99, 1), "100 samples, not 99"),
        (identity(7, 8, Shuffle::Full, 100, 2), "other contents"),
    ] {
        let error = rank(0, 5).check(&other).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn ranks_merge_in_any_order_with_replicas_but_only_at_one_step() {
    let merged = State::merge([3, 1, 0, 1, 2].map(|number| rank(number, 5))).unwrap();
    assert!(merged.is_complete());
    assert_eq!(merged.lanes().iter().map(LaneState::lane).collect::<Vec<_>>(), [0, 1, 2, 3]);
    assert!(!State::merge([0, 1, 3].map(|number| rank(number, 5))).unwrap().is_complete());
    assert!(State::merge([rank(0, 5), rank(1, 6)]).unwrap_err().to_string().contains("step 6"));
}

#[test]
fn a_state_is_level_with_its_own_lanes_however_many_it_claims() {
    let layout = Layout::new(8).unwrap();
    let identity = identity(7, 8, Shuffle::Full, 100, 1).stateful_lanes(layout);
    let state = |lanes: &[usize]| {
        let lanes = lanes.iter().map(|&lane| LaneState::unskipped(lane, 5)).collect();
        State::new(identity.clone(), 0, 5, vec![2..4, 7..8]).with_lanes(lanes)
    };
    assert!(state(&[2, 3, 7]).is_level());
    assert!(!state(&[2, 3]).is_level() && !state(&[1, 2, 4, 7]).is_level());

    let mut stored = serde_json::to_value(state(&[2, 3, 7])).unwrap();
    stored["V2"]["identity"]["lanes"] = usize::MAX.into();
    assert!(!serde_json::from_value::<State>(stored).unwrap().is_level());
}

#[test]
fn settings_with_one_name_are_compared_in_their_order() {
    let tagged = |tags: &[&str]| {
        let settings = tags.iter().map(|tag| Setting::new("tag", tag).in_phase(1));
        identity(7, 8, Shuffle::Full, 100, 1).settings(settings)
    };
    let state = State::new(tagged(&["a", "b"]), 0, 5, Vec::new());
    state.check(&tagged(&["a", "b"])).unwrap();
    for (tags, words) in [(&["a", "c"][..], "tag b from step 1, not c"), (&["a"], "is gone")] {
        let error = state.check(&tagged(tags)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
