//! Filter and refine on quantized rows, as in the VA-file (Weber, Schek and Blott, 1998): an int8
//! product bounds how far a score has changed since the safe region's reference was set.
//!
//! A row has z/n = q·(c + e). The deviation δ from the reference is quantized to int16 values k,
//! with K·δ = k + f, where e and f are quantization errors. By the Cauchy-Schwarz inequality,
//!
//! ```text
//! K·(margin + (z/n)·δ)/q  ≥  K·margin/q + c·k - |c|·|f| - K·|e|·|δ|,
//! ```
//!
//! and the row is not a mistake if the right side is positive. Only δ is quantized, not w, so the
//! test stays tight for small margins. With many classes, c quantizes (x, 1), and δ, k and f are
//! differences between the row's class and the rival class.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, f32x4, f64x8, prelude::*};

use super::int8_rows::{Block, Int8Rows, convert_to_i16, split_block};
use super::{TrainingProblem, get_exclusive};
use crate::data::RowSelection;
use crate::model::PADDING;
use crate::runtime::allocation::{CacheAligned, collect_aligned};
use crate::runtime::simd;
use crate::vectorised;

/// Up to this dimension, |c·k| ≤ 127·√dim·|k| fits an int32.
pub const MAX_DIM: usize = 1 << 16;
/// K times the region's radius: the maximum |k| before rounding.
const MAX_QUANTIZED_NORM: f64 = 32000.0;
/// Rows are prefetched if their total size exceeds this.
const CACHE_BYTES: usize = 1 << 19;
const PREFETCH_SLOTS: usize = 16;
/// The absolute error of a computed δ, in addition to a relative error of 10^-6.
const DEVIATION_ERROR: f64 = 4.0 * f64::EPSILON;

/// The scalars of a quantized δ.
#[derive(Clone, Copy, Default)]
pub struct Deviation {
    /// K, and upper bounds on |δ| and |f|.
    scale: f64,
    pub norm: f64,
    error: f64,
}

impl Deviation {
    /// K, and |c|·|f| + K·|e|·|δ|. The constants cover the float32 rounding in the test.
    #[inline(always)]
    pub fn compute_terms(&self, rows: &Int8Rows) -> [f32; 2] {
        let f = self.error + 0.05 + 2.0 * self.scale * DEVIATION_ERROR;
        let error_bound = rows.max_norm * f + self.scale * (rows.max_error + 0.01) * self.norm;
        [self.scale as f32, error_bound as f32]
    }
}

/// A bit mask of those of four rows that fail the test, from their c·k and margin/q.
#[inline(always)]
pub fn mask_candidates<S: Simd>(products: f32x4<S>, margins: [f32; 4], terms: [f32; 2]) -> u32 {
    let offsets = f32x4::simd_from(products.simd, margins).mul_add(terms[0], -terms[1]);
    products.simd_gt(-offsets).to_bitmask() as u32 ^ 0xf
}

pub struct Int8Filter {
    level: Level,
    pub rows: Arc<Int8Rows>,
    /// Per slot: the row's start, margin/q, and with many classes [label, rival]. Each is padded so
    /// that a scan can read past the last slot.
    starts: Vec<u32>,
    margins: Vec<f32>,
    class_pairs: Vec<[u16; 2]>,
    /// k for each class.
    pub quantized: Vec<Block<i16>, CacheAligned>,
    pub deviation: Deviation,
    terms: [f32; 2],
}

impl Int8Filter {
    pub fn new(problem: &TrainingProblem) -> Self {
        let (rows, vector_count) = (Int8Rows::new(problem), problem.vector_count());
        let zeros = std::iter::repeat_n([0; PADDING], vector_count * rows.blocks_per_row);
        Self {
            level: simd::active_level(),
            rows: Arc::new(rows),
            starts: Vec::new(),
            margins: Vec::new(),
            class_pairs: Vec::new(),
            quantized: collect_aligned(zeros),
            deviation: Deviation {
                error: 0.5 * vector_count.min(2) as f64 * (problem.rows.dim() as f64).sqrt(),
                ..Deviation::default()
            },
            terms: [0.0; 2],
        }
    }

    pub fn evict_stale_rows(&mut self, slot_count: usize) {
        get_exclusive(&mut self.rows).evict_if_stale(&self.starts[..slot_count]);
    }

