//! TFDS's metadata and records give values or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| feedline_formats::record_fuzzing::tfds(bytes));
