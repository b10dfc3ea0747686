//! Kernel values in double-double arithmetic, for margins too small to certify in float64.

use std::sync::LazyLock;

use super::{Gram, Kernel, Points};
use crate::data::RowSelection;
use crate::numeric::{DoubleDouble, Dyadic, Real};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// The number of values computed together.
const LANES: usize = 32;
const LN_2: DoubleDouble = DoubleDouble {
    high: std::f64::consts::LN_2,
    low: 2.319_046_813_846_299_6e-17,
};

/// 1/k! for k from 23 down.
static TAYLOR: LazyLock<Vec<DoubleDouble>> = LazyLock::new(|| {
    let multiply = |product: DoubleDouble, j: u32| product * f64::from(j).into();
    let invert_factorial = |k| (1..=k).fold(1.0.into(), multiply).recip();
    (0..24).rev().map(invert_factorial).collect()
});

/// Double-double values in structure-of-arrays layout: the high parts, then the low parts.
#[derive(Default)]
struct Lanes([f64; LANES], [f64; LANES]);

impl Lanes {
    #[inline(always)]
    fn get_lane(&self, lane: usize) -> DoubleDouble {
        let (high, low) = (self.0[lane], self.1[lane]);
        DoubleDouble { high, low }
    }

    #[inline(always)]
    fn update_lanes(&mut self, update: impl Fn(usize, DoubleDouble) -> DoubleDouble) {
        for lane in 0..LANES {
            let DoubleDouble { high, low } = update(lane, self.get_lane(lane));
            (self.0[lane], self.1[lane]) = (high, low);
        }
    }

    /// Returns Σ term(x_j, x'_j) for each x' in `columns`, by Dot2 (Ogita, Rump and Oishi, 2005).
    #[inline(always)]
    fn sum_terms(
        x: &[f64],
        columns: &[[f64; LANES]],
        term: impl Fn(f64, f64) -> DoubleDouble,
    ) -> Self {
        let mut sums = Self::default();
        for (&x, column) in x.iter().zip(columns) {
            sums.update_lanes(
                #[inline(always)]
                |lane, sum| {
                    let term = term(x, column[lane]);
                    let DoubleDouble { high, low } = DoubleDouble::two_sum(sum.high, term.high);
                    let low = sum.low + (low + term.low);
                    DoubleDouble { high, low }
                },
            );
        }
        sums.update_lanes(|_, sum| DoubleDouble::two_sum(sum.high, sum.low));
        sums
    }

    /// Replaces each r >= 0 with exp(-r), to within 16·`EPSILON`. An r that overflowed gives zero.
    ///
    /// exp(-r) = exp(t)/2^halvings with |t| < 0.35, where a Taylor polynomial of degree 23 suffices.
    #[inline(always)]
    fn exp_neg(&mut self) {
        let (mut t, mut scales) = (Self::default(), [0.0; LANES]);
        for (lane, scale) in scales.iter_mut().enumerate() {
            if self.0[lane] < 660.0 {
                let halvings = (self.0[lane] * std::f64::consts::LOG2_E).round_ties_even();
                let DoubleDouble { high, low } = LN_2 * halvings.into() - self.get_lane(lane);
                (t.0[lane], t.1[lane]) = (high, low);
                *scale = f64::from_bits((1023 - halvings as u64) << 52);
            }
        }
        *self = Self::default();
        for &factor in TAYLOR.iter() {
            self.update_lanes(
                #[inline(always)]
                |lane, sum| sum * t.get_lane(lane) + factor,
            );
        }
        self.update_lanes(|lane, sum| sum * scales[lane].into());
    }
}

