//! Run-time SIMD dispatch, and prefetching.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::Level;

static SUPPORTED: LazyLock<Vec<(&str, Level)>> = LazyLock::new(|| {
    let levels = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", Level::new().as_avx512().map(Level::Avx512)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", Level::new().as_avx2().map(Level::Avx2)),
        #[cfg(target_arch = "aarch64")]
        ("neon", Level::new().as_neon().map(Level::Neon)),
        ("portable", Some(Level::fallback())),
    ];
    Vec::from_iter(
        levels
            .into_iter()
            .filter_map(|(name, level)| Some((name, level?))),
    )
});
static SELECTED: AtomicUsize = AtomicUsize::new(0);

/// The instruction sets that this CPU supports, fastest first.
pub fn list_instruction_sets() -> impl Iterator<Item = &'static str> {
    SUPPORTED.iter().map(|&(name, _)| name)
}

/// Selects the named instruction set for later calls, so that tests can cover each one.
pub fn select_instruction_set(name: &str) -> bool {
    let index = list_instruction_sets().position(|candidate| candidate == name);
    index.map(|index| SELECTED.store(index, Relaxed)).is_some()
}

pub fn active_level() -> Level {
    SUPPORTED[SELECTED.load(Relaxed)].1
}

/// The token for vectors of at most 256 bits, or `None` at the portable level.
pub fn get_baseline_simd(level: Level) -> Option<impl fearless_simd::Simd> {
    cfg_select! {
        target_arch = "x86_64" => level.as_avx2(),
        target_arch = "aarch64" => level.as_neon(),
        _ => None::<fearless_simd::Fallback>,
    }
}

/// Compiles `$body` once per instruction set and runs the version for `$level`.
/// Every function that it calls with `$simd` must be `#[inline(always)]`.
#[macro_export]
macro_rules! vectorised {
    ($level:expr, $simd:ident => $body:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512($simd) => $crate::vectorised!(@on $simd, $body),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2($simd) => $crate::vectorised!(@on $simd, $body),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::Neon($simd) => $crate::vectorised!(@on $simd, $body),
            _ => {
                let $simd = fearless_simd::Fallback::new();
                $crate::runtime::simd::call_out_of_line(
                    #[inline(always)]
                    || $crate::vectorised!(@on $simd, $body),
                )
            }
        }
    };
    (@on $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

/// Keeps the portable path's registers and stack frame out of the dispatching function.
#[inline(never)]
pub fn call_out_of_line<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// Prefetches the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Prefetches the cache lines of `count` items starting at `first`.
#[inline(always)]
pub fn prefetch_range<T>(first: *const T, count: usize) {
    for line in 0..=count * size_of::<T>() / 64 {
        prefetch(first.wrapping_byte_add(64 * line));
    }
}
