//! The exact sign of a sum of kernel values, by adaptive precision.
//!
//! A polynomial sum is a dyadic rational. An RBF sum is Σ c·exp(-r) with rational c and r. By the
//! Lindemann-Weierstrass theorem it is zero only if the c cancel for each r, so otherwise a finite
//! precision decides its sign. The largest exp(-r) is factored out to prevent underflow.

use dashu_float::{FBig, round::mode::HalfEven};
use foldhash::HashMap;

use super::function::exp_neg;
use super::gram::UNDERFLOW_ERROR;
use super::{Gram, Kernel};
use crate::data::RowSelection;
use crate::numeric::{Dyadic, DyadicExt, ExactSum, Term, round_down, round_up, to_dyadic};
use crate::runtime::{Context, Result};

/// A coefficient c and the index of its support vector x'.
type SupportTerm = (f64, u32);
/// The r and c of a term c·exp(-r).
type Exponential = (Dyadic, Dyadic);

/// The index of a query x, a gain, and the terms of gain·Σ c·k(x', x), where k includes any bias.
type Part = (usize, f64, Vec<SupportTerm>);

impl Gram<'_> {
    /// Returns an approximation of `constant` plus all `parts` whose sign is exact.
    pub fn evaluate_sum(
        &self,
        mut constant: Dyadic,
        parts: &[Part],
        context: &Context,
    ) -> Result<f64> {
        for (query, gain, terms) in parts {
            let part = self.sum_rational_part(*query, terms, context)?;
            constant = part * to_dyadic(*gain) + constant;
        }
        match self.support.space.kernel {
            Kernel::Polynomial { .. } => Ok(constant.to_float()),
            Kernel::Rbf { gamma } => self.evaluate_rbf_sum(constant, parts, gamma, context),
        }
    }

    /// Returns the bias of Σ c·k(x', x), plus for a polynomial kernel all other terms.
    fn sum_rational_part(
        &self,
        query: usize,
        terms: &[SupportTerm],
        context: &Context,
    ) -> Result<Dyadic> {
        let bias_terms = terms.iter().filter(|_| self.support.space.bias);
        let mut total = bias_terms.fold(Dyadic::zero(), |sum, term| sum + to_dyadic(term.0));
        if let Kernel::Polynomial { .. } = self.support.space.kernel {
            let add = &mut |c, value| total = to_dyadic(c) * value + &total;
            self.for_each_exact_term(query, terms, context, add)?;
        }
        Ok(total)
    }

    /// Calls `visit` with each c and its exact polynomial value, or for RBF its γ·|x - x'|².
    pub fn for_each_exact_term(
        &self,
        query: usize,
        terms: &[SupportTerm],
        context: &Context,
        visit: &mut dyn FnMut(f64, Dyadic),
    ) -> Result<()> {
        let (mut x, mut query_square) = (HashMap::<usize, Term>::default(), ExactSum::default());
        self.queries.for_each_term(query, &mut |j, term| {
            x.extend((term.magnitude != 0).then_some((j, term)));
            query_square.add_product(term, term);
        });
        for &(c, point) in terms {
            context.check_cancelled()?;
            let (mut dot, mut squares) = (ExactSum::default(), query_square.clone());
            self.support.for_each_term(point as usize, &mut |j, term| {
                x.get(&j).inspect(|&&entry| dot.add_product(entry, term));
                squares.add_product(term, term);
            });
            let dot = dot.to_exact();
            let value = match self.support.space.kernel {
                Kernel::Polynomial {
                    degree,
                    gamma,
                    coef0,
                } => dot.mul_add(gamma, coef0).pow(degree),
                Kernel::Rbf { gamma } => (squares.to_exact() - dot.mul_pow2(1)) * to_dyadic(gamma),
            };
            visit(c, value);
        }
        Ok(())
    }

    /// Makes the terms exact in decreasing order of exp(-r), until interval arithmetic decides.
    fn evaluate_rbf_sum(
        &self,
        constant: Dyadic,
        parts: &[Part],
        gamma: f64,
        context: &Context,
    ) -> Result<f64> {
        let (support, mut inexact) = (self.support, Vec::new());
        for &(query, gain, ref terms) in parts {
            let selection = RowSelection::Range(query..query + 1);
            let block = self.queries.pack_block(selection)?;
            let square = self.queries.squared_norm_bound(query);
            for terms in terms.chunks(support.tile_len()) {
                let points: Vec<u32> = terms.iter().map(|term| term.1).collect();
                let mut dots = vec![0.0; terms.len()];
                support.compute_dots(RowSelection::List(&points), &block, &mut dots)?;
                for (dot, &(c, point)) in dots.into_iter().zip(terms) {
                    let squares = support.squared_norms[point as usize] + block.squared_norms[0];
                    let bound = square + support.squared_norm_bound(point as usize);
                    let error = self.exponent_error(gamma, bound);
                    let interval =
                        IntervalTerm::new(gamma * (squares - 2.0 * dot), error, c * gain);
                    inexact.push((interval, (query, gain), (c, point)));
                }
            }
        }
        let mut exact = vec![(Dyadic::zero(), constant)];
        loop {
            exact = combine_like_terms(exact);
            let round = |(r, c): &Exponential| IntervalTerm::new(r.to_float(), 0.0, c.to_float());
            let mut terms = Vec::from_iter(exact.iter().map(round));
            terms.extend(inexact.iter().map(|term| term.0));
            if let Some(value) = evaluate_intervals(&terms) {
                return Ok(value);
            }
            if inexact.is_empty() {
                return sum_exponentials(&exact, context);
            }
            // Refine the terms that may be the largest or, if those are already exact, all terms.
            let highs = terms.iter().map(|term| term.high);
            let mut limit = highs.fold(f64::INFINITY, f64::min);
            if inexact.iter().all(|term| term.0.low > limit) {
                limit = f64::INFINITY;
            }
            let leading = Vec::from_iter(inexact.extract_if(.., |term| term.0.low <= limit));
            for group in leading.chunk_by(|a, b| a.1 == b.1) {
                let terms = Vec::from_iter(group.iter().map(|term| term.2));
                let (query, gain) = group[0].1;
                let push = &mut |c, r| exact.push((r, to_dyadic(c).mul_add(gain, 0.0)));
                self.for_each_exact_term(query, &terms, context, push)?;
            }
        }
    }
}

