//! Column standardization, to find a zero combination that offsets and scales hide in rounding.
//!
//! Under a polynomial kernel, Σ a·z = 0 is invariant to scaling a column and, if coef0 > 0, to
//! translating it.

use super::{KernelCandidate, KernelSolver};
use crate::certify::kernel::FeatureVectors;
use crate::data::scan::sample_stratified;
use crate::data::{LiftedRows, OwnedRows, RowSelection};
use crate::kernel::{FeatureSpace, Kernel, KernelCache};
use crate::numeric::vector;
use crate::runtime::Result;

impl KernelSolver<'_> {
    /// For a polynomial kernel, solves a standardized copy of as many rows as fit `memory_limit`.
    pub fn solve_standardized(&self) -> Result<Option<KernelCandidate>> {
        let (vectors, rows, context) = (self.vectors, self.vectors.rows(), self.budget.context);
        let d = rows.feature_count();
        let n = rows.len().min(self.memory_limit / (8 * d));
        let (Kernel::Polynomial { degree, coef0, .. }, 1..) = (vectors.kernel(), n) else {
            return Ok(None);
        };
        let sample = sample_stratified(rows.len(), n);
        let points = &vectors.cache.points;
        let mut values = points.read_rows(RowSelection::List(&sample))?;
        for j in 0..d {
            let mut column: Vec<f64> = values[j..].iter().step_by(d).copied().collect();
            let median = *column.select_nth_unstable_by(n / 2, f64::total_cmp).1;
            let center = if coef0 > 0.0 { median } else { 0.0 };
            column.iter_mut().for_each(|x| *x -= center);
            let scale = vector::unit_scale(vector::norm(&column) / (n as f64).sqrt());
            (values[j..].iter_mut().step_by(d)).for_each(|x| *x = (*x - center) * scale);
        }
        let indices = || sample.iter().map(|&row| row as usize);
        let labels = indices().map(|row| rows.label(row) as i8).collect();
        let copy = OwnedRows::new(values, labels, rows.has_bias(), context)?;
        let classes = Vec::from_iter(indices().map(|row| vectors.lifted.class_of(row) as u32));
        let classes = (vectors.lifted.classes).map(|(_, count)| (&classes[..], count));
        // No entry exceeds 2·√n, so a high degree needs a small γ to prevent overflow.
        let gamma = (d as f64 * if degree > 8 { 4.0 * n as f64 } else { 1.0 }).recip();
        let coef0 = f64::from(coef0 > 0.0);
        let kernel = Kernel::Polynomial {
            degree,
            gamma,
            coef0,
        };
        let space = FeatureSpace::new(kernel, rows.has_bias(), &[copy.rows().matrix()], context)?;
        let standardized = &FeatureVectors {
            lifted: LiftedRows::new(&copy.rows(), classes),
            slack: 0.0,
            copy_counts: &[],
            cache: KernelCache::new(&space, &copy.rows(), 0, context)?,
        };
        let mut solver = *self;
        (solver.vectors, solver.tolerance) = (standardized, 0.4);
        let mut candidate = solver.solve_double_double(&solver.solve_float64()?.terms)?;
        let rivals = vectors.rival_count() as u32;
        for (vector, _) in &mut candidate.terms {
            *vector = sample[(*vector / rivals) as usize] * rivals + *vector % rivals;
        }
        Ok(Some(candidate))
    }
}
