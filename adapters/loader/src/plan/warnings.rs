//! What a run does that its user may not expect.

use std::sync::Once;

use feedline_core::Shuffle;

use super::{Budget, Plan, PlannedSource};
use crate::warn;

impl Plan {
    /// Gives the warnings of a run that starts.
    pub(crate) fn warn(&self, budget: &Budget) {
        // A job may start many loaders, on many ranks.
        static WARNED: Once = Once::new();
        let mut faults = self.corrections.clone();
        if self.resumes_version_1() && !self.history.fresh_starts.is_empty() && self.has_steps() {
            faults.push("a longer run passed over the samples of a padded step".into());
        }
        if !faults.is_empty() {
            self.warn_of_correction(&faults.join(", and "));
        }
        let remote = self.sources.iter().find_map(|source| self.remote_cost(source));
        let warnings =
            [remote, self.split_windows(budget), self.unused_block(), self.shared_lanes()];
        let warnings: Vec<String> = warnings.into_iter().flatten().collect();
        if self.world.rank() == 0 && !warnings.is_empty() {
            WARNED.call_once(|| warnings.into_iter().for_each(warn));
        }
    }

    /// Warns that a checkpoint's run had these faults, which this one corrects.
    pub(crate) fn warn_of_correction(&self, faults: &str) {
        warn(format_args!(
            "the checkpoint is from version 1 of the order, in which {faults}; the run goes on from step {} in the corrected order",
            self.settings.start
        ));
    }

    fn remote_cost(&self, PlannedSource { config, order, .. }: &PlannedSource) -> Option<String> {
        let (title, samples) = (config.title(), order.samples());
        let groups = config.info.groups.as_ref().map(|(groups, _)| groups.len());
        let (files, lanes) =
            (groups.unwrap_or(config.info.parts().len()).max(1), self.layout.lanes());
        match order.shuffle() {
            _ if !config.info.remote || config.info.any_order => None,
            Shuffle::Full => Some(format!(
                "{title} is remote, so a full shuffle takes a request for each of its {samples} samples in every epoch; the window shuffle takes one for each MiB, and so does a cache that holds it all"
            )),
            Shuffle::Window
                if config.info.sequential && order.team_size() == 1 && files < lanes =>
            {
                Some(format!(
                    "{title} is remote and compressed, so its {lanes} lanes fetch its {files} files many times in every epoch; use fewer lanes, or decompress them"
                ))
            }
            _ => None,
        }
    }

    fn split_windows(&self, budget: &Budget) -> Option<String> {
        let (lanes, mib) = (self.streams(), budget.needed_for_windows?.div_ceil(1 << 20));
        Some(format!(
            "a window for each of this rank's {lanes} lanes does not fit in its read-ahead, so windows are fetched in parts, which takes more requests and bytes; use fewer lanes, or read ahead by {mib} MiB"
        ))
    }

    fn shared_lanes(&self) -> Option<String> {
        let (lanes, own) =
            (self.timeline.layout().lanes(), self.rows.iter().map(|it| it.len()).sum::<usize>());
        let times = self.lanes.len() as f64 / lanes as f64 * self.first_batch() as f64 / own as f64;
        (self.runs_lanes() && !self.history.shared_lane && times > 2.0).then(|| {
            format!("ranks share the job's {lanes} lanes, so each reads and maps {times:.0} times its share; a new job can have more lanes, up to its first batch")
        })
    }

    fn unused_block(&self) -> Option<String> {
        let windowed = self.sources.iter().any(|one| one.order.shuffle() == Shuffle::Window);
        let given = self.sources.iter().any(|one| one.config.block.is_some());
        (given && !windowed && !self.settings.eval)
            .then(|| "a block is given, but only the window shuffle has blocks".into())
    }
}
