//! The working set's Gram matrix in float32, scaled to a unit diagonal. A product with it is limited
//! by memory bandwidth, so it takes half the time of float64. Rows that do not fit are recomputed.

use fearless_simd::{f32x16, prelude::*};

use super::working_set::{WorkingSet, sum_over_triangle};
use crate::numeric::vector::{axpy, max_abs, unit_scale};
use crate::runtime::allocation::{advise_huge_pages, try_reserve};
use crate::runtime::{Budgeted, simd};
use crate::vectorised;

const LANES: usize = 16;

#[derive(Default)]
pub struct Float32Gram {
    /// The lower triangle with half of the diagonal. Each row is padded with zeros to whole chunks.
    chunks: Vec<[f32; LANES]>,
    /// The members whose rows are stored, which are the first of the working set, and their norms.
    members: Vec<u32>,
    norms: Vec<f64>,
    capacity: usize,
}

/// Returns the index of the first chunk of a row.
fn get_offset(slot: usize) -> usize {
    (slot / LANES + 1) * (slot + slot % LANES) / 2
}

impl Float32Gram {
    pub fn new(memory_limit: usize) -> Self {
        Self {
            capacity: (memory_limit / 2).isqrt(),
            ..Self::default()
        }
    }

    /// Removes the rows and columns of former members, and appends those of new ones.
    pub fn update(&mut self, set: &WorkingSet<f64>) -> Budgeted<()> {
        let (m, mut kept) = (set.len().min(self.capacity), Vec::new());
        for (slot, member) in self.members.iter().enumerate() {
            kept.extend((set.members.get(kept.len()) == Some(member)).then_some(slot));
        }
        let values = self.chunks.as_flattened_mut();
        for (index, &slot) in kept.iter().enumerate().skip_while(|(i, slot)| i == *slot) {
            set.budget.consume(2 * index)?;
            let (to, from) = (LANES * get_offset(index), LANES * get_offset(slot));
            (kept[..=index].iter().zip(to..)).for_each(|(j, to)| values[to] = values[from + j]);
            values[to + index + 1..LANES * get_offset(index + 1)].fill(0.0);
        }
        self.chunks.truncate(get_offset(kept.len()));
        self.members = set.members[..m].to_vec();
        self.norms = (0..m).map(|slot| set.get_norm(slot)).collect();
        let chunk_count = get_offset(m) - get_offset(kept.len());
        try_reserve(&mut self.chunks, chunk_count, "the working set")?;
        advise_huge_pages(self.chunks.as_ptr(), self.chunks.capacity());
        let inverses = Vec::from_iter(self.norms.iter().map(|norm| norm.recip()));
        let mut computed = Vec::new().into_iter();
        for slot in kept.len()..m {
            set.budget.consume(2 * slot)?;
            if !set.has_products() && computed.len() == 0 {
                computed = set.compute_gram_rows(slot)?.into_iter();
            }
            let products = computed.next();
            let products = products.as_ref().unwrap_or_else(|| &set.products[slot]);
            self.chunks.resize(get_offset(slot + 1), [0.0; LANES]);
            let row = self.chunks[get_offset(slot)..].as_flattened_mut();
            vectorised!(simd::active_level(), _simd => {
                for ((out, product), inverse) in row.iter_mut().zip(products).zip(&inverses) {
                    *out = to_float32(product * inverse * inverses[slot]);
                }
            });
            row[slot] /= 2.0;
        }
        Ok(())
    }

    /// Approximates `WorkingSet::multiply`.
    pub fn multiply(&self, set: &WorkingSet<f64>, factors: &[f64]) -> Budgeted<Vec<f64>> {
        let x = Vec::from_iter(factors.iter().zip(&self.norms).map(|(x, norm)| x * norm));
        let (m, scale) = (x.len(), unit_scale(max_abs(&x)));
        let mut x = Vec::from_iter(x.iter().map(|x| to_float32(x * scale)));
        x.resize(m.next_multiple_of(LANES), 0.0);
        let sums = sum_over_triangle(x.len(), 1, set.budget, &|slots, sums: &mut [f32]| {
            vectorised!(simd::active_level(), simd => for slot in slots.start..slots.end.min(m) {
                let row = &self.chunks[get_offset(slot)..][..slot / LANES + 1];
                let pairs = row.iter().zip(x.as_chunks::<LANES>().0);
                let (mut dot, mut other) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
                for ((chunk, x16), sum) in pairs.zip(sums.as_chunks_mut::<LANES>().0) {
                    simd::prefetch(chunk.as_ptr().wrapping_add(1024));
                    let chunk = f32x16::simd_from(simd, *chunk);
                    (dot, other) = (other, chunk.mul_add(*x16, dot));
                    *sum = chunk.mul_add(x[slot], *sum).into();
                }
                sums[slot] += (dot + other).reduce_sum();
            })
        })?;
        let mut product =
            Vec::from_iter((0..m).map(|i| f64::from(sums[i]) * self.norms[i] / scale));
        if m < set.len() {
            let tail = [&vec![0.0; m], &factors[m..]].concat();
            let tail_product = set.multiply_block(0..m, &set.to_terms(&tail))?;
            axpy(1.0, &tail_product, &mut product);
            product.extend(set.multiply_block(m..set.len(), &set.to_terms(factors))?);
        }
        Ok(product)
    }
}

/// Rounds a value of at most about 1. Small values become zero, because subnormal products are slow.
#[inline(always)]
fn to_float32(value: f64) -> f32 {
    (if value.abs() < 1e-15 { 0.0 } else { value }) as f32
}
