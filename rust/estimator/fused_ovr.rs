//! Fused one-vs-rest: train all binary problems with one read of each row.
//!
//! All classes visit the rows in the same order. While mistakes are too frequent for screening to
//! skip rows, the classes share each pass, in which a row is a mistake if it is one for any class.
//! The results equal those of separate runs.

use std::iter::zip;

use super::{Examples, Labels, Record, RunState, Schedule, WeightMode};
use crate::data::{Layout, RowSelection, Rows};
use crate::model::{ClassWeights, ModelWeights, ScoredRow, Slack, Weights};
use crate::numeric::{Element, is_at_most_zero};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Context, Result};
use crate::train::{Learner, Mistake, Observer, Plateau, run_passes, with_ordered_rows};

/// With fewer classes, separate runs are faster.
const MIN_CLASSES: usize = 3;
/// This many shuffled passes are fused regardless of the mistake rate, to share the sort.
const MIN_SHUFFLED_PASSES: u64 = 24;

/// A run, its positive class, and its remaining passes.
pub struct Task<'a> {
    pub run: &'a mut RunState,
    pub class: usize,
    pub schedule: Schedule,
}

/// Whether the runs can be fused. The pocket, the history and the loss are tracked per class, and
/// a zero weight would give each class a different subset of rows.
pub fn is_applicable(
    examples: &Examples,
    class_count: usize,
    schedule: Schedule,
    mode: WeightMode,
) -> bool {
    let (matrix, weights) = (examples.matrix, examples.weight_range());
    let is_small =
        matrix.layout() != Layout::Sparse || class_count * matrix.column_count() <= 1 << 21;
    is_small
        && examples.entry_count() >= 32 * matrix.column_count()
        && !matches!(mode, WeightMode::Pocket | WeightMode::Voted)
        && !matches!(schedule.plateau, Some(Plateau::Loss { .. }))
        && weights.0 > 0.0
        && weights.1.is_finite()
}

/// Runs fused passes for as long as enough `tasks` make frequent mistakes.
pub fn train(tasks: &mut [Task], examples: &Examples, context: &Context) -> Result<()> {
    let (first_pass, schedule) = (tasks[0].run.record.passes, tasks[0].schedule);
    let mut tasks = Vec::from_iter(tasks);
    tasks.retain(|task| task.run.record.passes == first_pass);
    if tasks.len() < MIN_CLASSES {
        return Ok(());
    }
    let [n, d] = examples.matrix.info().shape;
    let get_weight = |lane: usize, j| {
        *tasks[lane]
            .run
            .weights
            .as_flat()
            .floats()
            .get(j)
            .unwrap_or(&0.0)
    };
    let mut table =
        ClassWeights::from_fn((tasks.len(), d), true, get_weight, Weights::from_floats)?;
    let mut accumulator = try_filled(0.0, table.flat.floats().len(), "the averaged weights")?;
    for (lane, task) in tasks.iter().enumerate() {
        for (j, &value) in task.run.record.accumulator.iter().flatten().enumerate() {
            accumulator[table.flat_index(lane, j)] = value;
        }
    }
    let fits_cache = examples.entry_count() * examples.matrix.info().entry_bytes < 2 << 20;
    let min_mistakes = n.div_ceil(if fits_cache { 32 } else { 256 }) as u64;
    let run_fused_passes = |rows: Rows| {
        for pass in first_pass.. {
            let is_early = schedule.seed.is_some() && pass - first_pass < MIN_SHUFFLED_PASSES;
            let active = (0..)
                .zip(&tasks)
                .filter(|(_, task)| task.schedule.passes > 0);
            let learner = FusedLearner {
                rows,
                labels: examples.labels,
                table: &mut table,
                active: active.map(|(lane, task)| (lane, task.class)).collect(),
                threshold: schedule.threshold,
                context: *context,
                row: ScoredRow::default(),
                moves: Vec::new(),
            };
            let mistakes = learner.run_pass(pass, &mut tasks, &mut accumulator)?;
            let busy = zip(&tasks, mistakes).filter(|(task, mistakes)| {
                task.schedule.passes > 0 && (is_early || *mistakes >= min_mistakes)
            });
            if busy.count() < MIN_CLASSES.max(tasks.len() / 5) {
                break;
            }
        }
        Ok(())
    };
    examples.with_rows(None, |rows, _| {
        with_ordered_rows(
            rows,
            &schedule.to_settings(first_pass),
            context,
            run_fused_passes,
        )
    })?;
    for (lane, Task { run, .. }) in tasks.into_iter().enumerate() {
        let indices = (0..run.weights.as_flat().floats().len()).map(|j| table.flat_index(lane, j));
        let weights = indices.clone().map(|index| table.flat.floats()[index]);
        let weights = Weights::from_floats(&try_collect(weights, "the weights")?)?;
        run.weights = ModelWeights::Binary(weights);
        let sums = run.record.accumulator.iter_mut().flatten();
        zip(sums, indices).for_each(|(sum, index)| *sum = accumulator[index]);
    }
    Ok(())
}

