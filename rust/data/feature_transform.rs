//! The rows after an invertible linear change of coordinates, which preconditions the solvers.
//!
//! Such a change does not alter which combinations of rows are zero, so it preserves separability.
//! It centers and scales columns, and replaces a nearly dependent column by its residual.

use super::{MIN_NORM, RowSelection, Rows};
use crate::numeric::vector::{self, unit_scale};
use crate::numeric::{DyadicExt, EXACT_INTEGER_LIMIT, Element, ExactSum};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result};

/// Sparse rows with more coordinates than this are never converted to dense vectors.
pub const MAX_DENSIFIED_DIM: usize = 1 << 13;

/// Replaces `column` by itself plus the `terms`: multiples of columns that are not replaced.
#[derive(Clone)]
pub struct ColumnResidual {
    pub column: usize,
    pub terms: Vec<(usize, f64)>,
}

pub struct FeatureTransform<'a> {
    pub rows: &'a Rows<'a>,
    pub residuals: Vec<ColumnResidual>,
    /// The point that is subtracted from x, with a zero for the bias. Empty if there is none.
    origin: Vec<f64>,
    /// A factor for each coordinate. Empty if there are none.
    scales: Vec<f64>,
    /// Whether every row stores each column whose origin is nonzero, so sparsity is preserved.
    preserves_sparsity: bool,
    /// The factor of the bias when `scales` is empty. It is at least 1.
    bias_scale: f64,
}

impl<'a> FeatureTransform<'a> {
    pub fn identity(rows: &'a Rows<'a>) -> Self {
        Self {
            rows,
            residuals: Vec::new(),
            origin: Vec::new(),
            scales: Vec::new(),
            preserves_sparsity: false,
            bias_scale: 1.0,
        }
    }

    /// With a bias, moves the origin to the x of `row`, so that a constant column becomes zero.
    pub fn center_on_row(rows: &'a Rows<'a>, row: u32, residuals: Vec<ColumnResidual>) -> Self {
        let mut transform = Self::identity(rows);
        if rows.has_bias() && !(rows.is_sparse() && rows.dim() > MAX_DENSIFIED_DIM) {
            transform.origin = vec![0.0; rows.dim()];
            let row = row as usize;
            rows.add_row(row, rows.label(row), &mut transform.origin);
            transform.origin[rows.feature_count()] = 0.0;
        }
        transform.residuals = residuals;
        transform
    }

    /// Centers on the mean of the rows in `sample`, and scales each column's range there to about 1.
    pub fn standardize(
        rows: &'a Rows<'a>,
        sample: &[u32],
        residuals: Vec<ColumnResidual>,
        context: &Context,
    ) -> Result<Self> {
        let mut transform = Self::center_on_row(rows, sample[0], residuals);
        let (mut means, mut ranges) = (vec![0.0; rows.dim()], vec![0.0; rows.dim()]);
        for &row in sample {
            if transform.row_cost() > 1000 {
                context.check_cancelled()?;
            }
            let weight = rows.label(row as usize) / sample.len() as f64;
            transform.for_each_unscaled(row, |j, z| {
                means[j] += weight * z;
                ranges[j] = z.abs().max(ranges[j]);
            });
        }
        // Above 2^53, `for_each_unscaled` subtracts the origin in integer arithmetic.
        let is_integer = has_wide_integers(rows);
        for (origin, mean) in (transform.origin.iter_mut()).zip(&means[..rows.feature_count()]) {
            *origin += if is_integer { mean.round() } else { *mean };
        }
        transform.scales = ranges.into_iter().map(to_unit_scale).collect();
        Ok(transform)
    }

    /// Scales each sparse column to a norm of about 1, and centers only those with no zero entry.
    pub fn equilibrate(rows: &'a Rows<'a>, context: &Context) -> Result<Self> {
        let empty = (0, f64::INFINITY, f64::NEG_INFINITY);
        let mut statistics = try_filled(empty, rows.dim(), "the column statistics")?;
        for row in 0..rows.len() {
            if row % 64 == 0 {
                context.check_cancelled()?;
            }
            rows.for_each_entry(row, |j, z| {
                let ((count, min, max), x) = (&mut statistics[j], z * rows.label(row));
                (*count, *min, *max) = (*count + 1, x.min(*min), x.max(*max));
            });
        }
        let mut transform = Self::identity(rows);
        let can_center = rows.has_bias() && !has_wide_integers(rows);
        for (j, (count, min, max)) in statistics.into_iter().enumerate() {
            let center = can_center && count == rows.len() && j < rows.feature_count();
            let origin = if center { min / 2.0 + max / 2.0 } else { 0.0 };
            let norm = (max - origin).max(origin - min) * (count as f64).sqrt();
            transform.origin.push(origin);
            transform.scales.push(to_unit_scale(norm));
        }
        transform.preserves_sparsity = true;
        Ok(transform)
    }

