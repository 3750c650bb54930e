//! Large buffers, whose pages the kernel maps.

/// A huge page, on the usual processors.
const HUGE_PAGE: usize = 2 << 20;

/// An empty buffer with room for `bytes`. A large one asks for huge pages, since filling it would
/// otherwise take a page fault for each 4 KiB, which costs more than the copy.
pub fn large_buffer(bytes: usize) -> Vec<u8> {
    let mut buffer = Vec::<u8>::with_capacity(bytes);
    let skip = buffer.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let len = bytes.saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        advise_huge_pages(&mut buffer.spare_capacity_mut()[skip..][..len]);
    }
    buffer
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn advise_huge_pages(pages: &mut [std::mem::MaybeUninit<u8>]) {
    // SAFETY: the range is ours alone, and this advice changes neither its contents nor its mapping.
    // If it fails, the pages are only smaller.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: &mut [std::mem::MaybeUninit<u8>]) {}
