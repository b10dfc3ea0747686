//! The weight vector, and the exact comparison of a row's score with the threshold.

use super::Slack;
use crate::data::{RowSelection, Rows, norm_upper_bound};
use crate::numeric::{
    EXACT_INTEGER_LIMIT, Element, ExactSum, Term, is_at_most_zero, rounding_error,
};
use crate::runtime::allocation::{
    CacheAligned, advise_huge_pages, try_collect, try_filled, try_reserve,
};
use crate::runtime::{Context, Error, Result};

/// `Weights::padded` has a multiple of this many coordinates.
pub const PADDING: usize = 16;
const LABEL: &str = "the weights";
/// Calls its argument with each index and exact value of a vector.
type TermSource<'a> = &'a dyn Fn(&mut dyn FnMut(usize, Term));

/// A weight vector, either float64 or exact int64.
#[derive(Clone)]
pub struct Weights {
    /// The weights, rounded if they are integers above 2^53, then zeros up to `PADDING`. The
    /// alignment avoids store-forwarding stalls on loads that span two cache lines.
    floats: Vec<f64, CacheAligned>,
    dim: usize,
    /// The exact integer weights, once `floats` might not represent them.
    integers: Option<Vec<i64>>,
    is_integer: bool,
    is_integer_valued: bool,
    /// An upper bound on |w|. Each update raises it, and it is recomputed periodically.
    norm: f64,
    updates_until_refresh: usize,
}

impl Weights {
    pub fn zeros(dim: usize, is_integer: bool) -> Result<Self> {
        Ok(Self {
            floats: copy_padded(&[], dim)?,
            dim,
            integers: None,
            is_integer,
            is_integer_valued: true,
            norm: 0.0,
            updates_until_refresh: dim.max(64),
        })
    }

    /// `floats` must be finite.
    pub fn from_floats(floats: &[f64]) -> Result<Self> {
        let mut weights = Self::zeros(floats.len(), false)?;
        weights.floats[..floats.len()].copy_from_slice(floats);
        weights.is_integer_valued = floats.iter().all(|&w| w == w as i64 as f64);
        weights.norm = norm_upper_bound(floats);
        Ok(weights)
    }

