//! Tests each kernel solver alone, so that no fallback can hide a failure.

use super::nystrom::NystromPreconditioner;
use super::*;
use crate::certify::kernel::tests::{XOR, create_polynomial, with_vectors};
use crate::certify::kernel::{certify_bounds, certify_monomials};
use crate::kernel::Kernel;
use crate::numeric::vector::{axpy, max_abs, norm};
use crate::testing::Random;

const RBF: Kernel = Kernel::Rbf { gamma: 0.2 };

fn create_solver<'a>(
    vectors: &'a FeatureVectors<'a>,
    budget: &'a WorkBudget<'a>,
) -> KernelSolver<'a> {
    KernelSolver {
        vectors,
        memory_limit: 1 << 24,
        float32_memory_limit: 1 << 24,
        tolerance: 1e-8,
        min_margin: 0.0,
        budget,
    }
}

/// Runs `check` on a working set of the first `count` of 600 noisy rows, with slack 0.5.
fn with_working_set(count: u32, memory_limit: usize, check: impl FnOnce(&mut WorkingSet<f64>)) {
    let random = &mut Random(3);
    let x = Vec::from_iter((0..600 * 4).map(|_| random.draw_normal()));
    let get_label = |row: &[f64]| (row[0] + random.draw_normal() / 2.0).signum() as i8;
    let labels = Vec::from_iter(x.chunks(4).map(get_label));
    with_vectors((&x, &labels), RBF, 0.5, |vectors, budget| {
        let mut set = WorkingSet::new(&KernelSolver {
            memory_limit,
            ..create_solver(vectors, budget)
        });
        set.extend(&Vec::from_iter(
            (0..count).map(|vector| (vector, 0.0.into())),
        ))
        .unwrap();
        check(&mut set)
    })
}

/// Checks the KKT conditions against newly computed kernel values.
fn assert_optimal(set: &WorkingSet<f64>, tolerance: f64) {
    let terms = set.to_terms(&set.coefficients);
    let scores = set.multiply_block(0..set.len(), &terms).unwrap();
    assert!(terms.len() > 50 && terms.len() < set.len());
    for (&a, score) in set.coefficients.iter().zip(scores) {
        assert!(a >= 0.0 && score >= 1.0 - tolerance && (a == 0.0 || score <= 1.0 + tolerance));
    }
}

#[test]
fn lawson_hanson_reaches_the_optimum() {
    with_working_set(200, 1 << 24, |set| {
        let (termination, _) = LawsonHanson::default().solve(set, 1e-6, 0.0).unwrap();
        assert_eq!(termination, Termination::Separated);
        assert_optimal(set, 1e-10);
    });
}

#[test]
fn lawson_hanson_detects_a_zero_combination() {
    with_vectors(XOR, create_polynomial(1), 0.0, |vectors, budget| {
        let candidate = create_solver(vectors, budget).solve_float64().unwrap();
        assert_eq!(candidate.termination, Termination::Infeasible);
        let ratios = candidate
            .terms
            .iter()
            .map(|term| term.1.high / candidate.terms[0].1.high);
        assert_eq!(ratios.filter(|ratio| (ratio - 1.0).abs() < 1e-6).count(), 4);
    });
}

#[test]
fn conjugate_gradients_reach_the_optimum_under_any_memory_limit() {
    for (limit, float32_limit) in [(1 << 24, 1 << 24), (1 << 19, 1 << 24), (1 << 19, 1 << 18)] {
        with_working_set(600, limit, |set| {
            let gram = &mut Float32Gram::new(float32_limit);
            assert!(active_set_cg::solve(set, gram, 1e-8, 100).unwrap());
            assert_optimal(set, 1.1e-8);
        });
    }
}

