//! Sparse vectors of exact numbers.

use dashu_int::IBig;
use dashu_int::ops::BitTest;

use crate::data::Rows;
use crate::numeric::{Dyadic, DyadicExt, Term};
use crate::runtime::Result;
use crate::runtime::allocation::try_filled;

/// The (index, value) pairs of the nonzero coordinates, in ascending order of index.
pub type SparseVector<T = Dyadic> = Vec<(usize, T)>;

pub fn from_integer(value: impl Into<IBig>) -> Dyadic {
    value.into().into()
}

pub fn count_bits(value: &Dyadic) -> usize {
    value.significand().bit_len()
}

/// The multiply-adds of one exact product.
pub fn estimate_product_work(a: &Dyadic, b: &Dyadic) -> usize {
    16 * (1 + count_bits(a) / 64) * (1 + count_bits(b) / 64)
}

pub fn sum_exactly(terms: impl Iterator<Item = Dyadic>) -> Dyadic {
    terms.fold(Dyadic::zero(), |sum, term| sum + term)
}

/// The least k such that every magnitude in `vector` is below 2^k, or 0 for the zero vector.
pub fn find_top_bit(vector: &SparseVector) -> isize {
    let top_bits = vector.iter().filter_map(|entry| entry.1.top_bit());
    top_bits.max().unwrap_or(0)
}

/// `vector` divided by 2^`find_top_bit(vector)`, as `dim` rounded values.
pub fn round_to_dense(vector: &SparseVector, dim: usize) -> Result<Vec<f64>> {
    let (exponent, mut dense) = (-find_top_bit(vector), try_filled(0.0, dim, "the weights")?);
    (vector.iter()).for_each(|(j, value)| dense[*j] = value.mul_pow2(exponent).to_float());
    Ok(dense)
}

pub fn read_exact_row(rows: &Rows, row: u32) -> SparseVector<Term> {
    let mut z = Vec::new();
    rows.for_each_term(row as usize, |j, term| z.push((j, term)));
    z.retain(|entry| entry.1.magnitude != 0);
    z.sort_unstable_by_key(|entry| entry.0);
    z
}

/// The pairs of values at the indices that are nonzero in both vectors.
pub fn zip_nonzero<'a, A, B>(
    a: &'a SparseVector<A>,
    b: &'a SparseVector<B>,
) -> impl Iterator<Item = (&'a A, &'a B)> {
    let mut b = b.iter().peekable();
    a.iter().filter_map(move |(j, a)| {
        while b.next_if(|entry| entry.0 < *j).is_some() {}
        b.next_if(|entry| entry.0 == *j).map(|(_, b)| (a, b))
    })
}

pub fn dot_exactly(z: &SparseVector<Term>, w: &SparseVector) -> Dyadic {
    sum_exactly(zip_nonzero(z, w).map(|(&z, w)| w * Dyadic::from(z)))
}