    /// Scales the bias to about `ratio` times the median |x| in `sample`, after centering if
    /// `center`. Distances between the points x are preserved.
    pub fn rescale_bias(rows: &'a Rows<'a>, sample: &[u32], ratio: f64, center: bool) -> Self {
        let mut transform = match center {
            true => Self::center_on_row(rows, sample[0], Vec::new()),
            false => Self::identity(rows),
        };
        let (bias, mut values, mut norms) = (rows.feature_count(), Vec::new(), Vec::new());
        for &row in sample {
            values.clear();
            transform.for_each_unscaled(row, |j, z| values.extend((j < bias).then_some(z)));
            norms.extend(Some(vector::norm(&values)).filter(|&norm| norm > 0.0));
        }
        norms.sort_unstable_by(f64::total_cmp);
        let target = norms.get(norms.len() / 2).map_or(1.0, |norm| norm * ratio);
        let bias_scale = 1.0 / unit_scale(target);
        if transform.origin.is_empty() && bias_scale > 0.01 {
            transform.bias_scale = bias_scale.max(1.0);
        } else {
            transform.scales = vec![1.0; rows.dim()];
            transform.scales[bias] = bias_scale;
        }
        transform
    }

    /// After `standardize`: the largest column magnitude over the smallest column range.
    pub fn estimate_condition(&self) -> f64 {
        vector::max_abs(&self.column_magnitudes()) * vector::max_abs(&self.scales)
    }

    /// After `standardize`: the largest column magnitude over the 32nd largest.
    pub fn estimate_outlier_ratio(&self) -> f64 {
        let mut magnitudes = self.column_magnitudes();
        let (larger, typical, _) = magnitudes.select_nth_unstable_by(31, |a, b| b.total_cmp(a));
        vector::max_abs(larger) / *typical
    }

    fn column_magnitudes(&self) -> Vec<f64> {
        let magnitude = |j| self.origin(j).abs().max(self.scales[j].recip());
        (0..self.scales.len()).map(magnitude).collect()
    }

    pub fn origin(&self, column: usize) -> f64 {
        self.origin.get(column).copied().unwrap_or(0.0)
    }

    pub fn scale(&self, column: usize) -> f64 {
        let is_bias = column == self.rows.feature_count();
        let default = if is_bias { self.bias_scale } else { 1.0 };
        self.scales.get(column).copied().unwrap_or(default)
    }

    /// Whether only the bias may change, so that the rows can be read in place.
    pub fn preserves_features(&self) -> bool {
        self.origin.is_empty() && self.residuals.is_empty() && self.scales.is_empty()
    }

    /// Visits the nonzero coordinates before scaling. Unless it overflows, each is within a
    /// relative error of 2^-52, or one subnormal step, of its exact value.
    pub fn for_each_unscaled(&self, row: u32, mut visit: impl FnMut(usize, f64)) {
        let (rows, row) = (self.rows, row as usize);
        let mut visit = |j, z| {
            if z != 0.0 {
                visit(j, z);
            }
        };
        if self.origin.is_empty() && self.residuals.is_empty() {
            rows.for_each_entry(row, visit);
        } else if self.preserves_sparsity {
            let label = rows.label(row);
            rows.for_each_entry(row, |j, z| visit(j, z - label * self.origin[j]));
        } else {
            (self.densify_row(row).into_iter().enumerate()).for_each(|(j, z)| visit(j, z));
        }
    }

    fn densify_row(&self, row: usize) -> Vec<f64> {
        let (rows, mut z) = (self.rows, vec![0.0; self.rows.dim()]);
        vector::axpy(-rows.label(row), &self.origin, &mut z[..self.origin.len()]);
        if has_wide_integers(rows) {
            rows.for_each_term(row, |j, x| z[j] = (x.to_integer() + z[j] as i128) as f64);
        } else {
            rows.add_row(row, 1.0, &mut z);
        }
        if !self.residuals.is_empty() {
            let mut terms = vec![0u8.to_term(); rows.dim()];
            rows.for_each_term(row, |j, x| terms[j] = x);
            for residual in &self.residuals {
                let mut sum = ExactSum::default();
                sum.add(terms[residual.column]);
                for &(j, factor) in &residual.terms {
                    sum.add_product(terms[j], factor.to_term());
                }
                z[residual.column] = sum.to_exact().to_float();
            }
        }
        z
    }

