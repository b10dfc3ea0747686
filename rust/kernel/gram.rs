//! Blocks of the Gram matrix from tiled matrix products, and bounds on their rounding error.

use std::mem::MaybeUninit;

use foldhash::HashMap;

use super::{Kernel, Points};
use crate::data::RowSelection;
use crate::numeric::gemm::{DEPTH, Line, WIDTH, multiply_panels, pack_panels, quantize_pairs};
use crate::numeric::vector;

use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// The absolute error of a kernel value from underflow and from clamping the exponent.
pub const UNDERFLOW_ERROR: f64 = 1e-280;

/// The matrix of k(x', x) for x' in `support` and x in `queries`, which share a `FeatureSpace`.
#[derive(Clone, Copy)]
pub struct Gram<'a> {
    pub support: &'a Points<'a>,
    pub queries: &'a Points<'a>,
}

/// Points packed once for use in many products.
#[derive(Default)]
pub struct Block {
    pub(super) squared_norms: Vec<f64>,
    /// In a dense space, one of these two: the second if it has a grid.
    panels: Vec<Line>,
    pair_panels: Vec<Line<i32, { 2 * WIDTH }>>,
    /// In a sparse space, each column's entries as (index in the block, value).
    columns: HashMap<u32, Vec<(u32, f64)>>,
}

/// Centered row-major points: float64 values, or in a space with a grid, int16 pairs.
type DenseRows = (Vec<f64>, Vec<i32>);

impl Points<'_> {
    fn for_each_entry(&self, point: usize, visit: &mut dyn FnMut(usize, f64)) {
        self.matrix.for_each_entry(self.rows[point] as usize, visit)
    }

    fn read_dense(&self, selection: RowSelection) -> Result<DenseRows> {
        let (rows, d) = (self.get_matrix_rows(selection), self.matrix.column_count());
        let rows = RowSelection::List(&rows);
        let values = self.space.read_centered(self.matrix, rows.clone())?;
        let Some(step) = self.space.grid_step else {
            return Ok((values, Vec::new()));
        };
        let mut pairs = vec![0; rows.len() * d.div_ceil(2)];
        let outputs = values.chunks(d).zip(pairs.chunks_mut(d.div_ceil(2)));
        outputs.for_each(|(x, out)| quantize_pairs(x, step.recip(), out));
        Ok((Vec::new(), pairs))
    }

    pub fn pack_block(&self, selection: RowSelection) -> Result<Block> {
        let (mut block, d) = (Block::default(), self.matrix.column_count());
        block.squared_norms =
            Vec::from_iter(selection.iter().map(|point| self.squared_norms[point]));
        if !self.space.sparse {
            let (values, pairs) = self.read_dense(selection)?;
            block.panels = pack_panels(&values, d)?;
            block.pair_panels = pack_panels(&pairs, d.div_ceil(2))?;
            return Ok(block);
        }
        for (point, index) in selection.iter().zip(0..) {
            let insert = &mut |j, x| block.columns.entry(j as u32).or_default().push((index, x));
            self.for_each_entry(point, insert);
        }
        Ok(block)
    }

    /// Writes the row-major dot products between dense rows and `block`.
    fn multiply_dense(&self, (values, pairs): &DenseRows, block: &Block, out: &mut [f64]) {
        let (d, count) = (self.matrix.column_count(), block.squared_norms.len());
        let Some(step) = self.space.grid_step else {
            return multiply_panels(values, &block.panels, d, count, out);
        };
        let mut dots = vec![0; out.len()];
        multiply_panels(pairs, &block.pair_panels, d.div_ceil(2), count, &mut dots);
        let (outputs, unit) = (out.iter_mut().zip(&dots), step * step);
        vectorised!(simd::active_level(), _simd => outputs.for_each(move |(out, &dot)| *out = f64::from(dot) * unit));
    }

    /// Writes the row-major matrix of dot products between `rows` and `block`.
    pub fn compute_dots(&self, rows: RowSelection, block: &Block, out: &mut [f64]) -> Result<()> {
        match self.space.sparse {
            true => self.multiply_sparse(rows, block, [block.squared_norms.len(), 1], out),
            false => self.multiply_dense(&self.read_dense(rows)?, block, out),
        }
        Ok(())
    }

    /// `steps` are the strides in `out` of a point of `rows` and of a point of `block`.
    fn multiply_sparse(
        &self,
        rows: RowSelection,
        block: &Block,
        steps: [usize; 2],
        out: &mut [f64],
    ) {
        out.fill(0.0);
        for (index, point) in rows.iter().enumerate() {
            let add_products = &mut |j, x: f64| {
                for &(other, y) in block.columns.get(&(j as u32)).into_iter().flatten() {
                    out[index * steps[0] + other as usize * steps[1]] += x * y;
                }
            };
            self.for_each_entry(point, add_products);
        }
    }

    /// Writes the row-major matrix of kernel values between `rows` and `block`.
    pub fn compute_values(
        &self,
        rows: RowSelection,
        block: &Block,
        out: &mut Vec<f64>,
    ) -> Result<()> {
        let (kernel, squares) = (self.space.kernel, &block.squared_norms);
        out.resize(rows.len() * squares.len(), 0.0);
        self.compute_dots(rows.clone(), block, out)?;
        for (point, dots) in rows.iter().zip(out.chunks_mut(squares.len())) {
            kernel.transform_dots(self.squared_norms[point], squares, dots);
        }
        Ok(())
    }
}

