//! The signed feature vectors z, which are represented only by their inner products.

use crate::data::feature_transform::has_wide_integers;
use crate::data::{LiftedRows, Rows};
use crate::kernel::{Kernel, KernelCache, Points};
use crate::numeric::{DoubleDouble, Real};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Budgeted, Context, Result, WorkBudget, simd};
use crate::vectorised;

/// The pairs (vector, a) of w = Σ a·z, by ascending vector.
pub type Terms = [(u32, DoubleDouble)];

/// Indexed as in `LiftedRows`: one vector per row or, with classes, per row and rival class.
pub struct FeatureVectors<'a> {
    pub lifted: LiftedRows<'a>,
    pub slack: f64,
    /// The number of copies that each row represents. If empty, each has one.
    pub copy_counts: &'a [u32],
    /// Its points are the rows, in order.
    pub cache: KernelCache<'a>,
}

impl<'a> FeatureVectors<'a> {
    #[inline(always)]
    pub fn rows(&self) -> &Rows<'a> {
        &self.lifted.rows
    }

    pub fn kernel(&self) -> Kernel {
        self.cache.points.space.kernel
    }

    /// The number of vectors per row.
    #[inline(always)]
    pub fn rival_count(&self) -> usize {
        self.lifted.classes.map_or(1, |(_, count)| count - 1)
    }

    pub fn count(&self) -> usize {
        self.rows().len() * self.rival_count()
    }

    /// The number of outputs in which a vector is nonzero.
    pub fn block_count(&self) -> f64 {
        self.lifted.classes.map_or(1.0, |_| 2.0)
    }

    #[inline(always)]
    pub fn bias(&self) -> f64 {
        f64::from(self.rows().has_bias())
    }

    /// The approximate cost of one kernel value, in multiply-adds.
    pub fn value_cost(&self) -> usize {
        8 + self.rows().row_length() / if self.rows().is_sparse() { 1 } else { 4 }
    }

    #[inline(always)]
    pub fn get_row(&self, vector: u32) -> u32 {
        (self.lifted.classes).map_or(vector, |(_, count)| vector / (count as u32 - 1))
    }

    pub fn get_rows(&self, vectors: &[u32]) -> Vec<u32> {
        vectors.iter().map(|&vector| self.get_row(vector)).collect()
    }

    pub fn get_cached_column(&self, vector: u32) -> Option<&[f64]> {
        self.cache.get_column(self.get_row(vector) as usize)
    }

    /// Returns λ/c. Its rounding changes M by a factor of at most √(1 + 2^-53).
    #[inline(always)]
    fn get_slack(&self, vector: u32) -> f64 {
        let count = self.copy_counts.get(self.get_row(vector) as usize);
        count.map_or(self.slack, |&count| self.slack / f64::from(count))
    }

    /// Returns the vector's (output, sign) pairs. For two classes the second sign is zero.
    #[inline(always)]
    fn get_signs(&self, vector: u32) -> [(usize, f64); 2] {
        match self.lifted.locate_vector(vector as usize) {
            (_, class, Some(rival)) => [(class, 1.0), (rival, -1.0)],
            (row, ..) => [(0, self.rows().label(row)), (0, 0.0)],
        }
    }

    /// Returns an upper bound on |z|, up to four roundings.
    #[inline(always)]
    pub fn get_norm(&self, vector: u32) -> f64 {
        let norm = self.cache.points.norms[self.get_row(vector) as usize];
        (self.block_count() * (norm * norm + self.bias()) + self.get_slack(vector)).sqrt()
    }

    /// Returns Σ |a|·|z|.
    pub fn sum_norms(&self, terms: &Terms) -> f64 {
        let weigh = |&(vector, a): &(u32, DoubleDouble)| a.high.abs() * self.get_norm(vector);
        terms.iter().map(weigh).sum()
    }

    /// Returns s and t with z·z' = s·(k + bias) + t.
    #[inline(always)]
    pub(super) fn get_product_factors(&self, vector: u32, other: u32) -> (f64, f64) {
        let ([a, b], [c, d]) = (self.get_signs(vector), self.get_signs(other));
        let dot = |a: (usize, f64), b: (usize, f64)| if a.0 == b.0 { a.1 * b.1 } else { 0.0 };
        let sign = dot(a, c) + dot(a, d) + dot(b, c) + dot(b, d);
        let is_same_row = self.get_row(vector) == self.get_row(other);
        (sign, self.get_slack(vector) * f64::from(is_same_row))
    }

    /// Converts the row-major kernel values between `vectors` and `others` to inner products.
    pub fn convert_to_products<T: Real>(&self, vectors: &[u32], others: &[u32], values: &mut [T]) {
        let labels = Vec::from_iter(others.iter().map(|&other| self.get_signs(other)[0].1));
        let bias = T::from(self.bias());
        let convert = |k: &mut T, (s, t): (f64, f64)| *k = (*k + bias) * s.into() + t.into();
        vectorised!(simd::active_level(), _simd => for (row, &vector) in values.chunks_mut(others.len()).zip(vectors) {
            let (label, slack) = (self.get_signs(vector)[0].1, self.get_slack(vector));
            let entries = row.iter_mut().zip(others).zip(&labels);
            match self.lifted.classes {
                Some(_) => entries.for_each(|((k, &other), _)| convert(k, self.get_product_factors(vector, other))),
                None => for ((k, &other), sign) in entries {
                    convert(k, (label * sign, if other == vector { slack } else { 0.0 }));
                },
            }
        })
    }

    /// Returns the rounded z·w for each vector of `rows` (by default all rows) and, if
    /// `with_errors`, their error bounds.
    pub fn compute_scores(
        &self,
        terms: &Terms,
        rows: Option<&[u32]>,
        with_errors: bool,
        context: &Context,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (points, rivals) = (&self.cache.points, self.rival_count());
        // An RBF value's error is relative to the value, so an extra output sums |a|·k.
        let sums_abs = with_errors && matches!(self.kernel(), Kernel::Rbf { .. });
        let width = self.lifted.classes.map_or(1, |(_, count)| count) + usize::from(sums_abs);
        let (mut support, mut biases) = (Vec::new(), vec![0.0; width]);
        let mut coefficients =
            try_filled(0.0, terms.len().min(points.len()) * width, "the support")?;
        let slack_count = if self.slack > 0.0 { points.len() } else { 0 };
        let mut slack_terms = try_filled(0.0, slack_count, "the scores")?;
        for &(vector, DoubleDouble { high: a, .. }) in terms {
            let row = self.get_row(vector);
            support.extend((support.last() != Some(&row)).then_some(row));
            if let Some(term) = slack_terms.get_mut(row as usize) {
                *term += a * self.get_slack(vector);
            }
            let extra = sums_abs.then_some((width - 1, a.signum()));
            for (output, sign) in self.get_signs(vector).into_iter().chain(extra) {
                coefficients[(support.len() - 1) * width + output] += sign * a;
                biases[output] += sign * a * self.bias();
            }
        }
        let n = rows.map_or(points.len(), <[u32]>::len);
        let mut sums = try_filled(0.0, width * n, "the scores")?;
        let mut kernel_error = self.cache.as_gram().relative_error();
        if let Some(rows) = rows {
            let indices = try_collect(rows.iter().map(|&i| points.rows[i as usize]), "the rows")?;
            let queries = &Points::new(points.space, points.matrix, indices, false, context)?;
            let mut gram = self.cache.as_gram();
            gram.queries = queries;
            gram.accumulate_scores(&support, &coefficients, &mut sums, &mut [], context)?;
            kernel_error = gram.relative_error();
        } else {
            (self.cache).accumulate_scores(&support, &coefficients, &mut sums, context)?;
        }
        let mut scores = try_filled(0.0, n * rivals, "the scores")?;
        let mut errors = try_filled(0.0, scores.len() * usize::from(with_errors), "the scores")?;
        let norm_sum = self.sum_norms(terms);
        let rounding = (terms.len() + 8) as f64 * f64::EPSILON;
        for index in 0..n {
            let row = rows.map_or(index, |rows| rows[index] as usize);
            let get_part = |(k, sign): (usize, f64)| sign * (sums[k * n + index] + biases[k]);
            for rival in 0..rivals {
                let (vector, slot) = ((row * rivals + rival) as u32, index * rivals + rival);
                let [first, second] = self.get_signs(vector).map(get_part);
                scores[slot] = first + second + slack_terms.get(row).unwrap_or(&0.0);
                if with_errors {
                    let abs_sum = norm_sum * self.get_norm(vector);
                    let rbf_sum = 1.1 * self.block_count() * sums[(width - 1) * n + index];
                    let kernel_sum = sums_abs.then_some(rbf_sum + 1e-200 * abs_sum);
                    let error = kernel_error * kernel_sum.unwrap_or(abs_sum) + rounding * abs_sum;
                    errors[slot] = inflate_error(error);
                }
            }
        }
        Ok((scores, errors))
    }

    /// Returns the row-major inner products between `vectors` and `others`.
    pub fn compute_double_double_products(
        &self,
        vectors: &[u32],
        others: &[u32],
        budget: &WorkBudget,
    ) -> Budgeted<Vec<DoubleDouble>> {
        let (points, is_wide) = (&self.cache.points, has_wide_integers(self.rows()));
        budget.consume(vectors.len() * others.len() * points.double_double_cost(is_wide))?;
        let rows = (&self.get_rows(vectors)[..], &self.get_rows(others)[..]);
        let mut values = points.compute_double_double(rows, is_wide, budget.context)?;
        self.convert_to_products(vectors, others, &mut values);
        Ok(values)
    }

    /// Returns (z·w, error bound) for the `selected` vectors, summed in double-double.
    pub fn refine_scores(
        &self,
        terms: &Terms,
        selected: &[u32],
        budget: &WorkBudget,
    ) -> Budgeted<Vec<(f64, f64)>> {
        let (support, coefficients): (Vec<u32>, Vec<DoubleDouble>) = terms.iter().copied().unzip();
        let (points, mut scores) = (&self.cache.points, Vec::new());
        let cost = points.double_double_cost(has_wide_integers(self.rows()));
        budget.check_remaining((selected.len() * support.len()).saturating_mul(cost))?;
        let rounding = (terms.len() + 16) as f64 * DoubleDouble::EPSILON;
        let unit_error = (points.double_double_error() + rounding) * self.sum_norms(terms);
        for chunk in selected.chunks(((1 << 20) / support.len()).max(1)) {
            let products = self.compute_double_double_products(chunk, &support, budget)?;
            vectorised!(simd::active_level(), simd => for (row, &vector) in products.chunks(support.len()).zip(chunk) {
                let score = DoubleDouble::dot_simd(simd, row, &coefficients).high;
                scores.push((score, inflate_error(unit_error * self.get_norm(vector))));
            });
        }
        Ok(scores)
    }
}

/// Allows for underflow and for the rounding of the error bound itself.
fn inflate_error(bound: f64) -> f64 {
    1.01 * bound + 1e-300
}
