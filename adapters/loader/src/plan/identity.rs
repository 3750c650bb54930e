//! What of a pipeline a checkpoint records, to refuse one that gives other steps.
//!
//! Maps and `skip_errors` are left out, so that a run can resume with a mended map, or past the
//! sample that ended it. The hashes cover the first phase; each later one adds named settings.

use feedline_core::lane::{PackMode, Packer, Weigh};
use feedline_core::{Fingerprint, Identity, Setting, Shuffle};

use super::packing::inline_table;
use super::schedule::PlannedPhase;
use super::{Packing, PlannedSource, Schedule, Settings};

/// The parts of a plan that its identity is made from.
pub(super) struct Identified<'a> {
    pub(super) settings: &'a Settings,
    pub(super) schedule: &'a Schedule,
    pub(super) sources: &'a [PlannedSource],
}

impl Identified<'_> {
    /// The identity, with the names of all that it covers.
    pub(super) fn identity(&self) -> Identity {
        let contents = self.sources.iter().map(|source| source.config.info.contents);
        let mut identity = self.as_in_version_1().contents(contents.collect());
        if let Some(packer) = self.first_sources().iter().find_map(|it| it.packer.as_ref()) {
            identity = identity.pack_long(packer.long());
        }
        if let (Some(packing), Some(packer)) = (&self.settings.packing, self.shared_packer()) {
            let pool = Setting::new("pack_pool", packing.pool.unwrap_or(Packer::DEFAULT_POOL));
            // Another mode is among the settings already.
            let mode = (packer.mode() == PackMode::BestFit)
                .then(|| Setting::new("pack_mode", packer.mode()));
            identity =
                identity.settings([Setting::new("pack", packing.table()), pool]).settings(mode);
        }
        let is_named = self.sources[0].config.name.is_some();
        identity.settings(is_named.then(|| self.weights(&self.schedule.phases[0])))
    }

    /// The identity without what a checkpoint of version 1 does not record.
    pub(super) fn as_in_version_1(&self) -> Identity {
        let (first, sources) = (&self.schedule.phases[0], self.first_sources());
        let mut hash = first.mix_of(first.active()).fingerprint(Fingerprint::new());
        hash = hash.word(self.settings.eval.into());
        if let Some(packer) = self.shared_packer() {
            hash = packer.fingerprint(hash);
        }
        hash = sources.iter().fold(hash, selection);

        let mut named = self.first_settings();
        hash = named.iter().fold(hash, |hash, setting| setting.fingerprint(hash));
        named.extend(self.phase_settings());
        let identity = Identity::new(self.settings.seed, sources[0].order.layout(), hash);
        let add = |identity: Identity, source: &PlannedSource| {
            identity.source(&source.order, source.config.info.fingerprint)
        };
        sources.iter().fold(identity, add).settings(named)
    }

    fn first_sources(&self) -> &[PlannedSource] {
        &self.sources[..self.schedule.begun(0)]
    }

    fn shared_packer(&self) -> Option<&Packer> {
        self.first_sources().iter().find_map(PlannedSource::shared_packer)
    }

    /// Those of the first phase that are not the defaults.
    fn first_settings(&self) -> Vec<Setting> {
        let mut all = Vec::new();
        let mode = self.shared_packer().map(Packer::mode).filter(|&it| it != PackMode::BestFit);
        all.extend(mode.map(|mode| Setting::new("pack_mode", mode)));
        if self.settings.packs_epochs() {
            let lanes = self.sources[0].order.layout().lanes();
            let hash = Fingerprint::new().word(lanes as u64);
            all.push(Setting::new("end", "by epochs").hashed(hash));
        }
        for source in self.first_sources() {
            all.extend(self.source_settings(source, source.config.pack_alone.is_some()));
        }
        all.extend(self.weigh().filter(|(step, _)| *step == 0).map(|(_, setting)| setting));
        all
    }

    fn phase_settings(&self) -> Vec<Setting> {
        let (phases, mut all) = (&self.schedule.phases, Vec::new());
        for (number, phase) in phases.iter().enumerate() {
            let before = number.checked_sub(1).map(|before| &phases[before]);
            let own = [
                before
                    .filter(|it| it.batch != phase.batch)
                    .map(|_| Setting::new("batch", phase.batch)),
                before.filter(|_| phase.has_new_weights).map(|_| self.weights(phase)),
                (phase.skip > 0).then(|| Setting::new("skip", phase.skip)),
            ];
            all.extend(own.into_iter().flatten().map(|it| it.in_phase(phase.from_step)));
        }
        // With another batch, even a plain order depends on the lanes.
        if let Some(phase) = phases.iter().find(|phase| phase.batch != phases[0].batch) {
            let lanes = self.sources[0].order.layout().lanes();
            all.push(Setting::new("lanes", lanes).in_phase(phase.from_step));
        }
        for (slot, source) in self.sources.iter().enumerate().skip(self.schedule.begun(0)) {
            let step = self.schedule.first_of(slot).from_step;
            let own = self.source_settings(source, true).into_iter().chain([data(source)]);
            all.extend(own.map(|setting| setting.in_phase(step)));
        }
        all.extend(self.weigh().filter(|it| it.0 > 0).map(|(step, it)| it.in_phase(step)));
        all
    }

    fn source_settings(&self, source: &PlannedSource, with_packer: bool) -> Vec<Setting> {
        let pack = |(packing, packer): (&Packing, &Packer)| {
            let is_alone = source.config.pack_alone.is_some();
            let (mode, long) = (packer.mode(), packer.long());
            let shown = format!("{} ({mode}, {long})", packing.table());
            let hash = Fingerprint::new().bytes(shown.as_bytes()).word(is_alone.into());
            Setting::new("pack", shown).hashed(packer.fingerprint(hash))
        };
        let packer = source.packer.as_ref().filter(|_| with_packer);
        let own = source.config.settings.iter().cloned();
        let all = own.chain(self.settings.packing.as_ref().zip(packer).map(pack));
        all.map(|setting| setting.of_source(source.config.number)).collect()
    }

    /// If weights count tokens, the first step at which that matters.
    fn weigh(&self) -> Option<(u64, Setting)> {
        let mixes_packed = |phase: &&PlannedPhase| {
            phase.active().count() > 1 && phase.active().any(|it| self.sources[it].packer.is_some())
        };
        let phase = self.schedule.phases.iter().find(mixes_packed)?;
        (self.settings.weigh() == Weigh::Tokens && !self.settings.eval)
            .then(|| (phase.from_step, Setting::new("weigh", "tokens")))
    }

    /// Shown as a pipeline file would have them.
    fn weights(&self, phase: &PlannedPhase) -> Setting {
        let mut hash = phase.mix_of(phase.active()).fingerprint(Fingerprint::new());
        let mut entries = Vec::new();
        for slot in phase.active() {
            let config = &self.sources[slot].config;
            hash = hash.word(config.number.into());
            entries.push((config.name.as_deref().unwrap_or_default(), phase.weights[slot]));
        }
        Setting::new("weights", inline_table(entries)).hashed(hash)
    }
}

/// Adds which source it is, and what decides which of its samples are kept.
fn selection(hash: Fingerprint, PlannedSource { config, .. }: &PlannedSource) -> Fingerprint {
    hash.word(config.number.into()).word(config.filters.into()).word(config.tag.finish())
}

/// The data and the order of a source that begins in a later phase.
fn data(source: &PlannedSource) -> Setting {
    let PlannedSource { config, order, .. } = source;
    let window = if order.shuffle() == Shuffle::Window { order.window_samples() } else { 0 };
    let hash = selection(config.info.fingerprint, source).word(order.samples());
    let hash = hash.bytes(order.shuffle().name().as_bytes()).word(window);
    Setting::new("the data of", config.name.as_deref().unwrap_or_default())
        .of_source(config.number)
        .hashed(hash)
}