/// A sum Σ c·k(x', x) for one query x, whose sign is needed after each batch of terms. The work is
/// linear in the number of terms, even if every RBF value underflows.
#[derive(Clone)]
pub struct RunningSum {
    /// The exact sum of the bias and of any polynomial values.
    rational: Dyadic,
    /// The RBF terms add up to (value ± error)·exp(-exponent), where `exponent` is their least r.
    exponent: Option<Dyadic>,
    value: f64,
    error: f64,
}

impl RunningSum {
    pub const ZERO: Self = Self {
        rational: Dyadic::zero(),
        exponent: None,
        value: 0.0,
        error: 0.0,
    };

    pub fn add_terms(
        &mut self,
        gram: Gram,
        query: usize,
        terms: &[SupportTerm],
        context: &Context,
    ) -> Result<()> {
        self.rational = gram.sum_rational_part(query, terms, context)? + &self.rational;
        let mut exact = Vec::new();
        if let Kernel::Rbf { .. } = gram.support.space.kernel {
            let push = &mut |c, r| exact.push((r, to_dyadic(c)));
            gram.for_each_exact_term(query, terms, context, push)?;
        }
        for (r, c) in combine_like_terms(exact) {
            self.add_exponential(r, c.to_float());
        }
        Ok(())
    }

    /// Adds c·exp(-r), as in the online log-sum-exp. The operand with the larger exponent is scaled
    /// by f = exp(-gap), and |computed f - f| <= 700·ε·(computed f) + `UNDERFLOW_ERROR`: a gap that
    /// matters is under 660 and within one ulp.
    fn add_exponential(&mut self, r: Dyadic, c: f64) {
        let exponent = self.exponent.get_or_insert_with(|| r.clone());
        let gap = (&r - &*exponent).to_float();
        let (mut major, mut minor) = ((self.value, self.error), (c, f64::EPSILON * c.abs()));
        if gap < 0.0 {
            (*exponent, major, minor) = (r, minor, major);
        }
        let factor = exp_neg(gap.abs());
        let factor_error = 700.0 * f64::EPSILON * factor + UNDERFLOW_ERROR;
        self.value = major.0 + minor.0 * factor;
        let error = major.1 + minor.1 * (factor + factor_error) + minor.0.abs() * factor_error;
        let rounding = f64::EPSILON * self.value.abs() + f64::MIN_POSITIVE;
        self.error = round_up(error + rounding, 8);
    }

    /// Returns a value with the sign of the sum, or `None` if RBF terms cancel too closely.
    pub fn try_evaluate(&self) -> Option<f64> {
        if self.exponent.is_none() {
            return Some(self.rational.to_float());
        }
        let mut sum = self.clone();
        if !self.rational.is_zero() {
            sum.add_exponential(Dyadic::zero(), self.rational.to_float());
        }
        (sum.value.abs() > sum.error).then_some(sum.value)
    }
}

/// A term c·exp(-r), with c rounded and low <= r <= high.
#[derive(Clone, Copy)]
struct IntervalTerm {
    c: f64,
    low: f64,
    high: f64,
}

