//! A memory map that turns a shrinking file into an error.
//!
//! Touching a mapped page that the file no longer has raises SIGBUS. While a thread is inside
//! [`Map::read`], the handler here puts zeros in that page's place and marks the map, and the read
//! fails when it returns. Any other SIGBUS goes to the handler that was there before.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};

use feedline_core::Result;
use memmap2::Mmap;

/// Linux allows a process about 65,000 maps, and the rest of the program needs some.
const MAX_MAPS: usize = 30_000;
/// How far from its end a file is searched for a byte that is not zero.
const TAIL: usize = 1 << 16;

static MAPS: AtomicUsize = AtomicUsize::new(0);
static GUARD: OnceLock<Option<Guard>> = OnceLock::new();

struct Guard {
    page: usize,
    previous: libc::sigaction,
}

/// A [`Map::read`] in progress, and the one that it is nested in.
struct Reading {
    map: *const Map,
    outer: *const Reading,
}

thread_local! {
    static READING: Cell<*const Reading> = const { Cell::new(ptr::null()) };
}

impl Drop for Reading {
    fn drop(&mut self) {
        READING.set(self.outer);
    }
}

/// A file mapped into memory, for reads too small to be worth a system call each.
#[derive(Debug)]
pub struct Map {
    bytes: Mmap,
    path: PathBuf,
    shrunk: AtomicBool,
    /// The last byte that is not zero, and its value. A cut within a page raises no signal, but it
    /// turns this byte to zero.
    sentinel: Option<(usize, u8)>,
}

impl Map {
    /// Maps `file`, which is at `path` and belongs to a dataset of `set_bytes` bytes.
    ///
    /// It gives `None` where [`read_at`](super::read_at) is the better way: on a network file system,
    /// for a set over half of the machine's or the container's memory, past 30,000 maps, or if `FEEDLINE_NO_MMAP` is set.
    pub fn new(file: &File, path: &Path, set_bytes: u64) -> Option<Self> {
        let mut map = Self::without_sentinel(file, path, set_bytes)?;
        map.sentinel = Some(map.guarded(|bytes| {
            let last = bytes.len() - 1;
            let at =
                (last.saturating_sub(TAIL)..last).rfind(|&at| bytes[at] != 0 && bytes[last] == 0);
            (at.unwrap_or(last), bytes[at.unwrap_or(last)])
        }));
        Some(map)
    }

    /// As [`Map::new`], but after a cut within a page, reads give zeros and no error.
    pub(crate) fn without_sentinel(file: &File, path: &Path, set_bytes: u64) -> Option<Self> {
        let wanted = std::env::var_os("FEEDLINE_NO_MMAP").is_none() && is_local(file);
        if !wanted || !Self::suits(set_bytes) || MAPS.load(SeqCst) >= MAX_MAPS {
            return None;
        }
        GUARD.get_or_init(install).as_ref()?;
        // SAFETY: another process may change the file, which no map can prevent. The bytes are only
        // lent within `read`, which survives a truncation and then discards what was read.
        let bytes = unsafe { Mmap::map(file) }.ok().filter(|bytes| !bytes.is_empty())?;
        // Only a hint: pages that come from the disk then arrive in large pieces, and take fewer faults.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        MAPS.fetch_add(1, SeqCst);
        Some(Self { bytes, path: path.into(), shrunk: false.into(), sentinel: None })
    }

    /// Has a fault read its own page from the disk, and not the next ones.
    pub(crate) fn stop_read_ahead(&self) {
        let _ = self.bytes.advise(memmap2::Advice::Random);
    }

    /// Whether a dataset of this size is under half of the memory that the process may use.
    pub(crate) fn suits(set_bytes: u64) -> bool {
        set_bytes <= *super::disk::MEMORY_BYTES / 2
    }

