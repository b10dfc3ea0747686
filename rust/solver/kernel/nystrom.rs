//! The Nyström preconditioner with a diagonal correction (FITC; Snelson and Ghahramani, 2006).
//!
//! It approximates the Gram matrix by D + L·Lᵀ. The rows of L are the projections of the members on
//! the span of a few *landmarks*, and D holds their squared distances from that span.

use super::working_set::{Precision, WorkingSet};
use crate::data::scan::sample_stratified;
use crate::numeric::cholesky::Cholesky;
use crate::numeric::vector::{self, add_outer_products, dot};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Budgeted, Context, Result};

/// More landmarks cost as much time as they save.
const MAX_RANK: usize = 192;

/// Inverts D + L·Lᵀ on the free members, by the Woodbury identity.
pub struct NystromPreconditioner {
    rank: usize,
    /// The diagonal of D^-1/2, and U = D^-1/2·L in row-major order.
    scales: Vec<f64>,
    projections: Vec<f64>,
    /// The members included in UᵀU, its upper triangle, and the Cholesky factor of I + UᵀU.
    free: Vec<bool>,
    capacitance: Vec<f64>,
    cholesky: Cholesky,
}

impl NystromPreconditioner {
    pub fn new(set: &WorkingSet<f64>) -> Budgeted<Self> {
        let (m, tile) = (set.len(), set.vectors.cache.points.tile_len());
        let count = (m / 6).min(MAX_RANK).min(set.capacity.pow(2) / m / 4);
        let slots = sample_stratified(m, count.clamp(1, 2 * tile));
        let landmarks = Vec::from_iter(slots.iter().map(|&slot| set.members[slot as usize]));
        let products = f64::compute_block(set, &set.members, &landmarks)?;
        let rank = landmarks.len();
        set.budget.consume(m * rank * rank / 4)?;
        let rows = slots
            .iter()
            .map(|&i| &products[i as usize * rank..][..rank]);
        let gram = Vec::from_iter(rows).concat();
        let jitter = |j: usize| 1e-10 * gram[j * (rank + 1)];
        let cholesky = Cholesky::new(&gram, &jitter, 1e-12, set.budget.context)?;
        // Each row of `basis` combines the landmarks into one orthonormal vector.
        let mut basis = vec![0.0; rank * rank];
        for (j, row) in basis.chunks_mut(rank).enumerate() {
            row[j] = 1.0;
            cholesky.solve_upper(&mut row[..=j]);
        }
        let mut projections = try_filled(0.0, m * rank, "the working set")?;
        vector::multiply_transposed(&products, &basis, rank, &mut projections, rank);
        let get_residual = |(row, slot)| 1.0 - dot(row, row) / set.get_norm(slot).powi(2);
        let residuals = Vec::from_iter(projections.chunks(rank).zip(0..).map(get_residual));
        // The landmarks have no residual, so D is bounded below relative to the median.
        let mut sorted = residuals.clone();
        let median = *sorted.select_nth_unstable_by(m / 2, f64::total_cmp).1;
        let floor = (median / if set.vectors.slack > 0.0 { 2.0 } else { 20.0 }).max(1e-9);
        let get_distance = |slot: usize| residuals[slot].max(floor).sqrt() * set.get_norm(slot);
        let scales = Vec::from_iter((0..m).map(|slot| get_distance(slot).recip()));
        (projections.chunks_mut(rank).zip(&scales)).for_each(|(row, &s)| vector::scale(s, row));

        Ok(Self {
            rank,
            scales,
            projections,
            free: vec![false; m],
            capacitance: vec![0.0; rank * rank],
            cholesky,
        })
    }

    pub fn set_free(&mut self, free: &[bool], context: &Context) -> Result<()> {
        let rank = self.rank;
        for (sign, is_free) in [(1.0, true), (-1.0, false)] {
            let slots = (0..free.len()).filter(|&i| free[i] == is_free && self.free[i] != is_free);
            for slots in Vec::from_iter(slots).chunks(512) {
                let rows = slots.iter().map(|i| &self.projections[i * rank..][..rank]);
                let rows = Vec::from_iter(rows).concat();
                for (index, panel) in self.capacitance.chunks_mut(64 * rank).enumerate() {
                    add_outer_products(sign, &rows, rank, 64 * index, panel);
                }
            }
        }
        self.free = free.to_vec();
        self.cholesky = Cholesky::new(&self.capacitance, &|_| 1.0, 1e-15, context)?;
        Ok(())
    }

    /// Returns (D + L·Lᵀ)⁻¹·`residual` on the free members, and zero elsewhere.
    pub fn solve(&self, residual: &[f64]) -> Vec<f64> {
        let slots = Vec::from_iter((0..self.free.len() as u32).filter(|&i| self.free[i as usize]));
        let scale = |&slot: &u32| self.scales[slot as usize] * residual[slot as usize];
        let scaled = Vec::from_iter(slots.iter().map(scale));
        let (mut sum, mut solution) = (vec![0.0; self.rank], vec![0.0; residual.len()]);
        vector::add_rows(&self.projections, &slots, &scaled, 1.0, &mut sum);
        self.cholesky.solve(&mut sum);
        for (slot, scaled) in slots.into_iter().map(|i| i as usize).zip(scaled).rev() {
            let row = &self.projections[slot * self.rank..][..self.rank];
            solution[slot] = self.scales[slot] * (scaled - dot(row, &sum));
        }
        solution
    }
}
