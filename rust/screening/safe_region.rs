//! Safe screening with a ball-shaped safe region (after El Ghaoui, Viallon and Rabbani, 2012): while
//! the direction of w stays near a reference, rows far from the boundary cannot be mistakes.
//!
//! Fix a reference direction a with |a| ≤ 1, at a time when |w| = A₀. With n ≥ |z| and threshold t,
//! a row's normalized margin is at most (z·a - t/A₀)/n. Later, write w = A·(a + δ) for any A ≥ A₀:
//!
//! ```text
//! (z·w - t)/(A·n)  ≥  margin + (z/n)·δ  ≥  margin - |δ|.
//! ```
//!
//! While |δ| is within the region's radius, every row with a larger margin is screened out. The rest
//! form the active set, for which `Int8Filter` bounds (z/n)·δ more tightly. Most of δ is oscillation
//! about a slow trajectory, so the reference is a moving average of the direction of w.
//!
//! A row's slack term never decreases, so it counts as a lower t for that row. That t can be
//! negative, so A then stays at A₀.
//!
//! With many classes, a row has one z per rival class, and n ≥ |(x, 1)|. Since
//! z·δ ≥ -n·(|δ_label| + |δ_rival|), the distance is the sum of the two largest per-class norms.

use std::sync::Arc;

use fearless_simd::{f32x16, prelude::*};

use super::int8_filter::{Int8Filter, MAX_DIM};
use super::{SCRATCH_BYTES, TrainingProblem, get_exclusive};
use crate::data::{RowSelection, norm_upper_bound};
use crate::model::PADDING;
use crate::numeric::rounding_error;
use crate::runtime::allocation::{CacheAligned, collect_aligned};
use crate::runtime::{Result, allocation::check_allocation, simd};
use crate::vectorised;

/// Beyond this distance the reference is invalid.
const MAX_DISTANCE: f64 = 8.0;
/// The moving average samples w once per this many updates per class.
const SAMPLE_INTERVAL: u64 = 16;

/// Every `w` argument holds one padded vector per class, or a single one for two classes.
pub struct SafeRegion {
    reference: Vec<f64, CacheAligned>,
    mean_direction: Vec<f64>,
    update_count: u64,
    /// 1/A₀, 1/A and the next 1/A. Each A is defined as the reciprocal of the stored float.
    initial_factor: f64,
    factor: f64,
    next_factor: f64,
    rescales: bool,
    /// An upper bound on |δ| for each class.
    class_distances: Vec<f64>,
    distance: f64,
    pub radius: f32,
    /// During speculation, the active set holds only the rows with a margin up to this.
    pub cutoff: Option<f32>,
    /// Rows with a margin up to this have been passed to `Int8Rows::insert_rows`.
    quantized_up_to: f32,
    /// The normalized margin of each row against each class.
    pub margins: Arc<[f32]>,
    /// Each slot's row, ascending. With many classes, a row has one slot per active rival.
    pub active_rows: Vec<u32>,
    /// With many classes: each row's first slot, followed by the slot count.
    slot_offsets: Vec<u32>,
    pub filter: Int8Filter,
}

impl SafeRegion {
    /// Whether the per-row arrays fit `SCRATCH_BYTES`.
    pub fn is_feasible(problem: &TrainingProblem) -> bool {
        let (rows, count) = (&problem.rows, problem.vector_count());
        let weight_count = count * rows.dim().next_multiple_of(PADDING);
        let fits = count == 1 || weight_count <= 1 << 17 && count * rows.len() <= 1_300_000;
        rows.dim() <= MAX_DIM && fits
    }

    /// `None` if the allocation would fail at the maximum size.
    pub fn new(problem: &TrainingProblem) -> Option<Self> {
        let (rows, count) = (&problem.rows, problem.vector_count());
        let int8_bytes = SCRATCH_BYTES.min(rows.len() * (rows.dim() + 40));
        check_allocation::<u8>(28 * count * rows.len() + int8_bytes, "the safe region").ok()?;
        Some(Self {
            reference: Vec::new_in(CacheAligned),
            mean_direction: Vec::new(),
            update_count: 0,
            initial_factor: 0.0,
            factor: 0.0,
            next_factor: 0.0,
            rescales: problem.slack.value == 0.0,
            class_distances: vec![0.0; count],
            distance: 0.0,
            radius: 0.0,
            cutoff: None,
            quantized_up_to: 0.0,
            margins: std::iter::repeat_n(0.0, count * rows.len()).collect(),
            active_rows: Vec::new(),
            slot_offsets: Vec::new(),
            filter: Int8Filter::new(problem),
        })
    }

