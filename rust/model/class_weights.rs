//! Multiclass weights, stored feature-major so that one read of a row scores every class. A *line*
//! holds one feature's weights, padded to a multiple of four classes.

use std::iter::zip;

use super::lanes::sum_lines;
use crate::data::{Layout, Matrix, Rows};
use crate::model::{Slack, Weights};
use crate::numeric::{ExactSum, Term, exact_argmax, is_at_most_zero, max_score, rounding_error};
use crate::runtime::allocation::{try_collect, try_filled, try_reserve};
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// Line 0 is all zeros. The biases and then the features follow.
pub(super) const BIAS_LINE: usize = 1;
pub(super) const FIRST_FEATURE_LINE: usize = 2;
/// Above this size, a feature's line is allocated on its first update.
const MAX_EAGER_WEIGHTS: usize = 1 << 18;
/// The capacity that a growing table reserves, to avoid reallocation.
const RESERVED_WEIGHTS: usize = 1 << 27;
const LABEL: &str = "the weights";

#[derive(Clone)]
pub struct ClassWeights {
    /// The concatenated lines.
    pub flat: Weights,
    pub class_count: usize,
    pub feature_count: usize,
    /// Each feature's line, or 0 if unallocated. Empty if all are allocated in order.
    lines: Vec<u32>,
}

/// One row of X, unpacked, and its rounded score for each class.
#[derive(Default)]
pub struct ScoredRow {
    pub(super) matrix_index: usize,
    columns: Vec<u32>,
    pub values: Vec<f64>,
    /// The line of each value. Empty for a dense row if all lines are allocated in order.
    lines: Vec<u32>,
    pub scores: Vec<f64>,
}

impl ClassWeights {
    pub fn zeros(class_count: usize, feature_count: usize, is_integer: bool) -> Result<Self> {
        let lanes = class_count.next_multiple_of(4);
        let is_lazy = feature_count * lanes > MAX_EAGER_WEIGHTS;
        let lazy_count = if is_lazy { feature_count } else { 0 };
        let line_count = FIRST_FEATURE_LINE + feature_count - lazy_count;
        Ok(Self {
            flat: Weights::zeros(line_count * lanes, is_integer)?,
            class_count,
            feature_count,
            lines: try_filled(0, lazy_count, LABEL)?,
        })
    }

    /// Restores a table from its `flat` and `lines`. `None` if their sizes are inconsistent.
    pub fn from_parts(
        class_count: usize,
        feature_count: usize,
        flat: Weights,
        lines: Vec<u32>,
    ) -> Option<Self> {
        let max_line = lines.iter().max().map(|&line| BIAS_LINE.max(line as usize));
        let line_count = max_line.unwrap_or(BIAS_LINE + feature_count) + 1;
        let fits = flat.floats().len() == line_count * class_count.next_multiple_of(4);
        (fits && [0, feature_count].contains(&lines.len())).then_some(Self {
            flat,
            class_count,
            feature_count,
            lines,
        })
    }

    pub fn lines(&self) -> &[u32] {
        &self.lines
    }

    /// Builds a table from `weight(class, column)`, where column `feature_count` is the bias.
    /// `is_eager` allocates every line.
    pub fn from_fn<T: Copy + Default + PartialEq>(
        (class_count, feature_count): (usize, usize),
        is_eager: bool,
        weight: impl Fn(usize, usize) -> T,
        to_weights: fn(&[T]) -> Result<Weights>,
    ) -> Result<Self> {
        let mut table = Self::zeros(class_count, feature_count, false)?;
        if is_eager {
            table.lines.clear();
        }
        let mut used = FIRST_FEATURE_LINE + feature_count - table.lines.len();
        for class in 0..class_count {
            for (j, line) in table.lines.iter_mut().enumerate() {
                if *line == 0 && weight(class, j) != T::default() {
                    (*line, used) = (used as u32, used + 1);
                }
            }
        }
        let lanes = table.lanes();
        let mut flat = try_filled(T::default(), used * lanes, LABEL)?;
        for (j, line) in table.iter_used_lines() {
            (0..class_count).for_each(|class| flat[line * lanes + class] = weight(class, j));
        }
        table.flat = to_weights(&flat)?;
        Ok(table)
    }

