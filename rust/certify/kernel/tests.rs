//! Tests the kernel checkers with valid and invalid certificates.

use dashu_int::IBig;

use super::*;
use crate::data::{LiftedRows, OwnedRows};
use crate::kernel::{FeatureSpace, KernelCache};
use crate::runtime::CallState;
use crate::testing::Random;

pub const XOR: (&[f64], &[i8]) = (&[0., 0., 0., 1., 1., 0., 1., 1.], &[-1, 1, 1, -1]);
const RBF: Kernel = Kernel::Rbf { gamma: 1.0 };

pub fn create_polynomial(degree: u32) -> Kernel {
    let (gamma, coef0) = (0.7, 1.3);
    Kernel::Polynomial {
        degree,
        gamma,
        coef0,
    }
}

/// Runs `check` on the vectors of the rows and labels in `data`, without a bias.
pub fn with_vectors<T>(
    data: (&[f64], &[i8]),
    kernel: Kernel,
    slack: f64,
    check: impl FnOnce(&FeatureVectors, &WorkBudget) -> T,
) -> T {
    let state = CallState::uninterruptible(1);
    let context = &state.context();
    let owned = OwnedRows::new(data.0.to_vec(), data.1.to_vec(), false, context).unwrap();
    let space = FeatureSpace::new(kernel, false, &[owned.rows().matrix()], context).unwrap();
    let cache = KernelCache::new(&space, &owned.rows(), 0, context).unwrap();
    let lifted = LiftedRows::new(&owned.rows(), None);
    let vectors = FeatureVectors {
        lifted,
        slack,
        copy_counts: &[],
        cache,
    };
    check(&vectors, &WorkBudget::new(context, u64::MAX, 1000))
}

fn certify_xor(pairs: &[(u32, f64)]) -> KernelBounds {
    let terms = Vec::from_iter(pairs.iter().map(|&(vector, a)| (vector, a.into())));
    with_vectors(XOR, RBF, 0.0, |vectors, budget| {
        certify_bounds(vectors, &terms, 0.0, budget).unwrap()
    })
}

#[test]
fn bounds_contain_the_margin_for_any_coefficients() {
    let (margin, mut random) = (-(-1f64).exp_m1() / 2.0, Random(1));
    assert!(certify_xor(&[(0, 3.0), (1, 3.0), (2, 3.0), (3, 3.0)]).is_converged(1e-13));
    for trial in 0..500 {
        let (spread, scale) = (0.1f64.powi(trial % 17), 10f64.powi(trial + trial / 6 - 280));
        let pairs = (0..4).map(|vector| (vector, scale * (1.0 + spread * random.draw_uniform())));
        let bounds = certify_xor(&Vec::from_iter(pairs.skip(usize::from(trial % 5 == 0))));
        assert!(bounds.lower < margin && margin < bounds.upper);
    }
}

#[test]
fn malformed_coefficients_give_trivial_bounds() {
    for last in [
        (3, -1.0),
        (3, f64::NAN),
        (3, f64::INFINITY),
        (4, 1.0),
        (2, 1.0),
        (0, 1.0),
    ] {
        let bounds = certify_xor(&[(0, 1.0), (1, 1.0), (2, 1.0), last]);
        assert_eq!(bounds.interval(), (0.0, f64::INFINITY));
    }
    assert_eq!(certify_xor(&[]).upper, f64::INFINITY);
}

#[test]
fn exact_gram_accepts_only_a_convex_combination_that_is_zero() {
    let is_accepted = |degree, coefficients: &[i64]| {
        with_vectors(XOR, create_polynomial(degree), 0.0, |vectors, budget| {
            let gram = infeasibility::compute_exact_gram(vectors, &[0, 1, 2, 3], budget).unwrap();
            let coefficients = Vec::from_iter(coefficients.iter().map(|&a| IBig::from(a)));
            infeasibility::is_zero_combination(&gram, &coefficients, budget).unwrap()
        })
    };
    let large = 1 << 60;
    assert!(is_accepted(1, &[large; 4]) && !is_accepted(1, &[large, large, large, large + 1]));
    assert!(!is_accepted(2, &[1; 4]) && !is_accepted(1, &[-1; 4]));
    assert!(!is_accepted(1, &[0; 4]) && !is_accepted(1, &[]));
}

#[test]
fn monomials_cancel_only_if_the_labels_alternate() {
    let is_accepted = |x: &[f64], labels: &[i8], degree| {
        with_vectors(
            (x, labels),
            create_polynomial(degree),
            0.0,
            |vectors, budget| {
                let pairs = [0, 1, 2, 3].map(|vector| (vector, 1.0));
                certify_monomials(vectors, &pairs, budget)
                    .unwrap()
                    .is_some()
            },
        )
    };
    let (spaced, close) = ([0.1, 0.7, 1.1, 2.9], [0.1, 0.7, 0.7f64.next_up(), 2.9]);
    assert!(is_accepted(&spaced, &[1, -1, 1, -1], 2));
    assert!(!is_accepted(&spaced, &[1, -1, 1, -1], 3));
    assert!(!is_accepted(&spaced, &[1, -1, -1, 1], 2));
    assert!(!is_accepted(&close, &[1, 1, -1, -1], 2) && !is_accepted(&close, &[-1, -1, 1, -1], 2));
}

#[test]
fn only_equal_rows_are_merged_or_infeasible() {
    let x = [0.5, 0.5, 0.5f64.next_up(), 0.0, -0.0, 0.5, 0.5];
    with_vectors(
        (&x, &[1, 1, -1, 1, -1, -1, -1]),
        RBF,
        0.0,
        |vectors, budget| {
            let find =
                |slack| DistinctRows::new(vectors.rows(), None, slack, budget.context).unwrap();
            assert_eq!(find(1.0).indices, [0, 2, 3, 4, 5]);
            assert_eq!(find(1.0).sets, [0, 0, 1, 2, 3, 4, 4]);
            assert_eq!(find(1.0).counts[..5], [2, 1, 1, 1, 2]);
            assert!(find(1.0).infeasibility.is_none());
            assert_eq!(find(0.0).infeasibility.unwrap().combination().rows, [3, 4]);
            assert_eq!(find(1e-320).indices.len(), 7);
        },
    );
}