    /// Sets a new reference, and returns whether the region is valid for `w`.
    pub fn set_reference(&mut self, problem: &TrainingProblem, w: &[f64]) -> Result<bool> {
        let (rows, threshold, context) = (&problem.rows, problem.threshold, &problem.context);
        let norm = norm_upper_bound(w);
        if norm.max(rows.radius()) > 1e300 {
            return Ok(false);
        }
        let factor = norm.recip();
        // The old margins include t/A₀, so they hold only if that has not grown.
        let shifts = self.can_shift(problem) && (threshold == 0.0 || factor <= self.initial_factor);
        (self.initial_factor, self.next_factor) = (factor, factor);
        if self.mean_direction.is_empty() {
            self.mean_direction = w.iter().map(|w| w * factor).collect();
        }
        let to_unit = norm_upper_bound(&self.mean_direction).recip();
        let reference = collect_aligned(self.mean_direction.iter().map(|a| a * to_unit));
        let previous = std::mem::replace(&mut self.reference, reference);
        // |a| ≤ 1, so a rounded z·a has an error of at most `error`·n. The factors round t/A₀ up and
        // the margin down, by more than the arithmetic and the conversion to float32 lose.
        let error = rounding_error(problem.vector_count().min(2) as f64, rows.dim(), false);
        let scaled_threshold = threshold * factor * (1.0 + 8.0 * f64::EPSILON);
        let to_margin = |row, score: f64| {
            let slack_term = problem.slack.score_term(row) * factor * (1.0 - 8.0 * f64::EPSILON);
            let margin = (score - (scaled_threshold - slack_term)) / rows.norm(row) - error;
            (margin - margin.abs() * f64::from(f32::EPSILON)) as f32
        };
        let (margins, a) = (get_exclusive(&mut self.margins), &self.reference[..]);
        if shifts {
            self.filter.shift_margins([&previous, a], margins);
            // The quantization error matters only for the smallest margins: recompute those.
            let (mut nearest, fraction) = (Vec::new(), 2.0 / (rows.dim() as f32).sqrt());
            select_margins(margins, None, fraction * self.radius, &mut nearest);
            let (mut exact, selection) = (vec![0.0; nearest.len()], RowSelection::List(&nearest));
            rows.map_scores(selection, &a[..rows.dim()], &mut exact, to_margin, context)?;
            let recomputed = nearest.iter().zip(exact);
            recomputed.for_each(|(&row, margin)| margins[row as usize] = margin);
        } else if problem.classes.is_none() {
            let selection = RowSelection::Range(0..rows.len());
            rows.map_scores(selection, &a[..rows.dim()], margins, to_margin, context)?;
        } else {
            compute_pair_margins(problem, a, to_margin, margins)?;
        }
        self.filter.evict_stale_rows(self.active_rows.len());
        self.active_rows.clear();
        (self.cutoff, self.quantized_up_to) = (None, f32::NEG_INFINITY);
        self.measure_distance(w);
        // The first radius allows for one update by a typical row.
        let step = (rows.norm(rows.len() / 2) * factor).min(1.0);
        self.distance = self.distance.max(step);
        self.expand_radius(problem, w)
    }

    /// Whether the next reference can derive its margins from the int8 rows, without reading X.
    pub fn can_shift(&self, problem: &TrainingProblem) -> bool {
        let rows = &problem.rows;
        let is_quantized = 8 * self.filter.rows.len() >= 7 * rows.len();
        let is_profitable = rows.dim() >= problem.tuning.min_shift_dim
            && rows.byte_count() >= 4 * rows.len() * rows.dim();
        problem.classes.is_none() && self.rescales && is_quantized && is_profitable
    }

    /// Returns whether `w` is still in the region, after an update to `changed_classes`.
    #[inline(always)]
    pub fn apply_update(&mut self, w: &[f64], changed_classes: &[usize]) -> bool {
        self.update_count += 1;
        let is_sampled = match self.class_distances.len() as u64 {
            1 => self.update_count.is_multiple_of(SAMPLE_INTERVAL),
            count => self.update_count.is_multiple_of(SAMPLE_INTERVAL * count),
        };
        if is_sampled {
            self.update_mean_direction(w);
        }
        if changed_classes.len() == 1 || is_sampled {
            self.measure_distance(w);
        } else {
            for &class in changed_classes {
                self.measure_class(w, class);
            }
            self.combine_distances();
        }
        self.distance <= f64::from(self.radius)
    }

