//! Each solver alone, without the drivers' fallback stages, on problems with known answers.

use super::augmented_lagrangian::solve_multiclass;
use super::coordinate_descent::CoordinateDescent;
use super::goldfarb_idnani::GoldfarbIdnani;
use super::hessian::{Hessian, ScaledProblem};
use super::newton_cg::NewtonCg;
use super::rival_set::RivalSet;
use super::working_set::WorkingSet;
use super::{
    Candidate, Objective, Termination, basis_reduction, block_descent, constraint_generation,
    simplex, wolfe,
};
use crate::certify::{self, NullSpace, Optimality};
use crate::data::feature_transform::FeatureTransform;
use crate::data::{LiftedRows, OwnedRows, Rows};
use crate::numeric::vector::{self, norm};
use crate::runtime::{CallState, Context, WorkBudget};

/// Logical AND. The optimal weights are (2, 2, -3), or (2, 2) with a free intercept.
const AND: ([f64; 8], [i8; 4]) = ([0., 0., 0., 1., 1., 0., 1., 1.], [-1, -1, -1, 1]);
const XOR: ([f64; 8], [i8; 4]) = (AND.0, [-1, 1, 1, -1]);

fn with_rows(x: &[f64], labels: &[i8], test: impl FnOnce(&Rows, &WorkBudget)) {
    let state = CallState::uninterruptible(1);
    let context = state.context();
    let data = OwnedRows::new(x.to_vec(), labels.to_vec(), true, &context).unwrap();
    test(&data.rows(), &WorkBudget::new(&context, u64::MAX, 1000));
}

/// A working set of all rows, with the target z·v >= 1.
fn with_working_set(rows: &Rows, budget: &WorkBudget, test: impl FnOnce(&WorkingSet)) {
    let transform = FeatureTransform::identity(rows);
    let mut set = WorkingSet::new(&transform, rows.len(), budget).unwrap();
    set.load_rows((0..rows.len() as u32).collect()).unwrap();
    set.targets.clone_from(&set.scales);
    test(&set);
}

/// Uniform rows, labelled by the sign of the first feature. Every `flip_period`-th label is flipped.
fn generate_rows(n: usize, d: usize, flip_period: usize) -> (Vec<f64>, Vec<i8>) {
    let uniform = |i: usize| crate::numeric::hash::hash(&[i as u64]) as f64 / u64::MAX as f64 - 0.5;
    let x: Vec<f64> = (0..n * d).map(uniform).collect();
    let label = |i: usize| {
        if (x[i * d] > 0.0) != ((i + 1).is_multiple_of(flip_period)) {
            1
        } else {
            -1
        }
    };
    let labels = (0..n).map(label).collect();
    (x, labels)
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    let mut errors = actual.iter().zip(expected).map(|(a, b)| (a - b).abs());
    assert!(
        errors.all(|error| error <= tolerance),
        "{actual:?} != {expected:?}"
    );
}

#[track_caller]
fn assert_soft_gap(rows: &Rows, slack: f64, w: &[f64], budget: &WorkBudget, tolerance: f64) {
    let (lower, upper, _) = certify::certify_soft_bounds(rows, slack, w, budget.context).unwrap();
    assert_close(&[upper.value() / lower.unwrap().value()], &[1.0], tolerance);
}

#[track_caller]
fn assert_hard_gap(rows: &Rows, candidate: Candidate, is_free: bool, context: &Context) {
    assert_eq!(candidate.termination, Termination::Separated);
    let lower = certify::certify_lower_bound(rows, candidate.weights, is_free, &[], context);
    let upper = certify::certify_upper_bound(rows, candidate.combination, is_free, context);
    let ratio = upper.unwrap().value() / lower.unwrap().unwrap().value();
    assert_close(&[ratio], &[1.0], 1e-9);
}

#[test]
fn goldfarb_idnani_finds_the_optimal_weights() {
    with_rows(&AND.0, &AND.1, |rows, budget| {
        with_working_set(rows, budget, |set| {
            for free_intercept in [false, true] {
                let mut solver = GoldfarbIdnani::new(3, free_intercept, 20);
                assert_eq!(solver.solve(set, 1e-12).unwrap(), Termination::Separated);
                assert_close(&solver.v, &[2.0, 2.0, -3.0], 1e-12);
                // The sum of the unscaled multipliers is the squared norm of the penalized weights.
                let scales = solver.support.iter().map(|&slot| set.scales[slot as usize]);
                let total = vector::dot(&Vec::from_iter(scales), &solver.multipliers);
                assert_close(&[total], &[if free_intercept { 8.0 } else { 17.0 }], 1e-11);
            }
        })
    });
}

