//! Validation of speculative passes: testing the excluded rows against many passes at once.
//!
//! An `UpdateLog` holds δ for each *segment*, the rows between two consecutive updates. An excluded
//! row is correct in a pass if its margin exceeds every logged |δ|, or if it passes `Int8Filter`'s
//! test under its segment's δ. Four rows at a time are tested against all passes, which makes this a
//! matrix product that reads each int8 row once.

use std::sync::Arc;

use fearless_simd::prelude::*;

use super::Screener;
use super::int8_filter::{Deviation, mask_candidates};
use super::int8_rows::{Block, Int8Rows};
use super::safe_region::select_margins;
use super::screener::State;
use crate::model::fixed_point::CacheLine;
use crate::runtime::allocation::try_reserve;
use crate::runtime::{Result, simd};
use crate::vectorised;

const PREFETCH_ROWS: usize = 8;

#[derive(Default)]
pub struct UpdateLog {
    /// Where each segment ends: at the updated row, or at the row count for the last of a pass.
    pub segment_ends: Vec<u32>,
    /// The number of segments up to the end of each pass.
    pub pass_ends: Vec<usize>,
    deviations: Vec<Deviation>,
    /// Each segment's k, padded to fill its last cache line.
    quantized: Vec<CacheLine<[Block<i16>; 2]>>,
}

impl UpdateLog {
    pub fn clear(&mut self) {
        self.segment_ends.clear();
        self.pass_ends.clear();
        self.deviations.clear();
        self.quantized.clear();
    }

    /// Logs the segment that ends at row `end`, before any update by that row.
    #[inline(always)]
    pub fn push_segment(&mut self, screener: &Screener, end: usize) -> Result<()> {
        if let Some(region) = screener.region() {
            let max_line_count = screener.problem.tuning.log_bytes / 64;
            let additional = max_line_count.saturating_sub(self.quantized.len());
            try_reserve(&mut self.quantized, additional, "the update log")?;
            let to_line = |pair: &[_]| CacheLine([pair[0], pair[pair.len() - 1]]);
            let lines = region.filter.quantized.chunks(2).map(to_line);
            self.quantized.extend(lines);
            self.deviations.push(region.filter.deviation);
        }
        self.segment_ends.push(end as u32);
        if end == screener.problem.rows.len() {
            self.pass_ends.push(self.segment_ends.len());
        }
        Ok(())
    }

    /// Prepares to validate this log, which was made with `cutoff`. `None` if the safe region has
    /// been dropped since. The result does not borrow `screener`, so the next batch can run meanwhile.
    pub fn create_validation(
        &self,
        screener: &mut Screener,
        cutoff: f32,
    ) -> Result<Option<Validation<'_>>> {
        let State::SafeRegion(region) = &mut screener.state else {
            return Ok(None);
        };
        let distances = self.deviations.iter().map(|deviation| deviation.norm);
        let max_distance = (distances.fold(0.0, f64::max) as f32).next_up();
        region.quantize_up_to(&screener.problem, max_distance)?;
        Ok(Some(Validation {
            log: self,
            rows: region.filter.rows.clone(),
            margins: region.margins.clone(),
            margin_range: (cutoff, max_distance),
            tile_rows: screener.problem.tuning.validation_tile_rows,
        }))
    }
}

#[derive(Clone, Copy, Default)]
pub struct ValidationReport {
    /// The number of leading passes that are valid, and an excluded row that invalidates the next.
    pub valid_passes: usize,
    pub missed_row: Option<usize>,
    /// The number of excluded rows that had to be tested.
    pub tested_rows: usize,
}

impl ValidationReport {
    pub fn merge(self, other: Self) -> Self {
        let mut earliest = std::cmp::min_by_key(self, other, |report| report.valid_passes);
        earliest.tested_rows = self.tested_rows + other.tested_rows;
        earliest
    }
}

pub struct Validation<'l> {
    log: &'l UpdateLog,
    rows: Arc<Int8Rows>,
    margins: Arc<[f32]>,
    /// The margins of the rows to test: above the cutoff, and up to the maximum logged distance.
    margin_range: (f32, f32),
    tile_rows: usize,
}

