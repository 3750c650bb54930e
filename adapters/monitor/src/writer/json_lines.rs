//! JSON lines are appended to `rank-N.jsonl`. All have `kind`, `step` and `time` (seconds since
//! 1970). A non-finite value is the string `NaN`, `inf` or `-inf`.
//!
//! | `kind` | Other fields |
//! | --- | --- |
//! | `start` | `version`, `rank`, `ranks` |
//! | `progress` | `text`, `values` |
//! | `scalars` | `values` |
//! | `note`, `warning` | `text` |
//! | `artifact` | `name`, `location` |
//! | `end` | |

use std::path::PathBuf;
use std::time::SystemTime;

use feedline_core::Result;
use serde_json::{Value, json};

use super::{Record, Writer};
use crate::clock::unix_time;
use crate::file::Appender;

const VERSION: u32 = 1;

/// Appends a JSON object a record to `rank-N.jsonl` in a folder.
///
/// ```text
/// {"kind":"scalars","step":20,"time":1766733000.25,"values":{"loss":0.21}}
/// ```
#[derive(Debug)]
pub struct JsonLines {
    folder: PathBuf,
    file: Option<Appender>,
}

impl JsonLines {
    /// The folder and the file are made when the monitor is built.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), file: None }
    }
}

impl Writer for JsonLines {
    fn write(&mut self, step: u64, record: &Record<'_>) -> Result<()> {
        let mut line = match *record {
            Record::Start(run) => {
                self.file =
                    Some(Appender::open(&self.folder, &format!("rank-{}.jsonl", run.rank))?);
                json!({"kind": "start", "version": VERSION, "rank": run.rank, "ranks": run.ranks})
            }
            Record::Progress { text, metrics } => {
                json!({"kind": "progress", "text": text, "values": object(metrics)})
            }
            Record::Scalars(values) => json!({"kind": "scalars", "values": object(values)}),
            Record::Note(text) => json!({"kind": "note", "text": text}),
            Record::Artifact { name, location } => {
                json!({"kind": "artifact", "name": name, "location": location})
            }
            Record::Warning(text) => json!({"kind": "warning", "text": text}),
            Record::End => json!({"kind": "end"}),
            Record::Position => return Ok(()),
        };
        line["step"] = step.into();
        line["time"] = unix_time(SystemTime::now()).as_secs_f64().into();
        self.file.as_mut().map_or(Ok(()), |file| file.append(format!("{line}\n").as_bytes()))
    }
}

/// JSON has no NaN or infinity, so these are written as strings rather than lost.
fn object(values: &[(&str, f64)]) -> Value {
    let number =
        |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string()) };
    values.iter().map(|&(name, value)| (name, number(value))).collect()
}
