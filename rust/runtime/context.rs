//! Threads, cancellation and progress reporting.
//!
//! Threads are scoped, never pooled, so a call works the same in a forked child.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::runtime::{Error, Result};

/// The interval between calls of the caller's `Hook`.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The minimum number of multiply-adds that justifies spawning a thread.
const WORK_PER_THREAD: usize = 1 << 19;
/// The number of cheap steps, such as moving a key, allowed between cancellation checks.
pub const STEPS_PER_POLL: usize = 1 << 20;

/// Receives the completed and the total work, if known. Returns false to cancel the call.
pub type Hook<'a> = &'a (dyn Fn(u64, Option<u64>) -> bool + Sync);

/// The state that all threads of one call share.
pub struct CallState<'a> {
    threads: OnceLock<usize>,
    hook: Hook<'a>,
    caller: ThreadId,
    last_poll: Mutex<Instant>,
    cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

impl<'a> CallState<'a> {
    /// `threads` of `None` means all cores. `hook` only ever runs on the calling thread.
    pub fn new(threads: Option<usize>, hook: Hook<'a>) -> Self {
        Self {
            threads: threads.map(OnceLock::from).unwrap_or_default(),
            hook,
            caller: thread::current().id(),
            last_poll: Mutex::new(Instant::now()),
            cancelled: AtomicBool::new(false),
            done: AtomicU64::new(0),
            total: AtomicU64::new(0),
        }
    }

    /// A call that cannot be cancelled.
    pub fn uninterruptible(threads: usize) -> Self {
        Self::new(Some(threads), &|_, _| true)
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            call_state: self,
            parallel: true,
            reports: true,
        }
    }
}

/// A computation's handle for parallelism, cancellation and progress.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    call_state: &'a CallState<'a>,
    parallel: bool,
    reports: bool,
}

impl Context<'_> {
    /// The context for one task of a parallel loop: it spawns no threads and reports no progress.
    pub fn single_threaded(&self) -> Self {
        Self {
            parallel: false,
            ..self.without_progress()
        }
    }

    /// The context for a subtask whose progress must not be reported as the call's.
    pub fn without_progress(&self) -> Self {
        Self {
            reports: false,
            ..*self
        }
    }

    pub fn thread_count(&self) -> usize {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        match self.parallel {
            true => *self.call_state.threads.get_or_init(cores),
            false => 1,
        }
    }

    /// Records progress for the next call of the hook.
    pub fn report_progress(&self, done: u64, total: Option<u64>) {
        if self.reports {
            self.call_state.done.store(done, Relaxed);
            self.call_state.total.store(total.unwrap_or(0), Relaxed);
        }
    }

    /// Returns `Error::Interrupted` after cancellation. Long loops call it every few milliseconds.
    pub fn check_cancelled(&self) -> Result<()> {
        let state = self.call_state;
        if !state.cancelled.load(Relaxed) && thread::current().id() == state.caller {
            let mut last_poll = state.last_poll.lock().expect("the hook does not panic");
            if last_poll.elapsed() >= POLL_INTERVAL {
                let total = Some(state.total.load(Relaxed)).filter(|&total| total > 0);
                let continues = (state.hook)(state.done.load(Relaxed), total);
                state.cancelled.store(!continues, Relaxed);
                *last_poll = Instant::now();
            }
        }
        (!state.cancelled.load(Relaxed)).ok_or(Error::Interrupted)
    }

    /// Calls `step` on consecutive chunks of `0..count`, checking for cancellation between them.
    pub fn for_each_chunk(&self, count: usize, mut step: impl FnMut(Range<usize>)) -> Result<()> {
        for start in (0..count).step_by(STEPS_PER_POLL) {
            if start > 0 {
                self.check_cancelled()?;
            }
            step(start..count.min(start + STEPS_PER_POLL));
        }
        Ok(())
    }

    /// Runs `task` on each item. `work`, the total number of multiply-adds, sets the thread count.
    /// Results are in input order, and the error is that of the first item that fails.
    pub fn parallel_map<I: Send, T: Send>(
        &self,
        items: impl Iterator<Item = I> + Send,
        work: usize,
        task: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        // A trait object, so that `task` is compiled once for the serial and the parallel loop.
        let run: &(dyn Fn(I) -> Result<T> + Sync) =
            &|item| self.check_cancelled().and_then(|()| task(item));
        let max_threads = (work / WORK_PER_THREAD).min(items.size_hint().1.unwrap_or(usize::MAX));
        if max_threads < 2 || self.thread_count() < 2 {
            return items.map(run).collect();
        }
        let shared = Mutex::new((items, Vec::new()));
        let lock = || shared.lock().expect("the iterator does not panic");
        let failed = AtomicBool::new(false);
        self.run_on_threads(max_threads.min(self.thread_count()), &|| {
            while !failed.load(Relaxed) {
                let mut queue = lock();
                let Some(item) = queue.0.next() else { break };
                let index = queue.1.len();
                queue.1.push(Err(Error::Interrupted));
                drop(queue);
                let result = run(item);
                failed.fetch_or(result.is_err(), Relaxed);
                lock().1[index] = result;
            }
        });
        std::mem::take(&mut lock().1).into_iter().collect()
    }

    /// `parallel_map` on the chunks of `out`. `task` also gets the offset of its chunk.
    pub fn map_chunks<U: Send, T: Send>(
        &self,
        out: &mut [U],
        chunk_len: usize,
        work: usize,
        task: impl Fn(usize, &mut [U]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let chunks = (0..).step_by(chunk_len).zip(out.chunks_mut(chunk_len));
        self.parallel_map(chunks, work, |(start, chunk)| task(start, chunk))
    }

    /// Runs `work` on this thread and `threads - 1` others, polling the hook until all finish.
    fn run_on_threads(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        let waiter = thread::current();
        let finished = AtomicUsize::new(0);
        let worker = || {
            crate::runtime::float_mode::run_in_default_mode(work);
            finished.fetch_add(1, Relaxed);
            waiter.unpark();
        };
        thread::scope(|scope| {
            // If a spawn fails, the other threads take over that thread's items.
            let workers: Vec<_> = (1..threads)
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, worker).ok())
                .collect();
            work();
            while finished.load(Relaxed) < workers.len()
                && !workers.iter().all(|worker| worker.is_finished())
                && self.check_cancelled().is_ok()
            {
                thread::park_timeout(POLL_INTERVAL / 4);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_map_preserves_order_and_returns_first_error() {
        let call_state = CallState::uninterruptible(3);
        let squares = call_state
            .context()
            .parallel_map(0..100, usize::MAX, |i| Ok(i * i));
        assert_eq!(squares, Ok((0..100).map(|i| i * i).collect()));
        let failing = |i: i32| match i {
            ..40 => Ok(i),
            _ => Err(Error::Invalid(i.to_string())),
        };
        let error = call_state
            .context()
            .parallel_map(0..100, usize::MAX, failing);
        assert_eq!(error, Err(Error::Invalid("40".into())));
    }

    #[test]
    fn hook_cancels_all_threads() {
        let call_state = CallState::new(Some(2), &|_, _| false);
        let context = call_state.context();
        let spin = |_| -> Result<()> {
            loop {
                context.check_cancelled()?;
            }
        };
        let result = context.parallel_map(0..2, usize::MAX, spin);
        assert_eq!(result, Err(Error::Interrupted));
    }
}
