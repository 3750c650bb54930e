//! An MDS shard with its `index.json` gives values or an error.

#![no_main]

libfuzzer_sys::fuzz_target!(init: feedline_loader::set_warning_handler(|_| ()), |bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("a folder can be made");
    feedline_formats::record_fuzzing::mds(bytes, folder.path());
});
