//! Cholesky factorizations A = RᵀR with R upper triangular: a blocked one for a whole matrix, and
//! an incremental one that is updated as vectors enter and leave an active set.

use super::Real;
use super::vector::{self, add_outer_products, axpy_simd, dot_simd};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// The number of matrix rows in one panel of a blocked operation.
pub const PANEL_ROWS: usize = 96;
/// The multiply-adds that a matrix product performs in the time of one memory-bound multiply-add.
pub const GEMM_SPEEDUP: usize = 8;

/// A blocked factorization that continues past dependent columns.
pub struct Cholesky {
    dim: usize,
    values: Vec<f64>,
    /// The index and pivot of each column that nearly depends on the earlier ones.
    pub dependent_columns: Vec<(usize, f64)>,
}

impl Cholesky {
    pub fn estimate_work(dim: usize) -> usize {
        dim * dim * (4 + dim / (6 * GEMM_SPEEDUP))
    }

    /// Factors the upper triangle of the row-major `matrix` plus `shift(j)` on its diagonal. A
    /// column whose pivot is at most `min_pivot` times its diagonal entry is not eliminated.
    pub fn new(
        matrix: &[f64],
        shift: &dyn Fn(usize) -> f64,
        min_pivot: f64,
        context: &Context,
    ) -> Result<Self> {
        let (dim, mut dependent_columns) = (matrix.len().isqrt(), Vec::new());
        let mut values = try_filled(0.0, matrix.len(), "a Cholesky factor")?;
        for start in (0..dim).step_by(PANEL_ROWS) {
            context.check_cancelled()?;
            let (factored, remaining) = values.split_at_mut(start * dim);
            let panel = &mut remaining[..PANEL_ROWS.min(dim - start) * dim];
            for (j, row) in (start..).zip(panel.chunks_mut(dim)) {
                row[j..].copy_from_slice(&matrix[j * dim..][j..dim]);
                row[j] += shift(j);
            }
            add_outer_products(-1.0, factored, dim, start, panel);
            for j in start..start + panel.len() / dim {
                let (above, remaining) = panel.split_at_mut((j - start) * dim);
                let row = &mut remaining[j..dim];
                vectorised!(simd::active_level(), simd => {
                    for earlier in above.chunks_exact(dim).filter(|earlier| earlier[j] != 0.0) {
                        axpy_simd(simd, -earlier[j], &earlier[j..], row);
                    }
                });
                let cutoff = min_pivot * (matrix[j * (dim + 1)] + shift(j)).abs();
                if row[0] > cutoff {
                    vector::scale(row[0].sqrt().recip(), row);
                } else {
                    dependent_columns.push((j, row[0].max(0.0)));
                    row.fill(0.0);
                    row[0] = if cutoff > 0.0 { cutoff.sqrt() } else { 1.0 };
                }
            }
        }
        Ok(Self {
            dim,
            values,
            dependent_columns,
        })
    }

    /// x ← (RᵀR)⁻¹x.
    pub fn solve(&self, x: &mut [f64]) {
        vectorised!(simd::active_level(), simd => {
            for (j, row) in self.values.chunks_exact(self.dim).enumerate() {
                x[j] /= row[j];
                axpy_simd(simd, -x[j], &row[j + 1..], &mut x[j + 1..]);
            }
        });
        self.solve_upper(x);
    }

    /// The entries of a column of R above the diagonal, and its diagonal entry.
    pub fn read_column(&self, column: usize) -> (Vec<f64>, f64) {
        let get_entry = |j| self.values[j * self.dim + column];
        ((0..column).map(get_entry).collect(), get_entry(column))
    }

    /// x ← R⁻¹x, for the leading block of R of order `x.len()`.
    pub fn solve_upper(&self, x: &mut [f64]) {
        vectorised!(simd::active_level(), simd => {
            for j in (0..x.len()).rev() {
                let row = &self.values[j * self.dim..][..x.len()];
                x[j] = (x[j] - dot_simd(simd, &row[j + 1..], &x[j + 1..])) / row[j];
            }
        })
    }
}

/// The factor of the Gram matrix of a changing list of vectors. Column i of R holds the
/// coordinates of vector i in an orthonormal basis of their span.
#[derive(Default)]
pub struct IncrementalCholesky<T = f64> {
    /// Each row of R, from its diagonal entry on.
    rows: Vec<Vec<T>>,
}

impl<T: Real> IncrementalCholesky<T> {
    /// x ← R⁻ᵀx, which maps inner products with the vectors to coordinates in the basis.
    pub fn solve_lower(&self, x: &mut [T]) {
        vectorised!(simd::active_level(), simd => {
            for (j, row) in self.rows.iter().enumerate() {
                x[j] = x[j] * row[0].recip();
                T::axpy_simd(simd, -x[j], &row[1..], &mut x[j + 1..]);
            }
        })
    }

