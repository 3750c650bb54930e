//! Every sample of an archive that a scan accepts can be read.

#![no_main]

libfuzzer_sys::fuzz_target!(init: feedline_loader::set_warning_handler(|_| ()), |bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("feedline-fuzz-{}.tar", std::process::id()));
    feedline_formats::fuzzing::tar(bytes, &path);
    let _ = std::fs::remove_file(path);
});