#[test]
fn goldfarb_idnani_takes_no_step_after_an_exact_warm_start() {
    with_rows(&AND.0, &AND.1, |rows, budget| {
        with_working_set(rows, budget, |set| {
            let mut solver = GoldfarbIdnani::new(3, false, 20);
            solver
                .warm_start(set, vec![(3.0, 3), (2.0, 1), (2.0, 2), (1.0, 0)])
                .unwrap();
            assert_eq!(solver.solve(set, 1e-12).unwrap(), Termination::Separated);
            assert_eq!((solver.step_count, solver.support), (0, vec![3, 1, 2]));
        })
    });
}

#[test]
fn goldfarb_idnani_reports_infeasibility_and_its_step_limit() {
    with_rows(&XOR.0, &XOR.1, |rows, budget| {
        with_working_set(rows, budget, |set| {
            let mut solver = GoldfarbIdnani::new(3, false, 20);
            assert_eq!(solver.solve(set, 1e-12).unwrap(), Termination::Infeasible);
            let mut sum = [0.0; 3];
            set.add_rows(&solver.support, &solver.multipliers, 1.0, &mut sum)
                .unwrap();
            assert!(norm(&sum) < 1e-14 && solver.multipliers.iter().all(|&a| a > 0.1));
            let mut limited = GoldfarbIdnani::new(3, false, 1);
            assert_eq!(limited.solve(set, 1e-12).unwrap(), Termination::Stalled);
        })
    });
}

#[test]
fn coordinate_descent_converges_on_the_hard_margin() {
    with_rows(&AND.0, &AND.1, |rows, budget| {
        with_working_set(rows, budget, |set| {
            for intercept in [None, Some(0.0)] {
                let mut solver = CoordinateDescent::new(set, &[], intercept).unwrap();
                assert!((0..60).any(|_| norm(&solver.run_round(set).unwrap()) < 1e-9));
                assert_close(&solver.v, &[2.0, 2.0, -3.0], 1e-7);
                assert_eq!(solver.active, [1, 2, 3]);
            }
        })
    });
}

#[test]
fn block_descent_converges_on_the_soft_margin() {
    let (x, labels) = generate_rows(60, 100, 7);
    with_rows(&x, &labels, |rows, budget| {
        let mut set = RivalSet::new(LiftedRows::new(rows, None), 4.0, budget).unwrap();
        assert!(block_descent::solve_soft_margin(&mut set, 1e-10, 40).unwrap() <= 1e-10);
        assert_soft_gap(rows, 4.0, &set.weights, budget, 1e-8);
    });
}

#[test]
fn constraint_generation_closes_the_gap_on_tall_and_wide_rows() {
    for (n, d) in [(3000, 4), (2000, 60), (70, 200)] {
        let (x, labels) = generate_rows(n, d, usize::MAX);
        with_rows(&x, &labels, |rows, budget| {
            let (identity, context) = (FeatureTransform::identity(rows), budget.context);
            for (objective, is_free) in [(Objective::Margin, false), (Objective::SvmMargin, true)] {
                let candidate =
                    constraint_generation::solve_hard_margin(&identity, objective, &[], budget)
                        .unwrap();
                assert_hard_gap(rows, candidate, is_free, context);
            }
        });
    }
}

#[test]
fn constraint_generation_ends_on_a_farkas_certificate() {
    let (x, labels) = generate_rows(3000, 6, 10);
    with_rows(&x, &labels, |rows, budget| {
        let identity = FeatureTransform::identity(rows);
        let candidate =
            constraint_generation::solve_hard_margin(&identity, Objective::Separator, &[], budget)
                .unwrap();
        assert_eq!(candidate.termination, Termination::Infeasible);
        let check = certify::check_farkas(rows, &candidate.combination, &[], budget);
        assert!(matches!(check, Ok(certify::FarkasCheck::Proved(_))));
    });
}

