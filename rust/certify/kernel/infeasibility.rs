//! Farkas certificates for polynomial kernels: convex combinations of vectors z that are zero.

use std::collections::BTreeMap;

use dashu_int::IBig;
use dashu_int::ops::BitTest;

use super::FeatureVectors;
use super::duplicates::read_entries;
use crate::certify::exact::to_combination;
use crate::certify::sparse_vector::{SparseVector, count_bits, sum_exactly};
use crate::certify::{Combination, Infeasibility, has_positive_solution};
use crate::kernel::Kernel;
use crate::numeric::{Dyadic, DyadicExt, dixon, to_dyadic};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Budgeted, WorkBudget};

const WHAT: &str = "the infeasibility certificate";

/// Solves G·a = 0 for the exact Gram matrix G of the `members`, and verifies the solution.
pub fn certify_exactly(
    vectors: &FeatureVectors,
    members: &[u32],
    budget: &WorkBudget,
) -> Budgeted<Option<Infeasibility>> {
    let gram = compute_exact_gram(vectors, members, budget)?;
    let coefficients =
        dixon::find_null_vector(&gram.iter().map(Vec::as_slice).collect::<Vec<_>>(), budget)?;
    let coefficients = coefficients.unwrap_or_default();
    let pairs = Vec::from_iter(members.iter().copied().zip(coefficients.clone()));
    Ok(is_zero_combination(&gram, &coefficients, budget)?
        .then(|| Infeasibility(to_combination(&pairs))))
}

pub(super) fn compute_exact_gram(
    vectors: &FeatureVectors,
    members: &[u32],
    budget: &WorkBudget,
) -> Budgeted<Vec<SparseVector>> {
    let (points, rows) = (&vectors.cache.points, vectors.get_rows(members));
    assert!(matches!(vectors.kernel(), Kernel::Polynomial { .. }));
    budget.consume(rows.len().pow(2) * points.double_double_cost(true))?;
    check_allocation::<[u64; 32]>(rows.len().pow(2), WHAT)?;
    let (mut gram, mut index) = (vec![Vec::new(); rows.len()], 0);
    points.for_each_exact_pair(&rows, &rows, budget.context, &mut |value| {
        let (i, j) = (index / rows.len(), index % rows.len());
        let (sign, slack) = vectors.get_product_factors(members[i], members[j]);
        gram[i].push((j, value.mul_add(1.0, vectors.bias()).mul_add(sign, slack)));
        index += 1;
    })?;
    Ok(gram)
}

/// Whether a >= 0, a ≠ 0 and Σ a·z is orthogonal to each z, which makes it zero.
pub(super) fn is_zero_combination(
    gram: &[SparseVector],
    a: &[IBig],
    budget: &WorkBudget,
) -> Budgeted<bool> {
    budget.consume(gram.len() * a.iter().map(|a| 200 + a.bit_len()).sum::<usize>())?;
    let multiply = |(j, product): &(usize, Dyadic)| product * Dyadic::from(a[*j].clone());
    let is_orthogonal = |row: &SparseVector| sum_exactly(row.iter().map(multiply)).is_zero();
    let is_convex = a.iter().all(|a| *a >= IBig::ZERO) && a.iter().any(|a| !a.is_zero());
    Ok(a.len() == gram.len() && is_convex && gram.iter().all(is_orthogonal))
}

/// For two classes, verifies in float64 that k + 1 vectors in a space of k monomials have a positive
/// combination that is zero. `pairs` approximates it, with the largest coefficient last.
///
/// The coordinates of φ(x) are positive multiples of the monomials in x and √coef0, so the same
/// combinations are zero. With that constant among the variables, translating x preserves the span.
pub fn certify_monomials(
    vectors: &FeatureVectors,
    pairs: &[(u32, f64)],
    budget: &WorkBudget,
) -> Budgeted<Option<Infeasibility>> {
    let Kernel::Polynomial { degree, coef0, .. } = vectors.kernel() else {
        return Ok(None);
    };
    if pairs.len() < 2 || vectors.lifted.classes.is_some() || vectors.slack > 0.0 {
        return Ok(None);
    }
    let (rows, k, mut variables) = (vectors.rows(), pairs.len() - 1, BTreeMap::new());
    for (index, &(row, _)) in pairs.iter().enumerate() {
        budget.consume(200 * rows.row_length())?;
        for (j, x) in read_entries(rows, row) {
            if variables.len() > k {
                return Ok(None);
            }
            let create_zeros = || vec![Dyadic::zero(); k + 1];
            variables.entry(j).or_insert_with(create_zeros)[index] = x.into();
        }
    }
    let mut variables = Vec::from_iter(variables.into_values());
    if coef0 > 0.0 {
        for values in &mut variables {
            let origin = values[k].clone();
            values.iter_mut().for_each(|x| *x = &*x - &origin);
        }
        variables.retain(|values| values.iter().any(|x| !x.is_zero()));
        variables.push(vec![Dyadic::one(); k + 1]);
    }
    let binomial = |count: usize, j: usize| count.min(1 << 24) * (variables.len() + j) / (j + 1);
    let has_bias_equation = coef0 == 0.0 && rows.has_bias();
    if (0..degree as usize).fold(1, binomial) + usize::from(has_bias_equation) != k {
        return Ok(None);
    }
    let get_label = |pair: &(u32, f64)| to_dyadic(rows.label(pair.0 as usize));
    let labels = Vec::from_iter(pairs.iter().map(get_label));
    check_allocation::<f64>(5 * k * k, WHAT)?;
    let mut equations = list_equations(&labels, &variables, degree, budget)?;
    if has_bias_equation {
        equations.extend(list_equations(&labels, &[], 0, budget)?);
    }
    let b = Vec::from_iter(equations.iter().map(|equation| -equation[k]));
    let a = Vec::from_iter(
        equations
            .into_iter()
            .flat_map(|row| row.into_iter().take(k)),
    );
    let is_valid = b.len() == k && has_positive_solution(a, b, budget)?;
    Ok(is_valid.then(|| Infeasibility(Combination::new(pairs.to_vec()))))
}

/// One equation for `factors` times each product of `degree` variables. Each is scaled by a power
/// of two so that its largest entry is near 1, and then rounded once.
fn list_equations(
    factors: &[Dyadic],
    variables: &[Vec<Dyadic>],
    degree: u32,
    budget: &WorkBudget,
) -> Budgeted<Vec<Vec<f64>>> {
    budget.consume(factors.iter().map(|x| 500 + count_bits(x)).sum())?;
    if degree == 0 {
        let top = factors.iter().filter_map(Dyadic::top_bit).max();
        let round = |x: &Dyadic| x.mul_pow2(-top.unwrap_or(0)).to_float();
        return Ok(vec![factors.iter().map(round).collect()]);
    }
    let mut equations = Vec::new();
    for (first, values) in variables.iter().enumerate() {
        let products = Vec::from_iter(factors.iter().zip(values).map(|(a, x)| a * x));
        let remaining = &variables[first..];
        equations.extend(list_equations(&products, remaining, degree - 1, budget)?);
    }
    Ok(equations)
}
