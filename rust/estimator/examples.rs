//! Labeled training rows, and their view as a binary or a multiclass problem.

use std::iter::zip;

use crate::data::{Matrix, RowNorms, Rows};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Context, Error, Result};

/// The number of rows from which `estimate_spread` is computed.
const SPREAD_SAMPLE_ROWS: usize = 64;

/// A validated matrix and its labels.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub matrix: &'a dyn Matrix,
    pub row_norms: &'a RowNorms,
    pub labels: Labels<'a>,
}

/// Each row's class index, and finite, non-negative sample and class weights.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub classes: &'a [u32],
    pub sample_weights: Option<&'a [f64]>,
    pub class_weights: Option<&'a [f64]>,
}

impl Labels<'_> {
    /// Whether `row` has a nonzero weight.
    pub fn is_active(&self, row: usize) -> bool {
        self.get_weight(row, None) > 0.0
    }

    /// The update multiplier of `row`, under the joint rule or for `positive` against the rest.
    /// As in scikit-learn, a class weight applies to the rest only if the rest is one class.
    #[inline(always)]
    pub fn get_weight(&self, row: usize, positive: Option<usize>) -> f64 {
        let class = self.classes[row] as usize;
        let class_weight = match self.class_weights {
            Some(all) if all.len() == 2 || positive.unwrap_or(class) == class => all[class],
            _ => 1.0,
        };
        class_weight * self.sample_weights.map_or(1.0, |all| all[row])
    }
}

impl Examples<'_> {
    pub fn entry_count(&self) -> usize {
        self.matrix.row_count() * self.matrix.row_length()
    }

    /// Lower and upper bounds on `get_weight`, for any row and any positive class.
    pub fn weight_range(&self) -> (f64, f64) {
        let widen = |(min, max): (f64, f64), &weight| (min.min(weight), max.max(weight));
        let [by_row, by_class] = [self.labels.sample_weights, self.labels.class_weights]
            .map(|weights| weights.into_iter().flatten().fold((1.0, 1.0), widen));
        (by_row.0 * by_class.0, by_row.1 * by_class.1)
    }

    /// Calls `visit` with the rows and their weights. With `positive`, other classes are negated.
    pub fn with_rows<T>(
        &self,
        positive: Option<usize>,
        visit: impl FnOnce(&Rows, Option<&[f64]>) -> Result<T>,
    ) -> Result<T> {
        let is_negated = |class: u32| positive.is_some_and(|positive| positive != class as usize);
        let to_sign = |&class| if is_negated(class) { -1 } else { 1 };
        let signs = try_collect(self.labels.classes.iter().map(to_sign), "the labels")?;
        let rows = Rows::new(self.matrix, self.row_norms, &signs);
        if self.labels.sample_weights.is_none() && self.labels.class_weights.is_none() {
            return visit(&rows, None);
        }
        let weights = (0..rows.len()).map(|row| self.labels.get_weight(row, positive));
        let weights = try_collect(weights, "the sample weights")?;
        (weights.iter().all(|weight| weight.is_finite())).ok_or(Error::Overflow("float64"))?;
        if !weights.contains(&0.0) {
            return visit(&rows, Some(&weights));
        }
        // An update with weight zero cannot correct its row, so such rows are excluded.
        let mut indices = try_collect(0..rows.len() as u32, "the rows")?;
        indices.retain(|&row| weights[row as usize] > 0.0);
        visit(&rows.subset(&mut indices), Some(&weights))
    }

    /// The mean and variance of the entries of rows with nonzero weight, independent of layout.
    pub fn compute_moments(&self, context: &Context) -> Result<(f64, f64)> {
        let mean = self.compute_mean(|x| x, context)?;
        let zeros = 1.0 - self.compute_mean(|_| 1.0, context)?;
        let squares = self.compute_mean(|x| (x - mean).powi(2), context)?;
        Ok((mean, squares + zeros * mean * mean))
    }

    /// The mean of `term` over those entries, with zero for a zero entry, which may not be stored.
    fn compute_mean(&self, term: impl Fn(f64) -> f64 + Sync, context: &Context) -> Result<f64> {
        let (n, d) = (self.matrix.row_count(), self.matrix.column_count());
        let sum_rows = |start: usize| {
            let (mut columns, mut values, mut lanes) = (Vec::new(), Vec::new(), [0.0; 8]);
            let get_term = |x: f64| if x == 0.0 { 0.0 } else { term(x) };
            for row in (start..n.min(start + 64)).filter(|&row| self.labels.is_active(row)) {
                self.matrix.unpack_row(row, row, &mut columns, &mut values);
                let mut entries = Vec::from_iter(columns.iter().zip(&values));
                entries.sort_unstable_by_key(|entry| entry.0);
                (entries.iter()).for_each(|&(&j, &x)| lanes[j as usize % 8] += get_term(x));
                let (groups, rest) = values[entries.len()..].as_chunks::<8>();
                for group in groups.iter().map(|group| &group[..]).chain([rest]) {
                    zip(&mut lanes, group).for_each(|(sum, &x)| *sum += get_term(x));
                }
            }
            Ok(lanes.iter().sum::<f64>())
        };
        let sums = context.parallel_map((0..n).step_by(64), self.entry_count(), sum_rows)?;
        let row_count = (0..n).filter(|&row| self.labels.is_active(row)).count();
        Ok(sums.iter().sum::<f64>() / (row_count * d) as f64)
    }

    /// The typical change in a score per update: the mean weight times the mean |x|², or with a
    /// bias times 1 + the mean |x - mean|². Estimated from evenly spaced rows.
    pub fn estimate_spread(&self) -> Result<f64> {
        self.with_rows(None, |rows, weights| {
            let sample = (0..rows.len()).step_by(rows.len().div_ceil(SPREAD_SAMPLE_ROWS).max(1));
            let mut mean = try_filled(0.0, rows.dim(), "the mean")?;
            let count = sample.len().max(1) as f64;
            for row in sample.clone().filter(|_| rows.has_bias()) {
                rows.add_row(row, count.recip(), &mut mean);
            }
            let squares = sample.map(|row| rows.ordered_sum(row, |j, x| x * (x - mean[j])));
            let square = (squares.sum::<f64>() / count).max(0.0) + f64::from(rows.has_bias());
            let weight = weights.map_or(1.0, |all| {
                all.iter().sum::<f64>() / rows.len().max(1) as f64
            });
            Ok(square * weight)
        })
    }
}