#[test]
fn row_space_solution_is_optimal_in_the_original_columns() {
    // The Gram matrix has two blocks, and the repeated row makes it singular.
    let (mut x, mut labels) = generate_rows(100, 420, usize::MAX);
    x.extend_from_within(..420);
    labels.push(labels[0]);
    with_rows(&x, &labels, |rows, budget| {
        let (identity, context) = (FeatureTransform::identity(rows), budget.context);
        for (objective, is_free) in [(Objective::Margin, false), (Objective::SvmMargin, true)] {
            let candidate =
                super::row_space::solve_in_row_space(&identity, objective, budget).unwrap();
            assert_hard_gap(rows, candidate, is_free, context);
        }
    });
}

#[test]
fn newton_finds_the_known_minimizer_and_its_residuals() {
    with_rows(&[0.0, 1.0, 2.0], &[1, -1, 1], |rows, budget| {
        let mut solver = NewtonCg::new(rows, 1.0, budget).unwrap();
        solver.minimize(1e-14).unwrap();
        assert_close(&solver.weights(), &[1.0 / 15.0, 3.0 / 15.0], 1e-13);
        let expected = [12.0 / 41.0, 19.0 / 41.0, 10.0 / 41.0];
        assert_close(
            &solver.refine_dual().unwrap().coefficients,
            &expected,
            1e-13,
        );
        assert!(!solver.is_separating());
    });
}

#[test]
fn newton_closes_the_gap_after_each_kind_of_warm_start() {
    for (n, d, slack) in [(40_000, 4, 1.0), (300, 100, 1e-5), (80, 1500, 0.1)] {
        let (x, labels) = generate_rows(n, d, 9);
        with_rows(&x, &labels, |rows, budget| {
            let mut solver = NewtonCg::new(rows, slack, budget).unwrap();
            solver.minimize(1e-10).unwrap();
            assert_soft_gap(rows, slack, &solver.weights(), budget, 1e-7);
        });
    }
}

#[test]
fn hessian_solves_with_the_factored_subsampled_and_diagonal_preconditioners() {
    for (n, d) in [(200, 5), (40_000, 40), (50, 1500)] {
        let (x, labels) = generate_rows(n, d, 9);
        with_rows(&x, &labels, |rows, budget| {
            let (active, b) = (Vec::from_iter((0..n as u32).step_by(2)), &x[..d + 1]);
            let problem = ScaledProblem {
                rows,
                scale: 1.0,
                slack: 1.0,
                budget,
            };
            let (solution, _) = Hessian::default().solve(problem, &active, b, 1e-9).unwrap();
            let mut product = solution.clone();
            for row in active.into_iter().map(|row| row as usize) {
                rows.add_row(row, rows.score(row, &solution), &mut product);
            }
            assert_close(&product, b, 1e-7);
        });
    }
}

#[test]
fn each_multiclass_solver_closes_the_gap_alone() {
    for (n, d, class_count, slack, uses_descent) in [
        (300, 4, 3, 1.0, false),
        (200, 6, 12, 0.01, false),
        (40, 90, 4, 25.0, false),
        (200, 30, 12, 1.0, true),
    ] {
        let (x, _) = generate_rows(n, d, 1);
        let to_class =
            |row: &[f64]| ((row[0] + 0.5) * 2.0 * class_count as f64) as u32 % class_count;
        let classes = Vec::from_iter(x.chunks(d).map(to_class));
        with_rows(&x, &vec![1; n], |rows, budget| {
            let mut lifted = LiftedRows::new(rows, Some((&classes, class_count as usize)));
            let mut set = RivalSet::new(lifted, slack, budget).unwrap();
            let max_passes = if uses_descent { 3000 } else { 0 };
            let gap = block_descent::solve_soft_margin(&mut set, 1e-9, max_passes).unwrap();
            assert_eq!(gap <= 1e-9, uses_descent);
            let (candidate, context) = (solve_multiclass(set, gap, 1e-9).unwrap(), budget.context);
            lifted.root_slack = slack.sqrt();
            let ratio = lifted.with_rows(context, |rows| {
                let lower =
                    certify::certify_lower_bound(rows, candidate.weights, false, &[], context)?;
                let upper =
                    certify::certify_upper_bound(rows, candidate.combination, false, context)?;
                Ok(upper.value() / lower.unwrap().value())
            });
            assert_close(&[ratio.unwrap()], &[1.0], 2e-9);
        });
    }
}

