//! The working set of the solvers with a multiplier for each row and rival class: the few rivals
//! whose constraint (W_class - W_rival)·z + ξ >= 1 is the most violated. With two classes, each row
//! has one rival, whose weights are zero.

use crate::data::{LiftedRows, scan};
use crate::numeric::vector::{self, dot};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Budgeted, WorkBudget};

/// A scan adds at most this many rivals of each row.
const RIVALS_PER_SCAN: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Constraint {
    pub row: u32,
    pub rival: u32,
    /// 1 - (W_class - W_rival)·z.
    pub violation: f64,
    pub multiplier: f64,
    /// The multiplier in the solver's previous iteration.
    pub previous: f64,
    /// The last change of the multiplier in `block_descent`.
    pub step: f64,
}

pub struct RivalSet<'a> {
    /// Without slack coordinates.
    pub lifted: LiftedRows<'a>,
    pub budget: &'a WorkBudget<'a>,
    pub slack: f64,
    /// The weights, and each row's hinge residual ξ under them at the last scan.
    pub weights: Vec<f64>,
    pub residuals: Vec<f64>,
    /// Sorted by row.
    pub constraints: Vec<Constraint>,
}

pub fn is_same_row(a: &Constraint, b: &Constraint) -> bool {
    a.row == b.row
}

/// Replaces each `multiplier` m of one row by a = max(0, m - ξ)/μ, where ξ = λ·Σ a. In Michelot's
/// algorithm, ξ rises until the set of constraints above it is stable.
#[inline(always)]
pub fn solve_row(group: &mut [Constraint], slack: f64, mu: f64) {
    let mut xi = 0.0;
    for _ in 0..group.len() {
        let above = group.iter().filter(|c| c.multiplier > xi);
        let (count, sum) = above.fold((0.0, 0.0), |(n, s), c| (n + 1.0, s + c.multiplier));
        let next = slack * sum / (mu + slack * count);
        if next <= xi {
            break;
        }
        xi = next;
    }
    (group.iter_mut()).for_each(|c| c.multiplier = (c.multiplier - xi).max(0.0) / mu);
}

impl<'a> RivalSet<'a> {
    /// With classes, the first working set is that of the nearest-centroid classifier, and so are
    /// the `weights` without `slack`. Otherwise they are zero.
    pub fn new(lifted: LiftedRows<'a>, slack: f64, budget: &'a WorkBudget) -> Budgeted<Self> {
        let (rows, dim) = (lifted.rows, lifted.rows.dim());
        let weight_count = lifted.class_count() * dim;
        check_allocation::<f64>(12 * weight_count + 40 * rows.len(), "the margin")?;
        let mut weights = vec![0.0; weight_count];
        for row in (0..rows.len()).filter(|_| lifted.classes.is_some()) {
            budget.consume(rows.row_length())?;
            rows.add_row(row, 1.0, &mut weights[lifted.class_of(row) * dim..][..dim]);
        }
        for sum in weights.chunks_mut(dim) {
            let divisor = vector::norm(&sum[if rows.has_bias() { dim - 1 } else { 0 }..]);
            vector::scale(if divisor > 0.0 { divisor.recip() } else { 0.0 }, sum);
            if rows.has_bias() {
                sum[dim - 1] = -dot(&sum[..dim - 1], &sum[..dim - 1]) / 2.0;
            }
        }
        let mut set = Self {
            lifted,
            budget,
            slack,
            weights,
            residuals: Vec::new(),
            constraints: Vec::new(),
        };
        set.scan_rows(f64::INFINITY)?;
        if slack > 0.0 {
            set.weights.fill(0.0);
            set.residuals.fill(1.0);
            set.constraints.iter_mut().for_each(|c| c.violation = 1.0);
        }
        Ok(set)
    }

    /// The mean of |z|².
    pub fn compute_mean_square(&self) -> f64 {
        let rows = &self.lifted.rows;
        (0..rows.len()).map(|i| rows.norm(i).powi(2)).sum::<f64>() / rows.len() as f64
    }

    /// The relative gap between the margins of `weights` with `residuals` and of the multipliers a,
    /// given `point` = Σ a·vector. Any a >= 0 gives 1/M² >= (Σ a)²/(|point|² + λ·Σ_row (Σ_rival a)²).
    pub fn compute_gap(&self, point: &[f64], residuals: &[f64]) -> f64 {
        let (mut total, mut square) = (0.0, dot(point, point));
        for group in self.constraints.chunk_by(is_same_row) {
            let sum: f64 = group.iter().map(|c| c.multiplier).sum();
            (total, square) = (total + sum, square + self.slack * sum * sum);
        }
        (self.compute_primal(residuals) * square).sqrt() / total - 1.0
    }

    pub fn compute_primal(&self, residuals: &[f64]) -> f64 {
        dot(&self.weights, &self.weights) + dot(residuals, residuals) / self.slack
    }

