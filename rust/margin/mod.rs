//! The margin of the signed rows, and whether they are separable.
//!
//! Each driver here is a chain of stages. A stage runs a method from `solver`, and keeps only what
//! `certify` verifies. `hard`, `soft` and `kernel` bound a margin or reach a verdict, and
//! `separation` finds the perfectly predicted rows.

mod bounds;
mod compact;
mod facial_reduction;
mod frequent_columns;
mod hard;
mod kernel;
mod multiclass;
mod presolve;
mod separability;
mod separation;
mod soft;

pub use separation::{Separation, compute_separation};

use crate::certify::{self, Combination, Updates};
use crate::data::{LiftedRows, Matrix, OwnedRows, Rows};
use crate::kernel::{FeatureSpace, KernelCache};
use crate::numeric::{round_down, round_up, vector};
use crate::runtime::{Context, Error, Result, WorkBudget};
use crate::solver::Objective;
use compact::{CompactRows, copy_to_float64};

/// The maximum order of a factorization: enough for 4,096 features and a bias.
const SUPPORT_LIMIT: usize = 4200;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// The work budget of a default training run.
    Training,
    /// Only the documented limits apply.
    Full,
}

impl Effort {
    fn create_budget<'a>(self, lifted: LiftedRows, context: &'a Context) -> WorkBudget<'a> {
        let dim = lifted.class_count() * lifted.rows.dim();
        let work = estimate_separability_work(lifted.row_count(), dim).saturating_mul(50);
        match self {
            Self::Training => {
                WorkBudget::new(context, work.clamp(1 << 32, 1 << 38), SUPPORT_LIMIT / 2)
            }
            Self::Full => WorkBudget::new(context, u64::MAX, SUPPORT_LIMIT),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Separability {
    Separable,
    Inseparable,
    /// Undecided, but any margin is too small for a training run to converge.
    TooThin,
    /// Undecided within the work budget.
    Unknown,
}

/// lower <= M <= upper. The rows are separable if `weights` is not `None`, and inseparable if
/// `upper` is zero. With classes, the vectors are those of `LiftedRows`.
pub struct Margin {
    pub lower: f64,
    pub upper: f64,
    pub weights: Option<Vec<f64>>,
    /// False if the separator misclassifies a row once it is rounded to `weights`.
    pub representable: bool,
    pub combination: Combination,
    /// With slack, the sum of the hinge residuals. Each residual is its coefficient times this.
    pub total_shortfall: f64,
}

/// The rows, and the vectors that `classes`, `slack` and a kernel's `space` make of them.
#[derive(Clone, Copy)]
pub struct MarginProblem<'a> {
    pub lifted: LiftedRows<'a>,
    pub slack: f64,
    pub space: Option<&'a FeatureSpace>,
    /// With a kernel, the bytes for its values and the working set.
    pub memory_limit: usize,
}

impl<'a> MarginProblem<'a> {
    /// Does not use a run's `cache`, because other trials that share it would change the rounding.
    pub fn new(lifted: LiftedRows<'a>, slack: f64, cache: Option<&KernelCache<'a>>) -> Self {
        Self {
            lifted,
            slack,
            space: cache.map(|cache| cache.points.space),
            memory_limit: 0,
        }
    }

    /// With a kernel, also returns a lower bound on D²/M², and otherwise zero.
    pub fn decide_separability(
        &self,
        effort: Effort,
        context: &Context,
    ) -> Result<(Separability, f64)> {
        if let Some(space) = self.space {
            return self.run_kernel_driver(space, Some(effort), context, |driver| driver.decide());
        }
        let budget = &effort.create_budget(self.lifted, context);
        let mut bounds = multiclass::presolve_classes(self.lifted, budget)?;
        if !bounds.is_decided() {
            bounds =
                (self.lifted).with_rows(context, |rows| separability::decide_rows(rows, budget))?;
        }
        // Below this margin B is at least 10^16, the square of the default mistake limit.
        let is_too_thin = bounds.upper.value() <= 1e-8 * self.lifted.rows.radius();
        let verdict = match (bounds.lower, bounds.infeasibility) {
            (Some(_), _) => Separability::Separable,
            (_, Some(_)) => Separability::Inseparable,
            _ if is_too_thin => Separability::TooThin,
            _ => Separability::Unknown,
        };
        Ok((verdict, 0.0))
    }

