//! The controller that runs one screening method at a time, for two classes or many.

use std::ops::Range;

use super::cost_model::CostModel;
use super::gram::GramCache;
use super::row_cache::RowCache;
use super::sparse::SparseCopy;
use super::{Candidate, Int16Copy, Method, SafeRegion, TrainingProblem};
use crate::data::RowSelection;
use crate::model::{ClassWeights, PADDING, Weights};
use crate::runtime::Result;

#[derive(Clone, Copy)]
pub enum WeightsRef<'w> {
    Binary(&'w Weights),
    Multiclass(&'w ClassWeights),
}

impl<'w> WeightsRef<'w> {
    /// The weights in `SafeRegion`'s layout. For many classes that is `buffer`, a class-major copy in
    /// which only `changed_classes` are refreshed.
    #[inline(always)]
    fn to_padded(
        self,
        dim: usize,
        changed_classes: impl IntoIterator<Item = usize>,
        buffer: &'w mut Vec<f64>,
    ) -> &'w [f64] {
        match self {
            Self::Binary(weights) => weights.padded(),
            Self::Multiclass(weights) => {
                let stride = dim.next_multiple_of(PADDING);
                buffer.resize(weights.class_count * stride, 0.0);
                for class in changed_classes {
                    weights.read_class(class, &mut buffer[class * stride..][..dim]);
                }
                buffer
            }
        }
    }
}

pub(super) enum State {
    Plain,
    SafeRegion(Box<SafeRegion>),
    Gram(GramCache),
    Sparse(SparseCopy),
    Int16(Int16Copy),
}

pub struct Screener<'a> {
    pub problem: TrainingProblem<'a>,
    /// Incremented whenever the slots are renumbered.
    pub generation: u64,
    pub(super) state: State,
    method: Method,
    pub cost_model: CostModel,
    class_major: Vec<f64>,
    row_cache: RowCache,
    slots_since_poll: usize,
}

impl<'a> Screener<'a> {
    pub fn new(problem: TrainingProblem<'a>) -> Self {
        Self {
            cost_model: CostModel::new(&problem),
            method: Method::Plain,
            problem,
            generation: 0,
            state: State::Plain,
            class_major: Vec::new(),
            row_cache: RowCache::default(),
            slots_since_poll: 0,
        }
    }

    #[inline(always)]
    pub fn region(&self) -> Option<&SafeRegion> {
        match &self.state {
            State::SafeRegion(region) => Some(region),
            _ => None,
        }
    }

