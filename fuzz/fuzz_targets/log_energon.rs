//! An Energon log reads the same however it is cut, and with either line ending.

#![no_main]

mod log_common;

use log_common::decode_however_cut;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Its first line settles the kind of log.
    let log = [&b"{\"t\": \"SavableDataLoader.iter\", \"r\": 0}\n"[..], bytes].concat();
    let windows = log.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    assert_eq!(decode_however_cut(&log), decode_however_cut(&windows));
});
