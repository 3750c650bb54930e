//! Gathers spans and events while a recording runs. At other times it disables them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use antidote::Mutex;
use feedline_core::{Error, Result};
use serde_json::{Map, Value};
use tracing::callsite::rebuild_interest_cache;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::filter::DynFilterFn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::clock::unix_time;

/// A span is two entries. This bounds a trace's memory, and keeps it small enough to open.
pub(super) const MAX_ENTRIES: usize = 400_000;

/// Whether some recording has room. It is all that a span costs between profiles.
static WANTED: AtomicBool = AtomicBool::new(false);
static RECORDINGS: Mutex<BTreeMap<u64, Vec<Entry>>> = Mutex::new(BTreeMap::new());
static HAS_LAYER: AtomicBool = AtomicBool::new(false);

/// What a span or an event says.
#[derive(Clone, Debug)]
pub(super) struct Label {
    pub(super) metadata: &'static Metadata<'static>,
    pub(super) fields: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub(super) enum EntryKind {
    Enter(Id, Arc<Label>),
    Exit(Id),
    Event(Arc<Label>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) time: Instant,
    pub(super) thread: Thread,
    pub(super) kind: EntryKind,
}

fn with_recordings<T>(change: impl FnOnce(&mut BTreeMap<u64, Vec<Entry>>) -> T) -> T {
    let mut recordings = RECORDINGS.lock();
    let result = change(&mut recordings);
    WANTED.store(recordings.values().any(|entries| entries.len() < MAX_ENTRIES), Relaxed);
    result
}

fn record(kind: EntryKind) {
    let entry = Entry { time: Instant::now(), thread: thread::current(), kind };
    with_recordings(|recordings| {
        for entries in recordings.values_mut().filter(|entries| entries.len() < MAX_ENTRIES) {
            entries.push(entry.clone());
        }
    });
}

/// Gathers entries until it is stopped or dropped.
#[derive(Debug)]
pub(super) struct Recording {
    id: u64,
    started: Instant,
    started_unix: Duration,
}

impl Recording {
    pub(super) fn start() -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        if !HAS_LAYER.load(Relaxed) {
            return Err(Error::new("the program has a `tracing` subscriber of its own")
                .cure("add feedline_monitor::trace_layer() to it"));
        }
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let (started, started_unix) = (Instant::now(), unix_time(SystemTime::now()));
        with_recordings(|recordings| recordings.insert(id, Vec::new()));
        rebuild_interest_cache();
        Ok(Self { id, started, started_unix })
    }

    /// Ends the recording, and gives its entries.
    pub(super) fn stop(&self) -> Vec<Entry> {
        let entries = with_recordings(|recordings| recordings.remove(&self.id));
        rebuild_interest_cache();
        entries.unwrap_or_default()
    }

    /// An instant of the recording, in microseconds since 1970.
    pub(super) fn micros(&self, time: Instant) -> u64 {
        (self.started_unix + (time - self.started)).as_micros() as u64
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The layer that feeds profiles, for a program that has a `tracing` subscriber of its own.
///
/// Install that subscriber before building the monitor, which otherwise installs one.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(feedline_monitor::trace_layer()).init();
/// ```
pub fn trace_layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    HAS_LAYER.store(true, Relaxed);
    // A span that one layer's filter turns down is still built, unless its call site is off.
    let interest = |_| if WANTED.load(Relaxed) { Interest::sometimes() } else { Interest::never() };
    Recorder
        .with_filter(DynFilterFn::new(|_, _| WANTED.load(Relaxed)).with_callsite_filter(interest))
}

pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let wanted = DynFilterFn::new(|_, _| WANTED.load(Relaxed));
        let subscriber = tracing_subscriber::registry().with(Recorder).with(wanted);
        if !HAS_LAYER.load(Relaxed) && tracing::subscriber::set_global_default(subscriber).is_ok() {
            HAS_LAYER.store(true, Relaxed);
        }
    });
}

struct Recorder;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut label = Label { metadata: attributes.metadata(), fields: Map::new() };
        attributes.record(&mut label);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(Arc::new(label));
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(label) = span.extensions_mut().get_mut::<Arc<Label>>()
        {
            values.record(Arc::<Label>::make_mut(label));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(label) = context.span(id).and_then(|span| span.extensions().get().cloned()) {
            record(EntryKind::Enter(id.clone(), label));
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        record(EntryKind::Exit(id.clone()));
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut label = Label { metadata: event.metadata(), fields: Map::new() };
        event.record(&mut label);
        record(EntryKind::Event(Arc::new(label)));
    }
}

impl Label {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.fields.insert(field.name().into(), value.into());
    }
}

impl Visit for Label {
    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_built_only_while_a_recording_runs() {
        let is_built = || !tracing::info_span!("work").is_disabled();
        install();
        assert!(!is_built());
        let recording = Recording::start().unwrap();
        assert!(is_built());
        recording.stop();
        assert!(!is_built());
    }
}