    /// Returns the margin and bounds on the radius. With a kernel, `weights` holds the unit
    /// separator's coefficient for each vector of the combination, or zeros if none was found.
    pub fn compute_margin(&self, context: &Context) -> Result<(Margin, (f64, f64))> {
        if let Some(space) = self.space {
            return self.run_kernel_driver(space, None, context, |driver| driver.compute_margin());
        }
        let Self { lifted, slack, .. } = *self;
        let budget = &Effort::Full.create_budget(lifted, context);
        let margin = if slack > 0.0 && lifted.classes.is_some() {
            soft::compute_multiclass_margin(lifted, slack, budget)?
        } else if let bounds = multiclass::presolve_classes(lifted, budget)?
            && bounds.infeasibility.is_some()
        {
            bounds.into_margin()
        } else {
            lifted.with_rows(context, |rows| {
                solve_rows(rows, Objective::Margin, slack, budget)
            })?
        };
        let (mut lower, mut upper) = certify::certify_radius(&lifted.rows, context)?;
        // The lifted radius is √(D² + λ), or √(2·D² + λ) with classes.
        let lift = |d: f64| vector::norm(&[d, lifted.classes.map_or(0.0, |_| d), slack.sqrt()]);
        if lifted.classes.is_some() || slack > 0.0 {
            (lower, upper) = (round_down(lift(lower), 4), round_up(lift(upper), 4));
        }
        Ok((margin, (lower.max(0.0), upper)))
    }

    /// Kernel updates are counts, so they are exact.
    pub fn classify_updates(&self) -> Updates {
        (self.space).map_or(Updates::from_rows(&self.lifted.rows), |_| Updates::Exact)
    }

    /// Bounds on B = (D² + 2·threshold)/M². The upper bound allows for rounding in the updates.
    pub fn compute_mistake_bound(&self, threshold: f64, context: &Context) -> Result<(f64, f64)> {
        let (Margin { lower, upper, .. }, radius) = self.compute_margin(context)?;
        Ok((
            certify::lower_mistake_bound(radius.0, threshold, upper),
            certify::upper_mistake_bound(radius.1, threshold, lower, self.classify_updates()),
        ))
    }
}

/// The multiply-adds of dense training that take about as long as `decide_separability`. It depends
/// on the shape alone, because it determines where a run stops.
pub fn estimate_separability_work(n: usize, dim: usize) -> u64 {
    let (n, dim) = (n as u64, dim as u64);
    let rank = n.min(dim);
    let solver_work = (rank * (dim + 32)).saturating_mul((30 * rank).min(10_000));
    solver_work.saturating_add(n.saturating_mul(4 * dim) + 20_000)
}

/// The margin with a free intercept, so that only x counts in distances.
pub fn compute_svm_margin(rows: &Rows, context: &Context) -> Result<Margin> {
    if !rows.has_bias() || !hard::has_both_classes(rows) {
        let message = "y has a single class; svm_margin requires rows of both classes";
        return Err(Error::Invalid(message.into()));
    }
    let budget = &Effort::Full.create_budget(LiftedRows::new(rows, None), context);
    solve_rows(rows, Objective::SvmMargin, 0.0, budget)
}

/// Solves without the empty columns, and gives those a weight of zero.
fn solve_rows(rows: &Rows, target: Objective, slack: f64, budget: &WorkBudget) -> Result<Margin> {
    let compact = CompactRows::new(rows, budget.context)?;
    let mut margin = if slack > 0.0 {
        let copy = copy_to_float64(&compact.rows(), budget.context)?;
        let rows = copy.as_ref().map_or(compact.rows(), OwnedRows::rows);
        soft::compute_soft_margin(&rows, slack, budget)?
    } else {
        hard::bound_margin(&compact.rows(), target, budget)?.into_margin()
    };
    if let Some(weights) = &mut margin.weights {
        compact.expand(weights)?;
        // Rounding a unit separator, or its bias, changes no score by more than 2^-51·D.
        if slack == 0.0 && margin.lower <= 1e-14 * rows.radius() {
            margin.representable = certify::is_separator(rows, weights, budget.context)?;
        }
    }
    Ok(margin)
}
