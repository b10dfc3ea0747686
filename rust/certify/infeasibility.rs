//! Floating-point verification of a Farkas certificate: coefficients a > 0 with Σ a·z exactly zero.
//!
//! Fix the largest coefficient at 1. Each coordinate is then a linear equation in the k others. If
//! exactly k equations are nonzero, they form a square system A·x = b. For any R and x with
//! ‖I - R·A‖ <= θ < 1, A is invertible and the exact solution is within ‖R·(b - A·x)‖ / (1 - θ)
//! of x in the maximum norm. So it is positive if every entry of x exceeds that distance.

use super::{Combination, Infeasibility, exact_dot};
use crate::data::Rows;
use crate::data::feature_transform::{ColumnResidual, FeatureTransform, MAX_DENSIFIED_DIM};
use crate::numeric::DyadicExt;
use crate::numeric::vector::{self, abs_dot, dot, max_abs, unit_scale};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Budgeted, WorkBudget};

/// The number of entries that a system may have beyond the square of the support limit.
const EXTRA_ENTRIES: usize = 1 << 21;

pub enum FarkasCheck {
    Proved(Infeasibility),
    /// On these rows, some columns depend nearly or exactly on the others.
    Dependent(Vec<ColumnResidual>),
    Unproved,
}

/// The nonzero equations of Σ a·z = 0, each scaled by a power of two.
struct LinearSystem {
    unknown_count: usize,
    /// The column of X and the scale of each equation. The bias is first.
    columns: Vec<(usize, f64)>,
    a: Vec<f64>,
    b: Vec<f64>,
}

/// Checks the rows of `combination`, with the columns in `residuals` replaced.
pub fn check_farkas(
    rows: &Rows,
    combination: &Combination,
    residuals: &[ColumnResidual],
    budget: &WorkBudget,
) -> Budgeted<FarkasCheck> {
    let Some((fixed, _)) = combination.pairs().max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return Ok(FarkasCheck::Unproved);
    };
    let transform = FeatureTransform::center_on_row(rows, fixed, residuals.to_vec());
    let others = combination.rows.iter().filter(|&&row| row != fixed);
    let support: Vec<u32> = others.copied().chain([fixed]).collect();
    let Some(system) = LinearSystem::new(&transform, &support, budget)? else {
        return Ok(FarkasCheck::Unproved);
    };
    let (k, mut tableau) = (system.unknown_count, system.a.clone());
    let mut is_proved = system.columns.is_empty() && k == 0;
    if k > 0 {
        let pivots = eliminate(&mut tableau, k, rows.has_bias(), 0.0, budget)?;
        if system.columns.len() == k {
            is_proved = verify_positive(&system.a, &system.b, &tableau, &pivots, budget)?;
        } else if !pivots.contains(&None) && residuals.is_empty() && rows.dim() <= MAX_DENSIFIED_DIM
        {
            let residuals = system.extract_residuals(&transform, &tableau, &pivots);
            return Ok(FarkasCheck::Dependent(residuals));
        }
    }
    Ok(match is_proved {
        true => FarkasCheck::Proved(Infeasibility(combination.clone())),
        false => FarkasCheck::Unproved,
    })
}

/// The same test for any square system whose entries are below 2 and rounded at most once.
pub fn has_positive_solution(a: Vec<f64>, b: Vec<f64>, budget: &WorkBudget) -> Budgeted<bool> {
    let mut tableau = a.clone();
    let pivots = eliminate(&mut tableau, b.len(), false, 0.0, budget)?;
    verify_positive(&a, &b, &tableau, &pivots, budget)
}

/// The residuals of the columns that the others determine to four digits on the rows in `sample`.
pub fn find_dependent_columns(
    rows: &Rows,
    sample: &[u32],
    budget: &WorkBudget,
) -> Budgeted<Vec<ColumnResidual>> {
    let transform = FeatureTransform::center_on_row(rows, sample[sample.len() - 1], Vec::new());
    let system = LinearSystem::new(&transform, sample, budget)?;
    let Some(mut system) = system.filter(|_| sample.len() > 1 && rows.dim() <= MAX_DENSIFIED_DIM)
    else {
        return Ok(Vec::new());
    };
    let (k, mut tableau) = (system.unknown_count, std::mem::take(&mut system.a));
    let pivots = eliminate(&mut tableau, k, rows.has_bias(), 1e-4, budget)?;
    Ok(system.extract_residuals(&transform, &tableau, &pivots))
}