    /// The number of rows that `weights` misclassify.
    pub fn count_mistakes(&self) -> usize {
        self.residuals.iter().filter(|&&xi| xi >= 1.0).count()
    }

    /// Scores every row. Replaces the constraints whose multiplier is and was zero by each row's
    /// most violated ones within `window` of its ξ.
    pub fn scan_rows(&mut self, window: f64) -> Budgeted<()> {
        let (lifted, class_count) = (self.lifted, self.lifted.class_count());
        let (rows, context) = (&lifted.rows, self.budget.context);
        (self.budget).consume(rows.len() * class_count * (rows.row_length() / 4 + 2))?;
        (self.constraints).retain(|c| c.multiplier > 0.0 || c.previous > 0.0);
        let (block_len, old) = (((1 << 15) / class_count).clamp(1, 256), &self.constraints);
        let scan_block = |start: usize| {
            let range = start..rows.len().min(start + block_len);
            let scores = lifted.score_classes(range.clone(), &self.weights);
            let mut old = old[old.partition_point(|c| (c.row as usize) < start)..]
                .iter()
                .peekable();
            let (mut residuals, mut constraints, mut top) = (Vec::new(), Vec::new(), Vec::new());
            for (row, scores) in range.zip(scores.chunks(class_count)) {
                let (class, first) = (lifted.class_of(row), constraints.len());
                let mut cutoff = scores[class] - 1.0 - window;
                top.extend((class_count == 1).then_some((0.0, 1)));
                for (rival, &score) in scores.iter().enumerate() {
                    if score > cutoff && rival != class {
                        top.push((-score, rival as u32));
                        if top.len() > RIVALS_PER_SCAN {
                            scan::keep_lowest(&mut top, RIVALS_PER_SCAN);
                            cutoff = -top[RIVALS_PER_SCAN - 1].0;
                        }
                    }
                }
                let to_violation =
                    |rival: u32| 1.0 - (scores[class] - scores.get(rival as usize).unwrap_or(&0.0));
                let residual = (top.iter()).fold(0.0, |max, pair| to_violation(pair.1).max(max));
                while let Some(&kept) = old.next_if(|c| c.row as usize == row) {
                    top.retain(|pair| pair.1 != kept.rival);
                    constraints.push(kept);
                }
                for (_, rival) in top
                    .drain(..)
                    .filter(|pair| to_violation(pair.1) >= residual - window)
                {
                    constraints.push(Constraint {
                        row: row as u32,
                        rival,
                        ..Constraint::default()
                    });
                }
                (constraints[first..].iter_mut()).for_each(|c| c.violation = to_violation(c.rival));
                residuals.push(residual);
            }
            Ok((residuals, constraints))
        };
        let work = rows.len() * class_count * rows.row_length();
        let blocks = context.parallel_map((0..rows.len()).step_by(block_len), work, scan_block)?;
        let (residuals, constraints): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        (self.residuals, self.constraints) = (residuals.concat(), constraints.concat());
        Ok(())
    }

    pub fn estimate_pass_work(&self, constraints: &[Constraint]) -> usize {
        2 * constraints.len() * (self.lifted.rows.row_length() + 32) + 4 * self.weights.len()
    }

    /// (W_class - W_rival)·z for each of the `constraints`.
    pub fn score_vectors(&self, constraints: &[Constraint], w: &[f64]) -> Budgeted<Vec<f64>> {
        self.budget.consume(self.estimate_pass_work(constraints))?;
        let (lifted, mut scores) = (&self.lifted, Vec::with_capacity(constraints.len()));
        for group in constraints.chunk_by(is_same_row) {
            let row = group[0].row as usize;
            let score = |class| lifted.rows.score(row, lifted.class_block(class, w));
            let class_score = score(lifted.class_of(row));
            scores.extend(group.iter().map(|c| class_score - score(c.rival as usize)));
        }
        Ok(scores)
    }

    /// w += Σ coefficient·vector over the `constraints`.
    pub fn add_vectors(
        &self,
        constraints: &[Constraint],
        coefficients: &[f64],
        w: &mut [f64],
    ) -> Budgeted<()> {
        self.budget.consume(self.estimate_pass_work(constraints))?;
        let (rows, dim) = (&self.lifted.rows, self.lifted.rows.dim());
        let mut coefficients = coefficients.iter();
        for group in constraints.chunk_by(is_same_row) {
            let (row, mut sum) = (group[0].row as usize, 0.0);
            for (c, &coefficient) in group.iter().zip(&mut coefficients) {
                rows.add_row(row, -coefficient, &mut w[c.rival as usize * dim..][..dim]);
                sum += coefficient;
            }
            rows.add_row(row, sum, &mut w[self.lifted.class_of(row) * dim..][..dim]);
        }
        Ok(())
    }
}