    /// The same layout with the values `flat`, which may lack the most recently allocated lines.
    pub fn with_values(&self, mut flat: Weights) -> Result<Self> {
        flat.grow(self.flat.floats().len(), 0)?;
        let lines = try_collect(self.lines.iter().copied(), LABEL)?;
        Ok(Self {
            flat,
            lines,
            ..*self
        })
    }

    /// Transposes values with this table's layout to shape (class_count, `width`). The bias is
    /// included if `width > feature_count`.
    pub fn to_class_major<T: Copy + Default>(&self, flat: &[T], width: usize) -> Result<Vec<T>> {
        let mut out = try_filled(T::default(), self.class_count * width, LABEL)?;
        for (j, line) in self.iter_used_lines().filter(|&(j, _)| j < width) {
            let line = flat.iter().skip(line * self.lanes()).take(self.class_count);
            for (class, &value) in line.enumerate() {
                out[class * width + j] = value;
            }
        }
        Ok(out)
    }

    #[inline(always)]
    pub(super) fn lanes(&self) -> usize {
        self.class_count.next_multiple_of(4)
    }

    #[inline(always)]
    fn get_line(&self, column: usize) -> usize {
        match column == self.feature_count {
            true => BIAS_LINE,
            false => get_feature_line(&self.lines, column),
        }
    }

    /// The index in `flat` of a class's weight for `column`, where the last column is the bias.
    #[inline(always)]
    pub fn flat_index(&self, class: usize, column: usize) -> usize {
        self.get_line(column) * self.lanes() + class
    }

    /// Writes a class's weights, with the bias if `out` is longer than `feature_count`.
    #[inline(always)]
    pub fn read_class(&self, class: usize, out: &mut [f64]) {
        let flat = self.flat.floats();
        let (out, bias) = out.split_at_mut(self.feature_count);
        bias.fill(flat[self.flat_index(class, self.feature_count)]);
        if self.lines.is_empty() {
            let lines = flat[FIRST_FEATURE_LINE * self.lanes()..].chunks_exact(self.lanes());
            lines.zip(out).for_each(|(line, out)| *out = line[class]);
        } else {
            let indexed = out.iter_mut().enumerate();
            indexed.for_each(|(j, out)| *out = flat[self.flat_index(class, j)]);
        }
    }

    fn iter_used_lines(&self) -> impl Iterator<Item = (usize, usize)> {
        let lines = (0..=self.feature_count).map(|j| (j, self.get_line(j)));
        lines.filter(|&(_, line)| line > 0)
    }

    /// Reads a row of `matrix` without scoring it, and prefetches the row `upcoming`.
    #[inline(always)]
    pub fn unpack_row(&self, matrix: &dyn Matrix, indices: [usize; 2], row: &mut ScoredRow) {
        let [matrix_index, upcoming] = indices;
        row.matrix_index = matrix_index;
        matrix.unpack_row(matrix_index, upcoming, &mut row.columns, &mut row.values);
        if !self.lines.is_empty() && matrix.layout() != Layout::Sparse && row.columns.is_empty() {
            row.columns.extend(0..self.feature_count as u32);
        }
        row.lines.clear();
        let get_line = |&j: &u32| get_feature_line(&self.lines, j as usize) as u32;
        row.lines.extend(row.columns.iter().map(get_line));
    }

    /// Reads and scores a row of `matrix`, and prefetches the row `upcoming`.
    #[inline(always)]
    pub fn score_row(
        &self,
        matrix: &dyn Matrix,
        matrix_index: usize,
        upcoming: usize,
        row: &mut ScoredRow,
    ) {
        self.unpack_row(matrix, [matrix_index, upcoming], row);
        let (table, vectors) = (self.flat.floats().as_chunks().0, self.lanes() / 4);
        row.scores.resize(self.lanes(), 0.0);
        let (values, lines, out) = (&row.values[..], &row.lines[..], &mut row.scores[..]);
        vectorised!(simd::active_level(), simd => match lines {
            [] => sum_lines(simd, table, vectors, values, |k| FIRST_FEATURE_LINE + k, out),
            _ => sum_lines(simd, table, vectors, &values[..lines.len()], |k| lines[k] as usize, out),
        });
        row.scores.truncate(self.class_count);
    }

