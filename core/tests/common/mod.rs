use std::sync::Arc;

use feedline_core::lane::{Packer, Rules};
use feedline_core::{Layout, Timeline};

/// Rules with one phase, under which every lane below 256 can run.
pub(crate) fn steady(weights: &[f64], packer: Option<Packer>) -> Arc<Rules> {
    let timeline = Timeline::new(Layout::new(256).unwrap().with_lanes(256).unwrap());
    let rules = Rules::builder(timeline, weights.len()).weights(0, weights);
    match packer {
        Some(packer) => rules.packer(packer, 0..weights.len()).build().unwrap(),
        None => rules.build().unwrap(),
    }
}