impl Validation<'_> {
    pub fn tile_count(&self) -> usize {
        self.margins.len().div_ceil(self.tile_rows)
    }

    pub fn validate_tile(&self, tile: usize) -> ValidationReport {
        let (first, mut rows, log) = (tile * self.tile_rows, Vec::new(), self.log);
        let margins = &self.margins[first..self.margins.len().min(first + self.tile_rows)];
        let (cutoff, max_distance) = self.margin_range;
        select_margins(margins, Some(cutoff), max_distance, &mut rows);
        rows.iter_mut().for_each(|row| *row += first as u32);
        let passes = [0].iter().chain(&log.pass_ends).zip(&log.pass_ends);
        let mut cursors = Vec::from_iter(passes.map(|(&from, &to)| {
            from + log.segment_ends[from..to].partition_point(|&end| (end as usize) < first)
        }));
        let missed_row =
            vectorised!(simd::active_level(), simd => self.test_rows(simd, &rows, &mut cursors));
        ValidationReport {
            valid_passes: cursors.len(),
            missed_row,
            tested_rows: rows.len(),
        }
    }

    /// `cursors` holds each pass's current segment. Truncates it at the first invalid pass, and
    /// returns the row that invalidates it.
    #[inline(always)]
    fn test_rows<S: Simd>(&self, simd: S, rows: &[u32], cursors: &mut Vec<usize>) -> Option<usize> {
        let (log, blocks) = (self.log, self.rows.blocks_per_row);
        let mut starts = vec![0; rows.len() + 4 + PREFETCH_ROWS];
        let mut margins = vec![f32::INFINITY; rows.len() + 4];
        for (index, &row) in rows.iter().enumerate() {
            (starts[index], margins[index]) = self.rows.locate_row(row, self.margins[row as usize]);
        }
        let (mut missed_row, mut segments) = (None, Vec::new());
        for (index, rows) in rows.chunks(4).enumerate() {
            for &start in &starts[4 * index + PREFETCH_ROWS..][..4] {
                self.rows.prefetch_rows(start, 1);
            }
            // Each row is tested in the segments of all four, which can only add candidates.
            segments.clear();
            for segment in cursors.iter_mut() {
                segments.push(*segment);
                while log.segment_ends[*segment] < rows[rows.len() - 1] {
                    *segment += 1;
                    segments.push(*segment);
                    simd::prefetch_range(self.locate_vector(*segment + 1), blocks);
                }
            }
            let group = (starts.as_chunks().0[index], margins.as_chunks().0[index]);
            let (mut remaining, mut found) = (&segments[..], None);
            // As many segments per product as the instruction set has registers for.
            if S::i32s::LEN == 16 {
                self.test_segments::<S, 4>(simd, group, &mut remaining, &mut found);
            }
            if S::i32s::LEN >= 8 {
                self.test_segments::<S, 2>(simd, group, &mut remaining, &mut found);
            }
            self.test_segments::<S, 1>(simd, group, &mut remaining, &mut found);
            if let Some((segment, lane)) = found {
                cursors.truncate(log.pass_ends.partition_point(|&end| end <= segment));
                missed_row = rows.get(lane).map(|&row| row as usize);
            }
        }
        missed_row
    }

    #[inline(always)]
    fn locate_vector(&self, segment: usize) -> *const Block<i16> {
        let first_line = segment * self.rows.blocks_per_row.div_ceil(2);
        self.log.quantized.as_ptr().wrapping_add(first_line).cast()
    }

    /// Consumes `segments`, `K` at a time, until a (segment, lane) that fails the test is `found`.
    #[inline(always)]
    fn test_segments<S: Simd, const K: usize>(
        &self,
        simd: S,
        (starts, margins): ([u32; 4], [f32; 4]),
        segments: &mut &[usize],
        found: &mut Option<(usize, usize)>,
    ) {
        while let (Some((&chunk, rest)), None) = (segments.split_first_chunk::<K>(), &found) {
            let vectors = chunk.map(|segment| self.locate_vector(segment));
            // SAFETY: the starts come from `locate_row`, and a segment with a deviation has a k.
            let products = unsafe { self.rows.multiply_rows(simd, starts, vectors, None, None) };
            for index in 0..K {
                let terms = self.log.deviations[chunk[index]].compute_terms(&self.rows);
                let mask = mask_candidates(products[index], margins, terms);
                if mask != 0 {
                    *found = Some((chunk[index], mask.trailing_zeros() as usize));
                    return;
                }
            }
            *segments = rest;
        }
    }
}
