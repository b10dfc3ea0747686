//! Floating-point and exact arithmetic, independent of how X is stored.

pub mod cholesky;
pub mod conjugate_gradient;
pub mod dixon;
mod double_double;
mod element;
mod error_bound;
mod exact;
pub mod gemm;
pub mod hash;
mod rounding;
pub mod vector;

pub use double_double::{DoubleDouble, Real};
pub use element::{BoolByte, Element, Term};
pub use error_bound::{
    EXACT_INTEGER_LIMIT, exact_argmax, is_at_most_zero, max_score, rounding_error,
};
pub use exact::{Dyadic, DyadicExt, ExactSum, to_dyadic};
pub use rounding::{round_down, round_up};