    /// Calls `read` with the file's bytes, on this thread alone. If the file has shrunk, `read` may
    /// see zeros, and its result is then replaced by an error.
    pub fn read<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let (result, is_cut) = self.guarded(|bytes| {
            let result = read(bytes);
            compiler_fence(SeqCst);
            // SAFETY: the pointer comes from a reference. The read is volatile because the point is
            // to see whether the byte has changed.
            let differs = |(at, value)| unsafe { ptr::read_volatile::<u8>(&bytes[at]) } != value;
            (result, self.sentinel.is_some_and(differs))
        });
        match is_cut || self.shrunk.load(SeqCst) {
            true => Err(super::changed(&self.path)),
            false => Ok(result),
        }
    }

    /// Asks the processor to start loading these bytes into its cache.
    #[inline]
    pub fn prefetch(&self, bytes: Range<usize>) {
        for at in (bytes.start & !63..bytes.end.min(self.bytes.len())).step_by(64) {
            let _line = self.bytes.as_ptr().wrapping_add(at);
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch is a hint that never faults, and every x86-64 has it.
            unsafe {
                std::arch::x86_64::_mm_prefetch(_line.cast(), std::arch::x86_64::_MM_HINT_T1);
            }
            #[cfg(target_arch = "aarch64")]
            // SAFETY: a prefetch is a hint that never faults, and changes no register or memory.
            unsafe {
                std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _line, options(nostack, readonly));
            }
        }
    }

    fn guarded<R>(&self, read: impl FnOnce(&[u8]) -> R) -> R {
        let reading = Reading { map: self, outer: READING.get() };
        READING.set(&reading);
        compiler_fence(SeqCst);
        let result = read(&self.bytes);
        compiler_fence(SeqCst);
        result
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        MAPS.fetch_sub(1, SeqCst);
    }
}

fn install() -> Option<Guard> {
    // SAFETY: all-zero is a valid `sigaction`, both point to live values, and the handler has the
    // signature that `SA_SIGINFO` calls for. `sysconf` takes any name.
    unsafe {
        let page = usize::try_from(libc::sysconf(libc::_SC_PAGESIZE)).ok()?;
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        (libc::sigaction(libc::SIGBUS, &action, &mut previous) == 0)
            .then_some(Guard { page, previous })
    }
}

extern "C" fn on_bus_error(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let Some(Some(guard)) = GUARD.get() else { return };
    // SAFETY: the kernel passes a valid `info`. Each `Reading` in the list, and its map, belongs to
    // a call that this signal interrupted. The pages replaced lie within that map, which unmaps them.
    unsafe {
        let address = (*info).si_addr() as usize;
        let mut reading = READING.get();
        while let Some(Reading { map, outer }) = reading.as_ref() {
            let (map, page) = (&**map, address & !(guard.page - 1));
            let (start, end) = (map.bytes.as_ptr() as usize, map.bytes.as_ptr_range().end as usize);
            if (start..end).contains(&address) {
                map.shrunk.store(true, SeqCst);
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
                if libc::mmap(page as *mut _, end - page, libc::PROT_READ, flags, -1, 0)
                    != libc::MAP_FAILED
                {
                    return;
                }
            }
            reading = *outer;
        }
        libc::sigaction(signal, &guard.previous, ptr::null_mut());
        libc::raise(signal);
    }
}

/// Whether the file is on a file system known to be local, where a page fault is cheap.
#[cfg(target_os = "linux")]
fn is_local(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    // ext, XFS, Btrfs, tmpfs, overlayfs, F2FS and ZFS.
    const LOCAL: [u32; 7] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1];
    // SAFETY: all-zero is a valid `statfs`, and the descriptor is open.
    let kind = unsafe {
        let mut stats: libc::statfs = std::mem::zeroed();
        (libc::fstatfs(file.as_raw_fd(), &mut stats) == 0).then_some(stats.f_type as u32)
    };
    kind.is_some_and(|kind| LOCAL.contains(&kind))
}

#[cfg(not(target_os = "linux"))]
fn is_local(_: &File) -> bool {
    false
}
