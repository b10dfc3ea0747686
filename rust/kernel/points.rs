//! Rows of X prepared for kernel evaluation: centered, with their norms, and packed if they fit.

use std::sync::OnceLock;

use super::Kernel;
use super::gram::Block;
use super::grid::find_grid_step;
use crate::data::{Layout, Matrix, Reduction, RowSelection, Rows, norm_upper_bound};

use crate::numeric::{Term, gemm::WIDTH, vector};
use crate::runtime::allocation::{check_allocation, try_collect, try_filled};
use crate::runtime::{Context, Error, Result, simd};
use crate::vectorised;

/// The size limit of the packed copy, which saves reading X for each product.
const MAX_PACKED_BYTES: usize = 32 << 20;
/// Added to each |x|², this covers the underflow in a dot product.
const MIN_SQUARE: f64 = 1e-290;
/// The range of the bounds on |φ(x)|.
const MIN_NORM: f64 = 1e-130;
const MAX_NORM: f64 = 1e140;

/// A kernel, and how rows are read for it.
#[derive(Clone)]
pub struct FeatureSpace {
    pub kernel: Kernel,
    pub bias: bool,
    /// Whether products skip zeros.
    pub(super) sparse: bool,
    /// Subtracted from dense rows under RBF. Distances are unchanged, with less cancellation.
    pub(super) center: Vec<f64>,
    /// If set, every centered entry is an integer times this, and products use int16.
    pub(super) grid_step: Option<f64>,
    /// The number of queries that stay in the CPU cache for a whole batch of support points.
    pub(super) query_tile_len: usize,
}

impl FeatureSpace {
    /// Creates the space for products among the rows of the validated `matrices`.
    pub fn new(
        kernel: Kernel,
        bias: bool,
        matrices: &[&dyn Matrix],
        context: &Context,
    ) -> Result<Self> {
        let (n, d) = (matrices[0].row_count(), matrices[0].column_count());
        let is_sparse = |x: &&dyn Matrix| x.layout() == Layout::Sparse && d > 16 * x.row_length();
        check_allocation::<f64>(22 * d, "a row")?;
        let mut space = Self {
            kernel,
            bias,
            sparse: matrices.iter().all(is_sparse),
            center: Vec::new(),
            grid_step: None,
            query_tile_len: 256,
        };
        if space.sparse {
            return Ok(space);
        }
        space.query_tile_len = ((1 << 16) / d).clamp(1, 1024).next_multiple_of(2 * WIDTH);
        let sample = Vec::from_iter((0..n as u32).step_by(n.div_ceil(9).max(1)));
        let read_sample =
            |space: &Self| space.read_centered(matrices[0], RowSelection::List(&sample));
        if let Kernel::Rbf { .. } = kernel {
            // The median of up to nine rows, which is robust to an outlier.
            let (values, mut column) = (read_sample(&space)?, Vec::<f64>::new());
            for j in 0..d {
                column.clear();
                column.extend(values[j..].iter().step_by(d));
                column.sort_unstable_by(f64::total_cmp);
                space.center.push(column[sample.len() / 2]);
            }
        }
        space.grid_step = find_grid_step(&space, &read_sample(&space)?, matrices, context)?;
        Ok(space)
    }

    /// Returns the selected rows minus `center`, in row-major order.
    pub(super) fn read_centered(
        &self,
        matrix: &dyn Matrix,
        rows: RowSelection,
    ) -> Result<Vec<f64>> {
        let (mut values, d) = (read_rows(matrix, rows)?, matrix.column_count());
        vectorised!(simd::active_level(), _simd => for row in values.chunks_exact_mut(d) {
            row.iter_mut().zip(&self.center).for_each(|(x, shift)| *x -= shift);
        });
        Ok(values)
    }
}

/// A subset of a matrix's rows, indexed from 0.
pub struct Points<'a> {
    pub space: &'a FeatureSpace,
    pub matrix: &'a dyn Matrix,
    /// Each point's row index in `matrix`.
    pub rows: Vec<u32>,
    /// Each rounded |x - center|², and an upper bound on their maximum.
    pub(super) squared_norms: Vec<f64>,
    pub(super) max_squared_norm: f64,
    /// An upper bound on each |φ(x)| without the bias, and their maximum.
    pub norms: Vec<f64>,
    pub max_norm: f64,
    pub(super) integer_valued: bool,
    /// Each tile of queries, packed on first use. Empty if sparse or above `MAX_PACKED_BYTES`.
    pub(super) tiles: Vec<OnceLock<Option<Block>>>,
}

impl<'a> Points<'a> {
    pub fn from_rows(space: &'a FeatureSpace, rows: &Rows<'a>, context: &Context) -> Result<Self> {
        let indices = (0..rows.len()).map(|row| rows.matrix_index(row) as u32);
        let (indices, matrix) = (try_collect(indices, "the rows")?, rows.matrix());
        Self::new(space, matrix, indices, rows.is_integer_valued(), context)
    }

