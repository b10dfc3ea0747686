//! Compares the float64 and double-double kernel values with exact ones.

use super::exact_sign::compute_exp_neg;
use super::function::exp_neg;
use super::gram::UNDERFLOW_ERROR;
use super::*;
use crate::data::{OwnedRows, RowSelection};
use crate::numeric::{DoubleDouble, Dyadic, DyadicExt, to_dyadic};
use crate::runtime::{CallState, Context};
use crate::testing::Random;

/// Runs `check` on the Gram matrix of the `n` rows in `x`, without a bias.
fn with_gram(x: &[f64], n: usize, kernel: Kernel, check: impl FnOnce(Gram, &Context)) {
    let state = CallState::uninterruptible(1);
    let context = &state.context();
    let data = OwnedRows::new(x.to_vec(), vec![1; n], false, context).unwrap();
    let space = FeatureSpace::new(kernel, false, &[data.rows().matrix()], context).unwrap();
    check(
        KernelCache::new(&space, &data.rows(), 0, context)
            .unwrap()
            .as_gram(),
        context,
    );
}

fn compute_reference(r: Dyadic) -> f64 {
    compute_exp_neg(r, 1100).to_float()
}

#[test]
fn exponentials_meet_their_error_bounds() {
    let random = &mut Random(0);
    for _ in 0..500 {
        let r = 10f64.powf(6.0 * random.draw_uniform() - 3.0);
        let expected = compute_reference(to_dyadic(r));
        let bound = 16.0 * f64::EPSILON * expected + UNDERFLOW_ERROR;
        assert!((exp_neg(r) - expected).abs() <= bound, "{r}");
        assert!(
            ((-r).exp() - expected).abs() <= 1e-15 * expected + 1e-320,
            "{r}"
        );
        let error = compute_exp_neg(to_dyadic(r), 128) - compute_exp_neg(to_dyadic(r), 512);
        assert!(error.to_float().abs() < 2f64.powi(-127), "{r}");
    }
}

/// The bound is also tight: some error exceeds 2% of it.
#[test]
fn float64_values_meet_their_error_bound() {
    let mut max_ratios = [0.0f64; 2];
    for seed in 0..300 {
        let random = &mut Random(seed);
        let (d, offset) = (
            1 + random.draw_index(9),
            [0.0, 3.0, 1e9][random.draw_index(3)],
        );
        let mut x = Vec::from_iter((0..6 * d).map(|_| offset + random.draw_normal()));
        x[0] *= [1.0, 1.0, 30.0, 1e8][random.draw_index(4)];
        let (gamma, degree) = (4.0 * random.draw_uniform(), 1 + random.draw_index(7) as u32);
        let (kind, coef0) = (seed as usize % 2, 0.3);
        let kernel = [
            Kernel::Rbf { gamma },
            Kernel::Polynomial {
                degree,
                gamma,
                coef0,
            },
        ][kind];
        with_gram(&x, 6, kernel, |gram, context| {
            let (points, all, mut values) = (gram.support, RowSelection::Range(0..6), Vec::new());
            let block = points.pack_block(all.clone()).unwrap();
            points.compute_values(all, &block, &mut values).unwrap();
            for (index, &actual) in values.iter().enumerate() {
                let (query, point) = (index / 6, index % 6);
                let norms = points.norms[query] * points.norms[point];
                let compare = &mut |_, exact: Dyadic| {
                    let (error, scale) = match kernel {
                        Kernel::Rbf { .. } => (actual - compute_reference(exact), actual),
                        _ => (exact.mul_add(1.0, -actual).to_float(), norms),
                    };
                    let bound = gram.query_relative_error(query) * scale + UNDERFLOW_ERROR;
                    max_ratios[kind] = max_ratios[kind].max(error.abs() / bound);
                };
                gram.for_each_exact_term(query, &[(1.0, point as u32)], context, compare)
                    .unwrap();
            }
        });
    }
    assert!(
        max_ratios.iter().all(|ratio| (0.02..1.0).contains(ratio)),
        "{max_ratios:?}"
    );
}

#[test]
fn double_double_values_meet_their_error_bound() {
    let (mut random, gamma, coef0) = (Random(2), 0.7, 1.3);
    for trial in 0..60 {
        let (d, scale) = (
            [1, 2, 7, 40][trial % 4],
            [1e-9, 0.3, 1.0, 4.0, 30.0][trial % 5],
        );
        let x: Vec<f64> = (0..6 * d).map(|_| scale * random.draw_normal()).collect();
        let kernel = match [0, 2, 9][trial % 3] {
            0 => Kernel::Rbf { gamma: 0.3 },
            degree => Kernel::Polynomial {
                degree,
                gamma,
                coef0,
            },
        };
        with_gram(&x, 6, kernel, |gram, context| {
            let (points, all) = (gram.support, &[0, 1, 2, 3, 4, 5][..]);
            let values = points.compute_double_double((all, all), trial >= 30, context);
            for (index, DoubleDouble { high, low }) in values.unwrap().into_iter().enumerate() {
                let (i, j) = (index / 6, index % 6);
                let bound = points.double_double_error() * points.norms[i] * points.norms[j];
                for side in [-1.0, 1.0] {
                    let constant = to_dyadic(high)
                        .mul_add(-1.0, -low)
                        .mul_add(1.0, side * bound);
                    let parts = [(i, 1.0, vec![(1.0, j as u32)])];
                    assert!(side * gram.evaluate_sum(constant, &parts, context).unwrap() > 0.0);
                }
            }
        });
    }
}

/// Points 0 and 1 are equal, and every kernel value with the query, point 3, underflows.
#[test]
fn a_running_sum_is_undecided_only_after_its_largest_terms_cancel() {
    with_gram(
        &[1.0, 1.0, 0.0, 1e20],
        4,
        Kernel::Rbf { gamma: 1.0 },
        |gram, context| {
            let (terms, mut sum) = ([(-1.0, 2), (1.0, 0), (-1.0, 1)], RunningSum::ZERO);
            let signs = terms.map(|term| {
                sum.add_terms(gram, 3, &[term], context).unwrap();
                sum.try_evaluate().map(f64::signum)
            });
            assert_eq!(signs, [Some(-1.0), Some(1.0), None]);
            let mut sum = RunningSum::ZERO;
            sum.add_terms(gram, 3, &terms, context).unwrap();
            assert_eq!(sum.try_evaluate(), Some(-1.0));
        },
    );
}