    pub fn from_integers(integers: &[i64]) -> Result<Self> {
        let rounded = Self::from_floats(&try_collect(integers.iter().map(|w| w.to_f64()), LABEL)?)?;
        let exact = (rounded.norm >= EXACT_INTEGER_LIMIT).then_some(integers);
        Ok(Self {
            integers: copy_integers(exact)?,
            is_integer: true,
            ..rounded
        })
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            floats: copy_padded(&self.floats, self.dim)?,
            integers: copy_integers(self.integers.as_deref())?,
            ..*self
        })
    }

    /// The weights, rounded if they are integers above 2^53.
    #[inline(always)]
    pub fn floats(&self) -> &[f64] {
        &self.floats[..self.dim]
    }

    /// `floats` followed by zeros, for vector loops without a remainder.
    #[inline(always)]
    pub fn padded(&self) -> &[f64] {
        &self.floats
    }

    /// The weights, if they are integers.
    pub fn to_integers(&self) -> Result<Option<Vec<i64>>> {
        if self.integers.is_some() || !self.is_integer {
            return copy_integers(self.integers.as_deref());
        }
        try_collect(self.floats().iter().map(|&w| w as i64), LABEL).map(Some)
    }

    pub fn get_term(&self, j: usize) -> Term {
        match &self.integers {
            Some(integers) => integers[j].to_term(),
            None => self.floats[j].to_term(),
        }
    }

    /// Whether every weight is known to be an integer, whatever its type.
    pub fn is_integer_valued(&self) -> bool {
        self.is_integer_valued
    }

    /// An upper bound on |w|.
    pub fn norm_bound(&self) -> f64 {
        self.norm
    }

    /// w += step·z. Integer weights require a step of 1. `add_floats` must round as `Rows::add_row`.
    #[inline(always)]
    pub fn add_row(
        &mut self,
        rows: &Rows,
        row: usize,
        step: f64,
        add_floats: impl FnOnce(&mut [f64]),
    ) -> Result<()> {
        let is_integer_valued = step == 1.0 && rows.is_integer_valued();
        let bounds = (step * rows.radius(), is_integer_valued);
        self.add_vector(bounds, add_floats, &|visit| rows.for_each_term(row, visit))
    }

    /// Adds a vector of norm at most `max_norm`. `add_floats` adds it in float64, and `terms` visits
    /// its coordinates, whose values are used only for integer weights.
    #[inline(always)]
    pub fn add_vector(
        &mut self,
        (max_norm, is_integer_valued): (f64, bool),
        add_floats: impl FnOnce(&mut [f64]),
        terms: TermSource,
    ) -> Result<()> {
        // The factor covers all rounding except underflow, which changes each of at most 2^31
        // coordinates by under 2^-1074.
        self.norm = (self.norm + max_norm + f64::MIN_POSITIVE) * (1.0 + 8.0 * f64::EPSILON);
        self.is_integer_valued &= is_integer_valued;
        let is_exact = self.norm < EXACT_INTEGER_LIMIT && self.integers.is_none();
        let is_safe = is_exact || !self.is_integer && self.norm < 1e308;
        if is_safe || !self.is_integer {
            add_floats(&mut self.floats[..self.dim]);
        }
        if !is_safe {
            self.add_checked(terms)?;
        }
        self.updates_until_refresh -= 1;
        if self.updates_until_refresh == 0 {
            self.norm = norm_upper_bound(&self.floats);
            self.updates_until_refresh = self.dim.max(64);
        }
        Ok(())
    }

    /// Adds to integer weights with overflow checks, or checks that the updated floats are finite.
    #[cold]
    fn add_checked(&mut self, terms: TermSource) -> Result<()> {
        let mut fits = true;
        if self.integers.is_none() {
            self.integers = self.to_integers()?;
        }
        let Some(integers) = &mut self.integers else {
            terms(&mut |j, _| fits &= self.floats[j].is_finite());
            return fits.ok_or(Error::Overflow("float64"));
        };
        terms(&mut |j, z| {
            let sum = i64::try_from(i128::from(integers[j]) + z.to_integer());
            fits &= sum.is_ok_and(|sum| {
                (integers[j], self.floats[j]) = (sum, sum.to_f64());
                true
            });
        });
        fits.ok_or(Error::Overflow("int64"))
    }

    /// Appends zeros up to `dim` coordinates. A reallocation reserves `capacity` coordinates.
    pub fn grow(&mut self, dim: usize, capacity: usize) -> Result<()> {
        let padded = dim.next_multiple_of(PADDING);
        if padded > self.floats.capacity() {
            let capacity = capacity.max(dim).next_multiple_of(PADDING);
            let reserved = self.floats.try_reserve_exact(capacity - self.floats.len());
            reserved.map_err(|_| Error::OutOfMemory(LABEL))?;
            if let Some(integers) = &mut self.integers {
                try_reserve(integers, capacity - integers.len(), LABEL)?;
            }
        }
        self.floats.resize(padded, 0.0);
        if let Some(integers) = &mut self.integers {
            integers.resize(dim, 0);
        }
        self.dim = dim;
        Ok(())
    }

    /// An upper bound on the error of any rounded score of `rows`, from Σ |z_j·w_j| ≤ |z|·|w|.
    #[inline(always)]
    pub fn error_bound(&self, rows: &Rows, slack: &Slack) -> f64 {
        let is_exact = self.has_integer_scores(rows, slack) || self.norm == 0.0;
        let abs_sum = self.norm * rows.radius() + slack.max_term;
        rounding_error(abs_sum, rows.dim() + 1, is_exact)
    }

    #[inline(always)]
    pub fn has_integer_scores(&self, rows: &Rows, slack: &Slack) -> bool {
        self.is_integer_valued && rows.is_integer_valued() && slack.is_integer_valued()
    }

    /// Whether z·w <= threshold, exactly, given any rounded `score` of the row.
    #[inline(always)]
    pub fn is_mistake(&self, rows: &Rows, row: usize, score: f64, threshold: f64) -> bool {
        let none = &Slack::default();
        is_at_most_zero(score - threshold, self.error_bound(rows, none))
            .unwrap_or_else(|| self.is_mistake_exact(rows, row, threshold, none))
    }

    /// Whether the score with slack is at most `threshold`. Tries the row's own error bound first.
    #[cold]
    pub fn is_mistake_exact(&self, rows: &Rows, row: usize, threshold: f64, slack: &Slack) -> bool {
        let (score, abs_sum) = rows.score_with_abs_sum(row, &self.floats);
        let (term, is_exact) = (slack.score_term(row), self.has_integer_scores(rows, slack));
        let error = rounding_error(abs_sum + term, rows.dim() + 1, is_exact);
        is_at_most_zero(score + term - threshold, error).unwrap_or_else(|| {
            let mut sum = self.exact_score(rows, row);
            slack.add_exact_term(row, &mut sum);
            sum.is_at_most(threshold)
        })
    }

    /// Calls `visit` with each row that has z·w ≤ `threshold`, in order.
    pub fn for_each_mistake(
        &self,
        rows: &Rows,
        threshold: f64,
        context: &Context,
        visit: impl FnMut(usize),
    ) -> Result<()> {
        let mut mask = try_filled(false, rows.len(), "the misclassified rows")?;
        let is_mistake = |row, score| self.is_mistake(rows, row, score, threshold);
        let all = RowSelection::Range(0..rows.len());
        rows.map_scores(all, self.floats(), &mut mask, is_mistake, context)?;
        (0..rows.len()).filter(|&row| mask[row]).for_each(visit);
        Ok(())
    }

    pub fn exact_score(&self, rows: &Rows, row: usize) -> ExactSum {
        let mut sum = ExactSum::default();
        rows.for_each_term(row, |j, z| sum.add_product(z, self.get_term(j)));
        sum
    }
}

fn copy_integers(integers: Option<&[i64]>) -> Result<Option<Vec<i64>>> {
    let copy = |integers: &[i64]| try_collect(integers.iter().copied(), LABEL);
    integers.map(copy).transpose()
}

fn copy_padded(floats: &[f64], dim: usize) -> Result<Vec<f64, CacheAligned>> {
    let mut padded = Vec::new_in(CacheAligned);
    let reserved = padded.try_reserve_exact(dim.next_multiple_of(PADDING));
    reserved.map_err(|_| Error::OutOfMemory(LABEL))?;
    advise_huge_pages(padded.as_ptr(), dim);
    padded.extend_from_slice(floats);
    padded.resize(dim.next_multiple_of(PADDING), 0.0);
    Ok(padded)
}
