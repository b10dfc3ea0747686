//! The CPU's floating-point mode. Every error bound assumes the IEEE 754 default: round to nearest,
//! with subnormal numbers. Other libraries in the process may have changed the mode.

/// The bits for flush-to-zero, the rounding direction, and denormals-are-zero (in MXCSR) or
/// alternate handling (in FPCR).
const NON_DEFAULT_BITS: u64 = cfg_select! {
    target_arch = "x86_64" => 0xe040,
    _ => 0x1c0_0003,
};

/// Runs `work` in the default mode, then restores the thread's previous mode.
pub fn run_in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(u64);
    impl Drop for Restore {
        fn drop(&mut self) {
            write_mode(self.0);
        }
    }
    let previous = read_mode();
    let _restore = (previous & NON_DEFAULT_BITS != 0).then(|| {
        write_mode(previous & !NON_DEFAULT_BITS);
        Restore(previous)
    });
    // Out of line, so that no arithmetic is moved across the change.
    crate::runtime::simd::call_out_of_line(work)
}

fn read_mode() -> u64 {
    let mut mode = 0;
    // SAFETY: this reads a register, and writes at most the low four bytes of `mode` in memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("stmxcsr [{}]", in(reg) &mut mode, options(nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, fpcr", out(reg) mode, options(nostack));
    }
    mode
}

fn write_mode(mode: u64) {
    // SAFETY: `mode` is either the default mode or the caller's saved mode.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ldmxcsr [{}]", in(reg) &mode, options(nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("msr fpcr, {}", in(reg) mode, options(nostack));
    }
}
