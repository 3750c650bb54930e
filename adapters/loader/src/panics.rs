//! Turning panics into errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use feedline_core::{Error, Result};

thread_local! {
    /// Whether this thread is within [`catch_parser_panic`].
    static IS_PARSING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and turns a panic into an error, as the loader does with every stage.
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R> {
    message_of_panic(work).map_err(|text| Error::new(format!("a worker panicked: {text}")))
}

/// Runs another crate's parser that panics on some damaged input, and returns such a panic as an
/// error, with nothing printed.
///
/// The first call wraps the process's panic hook, which still gets every other panic.
pub fn catch_parser_panic<R>(parse: impl FnOnce() -> R) -> Result<R> {
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_PARSING.get() {
                hook(info);
            }
        }));
    });
    let was_parsing = IS_PARSING.replace(true);
    let result = message_of_panic(parse);
    IS_PARSING.set(was_parsing);
    result.map_err(|text| Error::new(format!("it is damaged, or cannot be read: {text}")))
}

fn message_of_panic<R>(work: impl FnOnce() -> R) -> Result<R, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").into()
    })
}