    /// The rounded score of class `label` minus the maximum of the others. Leaves the row in `scored`.
    #[inline(always)]
    pub fn compute_margin(
        &self,
        rows: &Rows,
        indices: [usize; 2],
        label: usize,
        scored: &mut ScoredRow,
    ) -> f64 {
        let [row, upcoming] = indices.map(|row| rows.matrix_index(row));
        self.score_row(rows.matrix(), row, upcoming, scored);
        scored.scores[label] - max_score(&scored.scores, Some(label))
    }

    pub fn exact_margin(&self, rows: &Rows, row: usize, label: usize) -> ExactSum {
        let mut scored = ScoredRow::default();
        let error = self.error_bound(rows, &Slack::default());
        self.compute_margin(rows, [row, row], label, &mut scored);
        let rival = self.exact_argmax(rows.matrix(), &scored, Some(label), error);
        self.exact_score(rows.matrix(), scored.matrix_index, label, Some(rival))
    }

    /// Calls `visit` with each row whose margin is at most `threshold`.
    pub fn for_each_mistake(
        &self,
        (rows, labels): (&Rows, &[u32]),
        threshold: f64,
        context: &Context,
        mut visit: impl FnMut(usize),
    ) -> Result<()> {
        let mut scored = ScoredRow::default();
        let error = self.error_bound(rows, &Slack::default());
        for row in 0..rows.len() {
            self.poll_cancellation(rows, row, context)?;
            let (label, upcoming) = (labels[rows.id(row)] as usize, (row + 2).min(rows.len() - 1));
            let margin = self.compute_margin(rows, [row, upcoming], label, &mut scored);
            let decide_exactly = || self.exact_margin(rows, row, label).is_at_most(threshold);
            if is_at_most_zero(margin - threshold, error).unwrap_or_else(decide_exactly) {
                visit(row);
            }
        }
        Ok(())
    }

    /// Checks for cancellation at one `row` per 2^22 multiply-adds.
    #[inline(always)]
    pub fn poll_cancellation(&self, rows: &Rows, row: usize, context: &Context) -> Result<()> {
        let work = self.class_count * (rows.feature_count() + 64).min(1 << 22);
        let interval = (1usize << 22) >> work.ilog2().min(22);
        match row & (interval - 1) == interval / 2 {
            true => context.check_cancelled(),
            false => Ok(()),
        }
    }

    /// An upper bound on the error of a rounded score of `rows`, or of the difference of two.
    #[inline(always)]
    pub fn error_bound(&self, rows: &Rows, slack: &Slack) -> f64 {
        let abs_sum = 2.0 * self.flat.norm_bound() * rows.radius() + slack.max_term;
        let is_exact = self.flat.has_integer_scores(rows, slack) || abs_sum == 0.0;
        rounding_error(abs_sum, rows.dim() + 2, is_exact)
    }

    /// The exact score of `class`, minus that of `other`.
    pub fn exact_score(
        &self,
        matrix: &dyn Matrix,
        row: usize,
        class: usize,
        other: Option<usize>,
    ) -> ExactSum {
        let mut sum = ExactSum::default();
        let get_weight = |class, j| self.flat.get_term(self.flat_index(class, j));
        let mut add = |j: usize, x: Term| {
            sum.add_product(x, get_weight(class, j));
            other.inspect(|&other| sum.add_product(x.negated_if(true), get_weight(other, j)));
        };
        matrix.for_each_term(row, &mut add);
        add(self.feature_count, Term::ONE);
        sum
    }

