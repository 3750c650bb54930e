//! Chrome's trace event format.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use feedline_core::{Error, Result};
use feedline_storage::file;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::layer::{Entry, EntryKind, Label, MAX_ENTRIES, Recording};

pub(crate) const MERGED: &str = "merged.json";

pub(crate) fn trace_of(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("rank-{rank}.json"))
}

#[derive(Clone, Copy, Default, Serialize)]
struct Event<'a> {
    ph: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: usize,
    tid: usize,
    ts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<&'a Map<String, Value>>,
}

impl<'a> Event<'a> {
    /// A span or an event at this place and time, called by its field `title` if it has one.
    fn labelled(self, ph: &'a str, label: &'a Label, title: &str) -> Self {
        let (fields, metadata) = (&label.fields, label.metadata);
        let title = fields.get(title).and_then(Value::as_str);
        let args = (fields.len() > usize::from(title.is_some())).then_some(fields);
        let name = title.unwrap_or(metadata.name());
        Self { ph, name, cat: metadata.target(), args, ..self }
    }

    /// The span that this event began, ended at `end`.
    fn until(self, end: u64) -> Self {
        Self { dur: Some(end.saturating_sub(self.ts)), ..self }
    }
}

/// A trace file that is being written, an event a line.
struct Events<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl Events<'_> {
    fn push(&mut self, event: &(impl Serialize + ?Sized)) -> io::Result<()> {
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }

    /// Adds an event that has one argument.
    fn push_with(
        &mut self,
        event: Event<'_>,
        key: &str,
        value: impl Into<Value>,
    ) -> io::Result<()> {
        self.push(&Event { args: Some(&Map::from_iter([(key.into(), value.into())])), ..event })
    }
}

fn write_events(path: &Path, fill: impl FnOnce(&mut Events<'_>) -> io::Result<()>) -> Result<()> {
    file::write(path, |out| {
        out.write_all(br#"{"traceEvents":["#)?;
        fill(&mut Events { out, separator: "\n" })?;
        out.write_all(b"\n]}\n")
    })
}

/// Ends a recording and writes it as one rank's trace. Unix times line the ranks up when merged.
pub(super) fn write(path: &Path, pid: usize, recording: &Recording) -> Result<()> {
    let (entries, stopped) = (recording.stop(), Instant::now());
    let at = |tid, ts| Event { pid, tid, ts, ..Event::default() };
    let title = |name, tid| Event { ph: "M", name, ..at(tid, 0) };
    write_events(path, |out| {
        out.push_with(title("process_name", 0), "name", format!("rank {pid}"))?;
        let mut tids = HashMap::new();
        let mut open = Vec::new();
        for Entry { time, thread, kind } in &entries {
            let (ts, next) = (recording.micros(*time), tids.len() + 1);
            let tid = *tids.entry(thread.id()).or_insert(next);
            if tid == next {
                let name = thread.name().unwrap_or("thread");
                out.push_with(title("thread_name", tid), "name", name)?;
            }
            match kind {
                EntryKind::Enter(id, label) => {
                    open.push((id, at(tid, ts).labelled("X", label, "name")))
                }
                EntryKind::Exit(id) => {
                    let entered = open.iter().rposition(|span| (span.0, span.1.tid) == (id, tid));
                    if let Some(place) = entered {
                        out.push(&open.remove(place).1.until(ts))?;
                    }
                }
                EntryKind::Event(label) => write_event(out, label, at(tid, ts))?,
            }
        }
        let full_at = entries.get(MAX_ENTRIES - 1).map(|entry| entry.time);
        let end = recording.micros(full_at.unwrap_or(stopped));
        if full_at.is_some() {
            out.push(&Event { ph: "i", name: "the trace is full, and ends here", ..at(1, end) })?;
        }
        open.iter().try_for_each(|(_, span)| out.push(&span.until(end)))
    })
}

fn write_event(out: &mut Events<'_>, label: &Label, at: Event<'_>) -> io::Result<()> {
    let mut counters = (label.fields.iter())
        .filter_map(|(field, value)| Some((field.strip_prefix("counter.")?, value)))
        .peekable();
    if counters.peek().is_none() {
        return out.push(&at.labelled("i", label, "message"));
    }
    counters.try_for_each(|(name, value)| {
        out.push_with(Event { ph: "C", name, ..at }, "value", value.clone())
    })
}

#[derive(Deserialize)]
struct Trace<'a> {
    #[serde(borrow, rename = "traceEvents")]
    events: Vec<&'a RawValue>,
}

/// Joins the ranks' traces in one profile's folder into `merged.json` there, and returns its path.
///
/// The last rank to write its trace does this automatically. Call it if a rank never wrote one.
pub fn merge_traces(folder: impl AsRef<Path>) -> Result<PathBuf> {
    let folder = folder.as_ref();
    let mut ranks: Vec<usize> = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| Error::at(folder.display(), error))? {
        let name = entry.map_err(|error| Error::at(folder.display(), error))?.file_name();
        let rank = name.to_str().and_then(|name| name.strip_prefix("rank-")?.strip_suffix(".json"));
        ranks.extend(rank.and_then(|rank| rank.parse::<usize>().ok()));
    }
    if ranks.is_empty() {
        return Err(Error::new("has no trace named rank-N.json").context(folder.display()));
    }
    ranks.sort_unstable();
    let merged = folder.join(MERGED);
    write_events(&merged, |out| {
        ranks.iter().try_for_each(|&rank| {
            let path = trace_of(folder, rank);
            let mut copy = || {
                let text = fs::read(&path)?;
                let trace: Trace<'_> = serde_json::from_slice(&text)?;
                trace.events.iter().try_for_each(|event| out.push(event))
            };
            copy().map_err(|error| io::Error::other(Error::at(path.display(), error)))
        })
    })?;
    Ok(merged)
}
