//! Where warnings go.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use antidote::RwLock;

type Handler = Arc<dyn Fn(&str) + Send + Sync>;

/// A reader that a fork has left behind does not block other readers.
static HANDLER: RwLock<Option<Handler>> = RwLock::new(None);

/// Sends the process's warnings to `handler`, in place of standard error.
pub fn set_warning_handler(handler: impl Fn(&str) + Send + Sync + 'static) {
    *HANDLER.write() = Some(Arc::new(handler));
}

/// Tells the user of something that they would want to know, and that does not stop the run.
pub fn warn(message: impl Display) {
    let handler = HANDLER.read().clone();
    match handler {
        Some(handler) => handler(&message.to_string()),
        // One write, so that the lines of ranks that share a terminal do not interleave.
        None => drop(std::io::stderr().write_all(format!("warning: {message}\n").as_bytes())),
    }
}