struct FusedLearner<'a> {
    rows: Rows<'a>,
    labels: Labels<'a>,
    table: &'a mut ClassWeights,
    /// The lane and the class of each task with remaining passes.
    active: Vec<(usize, usize)>,
    threshold: f64,
    context: Context<'a>,
    row: ScoredRow,
    /// The lanes that misclassify `row`, and their signed update multipliers.
    moves: Vec<(usize, f64)>,
}

impl FusedLearner<'_> {
    /// Runs pass `number` and updates the records of `tasks`. Returns each task's mistake count.
    fn run_pass(
        mut self,
        number: u64,
        tasks: &mut [&mut Task],
        accumulator: &mut Vec<f64>,
    ) -> Result<Vec<u64>> {
        let mut recorder = FusedRecorder {
            mistakes: vec![0; tasks.len()],
            records: tasks.iter().map(|task| &task.run.record).collect(),
            accumulator: (tasks[0].run.record.accumulator.as_ref()).and(Some(accumulator)),
            weighted_steps: Vec::new(),
        };
        let mut settings = tasks[0].schedule.to_settings(number);
        (settings.limits.max_passes, settings.limits.plateau) = (Some(1), None);
        let (rows, context) = (self.rows, self.context);
        run_passes(&mut self, &rows, &settings, &mut recorder, &context)?;
        let counts = recorder.mistakes;
        for &(lane, _) in &self.active {
            let (Task { run, schedule, .. }, mistakes) = (&mut *tasks[lane], counts[lane]);
            run.record.mistakes += mistakes;
            run.record.end_pass(rows.len(), schedule.is_fit);
            run.record.converged = schedule.is_fit && mistakes == 0;
            let is_reached = |plateau: &mut Plateau| plateau.is_reached(mistakes, 0.0);
            let is_finished = mistakes == 0 || schedule.plateau.as_mut().is_some_and(is_reached);
            schedule.passes = if is_finished { 0 } else { schedule.passes - 1 };
        }
        Ok(counts)
    }
}

impl Learner for FusedLearner<'_> {
    fn rows(&self) -> &Rows<'_> {
        &self.rows
    }

    fn find_mistake(&mut self, slots: RowSelection) -> Result<Option<usize>> {
        let (rows, table, threshold) = (&self.rows, &*self.table, self.threshold);
        let (matrix, error) = (rows.matrix(), table.error_bound(rows, &Slack::default()));
        self.moves.clear();
        for (index, row) in slots.iter().enumerate() {
            let upcoming = rows.matrix_index(slots.get((index + 3).min(slots.len() - 1)));
            let (id, matrix_index) = (rows.id(row), rows.matrix_index(row));
            table.poll_cancellation(rows, row, &self.context)?;
            table.score_row(matrix, matrix_index, upcoming, &mut self.row);
            let label = self.labels.classes[id] as usize;
            for &(lane, class) in &self.active {
                let sign = if class == label { 1.0 } else { -1.0 };
                let decide_exactly = || {
                    let mut excess = table.exact_score(matrix, matrix_index, lane, None);
                    excess.add((-sign * threshold).to_term());
                    sign * f64::from(excess.sign() as i8) <= 0.0
                };
                let excess = sign * self.row.scores[lane] - threshold;
                if is_at_most_zero(excess, error).unwrap_or_else(decide_exactly) {
                    let step = sign * self.labels.get_weight(id, Some(class));
                    self.moves.push((lane, step));
                }
            }
            if !self.moves.is_empty() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn update_steps(&self, _row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.moves.iter().copied()
    }

    fn apply_update(&mut self, _row: usize) -> Result<()> {
        self.table.add_row(&self.rows, &self.row, &self.moves)
    }
}

/// Counts each lane's mistakes and updates the averaging accumulator, in the table's layout.
struct FusedRecorder<'a> {
    mistakes: Vec<u64>,
    records: Vec<&'a Record>,
    accumulator: Option<&'a mut Vec<f64>>,
    weighted_steps: Vec<(usize, f64)>,
}

impl Observer<FusedLearner<'_>> for FusedRecorder<'_> {
    fn on_update(&mut self, learner: &FusedLearner, mistake: Mistake) -> Result<()> {
        self.weighted_steps.clear();
        for (lane, step) in learner.update_steps(mistake.row) {
            self.mistakes[lane] += 1;
            let record = self.records[lane];
            let factor = record.cumulative_weight(record.time + mistake.position as u64);
            self.weighted_steps.push((lane, factor * step));
        }
        let update = (&learner.rows, &learner.row, &self.weighted_steps[..]);
        let add = |sums: &mut &mut _| learner.table.accumulate_row(update, 1.0, sums);
        self.accumulator.as_mut().map_or(Ok(()), add)
    }
}
