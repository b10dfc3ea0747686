//! Model weights, and predictions with exact signs.

mod class_weights;
pub mod expansion;
pub mod fixed_point;
mod lanes;
mod linear;
mod predictor;
mod scored_block;
mod slack;
mod voted;
mod weights;

pub use class_weights::{ClassWeights, ScoredRow};
pub use expansion::{Expansion, KernelPredictor};
pub use linear::{BinaryPredictor, MulticlassPredictor};
pub use predictor::{Predictor, predict_classes, predict_labels, predict_scores};
pub use scored_block::ScoredBlock;
pub use slack::Slack;
pub use voted::{VotedPredictor, VotedUpdate};
pub use weights::{PADDING, Weights};

/// Model weights, without the coordinates that slack adds to the rows.
#[derive(Clone)]
pub enum ModelWeights {
    Binary(Weights),
    Multiclass(ClassWeights),
    Kernel(Expansion),
}

impl ModelWeights {
    /// All weights of a linear model as one vector, in storage order.
    pub fn as_flat(&self) -> &Weights {
        match self {
            Self::Binary(weights) => weights,
            Self::Multiclass(weights) => &weights.flat,
            Self::Kernel(_) => unreachable!("a kernel model has no explicit weight vector"),
        }
    }
}
