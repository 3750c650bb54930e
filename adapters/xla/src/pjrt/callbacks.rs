//! The key-value callbacks through which a plugin's processes find each other.

use std::ffi::{c_char, c_int};
use std::fmt::Display;
use std::time::Duration;

use super::ffi::{self, Handle, MakeError};
use crate::Rendezvous;

const DEADLINE_EXCEEDED: c_int = 4;
const NOT_FOUND: c_int = 5;
const UNAVAILABLE: c_int = 14;
/// A value is preceded by its length, because its deleter is given only the pointer.
const HEADER: usize = size_of::<usize>();

/// Arguments with the callbacks set. `rendezvous` must not move while the client lives.
pub(super) fn over(rendezvous: &Rendezvous) -> ffi::ClientCreate {
    let user_arg = std::ptr::from_ref(rendezvous).cast();
    ffi::ClientCreate {
        kv_get_callback: Some(get),
        kv_get_user_arg: user_arg,
        kv_put_callback: Some(put),
        kv_put_user_arg: user_arg,
        kv_try_get_callback: Some(try_get),
        kv_try_get_user_arg: user_arg,
        ..Default::default()
    }
}

/// Answers `get` or `try_get`, whose arguments differ in layout but not in names.
macro_rules! answer {
    ($args:ident, $look:expr, $missing:expr, $why:literal) => {{
        let key = ffi::list($args.key, $args.key_size);
        match $look(&*$args.user_arg.cast::<Rendezvous>(), key) {
            Ok(Some(value)) => {
                ($args.value, $args.value_size) = (lend(&value), value.len());
                $args.value_deleter_callback = Some(take_back);
                Handle::default()
            }
            Ok(None) => fail($args.callback_error, $missing, format!($why, key.escape_ascii())),
            Err(error) => fail($args.callback_error, UNAVAILABLE, error),
        }
    }};
}

unsafe extern "C" fn get(args: *mut ffi::KeyValueGet) -> Handle {
    // SAFETY: the plugin passes valid arguments, with the `user_arg` that `over` set.
    unsafe {
        let args = &mut *args;
        // An endless wait arrives as a negative number, cut down from 64 bits.
        let timeout =
            u64::try_from(args.timeout_in_ms).map_or(Duration::MAX, Duration::from_millis);
        let look = |store: &Rendezvous, key| store.get(key, timeout);
        answer!(args, look, DEADLINE_EXCEEDED, "no process set the key {} in time")
    }
}

unsafe extern "C" fn try_get(args: *mut ffi::KeyValueTryGet) -> Handle {
    // SAFETY: as in `get`.
    unsafe {
        let args = &mut *args;
        answer!(args, Rendezvous::try_get, NOT_FOUND, "no process has set the key {}")
    }
}

unsafe extern "C" fn put(args: *mut ffi::KeyValuePut) -> Handle {
    // SAFETY: as in `get`.
    unsafe {
        let args = &*args;
        let (key, value) =
            (ffi::list(args.key, args.key_size), ffi::list(args.value, args.value_size));
        match (*args.user_arg.cast::<Rendezvous>()).put(key, value) {
            Ok(()) => Handle::default(),
            Err(error) => fail(args.callback_error, UNAVAILABLE, error),
        }
    }
}

unsafe fn fail(make: *const MakeError, code: c_int, message: impl Display) -> Handle {
    let message = message.to_string();
    // SAFETY: `make` is the plugin's own function, which copies the message.
    unsafe { (*make)(code, message.as_ptr().cast(), message.len()) }
}

fn lend(value: &[u8]) -> *mut c_char {
    let block = [&value.len().to_ne_bytes(), value].concat().into_boxed_slice();
    Box::into_raw(block).cast::<c_char>().wrapping_add(HEADER)
}

unsafe extern "C" fn take_back(value: *mut c_char) {
    // SAFETY: the plugin gives back, once, what `lend` made.
    unsafe {
        let block = value.sub(HEADER).cast::<u8>();
        let len = HEADER + block.cast::<usize>().read_unaligned();
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(block, len)));
    }
}
