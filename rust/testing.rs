//! Seeded inputs for the tests.

use crate::data::{OwnedRows, Rows};
use crate::model::Slack;
use crate::numeric::hash::{below, extend};
use crate::runtime::CallState;
use crate::screening::{Method, TrainingProblem, Tuning};

pub struct Random(pub u64);

impl Random {
    fn draw_bits(&mut self) -> u64 {
        self.0 = extend(self.0, 1);
        self.0
    }

    pub fn draw_index(&mut self, count: usize) -> usize {
        below(self.draw_bits(), count)
    }

    /// Uniform on (0, 1].
    pub fn draw_uniform(&mut self) -> f64 {
        ((self.draw_bits() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    pub fn draw_normal(&mut self) -> f64 {
        (-2.0 * self.draw_uniform().ln()).sqrt()
            * (std::f64::consts::TAU * self.draw_uniform()).cos()
    }
}

/// A binary problem with no threshold and no slack.
pub fn create_problem<'a>(
    rows: Rows<'a>,
    call_state: &'a CallState,
    forced_method: Option<Method>,
) -> TrainingProblem<'a> {
    TrainingProblem {
        rows,
        threshold: 0.0,
        slack: Slack::default(),
        classes: None,
        sample_weights: None,
        max_passes: None,
        is_cyclic: true,
        is_reshuffled: false,
        tuning: create_tuning(forced_method),
        context: call_state.context(),
    }
}

/// Limits so low that small inputs overflow the copies, speculate, and often roll back.
pub fn create_tuning(forced_method: Option<Method>) -> Tuning {
    Tuning {
        forced_method,
        max_int8_rows: 150,
        max_sparse_bytes: 16_000,
        min_shift_dim: 0,
        min_speculation_dim: 0,
        min_speculation_values: 0,
        cutoff_factor: 1.0,
        history_len: 16,
        max_batch_passes: 7,
        log_bytes: 20_000,
        validation_tile_rows: 50,
    }
}

/// `n` rows labelled by a hyperplane, its unit normal, and the scale of the rows. Some rows lie very
/// near the hyperplane, and there may be duplicates, zero rows, ties and extreme norms.
pub fn generate_edge_cases(random: &mut Random, n: usize) -> (OwnedRows, Vec<f64>, f64) {
    let d = [1, 2, 2, 2, 3, 3, 5, 17, 40][random.draw_index(9)];
    let is_integer_valued = random.draw_index(4) == 0;
    let scale = [1.0, 1.0, 1.0, 1e-150, 1e150, 1e-30][if is_integer_valued {
        0
    } else {
        random.draw_index(6)
    }];
    let has_extreme_norms = scale == 1.0 && !is_integer_valued && random.draw_index(4) == 0;
    let bias = scale == 1.0 && random.draw_index(2) == 0;
    let mut normal: Vec<f64> = (0..d).map(|_| random.draw_normal()).collect();
    let length = normal.iter().map(|u| u * u).sum::<f64>().sqrt();
    normal.iter_mut().for_each(|u| *u /= length);
    let project = |x: &[f64]| x.iter().zip(&normal).map(|(x, u)| x * u).sum::<f64>();
    let has_zero_rows = random.draw_index(3) == 0;
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for row in 0..n {
        let mut x: Vec<f64> = (0..d).map(|_| random.draw_normal()).collect();
        let shift = project(&x) * [0.0, 0.0, 0.9, 0.999][random.draw_index(4)];
        let norm = if has_extreme_norms {
            10f64.powi(150 - random.draw_index(301) as i32)
        } else {
            scale
        };
        for (x, u) in x.iter_mut().zip(&normal) {
            *x = if is_integer_valued {
                (*x * 9.0).round()
            } else {
                (*x - shift * u) * norm
            };
        }
        match random.draw_index(20) {
            0 if row > 0 => x.copy_from_slice(&values[random.draw_index(row) * d..][..d]),
            1 if has_zero_rows => x.fill(0.0),
            _ => {}
        }
        labels.push(if project(&x) > 0.0 { 1 } else { -1 });
        values.extend(x);
    }
    normal.extend(bias.then_some(0.0));
    let call_state = CallState::uninterruptible(1);
    let data = if is_integer_valued && random.draw_index(2) == 0 {
        let multiplier = if random.draw_index(3) == 0 {
            (1 << 48) + 1
        } else {
            1
        };
        let integers = values.iter().map(|&x| x as i64 * multiplier).collect();
        OwnedRows::new(integers, labels, bias, &call_state.context())
    } else {
        OwnedRows::new(values, labels, bias, &call_state.context())
    };
    (data.unwrap(), normal, scale)
}
