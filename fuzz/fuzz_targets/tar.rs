//! The scanner of tar shards, and the reader of a sample's headers.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| feedline_formats::fuzzing::tar(bytes));
