//! Wolfe's minimum-norm-point algorithm (1976), in exact arithmetic: the point p of the rows' convex
//! hull with z·p >= |p|² for every row z. Then M = |p|.
//!
//! It starts from the support of a float64 solver, so it seldom takes many steps. `check_optimality`
//! verifies each iterate and returns the row to add.

use dashu_int::IBig;

use super::Objective;
use crate::certify::sparse_vector::{SparseVector, from_integer, read_exact_row, zip_nonzero};
use crate::certify::{self, Infeasibility, Optimality};
use crate::data::Rows;
use crate::numeric::dixon::{self, MAX_COEFFICIENTS, WORD_COST};
use crate::numeric::{Dyadic, ExactSum, Term};
use crate::runtime::{Budgeted, StopReason, WorkBudget};

struct SupportRow {
    row: u32,
    z: SparseVector<Term>,
    /// The inner products with each earlier support row, and last with itself.
    products: Vec<Dyadic>,
    /// Only the ratios of the coefficients matter.
    coefficient: IBig,
}

struct Wolfe<'a> {
    rows: &'a Rows<'a>,
    free_intercept: bool,
    budget: &'a WorkBudget<'a>,
    support: Vec<SupportRow>,
}

/// Solves Σ a·z = 0 over `support`, whose first row must have a > 0. Gives a certificate if a is
/// unique up to a factor, and >= 0.
pub fn solve_farkas_system(
    rows: &Rows,
    support: &[u32],
    budget: &WorkBudget,
) -> Budgeted<Option<Infeasibility>> {
    if support.len() * rows.row_length() > MAX_COEFFICIENTS || support.is_empty() {
        return Ok(None);
    }
    budget.consume(100 * support.len() * rows.row_length())?;
    let read_row = |&row: &u32| {
        read_exact_row(rows, row)
            .into_iter()
            .map(|(j, z)| (j, z.into()))
            .collect()
    };
    let columns: Vec<SparseVector> = support.iter().map(read_row).collect();
    let columns = Vec::from_iter(columns.iter().map(Vec::as_slice));
    let solution = dixon::find_null_vector(&columns, budget)?.unwrap_or_default();
    let mut pairs = Vec::from_iter(support.iter().copied().zip(solution));
    pairs.retain(|pair| pair.1 > IBig::ZERO);
    certify::certify_infeasible_exactly(rows, &pairs, budget)
}

/// Never returns `Violated`. Failure gives `BudgetExhausted`.
pub fn solve_margin_exactly(
    rows: &Rows,
    objective: Objective,
    initial_support: &[u32],
    budget: &WorkBudget,
) -> Budgeted<Optimality> {
    let mut wolfe = Wolfe {
        rows,
        free_intercept: objective == Objective::SvmMargin,
        budget,
        support: Vec::new(),
    };
    let mut intercept = wolfe.initialize_support(initial_support)?;
    loop {
        let pairs = (wolfe.support.iter()).map(|entry| (entry.row, entry.coefficient.clone()));
        let free_intercept = wolfe.free_intercept.then_some(intercept);
        match certify::check_optimality(rows, &Vec::from_iter(pairs), free_intercept, budget)? {
            Optimality::Violated(row) => wolfe.add_row(row)?,
            outcome => return Ok(outcome),
        }
        intercept = (wolfe.run_minor_cycles()?).ok_or(StopReason::BudgetExhausted)?;
    }
}

