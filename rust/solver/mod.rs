//! Solvers for the margin problems. Their output is a `Candidate`, which `certify` must verify.
//!
//! | Problem | Arithmetic | Modules |
//! |---|---|---|
//! | Hard margin | float64 | `constraint_generation`, `coordinate_descent`, `goldfarb_idnani` |
//! | Hard margin of wide rows | float64 | `row_space` |
//! | Hard margin | exact | `wolfe` |
//! | Soft margin | float64 | `block_descent`, `newton_cg` |
//! | Multiclass soft margin | float64 | `block_descent`, `augmented_lagrangian` |
//! | Multiclass separator | float64 | `block_descent` |
//! | Separation | exact | `simplex`, `basis_reduction` |

pub mod augmented_lagrangian;
pub mod basis_reduction;
pub mod block_descent;
pub mod constraint_generation;
mod coordinate_descent;
mod goldfarb_idnani;
mod hessian;
pub mod kernel;
pub mod newton_cg;
pub mod rival_set;
pub mod row_space;
pub mod simplex;
#[cfg(test)]
mod tests;
pub mod wolfe;
mod working_set;

use crate::certify::Combination;

#[derive(Clone, Copy, PartialEq)]
pub enum Objective {
    /// Any weights that give every row a positive score.
    Separator,
    Margin,
    /// The margin with a free intercept, which the norm of the weights excludes.
    SvmMargin,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Termination {
    Separated,
    /// The combination is zero within rounding error.
    Infeasible,
    /// Rounding error or a limit prevents progress.
    Stalled,
}

/// An unverified primal-dual solution, for the original rows.
pub struct Candidate {
    pub termination: Termination,
    pub weights: Vec<f64>,
    pub combination: Combination,
}
