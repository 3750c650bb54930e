//! The sequences of an `.idx` that is accepted fill its `.bin`, and so do its chunks.

#![no_main]

libfuzzer_sys::fuzz_target!(init: feedline_loader::set_warning_handler(|_| ()), |bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("a folder can be made");
    feedline_formats::record_fuzzing::megatron(bytes, folder.path());
});
