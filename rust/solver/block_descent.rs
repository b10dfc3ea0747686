//! Dual block coordinate descent (Hsieh and others, 2008; Keerthi and others, 2008) for the soft
//! margin of two or many classes, with shrinking and a constant momentum.
//!
//! Each row in turn gets the multipliers that maximize the dual objective, given the others. The
//! number of sweeps grows as the square root of the *condition* 1 + |z|²/λ.

use super::coordinate_descent::{extrapolate, shuffle};
use super::rival_set::{Constraint, RivalSet, is_same_row, solve_row};
use crate::data::LiftedRows;
use crate::numeric::vector;
use crate::runtime::{Budgeted, simd};

/// Above this condition, Newton's method is faster.
const MAX_CONDITION: f64 = 1000.0;
const MAX_SWEEPS_PER_SCAN: usize = 32;
/// In the search for a separator, the value of 1 as a fraction of the initial median score.
const TARGET_FRACTION: f64 = 0.2;

/// Iterates from zero multipliers, and returns the margin's relative gap. It stops once that is
/// within `tolerance`, or after about `max_passes` visits for each row.
pub fn solve_soft_margin(set: &mut RivalSet, tolerance: f64, max_passes: usize) -> Budgeted<f64> {
    let is_binary = set.lifted.classes.is_none();
    let condition = 1.0 + set.compute_mean_square() / set.slack;
    // Ties between rivals converge slowly at any condition.
    let momentum = 1.0 - 2.7 / (condition.sqrt() + 2.2);
    let momentum = momentum.max(if is_binary { 0.0 } else { 0.83 });
    let mut descent = BlockDescent {
        momentum,
        ..BlockDescent::default()
    };
    let (mut gap, mut target, mut sweep_count) = (f64::INFINITY, 0.0, 1);
    let max_visits = max_passes * set.residuals.len() * usize::from(condition <= MAX_CONDITION);
    while gap > tolerance && descent.visit_count < max_visits {
        let error = descent.run_sweeps(set, sweep_count, target)?;
        set.scan_rows(gap.sqrt().min(0.1))?;
        gap = set.compute_gap(&set.weights, &set.residuals);
        // The gap is quadratic in the gradient, but linear where rivals tie.
        target = 0.5 * error * (tolerance / gap).powi(if is_binary { 1 } else { 2 });
        // A scan is of little use while it leaves most rows active.
        let is_dense = is_binary && 2 * set.constraints.len() > set.residuals.len();
        sweep_count = (sweep_count * if is_dense { 3 } else { 2 }).min(MAX_SWEEPS_PER_SCAN);
    }
    Ok(gap)
}

/// Without slack, corrects `set.weights` for as long as their number of mistakes falls quickly.
pub fn find_separator(set: &mut RivalSet) -> Budgeted<()> {
    let mut scores = Vec::from_iter(set.constraints.iter().map(|c| (1.0 - c.violation).abs()));
    scores.sort_unstable_by(f64::total_cmp);
    let median = scores.get(scores.len() / 2).copied().unwrap_or(1.0);
    vector::scale((TARGET_FRACTION * median).recip(), &mut set.weights);
    let (mut descent, mut max_mistakes) = (BlockDescent::default(), usize::MAX);
    descent.momentum = 0.8;
    for scan_count in 0..16 {
        let mistake_count = set.count_mistakes();
        if !(1..=max_mistakes).contains(&mistake_count) {
            break;
        }
        if scan_count > 0 {
            max_mistakes = mistake_count * 3 / 4 + set.residuals.len() / 50;
        }
        // The momentum restarts with each working set.
        descent.previous_weights.clone_from(&set.weights);
        (set.constraints.iter_mut()).for_each(|c| c.previous = c.multiplier);
        descent.run_sweeps(set, 20, 0.5)?;
        set.scan_rows(2.0)?;
    }
    Ok(())
}

/// The multipliers before the last sweep are the constraints' `previous`.
#[derive(Default)]
struct BlockDescent {
    previous_weights: Vec<f64>,
    momentum: f64,
    visit_count: usize,
    random_state: u64,
}

impl BlockDescent {
    /// Sweeps `count` times, or until the squared gradient is within `target`. Returns that square.
    fn run_sweeps(&mut self, set: &mut RivalSet, count: usize, target: f64) -> Budgeted<f64> {
        let (lifted, work) = (&set.lifted, set.estimate_pass_work(&set.constraints));
        let (slack, w, mut error) = (set.slack, &mut set.weights, f64::INFINITY);
        let groups = set.constraints.chunk_by_mut(is_same_row);
        let mut groups = Vec::from_iter(groups.map(|group| (group[0].row as usize, group)));
        self.previous_weights.resize(w.len(), 0.0);
        for _ in 0..count {
            set.budget.consume(work)?;
            shuffle(&mut groups, &mut self.random_state);
            (w.iter_mut().zip(&mut self.previous_weights))
                .for_each(|(x, old)| extrapolate(x, old, self.momentum));
            (error, self.visit_count) = (0.0, self.visit_count + groups.len());
            for index in 0..groups.len() {
                if let Some((row, group)) = groups.get(index + 3) {
                    lifted.rows.prefetch_row(*row);
                    simd::prefetch(group.as_ptr());
                }
                let (row, group) = (groups[index].0, &mut *groups[index].1);
                (group.iter_mut())
                    .for_each(|c| extrapolate(&mut c.multiplier, &mut c.previous, self.momentum));
                let square = lifted.rows.norm(row).powi(2).max(1e-4 * slack);
                let step = if lifted.classes.is_some() {
                    update_rivals(lifted, group, square, slack, w)
                } else {
                    let a = &mut group[0].multiplier;
                    let gradient = 1.0 - slack * *a - lifted.rows.score(row, w);
                    let step = (gradient * (square + slack).recip()).max(-*a);
                    *a += step;
                    step
                };
                if step != 0.0 {
                    lifted.rows.add_row(
                        row,
                        step,
                        &mut w[lifted.class_of(row) * lifted.rows.dim()..],
                    );
                }
                error += (step * (square + slack)).powi(2);
            }
            if error <= target {
                break;
            }
        }
        Ok(error)
    }
}

/// Solves for the multipliers of one row with |z|² = `square`, and updates its rivals' weights.
/// Returns the step for the weights of its class.
fn update_rivals(
    lifted: &LiftedRows,
    group: &mut [Constraint],
    square: f64,
    slack: f64,
    w: &mut [f64],
) -> f64 {
    let (rows, row) = (&lifted.rows, group[0].row as usize);
    let score = |class| rows.score(row, lifted.class_block(class, w));
    // Every multiplier of the row also raises the score of its class.
    let total: f64 = group.iter().map(|c| c.multiplier).sum();
    let offset = 1.0 - score(lifted.class_of(row)) + square * total;
    for c in group.iter_mut() {
        c.step = -c.multiplier;
        c.multiplier = offset + score(c.rival as usize) + square * c.multiplier;
    }
    solve_row(group, slack + square, square);
    for c in group.iter_mut() {
        c.step += c.multiplier;
        if c.step != 0.0 {
            rows.add_row(row, -c.step, &mut w[c.rival as usize * rows.dim()..]);
        }
    }
    group.iter().map(|c| c.step).sum()
}
