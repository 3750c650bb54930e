use std::path::PathBuf;
use std::time::SystemTime;

use feedline_core::Result;
use prost::Message;

use super::{Record, RunInfo, Writer};
use crate::clock::unix_time;
use crate::file::Appender;

/// Writes a TensorBoard event file: metrics as scalars, and all the rest as text.
///
/// With several ranks, each has a subfolder `rank-N`, which TensorBoard shows as a run of its own.
#[derive(Debug)]
pub struct TensorBoard {
    folder: PathBuf,
    file: Option<Appender>,
}

impl TensorBoard {
    /// The folder and the file are made when the monitor is built.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), file: None }
    }

    fn start(&mut self, run: RunInfo) -> Result<()> {
        let own = self.folder.join(format!("rank-{}", run.rank));
        let folder = if run.ranks > 1 { &own } else { &self.folder };
        // TensorBoard reads a folder's files in name order, so a restart's must sort last.
        let now = unix_time(SystemTime::now());
        let name =
            format!("events.out.tfevents.{}.{:09}.feedline", now.as_secs(), now.subsec_nanos());
        self.file = Some(Appender::open(folder, &name)?);
        self.append(0, Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
        let Some(finished) = run.first_step else { return Ok(()) };
        // This tells TensorBoard to forget what an earlier process wrote of the steps to be redone.
        // It ignores the first such event, and the earlier process may have written none.
        (0..2).try_for_each(|_| {
            let session_log = Some(SessionLog { status: SESSION_START });
            self.append(finished.saturating_add(1), Event { session_log, ..Event::default() })
        })
    }

    fn append(&mut self, step: u64, event: Event) -> Result<()> {
        let event = Event { wall_time: unix_time(SystemTime::now()).as_secs_f64(), step, ..event };
        self.file.as_mut().map_or(Ok(()), |file| file.append(&frame(&event)))
    }
}

impl Writer for TensorBoard {
    fn write(&mut self, step: u64, record: &Record<'_>) -> Result<()> {
        let value = match *record {
            Record::Start(run) => return self.start(run),
            Record::Position | Record::End => return Ok(()),
            Record::Progress { text, metrics } => {
                metrics.iter().map(Value::scalar).chain([Value::text("progress", text)]).collect()
            }
            Record::Scalars(values) => values.iter().map(Value::scalar).collect(),
            Record::Note(text) => vec![Value::text("notes", text)],
            Record::Artifact { name, location } => {
                vec![Value::text("artifacts", &format!("{name}: {location}"))]
            }
            Record::Warning(text) => vec![Value::text("warnings", text)],
        };
        self.append(step, Event { summary: Some(Summary { value }), ..Event::default() })
    }
}

/// A TFRecord: the length and the bytes, each followed by its masked CRC-32C.
fn frame(event: &Event) -> Vec<u8> {
    let checksum = |bytes| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
    let body = event.encode_to_vec();
    let length = (body.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length).to_le_bytes(), &body, &checksum(&body).to_le_bytes()].concat()
}

// The few fields of TensorFlow's messages that are needed.

const SESSION_START: i32 = 1;
const DT_STRING: i32 = 7;

#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(uint64, tag = 2)]
    step: u64,
    #[prost(string, optional, tag = 3)]
    file_version: Option<String>,
    #[prost(message, optional, tag = 5)]
    summary: Option<Summary>,
    #[prost(message, optional, tag = 7)]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = 1)]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = 1)]
    value: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = 1)]
    tag: String,
    #[prost(float, optional, tag = 2)]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = 8)]
    tensor: Option<Tensor>,
    #[prost(message, optional, tag = 9)]
    metadata: Option<Metadata>,
}

#[derive(Message)]
struct Tensor {
    #[prost(int32, tag = 1)]
    dtype: i32,
    #[prost(string, repeated, tag = 8)]
    string_val: Vec<String>,
}

#[derive(Message)]
struct Metadata {
    #[prost(message, optional, tag = 1)]
    plugin_data: Option<PluginData>,
}

#[derive(Message)]
struct PluginData {
    #[prost(string, tag = 1)]
    plugin_name: String,
}

impl Value {
    fn scalar(&(tag, value): &(&str, f64)) -> Self {
        Self { tag: tag.into(), simple_value: Some(value as f32), ..Self::default() }
    }

    fn text(tag: &str, text: &str) -> Self {
        // TensorBoard renders Markdown, in which indented lines stay plain text.
        let text = format!("    {}", text.replace('\n', "\n    "));
        Self {
            tag: tag.into(),
            simple_value: None,
            tensor: Some(Tensor { dtype: DT_STRING, string_val: vec![text] }),
            metadata: Some(Metadata {
                plugin_data: Some(PluginData { plugin_name: "text".into() }),
            }),
        }
    }
}