    /// Each slot's row, ascending.
    #[inline(always)]
    pub fn slots(&self) -> RowSelection<'_> {
        match self.region() {
            Some(region) => RowSelection::List(&region.active_rows),
            None => RowSelection::Range(0..self.problem.rows.len()),
        }
    }

    /// The first candidate in `slots`. For two classes, a rounded score above `limit` is not a
    /// mistake. With many, `slots` selects rows.
    #[inline(always)]
    pub fn find_candidate(
        &mut self,
        slots: &RowSelection,
        weights: WeightsRef,
        limit: f64,
    ) -> Result<Option<Candidate>> {
        let mut from = 0;
        while from < slots.len() {
            let end = slots.len().min(from + self.cost_model.poll_interval);
            let part = slots.slice(from..end);
            let found = match weights {
                WeightsRef::Binary(weights) => self.scan_binary(&part, weights.floats(), limit),
                WeightsRef::Multiclass(_) => self.scan_multiclass(&part),
            };
            self.poll_cancellation(found.map_or(end - from, |(index, _)| index + 1))?;
            if let Some((index, score)) = found {
                return Ok(Some((from + index, score)));
            }
            from = end;
        }
        Ok(None)
    }

    #[inline(always)]
    fn scan_multiclass(&mut self, rows: &RowSelection) -> Option<Candidate> {
        let counters = &mut self.cost_model.counters;
        let State::SafeRegion(region) = &self.state else {
            counters.scanned_slots += 1;
            return Some((0, None));
        };
        let index = region.find_candidate_row(rows.clone(), &mut counters.scanned_slots)?;
        counters.scored_rows += 1;
        Some((index, None))
    }

    #[inline(always)]
    fn scan_binary(&mut self, slots: &RowSelection, w: &[f64], limit: f64) -> Option<Candidate> {
        let (problem, counters) = (&self.problem, &mut self.cost_model.counters);
        // Each arm clones `slots` itself: moving one shared copy defeats store forwarding.
        let found = match (&self.state, slots) {
            (State::Int16(copy), RowSelection::Range(rows)) => copy.find_candidate(rows.clone()),
            // The slack term only raises a score, so the scan can omit it.
            (State::Plain | State::Int16(_), rows) => {
                let found = problem.rows.find_candidate(rows.clone(), w, limit);
                let get_term = |index| problem.slack.score_term(slots.get(index));
                found.map(|(index, score)| (index, Some(score + get_term(index))))
            }
            (State::SafeRegion(region), slots) => {
                let found = region.filter.find_candidate::<false>(slots.clone());
                found.map(|index| (index, None))
            }
            (State::Sparse(copy), rows) => copy.find_candidate(problem, rows.clone(), w, limit),
            (State::Gram(gram), rows) => gram.find_candidate(rows.clone()),
        };
        counters.scanned_slots += found.map_or(slots.len(), |(index, _)| index + 1) as u64;
        counters.scored_rows += u64::from(matches!(found, Some((_, None))));
        found
    }

    /// The candidates among `rows`, for two classes. They are stored in `out` unless all rows qualify.
    pub fn list_candidates<'o>(
        &mut self,
        mut rows: Range<usize>,
        w: &[f64],
        limit: f64,
        out: &'o mut Vec<u32>,
    ) -> RowSelection<'o> {
        out.clear();
        let slots = find_slot(self.slots(), rows.start)..find_slot(self.slots(), rows.end);
        self.cost_model.counters.scanned_slots += slots.len() as u64;
        match &self.state {
            State::Plain | State::Int16(_) => return RowSelection::Range(rows),
            State::SafeRegion(region) => {
                let append_row = |slot: usize| out.push(region.active_rows[slot]);
                region.filter.for_each_candidate(slots, append_row);
            }
            State::Sparse(copy) => {
                let find = |rows| copy.find_candidate(&self.problem, rows, w, limit);
                while let Some((index, _)) = find(RowSelection::Range(rows.clone())) {
                    out.push((rows.start + index) as u32);
                    rows.start += index + 1;
                }
            }
            State::Gram(gram) => gram.append_candidates(rows, out),
        }
        self.cost_model.counters.scored_rows += out.len() as u64;
        RowSelection::List(out)
    }

    /// Counts processed slots, and checks for cancellation every `poll_interval` of them.
    #[inline(always)]
    pub fn poll_cancellation(&mut self, slot_count: usize) -> Result<()> {
        self.slots_since_poll += slot_count + 8;
        if self.slots_since_poll >= self.cost_model.poll_interval {
            self.slots_since_poll = 0;
            self.problem.context.check_cancelled()?;
        }
        Ok(())
    }

    /// The rounded score of a candidate, with its slack term.
    #[inline(always)]
    pub fn score_row(&mut self, row: usize, w: &[f64]) -> f64 {
        let (rows, slack) = (&self.problem.rows, &self.problem.slack);
        self.row_cache.insert_row(rows, row);
        let cached = self.row_cache.get_row(row);
        cached.map_or_else(|| rows.score(row, w), |copy| copy.score(0, w)) + slack.score_term(row)
    }

    /// w += step·z, from the row cache if possible.
    #[inline(always)]
    pub fn add_row(&self, weights: &mut Weights, row: usize) -> Result<()> {
        let (rows, step) = (&self.problem.rows, self.problem.sample_weight(row));
        weights.add_row(rows, row, step, |w| match self.row_cache.get_row(row) {
            Some(copy) => copy.add_row(0, step, w),
            None => rows.add_row(row, step, w),
        })
    }

    /// Brings the slack and the method up to date, after an update of `changed_classes` by `row`.
    #[inline(always)]
    pub fn apply_update(
        &mut self,
        row: usize,
        weights: WeightsRef,
        changed_classes: &[usize],
    ) -> Result<()> {
        self.problem.slack.count_update(row);
        self.cost_model.counters.updates += 1;
        let (problem, rows) = (&self.problem, &self.problem.rows);
        let is_valid = match (&mut self.state, weights) {
            (State::SafeRegion(region), _) => {
                let classes = changed_classes.iter().copied();
                let w = weights.to_padded(rows.dim(), classes, &mut self.class_major);
                region.apply_update(w, changed_classes)
            }
            (State::Plain, _) | (_, WeightsRef::Multiclass(_)) => true,
            (State::Int16(copy), WeightsRef::Binary(weights)) => {
                copy.apply_update(problem, row, weights);
                true
            }
            (State::Sparse(copy), WeightsRef::Binary(w)) => {
                copy.apply_update(rows, row, w.floats())
            }
            (State::Gram(gram), _) => gram.apply_update(rows, row, problem.sample_weight(row)),
        };
        if !is_valid {
            self.restore_bounds(weights)?;
        }
        self.review_if_due(weights)
    }

    /// Extends the method's bounds to cover `weights`, or falls back to `Method::Plain`.
    #[inline(never)]
    fn restore_bounds(&mut self, weights: WeightsRef) -> Result<()> {
        let slot_count = self.slots().len();
        self.cost_model.charge_counters(self.method, slot_count);
        let is_valid = match (&mut self.state, weights) {
            (State::SafeRegion(region), _) => {
                self.generation += 1;
                if region.cutoff.is_none() {
                    self.cost_model.charge_expansion(slot_count);
                }
                let w = weights.to_padded(self.problem.rows.dim(), [], &mut self.class_major);
                region.expand_radius(&self.problem, w)?
            }
            (State::Gram(gram), WeightsRef::Binary(w)) => gram.refresh_scores(&self.problem, w),
            _ => false,
        };
        self.fall_back_unless(is_valid, weights)
    }

    /// With a `cutoff`, rows with a larger margin are assumed correct, and the method stays fixed.
    /// `None` makes screening exact again, for any `weights` since the method started.
    pub fn set_cutoff(&mut self, cutoff: Option<f32>, weights: &Weights) -> Result<()> {
        self.generation += 1;
        self.cost_model.review_interval = cutoff.map_or(0, |_| u64::MAX);
        let State::SafeRegion(region) = &mut self.state else {
            return Ok(());
        };
        let is_valid = region.set_cutoff(&self.problem, weights.padded(), cutoff)?;
        self.fall_back_unless(is_valid, WeightsRef::Binary(weights))
    }

    fn fall_back_unless(&mut self, is_valid: bool, weights: WeightsRef) -> Result<()> {
        if is_valid {
            return Ok(());
        }
        self.cost_model.postpone_method(self.method);
        self.start_method(Method::Plain, weights)
    }

    #[inline(always)]
    pub fn review_if_due(&mut self, weights: WeightsRef) -> Result<()> {
        if self.cost_model.is_review_due() {
            self.problem.context.check_cancelled()?;
            if let Some(method) = self.choose_method() {
                self.start_method(method, weights)?;
            }
        }
        Ok(())
    }

    /// The method to start or restart, if any.
    #[inline(never)]
    pub fn choose_method(&mut self) -> Option<Method> {
        let slot_count = self.slots().len();
        self.cost_model.charge_counters(self.method, slot_count);
        let can_shift = matches!(self.region(), Some(region) if region.can_shift(&self.problem));
        self.cost_model.choose_method(self.method, can_shift)
    }

    /// Starts `method`, or `Method::Plain` if its bounds do not hold for `weights`.
    #[inline(never)]
    pub fn start_method(&mut self, method: Method, weights: WeightsRef) -> Result<()> {
        (self.method, self.generation) = (method, self.generation + 1);
        // The old state is freed first, but a safe region is reused for its int8 rows.
        let previous = match std::mem::replace(&mut self.state, State::Plain) {
            State::SafeRegion(region) if method == Method::SafeRegion => Some(region),
            _ => None,
        };
        let problem = &self.problem;
        let state = match (method, weights) {
            (Method::SafeRegion, _) => {
                if previous.is_none() && problem.classes.is_none() {
                    self.row_cache = RowCache::new(&problem.rows);
                }
                let classes = 0..problem.vector_count();
                let w = weights.to_padded(problem.rows.dim(), classes, &mut self.class_major);
                let Some(mut region) = previous.or_else(|| SafeRegion::new(problem).map(Box::new))
                else {
                    return self.fall_back_unless(false, weights);
                };
                let is_valid = region.set_reference(problem, w)?;
                is_valid.then_some(State::SafeRegion(region))
            }
            (Method::Plain, _) | (_, WeightsRef::Multiclass(_)) => Some(State::Plain),
            (Method::Int16, WeightsRef::Binary(w)) => Int16Copy::new(problem, w).map(State::Int16),
            (Method::Sparse, WeightsRef::Binary(w)) => {
                SparseCopy::new(problem, w)?.map(State::Sparse)
            }
            (Method::Gram, WeightsRef::Binary(w)) => {
                let mut gram = GramCache::new(problem);
                gram.refresh_scores(problem, w).then_some(State::Gram(gram))
            }
        };
        self.cost_model.reset_lifetime(method);
        let is_valid = state.is_some();
        self.state = state.unwrap_or(State::Plain);
        self.fall_back_unless(is_valid, weights)
    }
}

/// The first of `slots` whose row is `row` or later. A range must start at 0.
pub fn find_slot(slots: RowSelection, row: usize) -> usize {
    match slots {
        RowSelection::Range(_) => row,
        RowSelection::List(rows) => rows.partition_point(|&active| (active as usize) < row),
    }
}
