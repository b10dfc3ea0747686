//! Orders that present every row once per pass.

use super::MistakeSource;
use crate::data::RowSelection;
use crate::numeric::hash::{HashSort, below, extend, hash};
use crate::runtime::{Context, Result};
use crate::screening::find_slot;
use crate::train::{Learner, Mistake};

#[derive(Default)]
pub struct CyclicOrder {
    /// The next row, and its slot as of `generation`.
    row: usize,
    slot: usize,
    generation: u64,
}

impl<L: Learner> MistakeSource<L> for CyclicOrder {
    fn begin_pass(&mut self, _pass: u64) {
        (self.row, self.slot) = (0, 0);
    }

    #[inline(always)]
    fn next_mistake(&mut self, learner: &mut L, _: &Context) -> Result<Option<Mistake>> {
        if self.generation != learner.generation() {
            self.slot = find_slot(learner.slots(), self.row);
            self.generation = learner.generation();
        }
        let slots = RowSelection::Range(self.slot..learner.slots().len());
        Ok(learner.find_mistake(slots)?.map(|index| {
            let row = learner.slots().get(self.slot + index);
            (self.row, self.slot) = (row + 1, self.slot + index + 1);
            Mistake { row, position: row }
        }))
    }
}

/// A new permutation in each pass. Only the rows that are not screened out are sorted.
#[derive(Default)]
pub struct ReshuffledOrder {
    seed: u64,
    first_pass: u64,
    /// hash(seed, pass), and the hash of the last mistake in this pass.
    pass_hash: u64,
    last_hash: Option<u64>,
    /// The remaining slots are `queue.sorted[next..]`, as of `generation`.
    queue: HashSort,
    next: usize,
    generation: Option<u64>,
}

impl ReshuffledOrder {
    pub fn new(seed: u64, first_pass: u64) -> Self {
        Self {
            seed,
            first_pass,
            ..Self::default()
        }
    }
}

impl<L: Learner> MistakeSource<L> for ReshuffledOrder {
    fn begin_pass(&mut self, pass: u64) {
        self.pass_hash = hash(&[self.seed, self.first_pass.wrapping_add(pass)]);
        (self.last_hash, self.generation) = (None, None);
    }

    #[inline(always)]
    fn next_mistake(&mut self, learner: &mut L, context: &Context) -> Result<Option<Mistake>> {
        let state = self.pass_hash;
        let hash_slot =
            |learner: &L, slot| extend(state, learner.rows().id(learner.slots().get(slot)) as u64);
        if self.generation != Some(learner.generation()) {
            let (count, key) = (learner.slots().len(), |slot| hash_slot(learner, slot));
            self.queue.sort(count, self.last_hash, key, context)?;
            (self.next, self.generation) = (0, Some(learner.generation()));
        }
        let slots = &self.queue.sorted[self.next..];
        let Some(index) = learner.find_mistake(RowSelection::List(slots))? else {
            return Ok(None);
        };
        let slot = slots[index] as usize;
        let (row, key) = (learner.slots().get(slot), hash_slot(learner, slot));
        (self.next, self.last_hash) = (self.next + index + 1, Some(key));
        let position = below(key, learner.rows().len());
        Ok(Some(Mistake { row, position }))
    }
}