impl Wolfe<'_> {
    /// Starts from the `initial` rows or, if they are dependent, from the first row of each class.
    fn initialize_support(&mut self, initial: &[u32]) -> Budgeted<IBig> {
        if initial.len().pow(2) > MAX_COEFFICIENTS {
            return Err(StopReason::BudgetExhausted);
        }
        // Each row adds at least one digit to the solution, and a digit takes quadratic work.
        (self.budget).check_remaining(WORD_COST * initial.len().pow(3) / 2)?;
        let rows = self.rows;
        let find_first = |label| (0..rows.len() as u32).find(|&i| rows.label(i as usize) == label);
        let fallback = [-1.0, 1.0].into_iter().filter_map(find_first);
        let fallback = Vec::from_iter(fallback.take(1 + usize::from(self.free_intercept)));
        for support in [initial, &fallback] {
            self.support.clear();
            support.iter().try_for_each(|&row| self.add_row(row))?;
            if let Some(intercept) = self.run_minor_cycles()? {
                return Ok(intercept);
            }
        }
        Err(StopReason::BudgetExhausted)
    }

    fn add_row(&mut self, row: u32) -> Budgeted<()> {
        let (z, mut products) = (read_exact_row(self.rows, row), Vec::new());
        for other in self.support.iter().map(|entry| &entry.z).chain([&z]) {
            self.budget.consume(20 * (z.len() + other.len()) + 1000)?;
            let mut sum = ExactSum::default();
            zip_nonzero(&z, other).for_each(|(&a, &b)| sum.add_product(a, b));
            products.push(sum.to_exact());
        }
        self.support.push(SupportRow {
            row,
            z,
            products,
            coefficient: IBig::ZERO,
        });
        Ok(())
    }

    fn remove_row(&mut self, index: usize) {
        self.support.remove(index);
        for later in &mut self.support[index..] {
            later.products.remove(index);
        }
    }

    /// Moves toward the minimum-norm point of the support's affine hull, and drops rows until that
    /// is in their convex hull. Returns the intercept, or `None` if the rows are affinely dependent.
    fn run_minor_cycles(&mut self) -> Budgeted<Option<IBig>> {
        while let Some((new, intercept)) = self.minimize_on_affine_hull()? {
            let old = |i: usize| &self.support[i].coefficient;
            // The ratio test: the coefficient with the least old/-new reaches zero first.
            let compare = |&i: &usize, &j: &usize| (old(j) * &new[i]).cmp(&(old(i) * &new[j]));
            let negative = (0..new.len()).filter(|&i| new[i] < IBig::ZERO);
            let Some(leaving) = negative.min_by(compare) else {
                for (index, coefficient) in new.into_iter().enumerate().rev() {
                    match coefficient.is_zero() {
                        true => self.remove_row(index),
                        false => self.support[index].coefficient = coefficient,
                    }
                }
                return Ok(Some(intercept));
            };
            if !old(leaving).is_zero() {
                let interpolate = |i| old(leaving) * &new[i] - &new[leaving] * old(i);
                let moved: Vec<IBig> = (0..new.len()).map(interpolate).collect();
                (self.support.iter_mut().zip(moved)).for_each(|(entry, a)| entry.coefficient = a);
            }
            self.remove_row(leaving);
        }
        Ok(None)
    }

    /// The coefficients a with Σ a = 1 for which z·Σ a·z + y·intercept is equal on the support, up
    /// to a common factor. A free intercept has Σ a·y = 0, and otherwise the intercept is zero.
    fn minimize_on_affine_hull(&self) -> Budgeted<Option<(Vec<IBig>, IBig)>> {
        let (count, free) = (self.support.len(), i8::from(self.free_intercept));
        let label = |i: usize| self.rows.label(self.support[i].row as usize) as i8;
        let equation = |i: usize| -> Vec<Dyadic> {
            let product = |j: usize| self.support[i.max(j)].products[i.min(j)].clone();
            let tail = [-1, label(i), 0].map(from_integer);
            (0..count).map(product).chain(tail).collect()
        };
        let total = (0..count).map(|_| 1).chain([0, 0, 1]).map(from_integer);
        let balance = (0..count).map(|j| free * label(j)).chain([0, 1 - free, 0]);
        let constraints = [total.collect(), balance.map(from_integer).collect()];
        let solution =
            dixon::solve_exactly((0..count).map(equation).chain(constraints), self.budget)?;
        Ok(solution.map(|x| (x[..count].to_vec(), x[count + 1].clone())))
    }
}
