//! A token file that is accepted is one sample, or sound chunks of as many tokens.

#![no_main]

libfuzzer_sys::fuzz_target!(init: feedline_loader::set_warning_handler(|_| ()), |bytes: &[u8]| {
    let folder = tempfile::tempdir().expect("a folder can be made");
    feedline_formats::record_fuzzing::tokens(bytes, folder.path());
});
