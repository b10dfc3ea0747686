//! The parameters of a `NormalizedMatrix`, which several views can share.

use super::column_statistics::to_scale;
use super::{ColumnStatistics, Layout, Matrix, RowSelection, choose_block_len, tiles};
use crate::runtime::allocation::{advise_huge_pages, check_allocation};
use crate::runtime::{Context, Result};

/// `update` keeps a column's statistics unless its scale is off by this factor, or its center by
/// this many of the larger scale. Sampling noise must not perturb the trained weights, and it can move the
/// median of a 0/1 column by 2 scales.
const MAX_SCALE_RATIO: f64 = 3.0;
const MAX_CENTER_SHIFT: f64 = 2.5;

#[derive(Clone)]
pub struct RowTransform {
    pub center: Vec<f64>,
    /// Infinite for a column that has equaled its center in every row so far.
    pub scale: Vec<f64>,
    /// The bias coordinate before a row is divided by its norm, or zero if there is none.
    pub bias_value: f64,
    pub(super) unit_rows: bool,
    pub(super) inverse_scale: Vec<f64>,
    /// The columns with a nonzero center, ascending. Every transformed row stores them.
    pub(super) centered_columns: Vec<u32>,
}

impl RowTransform {
    /// Every center is zero and every scale infinite. A nonzero `bias_value` requires `unit_rows`.
    pub fn new(column_count: usize, unit_rows: bool, bias_value: f64) -> Result<Self> {
        check_allocation::<[f64; 3]>(column_count, "the column statistics")?;
        let arrays = [(); 3].map(|()| vec![0.0; column_count]);
        (arrays.iter()).for_each(|array| advise_huge_pages(array.as_ptr(), column_count));
        let [center, mut scale, inverse_scale] = arrays;
        scale.fill(f64::INFINITY);
        Ok(Self {
            center,
            scale,
            bias_value,
            unit_rows,
            inverse_scale,
            centered_columns: Vec::new(),
        })
    }

    pub fn has_bias(&self) -> bool {
        self.bias_value != 0.0
    }

    #[inline]
    pub fn set_column(&mut self, j: usize, center: f64, scale: f64) {
        (self.scale[j], self.inverse_scale[j]) = (scale, scale.recip());
        match self.centered_columns.binary_search(&(j as u32)) {
            Err(_) if center == 0.0 => return,
            Err(index) => self.centered_columns.insert(index, j as u32),
            Ok(index) if center == 0.0 => _ = self.centered_columns.remove(index),
            Ok(_) => {}
        }
        self.center[j] = center;
    }

    /// Takes the statistics of the columns without a scale, and of the varying columns that have
    /// drifted, or of all varying columns with `replaces_all`.
    pub fn update(&mut self, statistics: &ColumnStatistics, replaces_all: bool) {
        for &(j, center, scale) in &statistics.columns {
            let (old_center, old_scale) = (self.center[j], self.scale[j]);
            let has_drifted = (center - old_center).abs() / old_scale.max(scale) > MAX_CENTER_SHIFT
                || (scale / old_scale).max(old_scale / scale) > MAX_SCALE_RATIO;
            if old_scale.is_infinite() || scale.is_finite() && (replaces_all || has_drifted) {
                self.set_column(j, center, scale);
            }
        }
    }

    /// Gives each column without a scale one from `factor` times its maximum |x - center| in the
    /// active `rows`. For a sparse matrix the time is linear in the stored entries. An error leaves
    /// the transform invalid.
    pub fn scale_new_columns(
        &mut self,
        matrix: &dyn Matrix,
        rows: RowSelection,
        is_active: &dyn Fn(usize) -> bool,
        factor: f64,
        context: &Context,
    ) -> Result<()> {
        let (is_sparse, inverse_scale) = (matrix.layout() == Layout::Sparse, &self.inverse_scale);
        // The columns without a scale in which any row may deviate, whether it stores them or not.
        let mut unscaled = match is_sparse {
            true => self.centered_columns.clone(),
            false => Vec::from_iter(0..self.center.len() as u32),
        };
        unscaled.retain(|&j| inverse_scale[j as usize] == 0.0);
        let (mut found, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
        // Until the end, the scale of a column in `found` is minus its maximum deviation.
        let mut record = |j: u32, x: f64| {
            // The test saves a cache miss in a sparse matrix.
            let center = if unscaled.is_empty() {
                0.0
            } else {
                self.center[j as usize]
            };
            let scale = &mut self.scale[j as usize];
            if x != center && x.is_finite() {
                found.extend((*scale > 0.0).then_some(j as usize));
                *scale = scale.min(-(x - center).abs());
            }
        };
        for (_, block) in rows.chunks(choose_block_len(matrix)) {
            context.check_cancelled()?;
            if is_sparse {
                for row in block.iter().filter(|&row| is_active(row)) {
                    matrix.unpack_row(row, row, &mut columns, &mut values);
                    for (columns, values) in columns.chunks(64).zip(values.chunks(64)) {
                        // A bit mask has no branches, so the cache misses overlap.
                        let is_unscaled = |j: u32| u64::from(inverse_scale[j as usize] == 0.0);
                        let mut mask =
                            (columns.iter()).rfold(0, |mask, &j| 2 * mask + is_unscaled(j));
                        while let Some(index) = mask.lowest_one() {
                            record(columns[index as usize], values[index as usize]);
                            mask &= mask - 1;
                        }
                    }
                    let implicit = unscaled.iter().filter(|j| !columns.contains(j));
                    implicit.for_each(|&j| record(j, 0.0));
                }
            } else if !unscaled.is_empty() {
                tiles::for_each_tile(matrix, block.clone(), &mut |start, tile| {
                    for row in (0..tile.row_count()).filter(|row| is_active(block.get(start + row)))
                    {
                        (unscaled.iter()).for_each(|&j| record(j, tile.get(row, j as usize)));
                    }
                });
            }
        }
        for j in found {
            self.scale[j] = to_scale(-self.scale[j] * factor);
            self.inverse_scale[j] = self.scale[j].recip();
        }
        Ok(())
    }

    /// Converts `count` weight vectors for the transformed rows to the units of X, in place, and
    /// returns their biases. The weights of coordinate j are adjacent, from `weights[index(j)]` on.
    pub fn to_original_units(
        &self,
        weights: &mut [f64],
        count: usize,
        index: impl Fn(usize) -> usize,
    ) -> Vec<f64> {
        let get_bias = |class: usize| match self.has_bias() {
            true => weights[index(self.center.len()) + class] * self.bias_value,
            false => 0.0,
        };
        let mut biases = Vec::from_iter((0..count).map(get_bias));
        for (j, (center, scale)) in self.center.iter().zip(&self.scale).enumerate() {
            for (w, bias) in weights[index(j)..].iter_mut().zip(&mut biases) {
                if *w != 0.0 {
                    *w /= scale;
                    *bias -= *w * center;
                }
            }
        }
        biases
    }
}