    /// Replaces the slots. `class_pairs` is read only with many classes.
    pub fn set_slots(
        &mut self,
        rows: &[u32],
        margins: impl Iterator<Item = f32>,
        class_pairs: impl Iterator<Item = [u16; 2]>,
    ) {
        self.starts.resize(rows.len(), 0);
        self.margins.resize(rows.len(), 0.0);
        let slots = self.starts.iter_mut().zip(&mut self.margins);
        vectorised!(self.level, _simd => {
            for ((start, scaled), (&row, margin)) in slots.zip(rows.iter().zip(margins)) {
                (*start, *scaled) = self.rows.locate_row(row, margin);
            }
        });
        self.starts.extend([0; PREFETCH_SLOTS + 4]);
        self.margins.extend([0.0; 4]);
        self.class_pairs.clear();
        if self.quantized.len() > self.rows.blocks_per_row {
            self.class_pairs.extend(class_pairs.chain([[0; 2]; 4]));
        }
    }

    pub fn set_radius(&mut self, radius: f64) {
        self.deviation.scale = MAX_QUANTIZED_NORM / radius;
    }

    /// Quantizes δ = factor·w - reference for one class. Returns an upper bound on |δ|, which is huge
    /// if δ is NaN, and the rounded δ·reference.
    #[inline(always)]
    pub fn quantize_deviation(
        &mut self,
        class: usize,
        w: &[f64],
        factor: f64,
        reference: &[f64],
    ) -> (f64, f64) {
        let (scale, blocks) = (self.deviation.scale, self.rows.blocks_per_row);
        let out = &mut self.quantized[class * blocks..][..blocks];
        let [w, reference] = [w, reference].map(|all| &all.as_chunks().0[class * blocks..]);
        let (squares, projection) = vectorised!(self.level, simd => {
            let [mut squares, mut projection] = [[f64x8::splat(simd, 0.0); 2]; 2];
            for ((w, reference), out) in w.iter().zip(reference).zip(out) {
                let (mut values, reference) = (split_block(simd, w), split_block(simd, reference));
                for (half, value) in values.iter_mut().enumerate() {
                    let delta = value.mul_sub(factor, reference[half]);
                    squares[half] = delta.mul_add(delta, squares[half]);
                    projection[half] = delta.mul_add(reference[half], projection[half]);
                    *value = (delta * scale).round_ties_even();
                }
                *out = convert_to_i16(values).into();
            }
            ((squares[0] + squares[1]).reduce_sum(), (projection[0] + projection[1]).reduce_sum())
        });
        let norm = squares.min(f64::MAX).sqrt() * (1.0 + 1e-6) + DEVIATION_ERROR;
        (norm, projection)
    }

    /// Sets the upper bound on |δ|, after `quantize_deviation` has run for every class.
    #[inline(always)]
    pub fn set_deviation_norm(&mut self, norm: f64) {
        self.deviation.norm = norm;
        self.terms = self.deviation.compute_terms(&self.rows);
    }

    /// Adds a lower bound on (z/n)·(to - from) to each margin, or -∞ if the row is not stored.
    /// Overwrites the quantized deviation.
    pub fn shift_margins(&mut self, [from, to]: [&[f64]; 2], margins: &mut [f32]) {
        // With a scale of zero, the first call only measures the distance.
        self.deviation.scale = 0.0;
        let (distance, _) = self.quantize_deviation(0, to, 1.0, from);
        self.set_radius(distance.max(1e-12));
        self.quantize_deviation(0, to, 1.0, from);
        self.set_deviation_norm(distance);
        let (rows, [scale, error_bound]) = (&*self.rows, self.terms.map(f64::from));
        let (last, k) = (margins.len() - 1, [self.quantized.as_ptr()]);
        let locate = |row: usize| rows.locate_row(row.min(last) as u32, 1.0);
        vectorised!(self.level, simd => for (group, margins) in margins.chunks_mut(4).enumerate() {
            let located = [0, 1, 2, 3].map(|lane| locate(4 * group + lane));
            rows.prefetch_rows(locate(4 * group + 11).0, 4);
            let starts = located.map(|(start, _)| start);
            // SAFETY: the starts come from `locate_row`, and k is as long as a row.
            let [products] = unsafe { rows.multiply_rows(simd, starts, k, None, None) };
            for (lane, margin) in margins.iter_mut().enumerate() {
                let row_scale = f64::from(located[lane].1);
                let change = (f64::from(products.as_slice()[lane]) - error_bound) / (scale * row_scale);
                let shifted = ((f64::from(*margin) + change) as f32).next_down();
                *margin = if row_scale > 0.0 { shifted } else { f32::NEG_INFINITY };
            }
        });
    }