    /// x ← R⁻¹x, which maps coordinates in the basis to coefficients of the vectors.
    pub fn solve_upper(&self, x: &mut [T]) {
        vectorised!(simd::active_level(), simd => {
            for (j, row) in self.rows.iter().enumerate().rev() {
                x[j] = (x[j] - T::dot_simd(simd, &row[1..], &x[j + 1..])) * row[0].recip();
            }
        })
    }

    /// Overwrites the inner `products` of a new vector with its column of R. Returns its Schur
    /// complement: its squared distance from the span, given `diagonal`, its squared norm.
    pub fn reduce_column(&self, products: &mut [T], diagonal: T) -> T {
        self.solve_lower(products);
        diagonal - vectorised!(simd::active_level(), simd => T::dot_simd(simd, products, products))
    }

    /// Appends a vector with these `coordinates` at this `distance` from the span.
    pub fn append(&mut self, coordinates: &[T], distance: T) {
        self.rows.push(Vec::new());
        for (row, &entry) in (self.rows.iter_mut()).zip(coordinates.iter().chain([&distance])) {
            if row.len() == row.capacity() {
                row.reserve_exact(16 + row.len() / 4);
            }
            row.push(entry);
        }
    }

    /// Removes vector `index`, and rewrites `coordinates` in the basis of the smaller span.
    pub fn remove(&mut self, index: usize, coordinates: &mut Vec<T>) {
        for (j, row) in self.rows[..=index].iter_mut().enumerate() {
            row.remove(index - j);
        }
        // R is now upper Hessenberg. Givens rotations clear its subdiagonal.
        vectorised!(simd::active_level(), _simd => {
            for j in index + 1..self.rows.len() {
                let [upper, lower] = &mut self.rows[j - 1..=j] else { unreachable!() };
                let norm = (upper[0] * upper[0] + lower[0] * lower[0]).sqrt();
                let (cos, sin) = (upper[0] / norm, lower[0] / norm);
                let rotate = |a: T, b: T| (cos * a + sin * b, cos * b - sin * a);
                for (a, b) in upper.iter_mut().zip(lower.iter_mut()) {
                    (*a, *b) = rotate(*a, *b);
                }
                lower.remove(0);
                (coordinates[j - 1], coordinates[j]) = rotate(coordinates[j - 1], coordinates[j]);
            }
        });
        self.rows.pop();
        coordinates.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::CallState;

    fn assert_close(actual: &[f64], expected: &[f64]) {
        assert_eq!(actual.len(), expected.len());
        let mut errors = actual.iter().zip(expected).map(|(a, b)| (a - b).abs());
        assert!(errors.all(|error| error < 1e-10), "{actual:?}");
    }

    #[test]
    fn blocked_factor_solves_a_system_of_several_panels() {
        let dim = 2 * PANEL_ROWS + 5;
        let entry = |index: usize| 0.5f64.powi((index / dim).abs_diff(index % dim) as i32);
        let matrix = Vec::from_iter((0..dim * dim).map(entry));
        let expected = Vec::from_iter((0..dim).map(|j| (j as f64).sin()));
        let mut x = Vec::from_iter(matrix.chunks(dim).map(|row| vector::dot(row, &expected)));
        vector::axpy(2.0, &expected, &mut x);
        let state = CallState::uninterruptible(1);
        let factor = Cholesky::new(&matrix, &|_| 2.0, 1e-9, &state.context()).unwrap();
        factor.solve(&mut x);
        assert_close(&x, &expected);
    }

    #[test]
    fn blocked_factor_reports_a_dependent_column() {
        // The Gram matrix of (1, 0), (0, 2) and (3, -2).
        let matrix = [1.0, 0.0, 3.0, 0.0, 4.0, -4.0, 3.0, -4.0, 13.0];
        let state = CallState::uninterruptible(1);
        let factor = Cholesky::new(&matrix, &|_| 0.0, 1e-9, &state.context()).unwrap();
        assert_eq!(factor.dependent_columns, [(2, 0.0)]);
        let (mut coefficients, _) = factor.read_column(2);
        factor.solve_upper(&mut coefficients);
        assert_close(&coefficients, &[3.0, -1.0]);
    }

    #[test]
    fn incremental_factor_solves_after_a_removal() {
        let matrix = [[4.0, 1.0, 2.0], [1.0, 3.0, 1.0], [2.0, 1.0, 5.0]];
        let mut factor = IncrementalCholesky::<f64>::default();
        for (j, row) in matrix.iter().enumerate() {
            let mut column = row[..j].to_vec();
            let pivot = factor.reduce_column(&mut column, row[j]);
            factor.append(&column, pivot.sqrt());
        }
        factor.remove(0, &mut vec![0.0; 3]);
        let mut x = [1.0, -9.0];
        factor.solve_lower(&mut x);
        factor.solve_upper(&mut x);
        assert_close(&x, &[1.0, -2.0]);
    }
}