    #[inline(never)]
    fn update_mean_direction(&mut self, w: &[f64]) {
        // An oscillation lasts a few updates per weight. A longer window would lag the trajectory.
        let window = (self.update_count / 8).clamp(1, 300 + 10 * w.len() as u64);
        let interval = SAMPLE_INTERVAL * self.class_distances.len() as u64;
        let (rate, factor) = ((interval as f64 / window as f64).min(1.0), self.factor);
        vectorised!(simd::active_level(), _simd => {
            for (mean, w) in self.mean_direction.iter_mut().zip(w) {
                *mean += rate * (w * factor - *mean);
            }
        });
    }

    /// Measures one class's distance, and returns its rounded δ·a.
    #[inline(always)]
    fn measure_class(&mut self, w: &[f64], class: usize) -> f64 {
        let (filter, reference) = (&mut self.filter, &self.reference);
        let (distance, projection) = filter.quantize_deviation(class, w, self.factor, reference);
        self.class_distances[class] = distance;
        projection
    }

    #[inline(always)]
    fn measure_distance(&mut self, w: &[f64]) {
        self.factor = self.next_factor;
        let mut projection = 0.0;
        for class in 0..self.class_distances.len() {
            projection += self.measure_class(w, class);
        }
        self.combine_distances();
        // The next A is the projection of w on the reference, which minimizes |δ|.
        if self.distance <= f64::from(self.radius) && self.rescales && projection > -0.5 {
            self.next_factor = (self.factor / (1.0 + projection)).min(self.initial_factor);
        }
    }

    #[inline(always)]
    fn combine_distances(&mut self) {
        let (mut first, mut second) = (self.class_distances[0], 0f64);
        for &distance in &self.class_distances[1..] {
            (first, second) = (first.max(distance), second.max(first.min(distance)));
        }
        self.distance = first + second;
        self.filter.set_deviation_norm(self.distance);
    }

    /// Grows the radius past the distance, and returns whether the region is valid for `w`.
    pub fn expand_radius(&mut self, problem: &TrainingProblem, w: &[f64]) -> Result<bool> {
        if self.distance > MAX_DISTANCE {
            return Ok(false);
        }
        // In higher dimensions the distance varies less, and an active row costs more.
        let growth = 1.0 + (1.5 / (problem.rows.dim() as f64).sqrt()).min(0.25);
        self.radius = (growth * self.distance).max(1e-12) as f32;
        if self.cutoff.is_none() && self.active_rows.len() < self.margins.len() {
            self.select_active_set(problem, self.radius)?;
        }
        self.filter.set_radius(self.radius.into());
        self.next_factor = self.factor;
        self.measure_distance(w);
        Ok(self.distance <= f64::from(self.radius))
    }

    fn select_active_set(&mut self, problem: &TrainingProblem, max_margin: f32) -> Result<()> {
        let count = problem.vector_count() as u32;
        let mut pairs = std::mem::take(&mut self.active_rows);
        select_margins(&self.margins, None, max_margin, &mut pairs);
        let pair_rows = (count > 1).then(|| Vec::from_iter(pairs.iter().map(|pair| pair / count)));
        let rows = pair_rows.as_ref().unwrap_or(&pairs);
        get_exclusive(&mut self.filter.rows).insert_rows(problem, rows)?;
        let margins = pairs.iter().map(|&pair| self.margins[pair as usize]);
        let get_label = |pair: &u32| problem.class_of((pair / count) as usize) as u16;
        let get_classes = |pair| [get_label(pair), (pair % count) as u16];
        self.filter
            .set_slots(rows, margins, pairs.iter().map(get_classes));
        if count > 1 {
            let offsets = &mut self.slot_offsets;
            *offsets = vec![0; problem.rows.len() + 1];
            rows.iter().for_each(|&row| offsets[row as usize + 1] += 1);
            (1..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);
        }
        self.active_rows = pair_rows.unwrap_or(pairs);
        Ok(())
    }