impl IntervalTerm {
    fn new(r: f64, error: f64, c: f64) -> Self {
        let (low, high) = (round_down(r - error, 4).max(0.0), round_up(r + error, 4));
        Self { c, low, high }
    }
}

/// Returns the midpoint of the interval that contains the sum, if that interval excludes zero.
fn evaluate_intervals(terms: &[IntervalTerm]) -> Option<f64> {
    let lows = terms.iter().map(|term| term.low);
    let shift = lows.fold(f64::INFINITY, f64::min);
    // Subtracting `shift` rounds an exponent that matters by under 660·2^-53.
    let error = (terms.len() + 400) as f64 * f64::EPSILON;
    let (mut low, mut high) = (-f64::MIN_POSITIVE, f64::MIN_POSITIVE);
    for term in terms {
        let (mut min, mut max) = (0.0, UNDERFLOW_ERROR);
        if term.low - shift <= 660.0 {
            min = exp_neg(term.high - shift) * (1.0 - error) - UNDERFLOW_ERROR;
            max += exp_neg(term.low - shift) * (1.0 + error);
        }
        let c = if term.c.is_normal() { term.c } else { f64::NAN };
        let factors = if c > 0.0 { [min, max] } else { [max, min] };
        (low, high) = (low + c * factors[0], high + c * factors[1]);
    }
    let sum = low / 2.0 + high / 2.0;
    (sum.is_finite() && (low > 0.0 || high < 0.0)).then(|| scale_by_exp_neg(sum, shift))
}

/// Sorts by r, adds the terms of equal r and drops those that cancel.
fn combine_like_terms(mut terms: Vec<Exponential>) -> Vec<Exponential> {
    terms.sort_unstable();
    let add_group = |group: &[Exponential]| {
        let sum = group.iter().fold(Dyadic::zero(), |sum, term| sum + &term.1);
        (!sum.is_zero()).then(|| (group[0].0.clone(), sum))
    };
    Vec::from_iter(terms.chunk_by(|a, b| a.0 == b.0).filter_map(add_group))
}

/// Returns value·exp(-r) for a nonzero `value`, never rounded to zero.
fn scale_by_exp_neg(value: f64, r: f64) -> f64 {
    let magnitude = (value * (-r).exp()).abs();
    magnitude.max(f64::from_bits(1)).copysign(value)
}

/// Approximates the sum of the output of `combine_like_terms`, with its exact sign.
fn sum_exponentials(terms: &[Exponential], context: &Context) -> Result<f64> {
    let Some((shift, _)) = terms.first() else {
        return Ok(0.0);
    };
    for bits in (7..).map(|doublings| 1usize << doublings) {
        let (mut sum, mut error) = (Dyadic::zero(), Dyadic::zero());
        for (r, c) in terms {
            context.check_cancelled()?;
            sum = sum + c * compute_exp_neg(r - shift, bits);
            error = error + c.clone().max(-c.clone()).mul_pow2(1 - bits as isize);
        }
        if sum > error || sum < -error {
            return Ok(scale_by_exp_neg(sum.to_float(), shift.to_float()));
        }
    }
    unreachable!("a nonzero sum exceeds the error bound at some precision")
}

/// Returns exp(-r) to within 2^(1 - bits), for r >= 0.
pub(super) fn compute_exp_neg(r: Dyadic, bits: usize) -> Dyadic {
    if r.to_float() > bits as f64 {
        return Dyadic::zero();
    }
    let exponent = FBig::<HalfEven>::from_repr(-r, dashu_float::Context::new(0));
    exponent.with_precision(bits + 32).value().exp().into_repr()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    /// The largest error also uses over a quarter of the bound, so a smaller bound fails.
    #[test]
    fn a_running_sum_stays_within_its_error_bound() {
        let (random, mut max_ratio) = (&mut Random(0), 0.0f64);
        for trial in 0..400 {
            let (mut sum, mut terms) = (RunningSum::ZERO, Vec::new());
            for index in 0..2 + trial % 3 {
                // The second term is the largest, although its exponent is far from the least.
                let (r, c) = match index {
                    1 => (520.0 + 40.0 * random.draw_uniform(), 1e290),
                    _ => (random.draw_uniform(), random.draw_normal()),
                };
                let r = to_dyadic(r).mul_add(1.0, 1e9);
                sum.add_exponential(r.clone(), c);
                terms.push((r, c));
            }
            let shift = sum.exponent.clone().unwrap();
            let add = |total, (r, c): &(Dyadic, f64)| {
                total + to_dyadic(*c) * compute_exp_neg(r - &shift, 1024)
            };
            let error = terms.iter().fold(to_dyadic(-sum.value), add).to_float();
            max_ratio = max_ratio.max(error.abs() / sum.error);
        }
        assert!((0.25..1.0).contains(&max_ratio), "{max_ratio}");
    }
}