    pub fn new(
        space: &'a FeatureSpace,
        matrix: &'a dyn Matrix,
        rows: Vec<u32>,
        integer_valued: bool,
        context: &Context,
    ) -> Result<Self> {
        let (d, label) = (matrix.column_count(), "the norms of the rows");
        let mut squared_norms = try_filled(0.0, rows.len(), label)?;
        let tile_len = ((1 << 15) / matrix.row_length()).max(1);
        let tiles = squared_norms
            .chunks_mut(tile_len)
            .zip(rows.chunks(tile_len));
        let work = rows.len() * matrix.row_length() / 4;
        context.parallel_map(tiles, work, |(squares, rows)| {
            let (selection, fractions) = (RowSelection::List(rows), &mut vec![0.0; rows.len()]);
            if space.center.is_empty() {
                matrix.reduce_rows(selection, Reduction::Squares, [squares, fractions]);
            } else {
                let values = space.read_centered(matrix, selection)?;
                (squares.iter_mut().zip(values.chunks(d)))
                    .for_each(|(out, x)| *out = vector::dot(x, x));
            }
            Ok(())
        })?;
        let inflate = |square: f64| (square + MIN_SQUARE) * (1.0 + (d + 8) as f64 * f64::EPSILON);
        let bound_norm = |&square: &f64| match space.kernel {
            Kernel::Rbf { .. } => 1.0,
            Kernel::Polynomial {
                degree,
                gamma,
                coef0,
            } => {
                let base = (gamma * inflate(square) + coef0).max(MIN_SQUARE).sqrt();
                (base.powi(degree as i32) * (1.0 + 1e-9)).max(MIN_NORM)
            }
        };
        let norms = try_collect(squared_norms.iter().map(bound_norm), label)?;
        if let Some(point) = norms.iter().position(|&norm| norm > MAX_NORM) {
            return Err(Error::OutOfRange(format!(
                "the kernel overflows float64 at row {}; scale X down, or lower gamma or the degree",
                rows[point]
            )));
        }
        let mut max_squared_norm = inflate(squared_norms.iter().copied().fold(0.0, f64::max));
        // An integer above 2^53 is rounded before it is centered, which the error bounds omit.
        let offset = norm_upper_bound(&space.center);
        if matrix.is_integer() && offset > 1.0 && offset + max_squared_norm.sqrt() > 4e15 {
            max_squared_norm = f64::INFINITY;
        }
        let packed_bytes = space.grid_step.map_or(8, |_| 2) * (rows.len() + 2 * WIDTH) * d;
        let is_packed = !space.sparse && packed_bytes <= MAX_PACKED_BYTES;
        let tile_count = rows.len().div_ceil(space.query_tile_len) * usize::from(is_packed);
        Ok(Self {
            space,
            matrix,
            rows,
            squared_norms,
            max_squared_norm,
            max_norm: norms.iter().copied().fold(MIN_NORM, f64::max),
            norms,
            integer_valued,
            tiles: (0..tile_count).map(|_| OnceLock::new()).collect(),
        })
    }

    /// An upper bound on the point's |x - center|².
    #[inline(always)]
    pub(super) fn squared_norm_bound(&self, point: usize) -> f64 {
        1.001 * (self.squared_norms[point] + MIN_SQUARE)
    }

    pub fn is_packed(&self) -> bool {
        !self.tiles.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The number of rows on one side of a tile of kernel values.
    pub fn tile_len(&self) -> usize {
        let width = match self.space.sparse {
            true => self.matrix.row_length(),
            false => self.matrix.column_count(),
        };
        ((1 << 18) / width).clamp(1, 256)
    }

    /// Visits the exact stored entries of a point, without centering.
    pub fn for_each_term(&self, point: usize, visit: &mut dyn FnMut(usize, Term)) {
        self.matrix.for_each_term(self.rows[point] as usize, visit)
    }

    /// Returns the selected points in row-major order, without centering.
    pub fn read_rows(&self, selection: RowSelection) -> Result<Vec<f64>> {
        let rows = self.get_matrix_rows(selection);
        read_rows(self.matrix, RowSelection::List(&rows))
    }

    pub(super) fn get_matrix_rows(&self, selection: RowSelection) -> Vec<u32> {
        selection.iter().map(|point| self.rows[point]).collect()
    }
}

fn read_rows(matrix: &dyn Matrix, rows: RowSelection) -> Result<Vec<f64>> {
    let mut values = try_filled(0.0, rows.len() * matrix.column_count(), "a block of rows")?;
    matrix.read_rows(rows, &mut values, matrix.column_count());
    Ok(values)
}
