//! The orders in which rows are presented.

mod greedy;
mod passes;
mod selection;

use super::{Mistake, Settings};
use crate::data::Rows;
use crate::model::ModelWeights;
use crate::numeric::hash::{HashSort, extend, hash};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Context, Result, STEPS_PER_POLL};
pub use greedy::compute_adversary_priorities;
pub use passes::{CyclicOrder, ReshuffledOrder};
pub use selection::SelectionOrder;

/// Arrays and hashes use `Rows::id`, so removing a row does not change the order of the others.
#[derive(Clone, Copy, Default)]
pub enum Order<'a> {
    #[default]
    Cyclic,
    /// Sorted by hash(seed, row), then cyclic.
    Shuffled { seed: u64 },
    /// Sorted by rank, then cyclic.
    Ranked(&'a [u32]),
    /// Sorted by hash(seed, pass, row), with passes counted from `first_pass`.
    Reshuffled { seed: u64, first_pass: u64 },
    /// The mistake with the minimum hash(seed, mistakes, row).
    Uniform { seed: u64 },
    /// The mistake with the maximum gain·score + priority, and on a tie the first.
    Greedy {
        gain: f64,
        priority: Option<&'a [f64]>,
    },
    /// A callback that returns an index in `OrderState::mistakes`.
    Custom(&'a (dyn Fn(OrderState) -> Result<usize> + Sync)),
}

/// The argument of a custom order.
pub struct OrderState<'a> {
    pub rows: &'a Rows<'a>,
    pub weights: ModelWeights,
    /// The index in `rows` and the rounded score of every current mistake.
    pub mistakes: &'a [(usize, f64)],
    pub update_count: u64,
}

/// The running state of an order. In an order without passes, each update is its own pass.
pub trait MistakeSource<L> {
    fn begin_pass(&mut self, pass: u64);

    /// The next mistake of this pass.
    fn next_mistake(&mut self, learner: &mut L, context: &Context) -> Result<Option<Mistake>>;
}

impl Order<'_> {
    pub fn has_passes(&self) -> bool {
        self.is_cyclic() || matches!(self, Self::Reshuffled { .. })
    }

    /// Whether every pass has the same permutation.
    pub fn is_cyclic(&self) -> bool {
        matches!(self, Self::Cyclic | Self::Shuffled { .. } | Self::Ranked(_))
    }

    pub fn with_seed(mut self, new_seed: u64) -> Self {
        if let Self::Shuffled { seed } | Self::Reshuffled { seed, .. } | Self::Uniform { seed } =
            &mut self
        {
            *seed = new_seed;
        }
        self
    }

    /// The permutation in which this order reads the rows, or `None` for the identity.
    fn compute_permutation(&self, rows: &Rows, context: &Context) -> Result<Option<Vec<u32>>> {
        let varies =
            |values: &[f64]| (0..rows.len()).any(|row| values[rows.id(row)] != values[rows.id(0)]);
        Ok(match *self {
            Self::Shuffled { seed } => {
                let (state, mut sort) = (hash(&[seed]), HashSort::default());
                let key = |row| extend(state, rows.id(row) as u64);
                sort.sort(rows.len(), None, key, context)?;
                Some(sort.sorted)
            }
            Self::Ranked(rank) => Some(sort_rows(rows, &|id| rank[id].into(), context)?),
            Self::Greedy { priority, .. }
                if let Some(priority) = priority.filter(|all| varies(all)) =>
            {
                Some(sort_rows(rows, &|id| -priority[id], context)?)
            }
            _ => None,
        })
    }
}

/// Calls `task` with `rows` permuted for `settings.order`, and copied if that speeds up later passes.
pub fn with_ordered_rows<T>(
    rows: &Rows,
    settings: &Settings,
    context: &Context,
    task: impl FnOnce(Rows) -> Result<T>,
) -> Result<T> {
    if !matches!(settings.order, Order::Cyclic) {
        check_allocation::<[u8; 32]>(rows.len(), "the order of the rows")?;
    }
    if !rows.is_sparse() {
        check_allocation::<f64>(4 * rows.dim(), "a row")?;
    }
    let mut permutation = settings.order.compute_permutation(rows, context)?;
    let ordered = permutation.as_mut().map_or(*rows, |all| rows.subset(all));
    context.check_cancelled()?;
    let rereads = settings.limits.max_passes != Some(1) && settings.kernel.is_none();
    let copies = rereads && !settings.starts_with_int16(rows);
    let copy = copies.then(|| ordered.to_contiguous()).flatten();
    task(copy.as_ref().map_or(ordered, |copy| copy.rows()))
}

/// The rows by ascending key. Long ranges are partitioned first, to check for cancellation in between.
fn sort_rows(rows: &Rows, key: &dyn Fn(usize) -> f64, context: &Context) -> Result<Vec<u32>> {
    let compare = |a: &(f64, u32), b: &(f64, u32)| a.0.total_cmp(&b.0);
    let mut keyed = Vec::with_capacity(rows.len());
    context.for_each_chunk(rows.len(), |chunk| {
        keyed.extend(chunk.map(|row| (key(rows.id(row)), row as u32)));
    })?;
    let mut parts = vec![&mut keyed[..]];
    while let Some(part) = parts.pop() {
        context.check_cancelled()?;
        if part.len() <= STEPS_PER_POLL {
            part.sort_unstable_by(compare);
        } else {
            let (low, _, high) = part.select_nth_unstable_by(part.len() / 2, compare);
            parts.extend([low, high]);
        }
    }
    Ok(keyed.iter().map(|&(_, row)| row).collect())
}
