//! The single scan of X that validates it and computes an upper bound on each row's norm.

use super::{Layout, Matrix, Reduction, RowSelection};
use crate::numeric::vector;
use crate::runtime::allocation::{check_allocation, try_filled};
use crate::runtime::{Context, Error, Result, simd};
use crate::vectorised;

/// The minimum reported norm, 2^-510, so that the product of two norms is a normal float64.
pub const MIN_NORM: f64 = f64::from_bits((1023 - 510) << 52);

/// An upper bound on a norm, kept as the high half of a float64.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Norm(pub(super) u32);

impl Norm {
    /// Rounds up by at least 2^-21, more than the error in the root of 2^31 summed squares.
    #[inline(always)]
    fn round_up(norm: f64) -> Self {
        let high = (norm.max(MIN_NORM).to_bits() >> 32) as u32 + 2;
        Self(high.min((f64::INFINITY.to_bits() >> 32) as u32))
    }

    #[inline(always)]
    pub fn get(self) -> f64 {
        f64::from_bits(u64::from(self.0) << 32)
    }
}

/// An upper bound on a norm from the rounded, finite sum of `squares`. Each square that underflows
/// loses less than 2^-1074.
#[inline(always)]
fn bound_from_squares(squares: f64) -> Norm {
    Norm::round_up((squares + f64::MIN_POSITIVE).sqrt())
}

/// The same bound for values whose squares overflow: it scales them by `SHRINK` first.
fn bound_from_scaled(values: &[f64]) -> Norm {
    const SHRINK: f64 = f64::from_bits((1023 - 600) << 52);
    let squares = values.iter().map(|x| (x * SHRINK).powi(2)).sum();
    Norm::round_up(bound_from_squares(squares).get() / SHRINK)
}

/// An upper bound on the norm of finite values.
pub fn norm_upper_bound(values: &[f64]) -> f64 {
    let squares = vector::dot(values, values);
    match squares.is_finite() {
        true => bound_from_squares(squares).get(),
        false => bound_from_scaled(values).get(),
    }
}

/// The number of rows in one task of a parallel scan of `matrix`.
pub fn choose_block_len(matrix: &dyn Matrix) -> usize {
    let entries = match matrix.layout() {
        // Columns are read at memory bandwidth only in long contiguous runs.
        Layout::Strided => 1 << 22,
        _ => 1 << 17,
    };
    (entries / matrix.row_length())
        .clamp(1, 4096)
        .next_multiple_of(4)
}

/// Fails if the row contains NaN or infinity, naming the first such column.
pub fn require_finite(matrix: &dyn Matrix, row: usize) -> Result<()> {
    let mut non_finite = None;
    matrix.for_each_entry(row, &mut |column, x| {
        if !x.is_finite() && non_finite.is_none_or(|(first, _)| column < first) {
            non_finite = Some((column, x));
        }
    });
    non_finite.map_or(Ok(()), |(column, x)| {
        let kind = if x.is_nan() { "NaN" } else { "infinity" };
        Err(Error::Invalid(format!(
            "X contains {kind} at row {row}, column {column}; drop or fill such values"
        )))
    })
}

/// Validates the rows from `start` on and fills their `norms`. Returns the maximum, and whether the
/// entries below 2^51 are integer-valued.
fn scan_block(
    matrix: &dyn Matrix,
    start: usize,
    bias: bool,
    norms: &mut [Norm],
) -> Result<(Norm, bool)> {
    let (rows, mut scratch) = (start..start + norms.len(), vec![0.0; 2 * norms.len()]);
    let (squares, fractions) = scratch.split_at_mut(norms.len());
    matrix.validate(rows.clone())?;
    let selection = RowSelection::Range(rows.clone());
    matrix.reduce_rows(selection, Reduction::Squares, [squares, fractions]);
    let all_finite = vectorised!(simd::active_level(), _simd => {
        let (constant, mut all_finite) = (f64::from(bias), true);
        for (norm, squares) in norms.iter_mut().zip(&*squares) {
            *norm = bound_from_squares(squares + constant);
            all_finite &= squares.is_finite();
        }
        all_finite
    });
    for (index, row) in rows.enumerate().take_while(|_| !all_finite) {
        if !squares[index].is_finite() {
            require_finite(matrix, row)?;
            let (mut columns, mut values) = (Vec::new(), Vec::new());
            matrix.unpack_row(row, row, &mut columns, &mut values);
            norms[index] = bound_from_scaled(&values);
        }
    }
    let radius = norms.iter().fold(0, |radius, norm| norm.0.max(radius));
    Ok((Norm(radius), fractions.iter().all(|&sum| sum == 0.0)))
}

pub struct RowNorms {
    pub(super) bias: bool,
    /// For each row, the norm of (x, 1) with a bias, or of x without one.
    pub(super) norms: Vec<Norm>,
    pub(super) radius: Norm,
    /// Whether every entry is known to be integer-valued.
    pub(super) integer_valued: bool,
}

impl RowNorms {
    pub fn is_integer_valued(&self) -> bool {
        self.integer_valued
    }

    pub fn radius(&self) -> f64 {
        self.radius.get()
    }

    /// The norms of rows that are unit vectors, rounded to a norm of at most 1.
    pub(super) fn of_unit_rows(row_count: usize) -> Result<Self> {
        let radius = Norm::round_up(1f64.next_down());
        let norms = try_filled(radius, row_count, "the norms of the rows")?;
        Ok(Self {
            bias: false,
            norms,
            radius,
            integer_valued: false,
        })
    }

    pub fn new(matrix: &dyn Matrix, bias: bool, context: &Context) -> Result<Self> {
        let (n, block) = (matrix.row_count(), choose_block_len(matrix));
        if n.max(matrix.column_count()) > i32::MAX as usize {
            let limit = format!("X is past the limit of {} rows or columns", i32::MAX);
            return Err(Error::Invalid(limit));
        }
        if matrix.layout() != Layout::Sparse {
            check_allocation::<f64>(2 * matrix.column_count(), "a row")?;
        }
        let mut norms = try_filled(Norm(0), n, "the norms of the rows")?;
        let scan = |start, norms: &mut [Norm]| scan_block(matrix, start, bias, norms);
        let parts = context.map_chunks(&mut norms, block, n * matrix.row_length(), scan)?;
        let radius = parts.iter().map(|part| part.0).max().unwrap_or(Norm(0));
        let integer_valued = radius.get() < (1u64 << 51) as f64 && parts.iter().all(|part| part.1);
        Ok(Self {
            bias,
            norms,
            radius,
            integer_valued: integer_valued || matrix.is_integer(),
        })
    }
}
