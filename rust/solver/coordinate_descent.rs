//! Dual coordinate descent (Hildreth, 1957; Hsieh and others, 2008) for
//! max Σ a·target - |Σ a·z|²/2 over multipliers a >= 0, with shrinking and Nesterov's momentum.
//!
//! Each row in turn gets the multiplier at which z·v = target, clipped at zero. It needs no
//! factorization, so the size of the support is not limited.

use super::working_set::WorkingSet;
use crate::data::scan::{ScoredRow, compare_scores};
use crate::numeric::vector::{self, dot};
use crate::runtime::Budgeted;

pub const SWEEPS_PER_ROUND: usize = 8;

/// The Fisher-Yates shuffle, from the `state` of a linear congruential generator.
pub fn shuffle<T>(items: &mut [T], state: &mut u64) {
    for index in 1..items.len() {
        *state = state.wrapping_mul(0xd134_2543_de82_ef95).wrapping_add(1);
        let other = ((*state >> 32) * (index as u64 + 1)) >> 32;
        items.swap(index, other as usize);
    }
}

pub fn extrapolate(x: &mut f64, previous: &mut f64, momentum: f64) {
    (*x, *previous) = (*x + momentum * (*x - *previous), *x);
}

/// v = Σ multiplier·z, plus `intercept` in the last coordinate.
#[derive(Default)]
pub struct CoordinateDescent {
    pub multipliers: Vec<f64>,
    pub v: Vec<f64>,
    pub intercept: Option<f64>,
    /// The slots that are not shrunk. The others have a zero multiplier and meet their target.
    pub active: Vec<u32>,
    /// The iterate after the last sweep, before extrapolation.
    previous_multipliers: Vec<f64>,
    previous_v: Vec<f64>,
    sweeps_since_restart: f64,
    random_state: u64,
}

impl CoordinateDescent {
    /// `initial` holds the multipliers of the first slots.
    pub fn new(set: &WorkingSet, initial: &[f64], intercept: Option<f64>) -> Budgeted<Self> {
        let (mut multipliers, mut v) = (initial.to_vec(), vec![0.0; set.dim()]);
        multipliers.resize(set.len(), 0.0);
        let active: Vec<u32> = (0..set.len() as u32).collect();
        set.add_rows(&active[..initial.len()], initial, 1.0, &mut v)?;
        v[set.dim() - 1] += intercept.unwrap_or(0.0);
        Ok(Self {
            previous_multipliers: multipliers.clone(),
            previous_v: v.clone(),
            multipliers,
            v,
            intercept,
            active,
            ..Self::default()
        })
    }

    /// The (multiplier, slot) pairs with a positive multiplier, in descending order.
    pub fn rank_support(&self) -> Vec<ScoredRow> {
        let pairs = self.multipliers.iter().copied().zip(0..);
        let mut support: Vec<_> = pairs.filter(|pair| pair.0 > 0.0).collect();
        support.sort_unstable_by(|a, b| compare_scores(b, a));
        support
    }

    /// Whether the multipliers bound any margin far below what this method can reach.
    pub fn is_diverging(&self, set: &WorkingSet) -> bool {
        let reward = dot(&self.multipliers, &set.targets);
        reward.is_nan() || reward > 1e5 * (vector::norm(&self.v) * vector::max_abs(&set.targets))
    }

    /// Runs `SWEEPS_PER_ROUND` sweeps, then shrinks. Returns the largest relative
    /// violation of a target, and the largest relative excess of a row with a positive multiplier.
    pub fn run_round(&mut self, set: &WorkingSet) -> Budgeted<[f64; 2]> {
        // The method of multipliers moves the intercept until Σ multiplier·z has a zero bias.
        if let Some(intercept) = &mut self.intercept {
            let bias = set.dim() - 1;
            let imbalance = self.v[bias] - *intercept;
            *intercept += imbalance;
            self.v[bias] += imbalance;
            self.previous_v[bias] += imbalance;
        }
        for _ in 0..SWEEPS_PER_ROUND {
            set.budget.consume(4 * set.dim())?;
            self.apply_momentum();
            let reward = self.run_sweep(set)?;
            // The norm of v converges slowest, and its optimal value has a closed form.
            let factor = reward / dot(&self.v, &self.v);
            if self.intercept.is_none() && factor.is_finite() {
                vector::scale(factor, &mut self.v);
                vector::scale(factor, &mut self.multipliers);
            }
        }
        let scores = set.compute_scores(None, &self.v)?;
        let (mut violation, mut excess) = (0.0f64, 0.0f64);
        for (slot, (score, target)) in scores.iter().zip(&set.targets).enumerate() {
            violation = violation.max(1.0 - score / target);
            if self.multipliers[slot] > 0.0 {
                excess = excess.max(score / target - 1.0);
            }
        }
        let is_active = |&slot: &usize| {
            let in_support = self.multipliers[slot] > 0.0 || self.previous_multipliers[slot] > 0.0;
            in_support || scores[slot] < (1.0 + violation / 2.0) * set.targets[slot]
        };
        self.active = Vec::from_iter((0..set.len()).filter(is_active).map(|slot| slot as u32));
        Ok([violation, excess])
    }

    /// The momentum step. The next sweep clips any multiplier that it makes negative.
    fn apply_momentum(&mut self) {
        let momentum =
            (self.sweeps_since_restart - 1.0).max(0.0) / (self.sweeps_since_restart + 2.0);

        (self.v.iter_mut().zip(&mut self.previous_v))
            .for_each(|(x, old)| extrapolate(x, old, momentum));
        for slot in self.active.iter().map(|&slot| slot as usize) {
            extrapolate(
                &mut self.multipliers[slot],
                &mut self.previous_multipliers[slot],
                momentum,
            );
        }
    }

    /// Updates the active multipliers in random order. Returns Σ multiplier·target.
    fn run_sweep(&mut self, set: &WorkingSet) -> Budgeted<f64> {
        let same_block =
            |&a: &u32, &b: &u32| set.reads_in_blocks() && set.block_of(a) == set.block_of(b);
        let mut blocks: Vec<&[u32]> = self.active.chunk_by(same_block).collect();
        shuffle(&mut blocks, &mut self.random_state);
        let (mut alignment, mut reward, row_cost) = (0.0, 0.0, set.row_cost());
        for &slot in blocks.into_iter().flatten() {
            set.budget.consume(2 * row_cost)?;
            let multiplier = &mut self.multipliers[slot as usize];
            let target = set.targets[slot as usize];
            let step = (target - set.score(slot, &self.v)).max(-*multiplier);
            if step != 0.0 {
                *multiplier += step;
                set.add_row(slot, step, &mut self.v);
                alignment += step * (*multiplier - self.previous_multipliers[slot as usize]);
            }
            reward += *multiplier * target;
        }
        // Adaptive restart (O'Donoghue and Candès, 2015).
        self.sweeps_since_restart = (self.sweeps_since_restart + 1.0) * f64::from(alignment >= 0.0);
        Ok(reward)
    }
}
