//! The reader of a dataset's manifest.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| feedline_formats::fuzzing::manifest(bytes));
