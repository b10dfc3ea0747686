//! Orders that select one of all the current mistakes.

use super::greedy::select_greedy;
use super::{MistakeSource, Order, OrderState};
use crate::data::RowSelection;
use crate::numeric::hash::{extend, hash};
use crate::runtime::{Context, Result, allocation::check_allocation};
use crate::train::{Candidates, Mistake, ScoredLearner};

/// The maximum number of scores held at once.
pub const CHUNK_LEN: usize = 1 << 16;

#[derive(Default)]
pub struct SelectionOrder<'a> {
    order: Order<'a>,
    /// The update count, until this pass has made its one selection.
    pending: Option<u64>,
    candidates: Candidates,
    /// For the uniform order, a moving average of the selected rows' hashes.
    mean_hash: u64,
}

impl<L: ScoredLearner> MistakeSource<L> for SelectionOrder<'_> {
    fn begin_pass(&mut self, pass: u64) {
        self.pending = Some(pass);
    }

    fn next_mistake(&mut self, learner: &mut L, _: &Context) -> Result<Option<Mistake>> {
        let row = match (self.pending.take(), self.order) {
            (None, _) => None,
            (_, Order::Greedy { gain, priority }) => {
                select_greedy(learner, (gain, priority), &mut self.candidates)?
            }
            (Some(count), Order::Uniform { seed }) => {
                self.select_uniform(learner, hash(&[seed, count]))?
            }
            (Some(count), Order::Custom(select)) => self.select_custom(learner, count, select)?,
            _ => unreachable!("the other orders have passes"),
        };
        Ok(row.map(|row| Mistake { row, position: 0 }))
    }
}

impl<'a> SelectionOrder<'a> {
    pub fn new(order: Order<'a>) -> Self {
        Self {
            order,
            ..Self::default()
        }
    }

    /// Calls `visit` with each mistake, in order, and its rounded score.
    fn for_each_mistake<L: ScoredLearner>(
        &mut self,
        learner: &mut L,
        mut visit: impl FnMut(&L, usize, f64),
    ) -> Result<()> {
        let (n, candidates) = (learner.rows().len(), &mut self.candidates);
        let limit = learner.problem().threshold + learner.error_bound();
        for start in (0..n).step_by(CHUNK_LEN) {
            learner.score_candidates(start..n.min(start + CHUNK_LEN), candidates)?;
            for (index, &score) in candidates.scores.iter().enumerate() {
                let is_correct = score > limit;
                if !is_correct && learner.is_mistake(candidates.get_row(index), score) {
                    visit(learner, candidates.get_row(index), score);
                }
            }
        }
        Ok(())
    }

    /// The mistake with the minimum hash.
    fn select_uniform<L: ScoredLearner>(
        &mut self,
        learner: &mut L,
        state: u64,
    ) -> Result<Option<usize>> {
        learner.problem().context.check_cancelled()?;
        let hash_row = |learner: &L, row| (extend(state, learner.rows().id(row) as u64), row);
        let mut best = None;
        // With many mistakes the minimum is small, so only rows with a hash under a cutoff are scored.
        if self.mean_hash < u64::MAX / 256 {
            let mut cutoff = self.mean_hash.saturating_mul(8).max(u64::MAX >> 20);
            for slot in 0..learner.slots().len() {
                let (key, row) = hash_row(learner, learner.slots().get(slot));
                let selection = RowSelection::Range(slot..slot + 1);
                if key < cutoff && learner.find_mistake(selection)?.is_some() {
                    (best, cutoff) = (Some((key, row)), key);
                }
            }
        }
        if best.is_none() {
            self.for_each_mistake(learner, |learner, row, _| {
                let found = hash_row(learner, row);
                best = Some(best.map_or(found, |best| found.min(best)));
            })?;
        }
        best.inspect(|(key, _)| self.mean_hash = self.mean_hash - self.mean_hash / 8 + key / 8);
        Ok(best.map(|(_, row)| row))
    }

    fn select_custom(
        &mut self,
        learner: &mut impl ScoredLearner,
        update_count: u64,
        select: &dyn Fn(OrderState) -> Result<usize>,
    ) -> Result<Option<usize>> {
        check_allocation::<[u8; 48]>(learner.rows().len(), "the misclassified rows")?;
        let mut mistakes = Vec::new();
        // A mistake's rounded score can exceed the threshold, although its exact score does not.
        self.for_each_mistake(learner, |learner, row, score| {
            mistakes.push((row, score.min(learner.problem().threshold)))
        })?;
        if mistakes.is_empty() {
            return Ok(None);
        }
        let index = select(OrderState {
            rows: learner.rows(),
            weights: learner.to_model()?,
            mistakes: &mistakes,
            update_count,
        })?;
        Ok(Some(mistakes[index].0))
    }
}
