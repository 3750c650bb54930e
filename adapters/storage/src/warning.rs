//! Where warnings go.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;

type Handler = Arc<dyn Fn(&str) + Send + Sync>;

static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// Sends the process's warnings to `handler`, in place of standard error.
pub fn set_warning_handler(handler: impl Fn(&str) + Send + Sync + 'static) {
    *HANDLER.lock() = Some(Arc::new(handler));
}

/// Tells the user of something that they would want to know, and that does not stop the run.
pub fn warn(message: impl Display) {
    let handler = HANDLER.lock().clone();
    match handler {
        Some(handler) => handler(&message.to_string()),
        // One write, so that the lines of ranks that share a terminal do not interleave.
        None => drop(std::io::stderr().write_all(format!("warning: {message}\n").as_bytes())),
    }
}
