//! The reader of a shard's index.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| feedline_formats::fuzzing::index(bytes));