    fn for_each_entry(&self, row: u32, mut visit: impl FnMut(usize, f64)) {
        self.for_each_unscaled(row, |j, z| visit(j, z * self.scale(j)));
    }

    /// The multiply-adds of reading one row.
    pub fn row_cost(&self) -> usize {
        let residual_cost = |residual: &ColumnResidual| 20 * (residual.terms.len() + 40);
        match (self.origin.is_empty() || self.preserves_sparsity) && self.residuals.is_empty() {
            true => self.rows.row_length() + 8,
            false => 4 * self.rows.dim() + self.residuals.iter().map(residual_cost).sum::<usize>(),
        }
    }

    /// Writes the `selected` rows to `out` as a dense row-major matrix.
    pub fn read_rows(&self, selected: &[u32], out: &mut [f64]) {
        let (rows, dim) = (self.rows, self.rows.dim());
        if !self.residuals.is_empty() || has_wide_integers(rows) {
            out.fill(0.0);
            let pairs = selected.iter().zip(out.chunks_exact_mut(dim));
            return pairs.for_each(|(&row, z)| self.for_each_entry(row, |j, x| z[j] = x));
        }
        rows.read_rows(RowSelection::List(selected), out, dim);
        for (&row, z) in selected.iter().zip(out.chunks_exact_mut(dim)) {
            let label = rows.label(row as usize);
            (z.iter_mut().zip(&self.origin)).for_each(|(z, origin)| *z -= label * origin);
            (z.iter_mut().zip(&self.scales)).for_each(|(z, scale)| *z *= scale);
            z[dim - 1] *= self.bias_scale;
        }
    }

    pub fn norm(&self, row: u32) -> f64 {
        let bound = self.rows.norm(row as usize);
        if self.preserves_features() && self.bias_scale == 1.0 && bound > 1e9 * MIN_NORM {
            return bound;
        }
        let mut values = Vec::new();
        self.for_each_entry(row, |_, z| values.push(z));
        vector::norm(&values)
    }

    pub fn score(&self, row: u32, v: &[f64]) -> f64 {
        if self.preserves_features() {
            let extra_bias = (self.bias_scale - 1.0) * self.rows.label(row as usize);
            return self.rows.score(row as usize, v) + extra_bias * v[v.len() - 1];
        }
        let mut sum = 0.0;
        self.for_each_entry(row, |j, z| sum += z * v[j]);
        sum
    }

    /// v += step·z.
    pub fn add_row(&self, row: u32, step: f64, v: &mut [f64]) {
        if self.preserves_features() {
            v[v.len() - 1] += (self.bias_scale - 1.0) * self.rows.label(row as usize) * step;
            return self.rows.add_row(row as usize, step, v);
        }
        self.for_each_entry(row, |j, z| v[j] += step * z);
    }

    /// The weights that give the original rows the scores that `v` gives these, up to rounding.
    pub fn to_original_weights(&self, v: &[f64]) -> Vec<f64> {
        let mut w: Vec<f64> = (0..v.len()).map(|j| v[j] * self.scale(j)).collect();
        let take_weight = |residual: &ColumnResidual| std::mem::take(&mut w[residual.column]);
        let residual_weights: Vec<f64> = self.residuals.iter().map(take_weight).collect();
        if !self.origin.is_empty() {
            w[v.len() - 1] -= vector::dot(&self.origin, &w);
        }
        for (residual, weight) in self.residuals.iter().zip(residual_weights) {
            w[residual.column] = weight;
            (residual.terms.iter()).for_each(|&(j, factor)| w[j] += weight * factor);
        }
        w
    }
}

fn to_unit_scale(magnitude: f64) -> f64 {
    unit_scale(if magnitude > 0.0 { magnitude } else { 1.0 })
}

/// Whether some entries may be integers that float64 cannot represent.
pub fn has_wide_integers(rows: &Rows) -> bool {
    rows.is_integer() && rows.radius() >= EXACT_INTEGER_LIMIT
}
