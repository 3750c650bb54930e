//! Finds the plugin and its header, and says so when a test cannot run without them.

use std::io::Write;
use std::path::PathBuf;

/// Writes past the harness, which would hide the output of a test that passes.
pub(crate) fn skip<T>(why: &str) -> Option<T> {
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

pub(crate) fn plugin() -> Option<PathBuf> {
    std::env::var_os("PJRT_PLUGIN").map(PathBuf::from).or_else(|| skip("PJRT_PLUGIN is not set"))
}

/// The folder of `pjrt_c_api.h`, which the CPU plugin's wheel has.
pub(crate) fn headers() -> Option<PathBuf> {
    let folder = Some(plugin()?.with_file_name("include"));
    let found = folder.filter(|folder| folder.join("pjrt_c_api.h").exists());
    found.or_else(|| skip("the plugin has no header beside it"))
}
