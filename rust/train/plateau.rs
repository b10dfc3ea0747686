//! Early stopping when passes no longer reduce the mistakes or the loss. It proves no verdict.

/// A stage with fewer mistakes is too short to estimate the mistake rate.
const MIN_STAGE_MISTAKES: u64 = 4000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Plateau {
    Mistakes(MistakeRate),
    Loss(LossHistory),
}

/// Stages end after 3, 6, 12, ... passes. Stops when the mistake rate falls by less than 10%.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct MistakeRate {
    passes: u64,
    /// The pass count at the start of the current stage, and the mistakes since then.
    stage_start: u64,
    mistakes: u64,
    previous: Option<f64>,
}

/// As in scikit-learn: stops after `max_stalled_passes` passes above `min_loss - tolerance`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LossHistory {
    tolerance: f64,
    max_stalled_passes: u64,
    min_loss: f64,
    stalled_passes: u64,
}

impl Plateau {
    pub fn on_mistakes() -> Self {
        Self::Mistakes(MistakeRate::default())
    }

    pub fn on_loss(tolerance: f64, max_stalled_passes: u64) -> Self {
        Self::Loss(LossHistory {
            tolerance,
            max_stalled_passes,
            min_loss: f64::INFINITY,
            stalled_passes: 0,
        })
    }

    /// Records a pass with `pass_mistakes` and mean `loss`, and returns whether to stop.
    pub fn is_reached(&mut self, pass_mistakes: u64, loss: f64) -> bool {
        match self {
            Self::Mistakes(state) => {
                (state.passes, state.mistakes) = (state.passes + 1, state.mistakes + pass_mistakes);
                if state.passes < 3.max(2 * state.stage_start) {
                    return false;
                }
                let rate = state.mistakes as f64 / (state.passes - state.stage_start) as f64;
                let is_flat = state.previous.is_some_and(|old| rate > 0.9 * old);
                (state.stage_start, state.previous) = (state.passes, Some(rate));
                std::mem::take(&mut state.mistakes) >= MIN_STAGE_MISTAKES && is_flat
            }
            Self::Loss(state) => {
                let is_stalled = loss > state.min_loss - state.tolerance;
                state.stalled_passes = (state.stalled_passes + 1) * u64::from(is_stalled);
                state.min_loss = state.min_loss.min(loss);
                state.stalled_passes >= state.max_stalled_passes
            }
        }
    }
}