/// Gauss-Jordan elimination in place, on a `tableau` of `k` columns. Returns each unknown's pivot
/// row, or `None` if no pivot exceeds `min_pivot`. Afterwards a pivot row expresses its unknown,
/// and any other row its own left-hand side, in terms of the pivot rows' left-hand sides.
fn eliminate(
    tableau: &mut [f64],
    k: usize,
    has_bias: bool,
    min_pivot: f64,
    budget: &WorkBudget,
) -> Budgeted<Vec<Option<usize>>> {
    let (mut unused, mut pivots) = (Vec::from_iter(0..tableau.len() / k), vec![None; k]);
    for j in 0..k {
        let magnitude = |index: &usize| tableau[unused[*index] * k + j].abs();
        let candidates = 0..if has_bias && j == 0 { 1 } else { unused.len() };
        let largest = candidates.max_by(|a, b| magnitude(a).total_cmp(&magnitude(b)));
        let Some(index) = largest.filter(|index| magnitude(index) > min_pivot) else {
            continue;
        };
        budget.consume(tableau.len())?;
        let pivot = unused.swap_remove(index);
        let mut pivot_row = tableau[pivot * k..][..k].to_vec();
        let divisor = std::mem::replace(&mut pivot_row[j], -1.0);
        vector::scale(-1.0 / divisor, &mut pivot_row);
        for row in tableau.chunks_exact_mut(k) {
            let factor = std::mem::take(&mut row[j]);
            if factor != 0.0 {
                vector::axpy(factor, &pivot_row, row);
            }
        }
        tableau[pivot * k..][..k].copy_from_slice(&pivot_row);
        pivots[j] = Some(pivot);
    }
    Ok(pivots)
}

impl LinearSystem {
    /// The last row of `support` has the coefficient 1. `None` if too large or not finite.
    fn new(
        transform: &FeatureTransform,
        support: &[u32],
        budget: &WorkBudget,
    ) -> Budgeted<Option<Self>> {
        let (dim, k) = (transform.rows.dim(), support.len() - 1);
        check_allocation::<f64>(4 * k * k.min(dim), "the infeasibility certificate")?;
        let max_equations = (budget.support_limit.pow(2).min(2 * k * k) + EXTRA_ENTRIES) / (k + 1);
        // `positions[j]` is 1 + the index of the equation of column j, or 0 if it has none.
        let (mut positions, mut columns) = (vec![0u32; dim], Vec::new());
        let (mut a, mut b) = (Vec::new(), Vec::new());
        let mut set_entry = |unknown: usize, j: usize, z: f64| {
            if positions[j] == 0 && columns.len() <= max_equations {
                columns.push((j, 1.0));
                positions[j] = columns.len() as u32;
                a.resize(a.len() + k, 0.0);
                b.push(0.0);
            }
            match (positions[j] as usize).checked_sub(1) {
                Some(equation) if unknown < k => a[equation * k + unknown] = z,
                Some(equation) => b[equation] = -z,
                None => {}
            }
        };
        if transform.rows.has_bias() {
            set_entry(0, dim - 1, 0.0);
        }
        for (unknown, &row) in support.iter().enumerate() {
            budget.consume(transform.row_cost())?;
            transform.for_each_unscaled(row, |j, z| set_entry(unknown, j, z));
        }
        for (equation, (_, scale)) in columns.iter_mut().enumerate() {
            let row = &mut a[equation * k..][..k];
            *scale = unit_scale(max_abs(row).max(b[equation].abs()));
            vector::scale(*scale, row);
            b[equation] *= *scale;
        }
        let is_valid = columns.len() <= max_equations && a.iter().chain(&b).all(|x| x.is_finite());
        Ok(is_valid.then_some(Self {
            unknown_count: k,
            columns,
            a,
            b,
        }))
    }