#[test]
fn block_descent_corrects_the_mistakes_of_the_nearest_centroid() {
    let (x, _) = generate_rows(200, 30, 1);
    let classes = Vec::from_iter((0..200).map(|row| row % 20));
    with_rows(&x, &[1; 200], |rows, budget| {
        let lifted = LiftedRows::new(rows, Some((&classes, 20)));
        let mut set = RivalSet::new(lifted, 0.0, budget).unwrap();
        assert!(set.count_mistakes() > 20);
        block_descent::find_separator(&mut set).unwrap();
        let verify = |rows: &Rows| certify::is_separator(rows, &set.weights, budget.context);
        assert_eq!(lifted.with_rows(budget.context, verify), Ok(true));
    });
}

#[test]
fn wolfe_finds_the_exact_margin_from_any_start() {
    with_rows(&AND.0, &AND.1, |rows, budget| {
        for (objective, squared_norm) in [(Objective::Margin, 17.0), (Objective::SvmMargin, 8.0)] {
            for initial in [&[][..], &[0, 3], &[0, 1, 2, 3]] {
                let result = wolfe::solve_margin_exactly(rows, objective, initial, budget).unwrap();
                let Optimality::Optimal(_, upper) = result else {
                    panic!("expected an optimum")
                };
                assert_close(&[upper.value().powi(-2)], &[squared_norm], 1e-13);
                assert_eq!(upper.combination.rows, [1, 2, 3]);
            }
        }
        assert!(
            wolfe::solve_farkas_system(rows, &[0, 1, 2, 3], budget)
                .unwrap()
                .is_none()
        );
    });
}

#[test]
fn wolfe_finds_the_exact_farkas_certificate() {
    with_rows(&XOR.0, &XOR.1, |rows, budget| {
        let searched = wolfe::solve_margin_exactly(rows, Objective::Margin, &[], budget).unwrap();
        let solved = wolfe::solve_farkas_system(rows, &[0, 1, 2, 3], budget).unwrap();
        let Optimality::Infeasible(searched) = searched else {
            panic!("expected a certificate")
        };
        for certificate in [searched, solved.unwrap()] {
            assert_eq!(certificate.combination().coefficients, [0.25; 4]);
        }
    });
}

#[test]
fn simplex_reduces_a_tie_and_then_separates_the_other_rows() {
    with_rows(&[-1.0, 0.0, 0.0, 1.0], &[-1, -1, 1, 1], |rows, budget| {
        let (mut null_space, all) = (NullSpace::new(rows, budget).unwrap(), [0, 1, 2, 3]);
        assert!(
            simplex::solve_feasibility(&mut null_space, &all)
                .unwrap()
                .is_none()
        );
        assert_eq!(null_space.find_nonzero_rows(&all).unwrap(), [0, 3]);
        let coefficients = simplex::solve_feasibility(&mut null_space, &[0, 3]).unwrap();
        let direction = null_space
            .combine_directions(&coefficients.unwrap())
            .unwrap();
        assert_eq!(
            null_space.find_violated_rows(&direction, &all).unwrap(),
            [1, 2]
        );
    });
}

#[test]
fn basis_reduction_isolates_an_exact_dependence() {
    // The second feature is a third of the first, so the coefficient has no finite binary form.
    let x = [3.0, 1.0, -6.0, -2.0, 15.0, 5.0, 21.0, 7.0];
    with_rows(&x, &[1, -1, 1, -1], |rows, budget| {
        let (mut null_space, all) = (NullSpace::new(rows, budget).unwrap(), [0, 1, 2, 3]);
        let result = basis_reduction::make_independent(&mut null_space, &all).unwrap();
        assert_eq!(result.unwrap().0.columns.len(), 2);
        null_space.remove_independent(&all).unwrap().unwrap();
        let w = certify::sparse_vector::round_to_dense(&null_space.directions()[0], 3).unwrap();
        assert_eq!([w[1] / w[0], w[2]], [-3.0, 0.0]);
    });
}
