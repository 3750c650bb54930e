//! A dataset's card chooses files, or is an error.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    feedline_formats::fuzzing::card(bytes, folder.path());
});
