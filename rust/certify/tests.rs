//! Each check is given false certificates beside a true one.

use dashu_int::IBig;

use super::sparse_vector::from_integer;
use super::*;
use crate::data::{OwnedRows, Rows};
use crate::runtime::{CallState, WorkBudget};

const ONE_PLUS_ULP: f64 = 1.0 + f64::EPSILON;
/// The margin is 1, and the soft margin at a slack of 1 is √(3/2).
const SEPARABLE: [[f64; 2]; 2] = [[1.0, 1.0], [1.0, -1.0]];
/// These rows sum to zero.
const INFEASIBLE: [[f64; 2]; 3] = [[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]];
const SEPARABLE_BY_ONE_ULP: [[f64; 2]; 3] = [[1.0, 1.0], [2.0, 2.0], [-1.0, -ONE_PLUS_ULP]];

fn with_signed_rows(z: &[[f64; 2]], test: impl FnOnce(&Rows, &WorkBudget)) {
    let state = CallState::uninterruptible(1);
    let context = state.context();
    let data = OwnedRows::new(z.concat(), vec![1; z.len()], false, &context).unwrap();
    test(&data.rows(), &WorkBudget::new(&context, u64::MAX, 100));
}

/// Bypasses the validation in `Combination::new`.
fn create_combination(a: &[f64]) -> Combination {
    let (rows, coefficients) = ((0..a.len() as u32).collect(), a.to_vec());
    Combination { rows, coefficients }
}

fn to_integer_pairs(pairs: &[(u32, i32)]) -> Vec<(u32, IBig)> {
    pairs.iter().map(|&(row, a)| (row, a.into())).collect()
}

#[test]
fn lower_bound_never_exceeds_the_margin_of_the_weights() {
    with_signed_rows(&SEPARABLE, |rows, budget| {
        let certify = |w: [f64; 2], support: &[u32]| {
            let bound = certify_lower_bound(rows, w.to_vec(), false, support, budget.context);
            bound.unwrap().map(|bound| bound.value())
        };
        assert!((1.0 - 1e-14..=1.0).contains(&certify([7.0, 0.0], &[0, 1]).unwrap()));
        // The claimed support omits the row with the lowest score.
        assert!(certify([4.0, 3.0], &[0]).unwrap() <= 0.2);
        for w in [
            [1.0, 1.0],
            [1.0, ONE_PLUS_ULP],
            [0.0, 0.0],
            [f64::NAN, 1.0],
            [f64::INFINITY, 0.0],
        ] {
            assert_eq!(certify(w, &[0]), None);
            assert_eq!(is_separator(rows, &w, budget.context), Ok(false));
        }
    });
}

#[test]
fn upper_bound_is_never_below_the_margin() {
    with_signed_rows(&[[1.0, 1.0], [1.0, -1.0], [2.0, 0.0]], |rows, budget| {
        let certify = |a: &[f64]| {
            let bound = certify_upper_bound(rows, create_combination(a), false, budget.context);
            bound.unwrap().value()
        };
        assert!((1.0..1.0 + 1e-14).contains(&certify(&[0.5, 0.5])));
        for a in [
            &[1e-9, 1e-9][..],
            &[5e-324, 5e-324],
            &[1.0, 1.0, -1.0],
            &[f64::NAN, 1.0],
            &[],
        ] {
            assert!(certify(a) >= 1.0);
        }
    });
}

#[test]
fn soft_bounds_always_contain_the_margin() {
    with_signed_rows(&SEPARABLE, |rows, budget| {
        let (margin, context, optimal) = (1.5f64.sqrt(), budget.context, [2.0 / 3.0, 0.0]);
        let certify = |w: &[f64; 2]| {
            let (lower, upper, _) = certify_soft_bounds(rows, 1.0, w, context).unwrap();
            (lower.map_or(0.0, |bound| bound.value()), upper.value())
        };
        assert!(certify(&optimal).1 - certify(&optimal).0 < 1e-13);
        for w in [
            optimal,
            [0.0, 0.0],
            [9.0, 0.0],
            [-3.0, 1.0],
            [1e308, -1e308],
            [f64::NAN, 0.0],
        ] {
            assert!(certify(&w).0 <= margin && margin <= certify(&w).1);
        }
        // Splitting a row's coefficient would understate its slack term.
        let split = create_combination(&[0.25; 4]).map_rows(|row| row / 2);
        for a in [
            split,
            create_combination(&[1e-200, 1e-200]),
            create_combination(&[2.0, -1.0]),
        ] {
            assert!(
                certify_soft_upper_bound(rows, 1.0, a, context)
                    .unwrap()
                    .value()
                    >= margin
            );
        }
    });
}

