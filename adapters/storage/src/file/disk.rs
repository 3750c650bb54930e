//! What the kernel knows of the disk and the page cache, and the hints that it takes.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use crate::PerProcess;

/// The kernel reads only about this much for one hint.
#[cfg(target_os = "linux")]
const HINT_BYTES: u64 = 1 << 20;

/// A count that grows whenever this thread makes the kernel read from a disk, and not from the page
/// cache. Outside Linux it stays 0.
pub fn disk_reads() -> u64 {
    #[cfg(target_os = "linux")]
    // SAFETY: all-zero is a valid `rusage`, and the call only writes to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_inblock as u64
    }
    #[cfg(not(target_os = "linux"))]
    0
}

/// Has the kernel start to read `range` into the page cache, without waiting for it.
pub(super) fn will_need(_file: &File, _range: Range<u64>) {
    #[cfg(target_os = "linux")]
    for start in _range.clone().step_by(HINT_BYTES as usize) {
        let length = std::num::NonZero::new(HINT_BYTES.min(_range.end - start));
        let _ = rustix::fs::fadvise(_file, start, length, rustix::fs::Advice::WillNeed);
    }
}

/// The most that the page cache can hold for this process: the machine's memory, or its container's.
pub(super) static MEMORY_BYTES: PerProcess<u64> = PerProcess::new(|| {
    // SAFETY: `sysconf` takes any name.
    let size = |name| u64::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = cgroup_limits(&groups, Path::new("/sys/fs/cgroup"));
    limits.fold(size(libc::_SC_PHYS_PAGES) * size(libc::_SC_PAGESIZE), u64::min)
});

/// The limits on memory of the control groups that `groups` lists, and of those above them.
fn cgroup_limits(groups: &str, root: &Path) -> impl Iterator<Item = u64> {
    let files =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => Some(("", group, "memory.max")),
            ("memory", group) => Some(("memory", group, "memory.limit_in_bytes")),
            _ => None,
        });
    files.flat_map(move |(tree, group, name)| {
        let limit = move |group| fs::read_to_string(root.join(tree).join(group).join(name)).ok();
        Path::new(group).ancestors().filter_map(move |group| limit(group)?.trim().parse().ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_may_be_on_any_group_above_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "700\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), text).unwrap();
        }
        let groups = "4:memory:/hidden\n3:cpu:/job\n0::/job/step\n";
        assert_eq!(Vec::from_iter(cgroup_limits(groups, root.path())), [900, 700]);
    }
}