    /// A bit mask of the candidates among four slots.
    #[inline(always)]
    fn test_slots<S: Simd>(
        &self,
        simd: S,
        (starts, margins): ([u32; 4], [f32; 4]),
        class_pairs: Option<[[u16; 2]; 4]>,
        upcoming: Option<[u32; 4]>,
    ) -> u32 {
        let (rows, k) = (&*self.rows, [self.quantized.as_ptr()]);
        // SAFETY: `set_slots` stored starts from `locate_row`, and classes that have a k.
        let [products] = unsafe { rows.multiply_rows(simd, starts, k, class_pairs, upcoming) };
        mask_candidates(products, margins, self.terms)
    }

    /// Calls `visit` with the offset and mask of each group of four slots that has a candidate,
    /// until it returns `Some`. The last mask may include slots past the end of `slots`.
    #[inline(always)]
    fn scan_range<const MULTICLASS: bool>(
        &self,
        slots: Range<usize>,
        mut visit: impl FnMut(usize, u32) -> Option<usize>,
    ) -> Option<usize> {
        vectorised!(self.level, simd => {
            let len = slots.len().next_multiple_of(4);
            let (starts, _) = self.starts[slots.start..][..len + PREFETCH_SLOTS].as_chunks();
            let (margins, _) = self.margins[slots.start..][..len].as_chunks();
            let groups = starts.windows(PREFETCH_SLOTS / 4 + 1).zip(margins);
            let exceeds_cache = self.rows.values.len() * PADDING > CACHE_BYTES;
            for (group, (starts, &margins)) in groups.enumerate() {
                let pairs = MULTICLASS.then(|| self.class_pairs[slots.start..].as_chunks().0[group]);
                let (current, upcoming) = ((starts[0], margins), starts[PREFETCH_SLOTS / 4]);
                let mask = match exceeds_cache {
                    true => self.test_slots(simd, current, pairs, Some(upcoming)),
                    false => self.test_slots(simd, current, pairs, None),
                };
                if mask != 0 && let Some(index) = visit(4 * group, mask) {
                    return Some(index);
                }
            }
            None
        })
    }

    /// The index in `slots` of the first candidate. With `MULTICLASS`, `slots` must be a range.
    #[inline(always)]
    pub fn find_candidate<const MULTICLASS: bool>(&self, slots: RowSelection) -> Option<usize> {
        let to_index = |offset, mask: u32| Some(offset + mask.trailing_zeros() as usize);
        let list = match slots {
            RowSelection::List(list) if !MULTICLASS => list,
            _ => {
                let range = slots.get(0)..slots.get(0) + slots.len();
                let found = self.scan_range::<MULTICLASS>(range, to_index);
                return found.filter(|&index| index < slots.len());
            }
        };
        let (slots, starts, margins) = (RowSelection::List(list), &self.starts, &self.margins);
        vectorised!(self.level, simd => {
            for offset in (0..list.len()).step_by(4) {
                let (group, upcoming) = (slots.get_four(offset), slots.get_four(offset + PREFETCH_SLOTS));
                let current = (gather_four(starts, group), gather_four(margins, group));
                let mask = self.test_slots(simd, current, None, Some(gather_four(starts, upcoming)));
                if mask != 0 {
                    return to_index(offset, mask);
                }
            }
            None
        })
    }

    /// Calls `visit` with each candidate slot. For two classes only.
    pub fn for_each_candidate(&self, slots: Range<usize>, mut visit: impl FnMut(usize)) {
        self.scan_range::<false>(slots.clone(), |offset, mut mask| {
            while mask != 0 {
                let slot = slots.start + offset + mask.trailing_zeros() as usize;
                (slot < slots.end).then(|| visit(slot));
                mask &= mask - 1;
            }
            None
        });
    }
}

#[inline(always)]
fn gather_four<T: Copy>(values: &[T], [a, b, c, d]: [usize; 4]) -> [T; 4] {
    [values[a], values[b], values[c], values[d]]
}