    /// The residual of each non-pivot column on the pivot columns. Factors near a multiple of
    /// 2^-12 are rounded to it, so that a simple dependence leaves exactly zero.
    fn extract_residuals(
        &self,
        transform: &FeatureTransform,
        tableau: &[f64],
        pivots: &[Option<usize>],
    ) -> Vec<ColumnResidual> {
        let mut is_pivot = vec![false; self.columns.len()];
        pivots.iter().flatten().for_each(|&i| is_pivot[i] = true);
        let to_residual = |(equation, row): (usize, &[f64])| {
            let (column, scale) = self.columns[equation];
            let (mut terms, mut offset) = (Vec::new(), -transform.origin(column));
            for (pivot, &factor) in pivots.iter().zip(row) {
                let Some(pivot) = *pivot else { continue };
                let (j, pivot_scale) = self.columns[pivot];
                let rounded = (factor * 4096.0).round() / 4096.0;
                let is_near = (factor - rounded).abs() < 1e-9;
                let factor = -if is_near { rounded } else { factor } * pivot_scale / scale;
                offset -= factor * transform.origin(j);
                terms.push((j, factor));
            }
            if transform.rows.has_bias() {
                terms[0].1 += offset;
            }
            terms.retain(|term| term.1 != 0.0 && term.1.is_finite());
            ColumnResidual { column, terms }
        };
        let rows = tableau.chunks_exact(self.unknown_count).enumerate();
        (rows.filter(|row| !is_pivot[row.0]).map(to_residual)).collect()
    }
}

/// The test at the top of this file, with R taken from the output of `eliminate`.
///
/// Each entry of `a` and `b` is within a relative error of 2^-52 of its exact value. A sum of k
/// products with them errs by under `rounding` times their absolute sum, plus `UNDERFLOW`.
fn verify_positive(
    a: &[f64],
    b: &[f64],
    tableau: &[f64],
    pivots: &[Option<usize>],
    budget: &WorkBudget,
) -> Budgeted<bool> {
    const UNDERFLOW: f64 = 1e-40;
    let Some(pivots) = pivots.iter().copied().collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    let k = b.len();
    let (rounding, ones) = ((k + 8) as f64 * f64::EPSILON, vec![1.0; k]);
    let (equations, mut inverse) = (|| a.chunks_exact(k).zip(b), vec![0.0; k * k]);
    for (r, &pivot) in inverse.chunks_exact_mut(k).zip(&pivots) {
        (pivots.iter().zip(&tableau[pivot * k..])).for_each(|(&j, &value)| r[j] = value);
    }
    let (mut x, mut residuals) = (vec![0.0; k], b.to_vec());
    for _ in 0..2 {
        (x.iter_mut().zip(inverse.chunks_exact(k))).for_each(|(x, r)| *x += dot(r, &residuals));
        if !x.iter().all(|x| x.is_finite()) {
            return Ok(false);
        }
        budget.consume(20 * k * k)?;
        for (residual, (a, &b)) in residuals.iter_mut().zip(equations()) {
            let products = a.iter().zip(&x).map(|(&a, &x)| (-a, x));
            *residual = exact_dot(products.chain([(b, 1.0)])).to_float();
        }
    }
    let underflow = UNDERFLOW * (1.0 + abs_dot(&x, &ones));
    let (mut residual_bounds, mut row_errors) = (Vec::new(), Vec::new());
    for (residual, (a, b)) in residuals.iter().zip(equations()) {
        let error = f64::EPSILON * (abs_dot(a, &x) + b.abs());
        residual_bounds.push(residual.abs() + error + underflow);
        row_errors.push(rounding * abs_dot(a, &ones) + UNDERFLOW);
    }
    let transposed: Vec<f64> = (0..k * k).map(|i| a[i % k * k + i / k]).collect();
    let (mut product, mut distance) = (vec![0.0; k.min(64) * k], 0.0f64);
    for (panel, start) in inverse.chunks(64 * k).zip((0..).step_by(64)) {
        budget.consume(panel.len() * k / 4)?;
        vector::multiply_transposed(panel, &transposed, k, &mut product, k);
        for (i, (r, row)) in (start..).zip(panel.chunks(k).zip(product.chunks_mut(k))) {
            row[i] -= 1.0;
            let theta = abs_dot(row, &ones) + abs_dot(r, &row_errors);
            let error = abs_dot(r, &residual_bounds);
            if !(theta < 0.5 && error.is_finite()) {
                return Ok(false);
            }
            distance = distance.max(error);
        }
    }
    // 1/(1 - θ) <= 2, and the factor 3 also covers the rounding of these bounds.
    Ok(x.iter().all(|&x| x > 3.0 * distance + UNDERFLOW))
}