    /// The class other than `except` with the maximum exact score, and on a tie the lowest.
    #[inline(always)]
    pub fn exact_argmax(
        &self,
        matrix: &dyn Matrix,
        row: &ScoredRow,
        except: Option<usize>,
        error: f64,
    ) -> usize {
        let subtract = |a, b| self.exact_score(matrix, row.matrix_index, a, Some(b));
        exact_argmax(&row.scores, except, error, |a, b| subtract(a, b).sign())
    }

    /// Allocates the lines that an update by `row` needs.
    #[inline(always)]
    pub fn allocate_lines(&mut self, row: &mut ScoredRow) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut used = self.flat.floats().len() / self.lanes();
        for ((line, &j), &x) in row.lines.iter_mut().zip(&row.columns).zip(&row.values) {
            if *line == 0 && x != 0.0 {
                (*line, self.lines[j as usize], used) = (used as u32, used as u32, used + 1);
            }
        }
        self.flat.grow(used * self.lanes(), self.choose_capacity())
    }

    fn choose_capacity(&self) -> usize {
        ((FIRST_FEATURE_LINE + self.feature_count) * self.lanes())
            .min(RESERVED_WEIGHTS.max(2 * self.flat.floats().len()))
    }

    /// Adds step·(x, 1) to each class of `steps`. `allocate_lines` must have run for `row`.
    #[inline(always)]
    pub fn add_row(&mut self, rows: &Rows, row: &ScoredRow, steps: &[(usize, f64)]) -> Result<()> {
        let max_norm = steps.iter().map(|(_, step)| step.abs()).sum::<f64>() * rows.radius();
        let is_integer_valued =
            rows.is_integer_valued() && steps.iter().all(|(_, step)| step.abs() == 1.0);
        let (lanes, lines) = (self.lanes(), &self.lines);

        let terms = |visit: &mut dyn FnMut(usize, Term)| {
            for &(class, step) in steps {
                let mut visit =
                    |line, x: Term| visit(line * lanes + class, x.negated_if(step < 0.0));
                let visit_feature = &mut |j, x| visit(get_feature_line(lines, j), x);
                rows.matrix().for_each_term(row.matrix_index, visit_feature);
                rows.has_bias().then(|| visit(BIAS_LINE, Term::ONE));
            }
        };
        let add = |flat: &mut [f64]| row.add_steps(steps, 1.0, rows.has_bias(), lanes, flat);
        self.flat
            .add_vector((max_norm, is_integer_valued), add, &terms)
    }

    /// Adds `factor` times the update of `add_row` to `values`, which have this table's layout.
    #[inline(always)]
    pub fn accumulate_row(
        &self,
        (rows, row, steps): (&Rows, &ScoredRow, &[(usize, f64)]),
        factor: f64,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        if values.capacity() < self.flat.floats().len() {
            try_reserve(values, self.choose_capacity() - values.len(), LABEL)?;
        }
        values.resize(self.flat.floats().len(), 0.0);
        row.add_steps(steps, factor, rows.has_bias(), self.lanes(), values);
        Ok(())
    }
}

#[inline(always)]
fn get_feature_line(lines: &[u32], column: usize) -> usize {
    let allocated = lines.get(column);
    allocated.map_or(FIRST_FEATURE_LINE + column, |&line| line as usize)
}

impl ScoredRow {
    #[inline(always)]
    fn add_steps(
        &self,
        steps: &[(usize, f64)],
        factor: f64,
        bias: bool,
        lanes: usize,
        flat: &mut [f64],
    ) {
        for &(class, step) in steps {
            let step = factor * step;
            if bias {
                flat[BIAS_LINE * lanes + class] += step;
            }
            if self.lines.is_empty() {
                let lines = flat[FIRST_FEATURE_LINE * lanes..].chunks_exact_mut(lanes);
                zip(lines, &self.values).for_each(|(line, x)| line[class] += x * step);
            }
            for (&line, x) in self.lines.iter().zip(&self.values) {
                flat[line as usize * lanes + class] += x * step;
            }
        }
    }
}
