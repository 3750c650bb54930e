//! The reader of the index of a folder of images.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| feedline_formats::fuzzing::images_index(bytes));