impl Gram<'_> {
    /// Returns ρ with |rounded k - k| <= ρ·|φ(x')|·|φ(x)|. For RBF the error is also at most
    /// ρ·k + `UNDERFLOW_ERROR`.
    pub fn relative_error(&self) -> f64 {
        self.relative_error_for_norm(self.queries.max_squared_norm)
    }

    /// `relative_error` for one query, unaffected by outliers among the other queries.
    #[inline(always)]
    pub fn query_relative_error(&self, query: usize) -> f64 {
        let square = self.queries.squared_norm_bound(query);
        let is_far = square > 4.1 * self.support.max_squared_norm;
        let is_finite = self.queries.max_squared_norm < 1e300;
        match self.support.space.kernel {
            // Even the rounded γ·|x - x'|² exceeds γ·|x|²/5, so every value underflows.
            Kernel::Rbf { gamma } if is_far && is_finite && gamma * square > 4e3 => 0.0,
            _ => self.relative_error_for_norm(square),
        }
    }

    /// With u = 2^-53, a dot product of d terms has an error under (d + 2)·u·|x'|·|x|. Twice that
    /// factor covers the higher-order terms and the rounding in centering.
    #[inline(always)]
    fn dot_error(&self) -> f64 {
        (self.support.matrix.column_count() + 8) as f64 * f64::EPSILON
    }

    /// Bounds the error of γ·|x - x'|², a sum of three dot products, if |x|² + |x'|² <= `squares`.
    #[inline(always)]
    pub(super) fn exponent_error(&self, gamma: f64, squares: f64) -> f64 {
        match self.support.max_squared_norm + self.queries.max_squared_norm < 1e300 {
            true => 2.0 * gamma * self.dot_error() * squares,
            false => f64::INFINITY,
        }
    }

    /// For a query with |x|² <= `square`. A power multiplies a relative error by the degree. An RBF
    /// value underflows unless γ·|x - x'|² < 700, and |x'|² <= 2·|x|² + 2·|x - x'|².
    #[inline(always)]
    fn relative_error_for_norm(&self, square: f64) -> f64 {
        match self.support.space.kernel {
            Kernel::Polynomial { degree, .. } => f64::from(degree) * self.dot_error(),
            Kernel::Rbf { gamma } => {
                let other = (2.0 * square + 1400.0 / gamma).min(self.support.max_squared_norm);
                match self.exponent_error(gamma, square + other) {
                    error if error < 0.01 => 2.0 * error + 32.0 * f64::EPSILON,
                    _ => f64::INFINITY,
                }
            }
        }
    }

    /// Whether every kernel value is an integer, and therefore exact below 2^53.
    pub fn is_integer_valued(&self) -> bool {
        let Kernel::Polynomial { gamma, coef0, .. } = self.support.space.kernel else {
            return false;
        };
        let has_integer_parameters = [gamma, coef0].iter().all(|&x| x == x as i64 as f64);
        has_integer_parameters && self.support.integer_valued && self.queries.integer_valued
    }

    /// Adds Σ c·k(x', x) over the points x' in `support` to the scores of every query, in parallel.
    /// The row-major shapes are (support, outputs) for `coefficients`, (outputs, queries) for
    /// `scores`, and (m, queries) for `columns`, which receives k for the first m support points.
    pub fn accumulate_scores(
        &self,
        support: &[u32],
        coefficients: &[f64],
        scores: &mut [f64],
        columns: &mut [MaybeUninit<f64>],
        context: &Context,
    ) -> Result<()> {
        let (queries, n, sparse) = (self.queries, self.queries.len(), self.queries.space.sparse);
        let (output_count, batch) = (scores.len() / n, self.support.tile_len());
        let (tile, kernel) = (queries.space.query_tile_len, queries.space.kernel);
        let coefficients = coefficients.chunks(batch * output_count);
        let mut columns = columns.chunks_mut(batch * n);
        for (support, coefficients) in support.chunks(batch).zip(coefficients) {
            // Sparse points are multiplied all at once, and dense ones in groups of `DEPTH`.
            let depth = if sparse { support.len() } else { DEPTH };
            let block = sparse.then(|| self.support.pack_block(RowSelection::List(support)));
            let read = |points| self.support.read_dense(RowSelection::List(points));
            let groups = support.chunks(DEPTH).filter(|_| !sparse).map(read);
            let (block, groups) = (block.transpose()?, groups.collect::<Result<Vec<_>>>()?);
            let columns = split_into_tiles(columns.next().unwrap_or_default(), n, tile);
            let tiles = split_into_tiles(scores, n, tile).zip(columns).enumerate();
            let work = n * support.len() * (queries.matrix.row_length() + 40) / 32;
            context.parallel_map(tiles, work, |(index, (mut scores, mut columns))| {
                let range = index * tile..n.min((index + 1) * tile);
                let (squares, count) = (&queries.squared_norms[range.clone()], range.len());
                let mut dots = vec![0.0; depth.min(support.len()) * count];
                let rows = RowSelection::Range(range);
                let pack = || queries.pack_block(rows.clone());
                let slot = queries.tiles.get(index);
                let stored = slot.map(|slot| slot.get_or_init(|| pack().ok()));
                let block = match (&block, stored) {
                    (Some(block), _) | (_, Some(Some(block))) => block,
                    _ => &pack()?,
                };
                for start in (0..support.len()).step_by(depth) {
                    match groups.get(start / DEPTH) {
                        Some(group) => queries.multiply_dense(group, block, &mut dots),
                        None => queries.multiply_sparse(rows.clone(), block, [1, count], &mut dots),
                    }
                    for (i, values) in (start..support.len()).zip(dots.chunks_mut(count)) {
                        let square = self.support.squared_norms[support[i] as usize];
                        kernel.transform_dots(square, squares, values);
                        let outputs = scores.iter_mut().map(|scores| &mut **scores);
                        add_to_outputs(&coefficients[i * output_count..], values, outputs);
                        if let Some(column) = columns.get_mut(i) {
                            column.write_copy_of_slice(values);
                        }
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Adds c·values to the scores of each output, where c is that output's coefficient.
pub fn add_to_outputs<'a>(
    coefficients: &[f64],
    values: &[f64],
    outputs: impl Iterator<Item = &'a mut [f64]>,
) {
    for (scores, &c) in outputs.zip(coefficients).filter(|(_, c)| **c != 0.0) {
        vector::axpy(c, values, scores);
    }
}

/// Splits a row-major matrix with `n` columns into tiles of `tile` columns, each a list of rows.
fn split_into_tiles<T: Send>(
    matrix: &mut [T],
    n: usize,
    tile: usize,
) -> impl ExactSizeIterator<Item = Vec<&mut [T]>> + Send {
    let mut rows = Vec::from_iter(matrix.chunks_mut(n).map(|row| row.chunks_mut(tile)));
    (0..n.div_ceil(tile)).map(move |_| rows.iter_mut().filter_map(Iterator::next).collect())
}
