//! The parser of split strings.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    for samples in [0, 1, 50, u64::MAX] {
        feedline_formats::fuzzing::slices(text, samples);
    }
});