    /// With many classes: the index in `rows` of the first row with a candidate rival. Adds the
    /// number of slots tested to `scanned`.
    #[inline(always)]
    pub fn find_candidate_row(&self, rows: RowSelection, scanned: &mut u64) -> Option<usize> {
        let mut find_in_range = |start: usize, end: usize| {
            let slots = self.slot_offsets[start] as usize..self.slot_offsets[end] as usize;
            if slots.is_empty() {
                return None;
            }
            let selection = RowSelection::Range(slots.clone());
            let found = self.filter.find_candidate::<true>(selection);
            *scanned += found.map_or(slots.len(), |index| index + 1) as u64;
            found.map(|index| self.active_rows[slots.start + index] as usize - start)
        };
        match rows {
            RowSelection::Range(rows) => find_in_range(rows.start, rows.end),
            list => list
                .iter()
                .position(|row| find_in_range(row, row + 1).is_some()),
        }
    }

    /// Quantizes the rows with a margin up to `distance`, as far as the capacity allows.
    pub fn quantize_up_to(&mut self, problem: &TrainingProblem, distance: f32) -> Result<()> {
        if distance > self.quantized_up_to {
            let (mut rows, previous) = (Vec::new(), Some(self.quantized_up_to));
            self.quantized_up_to = 1.05 * distance;
            select_margins(&self.margins, previous, self.quantized_up_to, &mut rows);
            get_exclusive(&mut self.filter.rows).insert_rows(problem, &rows)?;
        }
        Ok(())
    }

    /// Sets or clears `cutoff`, for any `w` since the reference. Returns whether the region is valid.
    pub fn set_cutoff(
        &mut self,
        problem: &TrainingProblem,
        w: &[f64],
        cutoff: Option<f32>,
    ) -> Result<bool> {
        match (std::mem::replace(&mut self.cutoff, cutoff), cutoff) {
            (_, None) => self.active_rows.clear(),
            (old, Some(new)) if old != cutoff => self.select_active_set(problem, new)?,
            _ => {}
        }
        self.measure_distance(w);
        self.expand_radius(problem, w)
    }
}

/// Writes each row's margin against each rival class under `reference`, and ∞ for its own class.
fn compute_pair_margins(
    problem: &TrainingProblem,
    reference: &[f64],
    to_margin: impl Fn(usize, f64) -> f32 + Sync,
    margins: &mut [f32],
) -> Result<()> {
    let (rows, class_count) = (&problem.rows, problem.vector_count());
    let block_len = (rows.block_len() / 4).max(1);
    let blocks = margins.chunks_mut(block_len * class_count).enumerate();
    let work = rows.len() * rows.row_length() * class_count;
    problem.context.parallel_map(blocks, work, |(block, out)| {
        let (first, len) = (block * block_len, out.len() / class_count);
        let mut scores = vec![0.0; out.len()];
        let vectors = reference.chunks(reference.len() / class_count);
        for (vector, scores) in vectors.zip(scores.chunks_mut(len)) {
            let selection = RowSelection::Range(first..first + len);
            rows.compute_scores(selection, &vector[..rows.dim()], scores);
        }
        for (index, out) in out.chunks_mut(class_count).enumerate() {
            let label = problem.class_of(first + index);
            for (rival, out) in out.iter_mut().enumerate() {
                let difference = scores[label * len + index] - scores[rival * len + index];
                *out = to_margin(first + index, difference);
            }
            out[label] = f32::INFINITY;
        }
        Ok(())
    })?;
    Ok(())
}

/// Replaces `out` with the indices of the margins in (`min`, `max`].
pub fn select_margins(margins: &[f32], min: Option<f32>, max: f32, out: &mut Vec<u32>) {
    out.clear();
    vectorised!(simd::active_level(), simd => for (index, chunk) in margins.chunks(16).enumerate() {
        let lanes = chunk.try_into().unwrap_or_else(|_| {
            let mut lanes = [f32::NAN; 16];
            lanes[..chunk.len()].copy_from_slice(chunk);
            lanes
        });
        let above = |bound: f32| f32x16::simd_from(simd, lanes).simd_gt(bound).to_bitmask() as u16;
        let mut mask = min.map_or(u16::MAX, above) & !above(max) & u16::MAX >> (16 - chunk.len());
        // Writing eight indices and truncating is faster than one branch per index.
        while mask != 0 {
            let len = out.len() + mask.count_ones().min(8) as usize;
            out.extend([(); 8].map(|()| {
                let lane = mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
                16 * index as u32 + lane
            }));
            out.truncate(len);
        }
    })
}
