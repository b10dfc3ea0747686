//! The preconditioned conjugate gradient method (Hestenes and Stiefel, 1952) for A·x = b, where A
//! is symmetric and positive definite.

use super::vector::{axpy, dot};
use crate::runtime::Budgeted;

/// Improves `x` and updates its `residual` b - A·x until `is_done(x, residual)`, which is called
/// after each step. `multiply` applies A. Returns false if rounding error causes a breakdown.
pub fn run_conjugate_gradient(
    (x, residual): (&mut [f64], &mut [f64]),
    precondition: impl Fn(&[f64]) -> Vec<f64>,
    multiply: impl Fn(&[f64]) -> Budgeted<Vec<f64>>,
    mut is_done: impl FnMut(&[f64], &[f64]) -> bool,
) -> Budgeted<bool> {
    let mut direction = precondition(residual);
    let mut square = dot(residual, &direction);
    loop {
        let product = multiply(&direction)?;
        let step = square / dot(&direction, &product);
        if !(step > 0.0 && step.is_finite()) {
            return Ok(square == 0.0);
        }
        axpy(step, &direction, x);
        axpy(-step, &product, residual);
        if is_done(x, residual) {
            return Ok(true);
        }
        let mut next = precondition(residual);
        let next_square = dot(residual, &next);
        axpy(next_square / square, &direction, &mut next);
        (direction, square) = (next, next_square);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::vector::max_abs;

    #[test]
    fn solves_a_system_of_order_three_in_three_steps() {
        let matrix = [[4.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, 2.0]];
        let (mut x, mut residual, mut steps) = ([0.0; 3], [2.0, -2.0, 4.0], 1..3);
        let jacobi = |r: &[f64]| (0..3).map(|i| r[i] / matrix[i][i]).collect();
        let multiply = |v: &[f64]| Ok(matrix.map(|row| dot(&row, v)).to_vec());
        let is_done = |_: &[f64], _: &[f64]| steps.next().is_none();
        assert!(
            run_conjugate_gradient((&mut x, &mut residual), jacobi, multiply, is_done).unwrap()
        );
        axpy(-1.0, &[1.0, -2.0, 3.0], &mut x);
        assert!(max_abs(&x) < 1e-13);
    }
}