#[test]
fn only_infeasible_rows_get_a_farkas_certificate() {
    let tiny_margin = [[1.0, 0.0], [0.0, 1.0], [-1.0, 1e-300]];
    for (z, is_infeasible) in [
        (INFEASIBLE, true),
        (SEPARABLE_BY_ONE_ULP, false),
        (tiny_margin, false),
    ] {
        with_signed_rows(&z, |rows, budget| {
            for a in [[1.0, 1.0, 1.0], [1.0, 1.0, 3.0], [1.0, 1e-300, 1.0]] {
                let check = check_farkas(rows, &create_combination(&a), &[], budget).unwrap();
                assert_eq!(matches!(check, FarkasCheck::Proved(_)), is_infeasible);
                let mut null_space = NullSpace::new(rows, budget).unwrap();
                let is_reduced = null_space.reduce_face(create_combination(&a)).unwrap();
                assert_eq!(is_reduced, is_infeasible && a == [1.0; 3]);
                assert_eq!(null_space.directions().is_empty(), is_reduced);
                assert_eq!(null_space.into_certificate().is_some(), is_reduced);
            }
        });
    }
}

#[test]
fn integer_coefficients_are_checked_exactly() {
    with_signed_rows(&INFEASIBLE, |rows, budget| {
        let is_certified = |pairs: &[(u32, i32)]| {
            let certificate = certify_infeasible_exactly(rows, &to_integer_pairs(pairs), budget);
            certificate.unwrap().is_some()
        };
        assert!(is_certified(&[(0, 1), (1, 1), (2, 1)]));
        assert!(!is_certified(&[(0, 1), (1, 1), (2, 3)]));
        assert!(!is_certified(&[(0, 1), (0, -1)]) && !is_certified(&[]));
    });
    with_signed_rows(&SEPARABLE, |rows, budget| {
        let check =
            |a, b| check_optimality(rows, &to_integer_pairs(&[(0, a), (1, b)]), None, budget);
        assert!(
            matches!(check(1, 1), Ok(Optimality::Optimal(lower, upper)) if lower.value <= 1.0 && (1.0..lower.value + 1e-14).contains(&upper.value))
        );
        assert!(matches!(check(3, 1), Ok(Optimality::Violated(1))));
        assert!(check(3, -1).is_err());
    });
}

#[test]
fn null_space_removes_no_direction_without_a_proof() {
    with_signed_rows(&INFEASIBLE, |rows, budget| {
        let mut null_space = NullSpace::new(rows, budget).unwrap();
        assert!(!null_space.reduce_face_exactly(2, &[0]).unwrap());
        assert!(!null_space.reduce_face_exactly(0, &[0, 1, 2]).unwrap());
        assert!(null_space.remove_independent(&[2]).unwrap().is_none());
        assert!(null_space.reduce_face_exactly(2, &[0, 1]).unwrap());
        assert!(null_space.directions().is_empty());
    });
    with_signed_rows(&SEPARABLE_BY_ONE_ULP, |rows, budget| {
        let mut null_space = NullSpace::new(rows, budget).unwrap();
        assert!(null_space.remove_independent(&[0, 1]).unwrap().is_none());
        let direction = vec![(0, from_integer(1)), (1, from_integer(-1))];
        assert_eq!(
            null_space
                .find_violated_rows(&direction, &[0, 1, 2])
                .unwrap(),
            [0, 1]
        );
        null_space.change_basis(&[direction]).unwrap();
        assert!(null_space.remove_independent(&[0]).unwrap().is_some());
        assert_eq!(null_space.find_nonzero_rows(&[0, 1, 2]).unwrap(), [2]);
    });
}
