//! JSON Lines give the values that `serde_json` gives.

#![no_main]

libfuzzer_sys::fuzz_target!(init: feedline_loader::set_warning_handler(|_| ()), |bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("a folder can be made");
    feedline_formats::record_fuzzing::jsonl(bytes, folder.path());
});
