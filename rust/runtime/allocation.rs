//! Fallible allocation, for buffers whose size depends on the input.

use std::alloc::{AllocError, Allocator, Layout, System};
use std::ptr::NonNull;

use crate::runtime::{Error, Result};

/// The bytes that must remain available for the small allocations that follow a large one.
const HEADROOM: usize = 2 << 20;

/// Fails if `len` items cannot be allocated. It guards infallible allocations, which would abort.
pub fn check_allocation<T>(len: usize, description: &'static str) -> Result<()> {
    if len > (1 << 18) / size_of::<T>() {
        let mut probe = Vec::<T>::new();
        probe
            .try_reserve_exact(len.saturating_add(HEADROOM / size_of::<T>()))
            .map_err(|_| Error::OutOfMemory(description))?;
        std::hint::black_box(&probe);
    }
    Ok(())
}

/// A fallible `vec![value; len]`. It probes first because only `vec!` gets zeroed pages lazily.
pub fn try_filled<T: Clone>(value: T, len: usize, description: &'static str) -> Result<Vec<T>> {
    check_allocation::<T>(len, description)?;
    Ok(vec![value; len])
}

/// A fallible `values.collect()`.
pub fn try_collect<T>(
    values: impl ExactSizeIterator<Item = T>,
    description: &'static str,
) -> Result<Vec<T>> {
    let mut collected = Vec::new();
    try_reserve(&mut collected, values.len(), description)?;
    collected.extend(values);
    Ok(collected)
}

/// Reserves capacity for `additional` more items.
#[inline(always)]
pub fn try_reserve<T>(
    values: &mut Vec<T>,
    additional: usize,
    description: &'static str,
) -> Result<()> {
    values
        .try_reserve(additional)
        .map_err(|_| Error::OutOfMemory(description))
}

/// An allocator that starts each buffer on a cache line, so that no vector load spans two.
#[derive(Clone, Copy, Default)]
pub struct CacheAligned;

// SAFETY: both methods forward to `System` with the same layout, which is at least as aligned.
unsafe impl Allocator for CacheAligned {
    fn allocate(&self, layout: Layout) -> std::result::Result<NonNull<[u8]>, AllocError> {
        System.allocate(layout.align_to(64).map_err(|_| AllocError)?)
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: `allocate` returned `start` for this aligned layout.
        unsafe { System.deallocate(start, layout.align_to(64).unwrap_unchecked()) }
    }
}

pub fn collect_aligned<T>(values: impl Iterator<Item = T>) -> Vec<T, CacheAligned> {
    let mut collected = Vec::new_in(CacheAligned);
    collected.extend(values);
    collected
}

/// Asks Linux to back a large, untouched buffer with huge pages, as numpy does. That reduces TLB
/// misses on random access.
pub fn advise_huge_pages<T>(start: *const T, len: usize) {
    #[cfg(target_os = "linux")]
    if len * size_of::<T>() >= 4 << 20 {
        let skip = start.cast::<u8>().align_offset(1 << 16);
        let first = start.wrapping_byte_add(skip).cast_mut().cast();
        // SAFETY: `MADV_HUGEPAGE` does not modify memory, and its failure is harmless.
        unsafe { libc::madvise(first, len * size_of::<T>() - skip, libc::MADV_HUGEPAGE) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, len);
}