#[test]
fn float32_products_match_float64_after_members_change() {
    for (limit, float32_limit) in [(1 << 24, 1 << 24), (1 << 12, 1 << 24), (1 << 12, 1 << 15)] {
        with_working_set(300, limit, |set| {
            let (random, mut gram) = (&mut Random(4), Float32Gram::new(float32_limit));
            for first in [300, 400, 500] {
                gram.update(set).unwrap();
                set.coefficients.fill_with(|| random.draw_normal().max(0.0));
                let mut error = gram.multiply(set, &set.coefficients).unwrap();
                axpy(-1.0, &set.multiply(&set.coefficients).unwrap(), &mut error);
                assert!(max_abs(&error) < 2e-5, "{}", max_abs(&error));
                set.remove_inactive(&[]);
                set.extend(&Vec::from_iter(
                    (first..first + 77).map(|v| (v, 0.0.into())),
                ))
                .unwrap();
            }
        });
    }
}

#[test]
fn the_nystrom_preconditioner_approximates_the_inverse() {
    with_working_set(600, 1 << 24, |set| {
        let (random, mut preconditioner) =
            (&mut Random(5), NystromPreconditioner::new(set).unwrap());
        for stride in [2, 7] {
            let free = Vec::from_iter((0..600).map(|slot| slot % stride != 0));
            let x = Vec::from_iter(
                free.iter()
                    .map(|&is_free| f64::from(is_free) * random.draw_normal()),
            );
            preconditioner.set_free(&free, set.budget.context).unwrap();
            let mut error = preconditioner.solve(&set.multiply(&x).unwrap());
            axpy(-1.0, &x, &mut error);
            assert!(norm(&error) < norm(&x), "{}", norm(&error) / norm(&x));
        }
    });
}

#[test]
fn final_pricing_finds_a_single_violator() {
    with_working_set(600, 1 << 24, |set| {
        LawsonHanson::default().solve(set, 1e-6, 0.0).unwrap();
        set.remove_inactive(&[]);
        let pricing = &mut PartialPricing::default();
        assert!(
            pricing
                .select_entering(set, 4, 1e-9, true)
                .unwrap()
                .is_empty()
        );
        let is_smaller =
            |a: &usize, b: &usize| set.coefficients[*a].total_cmp(&set.coefficients[*b]);
        let slot = (0..set.len()).min_by(is_smaller).unwrap();
        let (vector, a) = (
            set.members[slot],
            std::mem::take(&mut set.coefficients[slot]),
        );
        set.remove_inactive(&[]);
        assert_eq!(
            pricing.select_entering(set, 4, a, true).unwrap()[0].1,
            vector
        );
    });
}

#[test]
fn double_double_solves_a_margin_below_float64_precision() {
    let data = (&[0.0, 1e-8, 1.0][..], &[-1, 1, -1][..]);
    with_vectors(data, RBF, 0.0, |vectors, budget| {
        let solver = create_solver(vectors, budget);
        let start = solver.solve_float64().unwrap();
        assert_ne!(start.termination, Termination::Separated);
        let terms = solver.solve_double_double(&start.terms).unwrap().terms;
        assert!(
            certify_bounds(vectors, &terms, 1e-6, budget)
                .unwrap()
                .is_converged(1e-6)
        );
    });
}

#[test]
fn standardization_finds_a_zero_combination_behind_an_offset() {
    let x = [0.0, 1.0, 2.0, 3.0].map(|x| x + 1e9);
    with_vectors(
        (&x, &[1, -1, 1, -1]),
        create_polynomial(2),
        0.0,
        |vectors, budget| {
            let candidate = create_solver(vectors, budget)
                .solve_standardized()
                .unwrap()
                .unwrap();
            let pairs = Vec::from_iter(candidate.terms.iter().map(|term| (term.0, term.1.high)));
            assert!((pairs[1].1 / pairs[0].1 - 3.0).abs() < 1e-9);
            assert!(
                certify_monomials(vectors, &pairs, budget)
                    .unwrap()
                    .is_some()
            );
        },
    );
}