impl Points<'_> {
    /// Returns ρ with |double-double k - k| <= ρ·|φ(x')|·|φ(x)|.
    ///
    /// Dot2's error is under (d + 2)²·u²·Σ |term|, and a power multiplies a relative error by the
    /// degree. A distance r sums positive terms, and its relative error bounds that of exp(-r).
    pub fn double_double_error(&self) -> f64 {
        let terms = (self.matrix.column_count() + 8) as f64;
        let error = terms * terms * DoubleDouble::EPSILON;
        match self.space.kernel {
            Kernel::Polynomial { degree, .. } => f64::from(degree) * error,
            // An overflowed distance gives k = 0, and each term of a distance may underflow.
            Kernel::Rbf { gamma } if gamma < 1e-300 => f64::INFINITY,
            Kernel::Rbf { gamma } => error + gamma * 1e-320 * terms,
        }
    }

    /// The approximate cost of one double-double value, in float64 multiply-adds.
    pub fn double_double_cost(&self, wide_integers: bool) -> usize {
        match wide_integers || self.space.sparse {
            true => 100 * self.matrix.row_length() + 5000,
            false => 2 * self.matrix.column_count() + 150,
        }
    }

    /// Returns the row-major matrix of k between `points` and `others`.
    pub fn compute_double_double(
        &self,
        (points, others): (&[u32], &[u32]),
        wide_integers: bool,
        context: &Context,
    ) -> Result<Vec<DoubleDouble>> {
        let (count, tile) = (points.len() * others.len(), self.tile_len());
        let mut values = try_filled(DoubleDouble::default(), count, "the kernel values")?;
        let work = count * self.double_double_cost(wide_integers);
        let tiles = values.chunks_mut(tile * others.len().max(1));
        context.parallel_map(tiles.zip(points.chunks(tile)), work, |(out, points)| {
            // Rows that cannot be read as dense float64 need the slower exact sums.
            if !wide_integers && !self.space.sparse {
                return self.fill_from_dense_rows(points, others, out, context);
            }
            let mut slots = out.iter_mut();
            self.for_each_exact_pair(points, others, context, &mut |value| {
                *slots.next().expect("out has one slot per pair") = DoubleDouble::from_exact(value);
            })?;
            let is_rbf = matches!(self.space.kernel, Kernel::Rbf { .. });
            for chunk in out.chunks_mut(LANES).filter(|_| is_rbf) {
                let mut lanes = Lanes::default();
                lanes.update_lanes(|lane, zero| chunk.get(lane).copied().unwrap_or(zero));
                vectorised!(simd::active_level(), _simd => lanes.exp_neg());
                (chunk.iter_mut().zip(0..)).for_each(|(value, lane)| *value = lanes.get_lane(lane));
            }
            Ok(())
        })?;
        Ok(values)
    }

    /// Calls `Gram::for_each_exact_term` on each pair of `points` and `others`, in row-major order.
    pub fn for_each_exact_pair(
        &self,
        points: &[u32],
        others: &[u32],
        context: &Context,
        visit: &mut dyn FnMut(Dyadic),
    ) -> Result<()> {
        let (support, queries) = (self, self);
        let terms = Vec::from_iter(others.iter().map(|&other| (1.0, other)));
        let (gram, visit) = (Gram { support, queries }, &mut |_, value| visit(value));
        (points.iter())
            .try_for_each(|&point| gram.for_each_exact_term(point as usize, &terms, context, visit))
    }

    fn fill_from_dense_rows(
        &self,
        points: &[u32],
        others: &[u32],
        out: &mut [DoubleDouble],
        context: &Context,
    ) -> Result<()> {
        let d = self.matrix.column_count();
        let read = |points: &[u32]| self.read_rows(RowSelection::List(points));
        let point_rows = read(points)?;
        let mut columns = try_filled([0.0; LANES], d, "a block of rows")?;
        for (index, chunk) in others.chunks(LANES).enumerate() {
            context.check_cancelled()?;
            for (lane, x) in read(chunk)?.chunks(d).enumerate() {
                (columns.iter_mut().zip(x)).for_each(|(column, &x)| column[lane] = x);
            }
            for (x, out_row) in point_rows.chunks(d).zip(out.chunks_mut(others.len())) {
                let lanes = self.space.kernel.evaluate_double_double(x, &columns);
                let out_row = out_row[index * LANES..].iter_mut().zip(0..LANES);
                out_row.for_each(|(value, lane)| *value = lanes.get_lane(lane));
            }
        }
        Ok(())
    }
}

impl Kernel {
    fn evaluate_double_double(self, x: &[f64], columns: &[[f64; LANES]]) -> Lanes {
        vectorised!(simd::active_level(), _simd => match self {
            Self::Rbf { gamma } => {
                let mut values = Lanes::sum_terms(x, columns, square_difference);
                values.update_lanes(|_, square| square * gamma.into());
                values.exp_neg();
                values
            }
            Self::Polynomial { degree, gamma, coef0 } => {
                let mut bases = Lanes::sum_terms(x, columns, DoubleDouble::two_product);
                bases.update_lanes(|_, dot| dot * gamma.into() + coef0.into());
                let mut values = Lanes(bases.0, bases.1);
                for _ in 1..degree {
                    values.update_lanes(|lane, power| power * bases.get_lane(lane));
                }
                values
            }
        })
    }
}

#[inline(always)]
fn square_difference(a: f64, b: f64) -> DoubleDouble {
    let difference = DoubleDouble::two_sum(a, -b);
    let DoubleDouble { high, low } = DoubleDouble::two_product(difference.high, difference.high);
    let low = (2.0 * difference.high).mul_add(difference.low, low);
    DoubleDouble { high, low }
}
