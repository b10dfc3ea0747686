//! Kernel evaluation (Aizerman, Braverman and Rozonoer, 1964) for the feature vectors y·φ(x).
//!
//! A score is Σ c·k(x', x) over the support vectors x'. `gram` computes k in float64 with an error
//! bound, and `exact_sign` decides the signs that the bound cannot. A bias adds 1 to k, and is
//! stored separately as Σ c.

mod cache;
mod double_double;
mod exact_sign;
mod function;
pub mod gram;
mod grid;
mod points;
#[cfg(test)]
mod tests;

pub use cache::KernelCache;
pub use exact_sign::RunningSum;
pub use gram::Gram;
pub use points::{FeatureSpace, Points};

/// `gamma` > 0 and `coef0` >= 0, so that k is positive semidefinite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kernel {
    /// (γ·x·x' + coef0)^degree.
    Polynomial { degree: u32, gamma: f64, coef0: f64 },
    /// exp(-γ·|x - x'|²).
    Rbf { gamma: f64 },
}
