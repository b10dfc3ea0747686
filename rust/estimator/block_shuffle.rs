//! Block shuffling: shuffled passes that read X in runs of consecutive rows.
//!
//! A full shuffle reads one cache line per entry of a column-major X, and one page per row of a
//! memory map. Instead, X is divided into equal strata, and each stratum into blocks. A *window*
//! takes one random block from every stratum, so that it is representative even if X is sorted, and
//! interleaves their normalized rows in a scratch buffer, on which the rule runs in order. The
//! order depends only on the seed, the shape of X and the class count, never on the layout.

use std::ops::Range;

use super::{Examples, Labels, Model, Schedule};
use crate::data::{Column, Dense, Matrix, RowNorms, RowSelection, transpose_columns};
use crate::numeric::hash::{below, hash};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Context, Result};

/// The number of entries in a window that fits the L2 cache, and the limit (16 MB).
const TARGET_ENTRIES: usize = 1 << 16;
const MAX_ENTRIES: usize = 1 << 21;
const MIN_STRATA: usize = 16;
/// The rows in a window of wide rows, so that a block covers several cache lines of a column.
const MIN_WINDOW_LEN: usize = 1024;

/// X in its original units. It need not be validated.
pub enum RowSource<'a> {
    Matrix(&'a dyn Matrix),
    Columns(&'a [Box<dyn Column>]),
}

struct BlockLayout {
    row_count: usize,
    stratum_count: usize,
    window_count: usize,
}

impl BlockLayout {
    fn new(row_count: usize, width: usize, class_count: usize) -> Self {
        let max_rows = (MAX_ENTRIES / width).clamp(1, row_count);
        // Sorted rows need a stratum per class. Scoring many classes hides the cost of short reads.
        let stratum_count = (2 * class_count).max(MIN_STRATA).min(max_rows);
        let min_block_len = (MIN_WINDOW_LEN / stratum_count).max(4);
        let block_len =
            (TARGET_ENTRIES / (stratum_count * width)).clamp(min_block_len, 256.max(min_block_len));
        let window_len = (stratum_count * block_len).min(max_rows);
        Self {
            row_count,
            stratum_count,
            window_count: (row_count.div_ceil(window_len)).min(row_count / stratum_count),
        }
    }

    /// The length of the shortest block. The others have at most one more row.
    fn block_len(&self) -> usize {
        self.row_count / (self.stratum_count * self.window_count)
    }

    /// The rows that `stratum` contributes to `window`, in the pass with the hash `pass_seed`.
    fn select_block(&self, stratum: usize, window: usize, pass_seed: u64) -> Range<usize> {
        let count = self.window_count;
        let offset = below(hash(&[pass_seed, 0, stratum as u64]), count);
        let block = stratum * count + (window + offset) % count;
        let [start, end] =
            [block, block + 1].map(|k| k * self.row_count / (self.stratum_count * count));
        start..end
    }
}

/// A permutation of `0..len`, by the Fisher-Yates shuffle.
fn create_permutation(len: usize, seed: u64) -> Result<Vec<usize>> {
    let mut indices = try_collect(0..len, "the order of the blocks")?;
    for index in 1..len {
        indices.swap(index, below(hash(&[seed, index as u64]), index + 1));
    }
    Ok(indices)
}

/// The scratch buffers of a window.
struct Window {
    /// One block in the units of X.
    block: Vec<f64>,
    /// The normalized rows, and the index of each in X.
    values: Vec<f64>,
    indices: Vec<usize>,
}

impl Model {
    /// Trains a normalized model until `schedule.passes` are done, a pass has no mistake, or the
    /// call has made `update_limit` updates at the end of a pass. An error leaves the model invalid.
    pub fn train_in_blocks(
        &mut self,
        source: &RowSource,
        labels: Labels,
        schedule: Schedule,
        update_limit: u64,
        context: &Context,
    ) -> Result<()> {
        let (width, class_count) = (self.feature_count, self.plane_count().max(2));
        let layout = BlockLayout::new(labels.classes.len(), width, class_count);
        let capacity = layout.stratum_count * (layout.block_len() + 1);
        let mut window = Window {
            block: try_filled(0.0, (layout.block_len() + 1) * width, "a block of rows")?,
            values: try_filled(0.0, capacity * width, "a window of rows")?,
            indices: Vec::new(),
        };
        let count_updates =
            |model: &Self| -> u64 { model.runs.iter().map(|run| run.record.mistakes).sum() };
        let initial_updates = count_updates(self);
        for pass in 1..=schedule.passes {
            let previous_updates = count_updates(self);
            let pass_seed = hash(&[schedule.seed.unwrap_or(0), self.runs[0].record.passes]);
            for index in create_permutation(layout.window_count, pass_seed)? {
                context.check_cancelled()?;
                let position = (index, pass_seed);
                self.fill_window(&mut window, (source, labels), &layout, position, context)?;
                self.train_on_window(&window, labels, schedule.threshold, context)?;
            }
            let updates = count_updates(self);
            for run in &mut self.runs {
                run.record.passes += 1;
                run.record.last_call_passes = pass;
                run.record.converged = updates == previous_updates;
            }
            if updates == previous_updates || updates - initial_updates >= update_limit {
                break;
            }
        }
        Ok(())
    }

    /// Reads, normalizes and interleaves the blocks of the window with this `index`.
    fn fill_window(
        &mut self,
        window: &mut Window,
        (source, labels): (&RowSource, Labels),
        layout: &BlockLayout,
        (index, pass_seed): (usize, u64),
        context: &Context,
    ) -> Result<()> {
        let (width, d) = (self.feature_count, self.input_feature_count());
        let (stratum_count, len) = (layout.stratum_count, layout.block_len());
        let window_seed = hash(&[pass_seed, 1, index as u64]);
        window.indices.resize(stratum_count * len, 0);
        for (lane, stratum) in (0..).zip(create_permutation(stratum_count, window_seed)?) {
            let rows = layout.select_block(stratum, index, pass_seed);
            let values = &mut window.block[..rows.len() * d];
            match *source {
                RowSource::Matrix(matrix) => {
                    matrix.validate(rows.clone())?;
                    matrix.read_rows(RowSelection::Range(rows.clone()), values, d);
                }
                RowSource::Columns(columns) => {
                    transpose_columns(columns, rows.clone(), values);
                }
            }
            // SAFETY: `values` covers the shape and outlives the view.
            let block =
                unsafe { Dense::borrowed(values.as_ptr(), [rows.len(), d], [d as isize, 1]) };
            let is_active = |row: usize| labels.is_active(rows.start + row);
            self.scale_new_columns(&block, &is_active, context)?;
            let view = self.create_view(&block).expect("the model is normalized");
            // A random rotation keeps periodic labels from lining up across the blocks.
            let rotation = below(hash(&[window_seed, 2, lane as u64]), len);
            let mut copy = |part: Range<usize>, first: usize, indices: &mut Vec<usize>| {
                for (slot, row) in (first..).step_by(stratum_count).zip(part.clone()) {
                    indices[slot] = rows.start + row;
                }
                if !part.is_empty() {
                    let out = &mut window.values[first * width..];
                    view.read_rows(RowSelection::Range(part), out, stratum_count * width);
                }
            };
            copy(rotation..len, lane, &mut window.indices);
            let wrapped_slot = lane + (len - rotation) * stratum_count;
            copy(0..rotation, wrapped_slot, &mut window.indices);
            let end = window.indices.len();
            window.indices.resize(end + rows.len() - len, 0);
            copy(len..rows.len(), end, &mut window.indices);
        }
        Ok(())
    }

    fn train_on_window(
        &mut self,
        window: &Window,
        labels: Labels,
        threshold: f64,
        context: &Context,
    ) -> Result<()> {
        let (indices, width) = (window.indices.iter(), self.feature_count);
        let classes = Vec::from_iter(indices.clone().map(|&row| labels.classes[row]));
        let select = |weights: &[f64]| Vec::from_iter(indices.map(|&row| weights[row]));
        let sample_weights = labels.sample_weights.map(select);
        let shape = [classes.len(), width];
        // SAFETY: `values` covers the shape and outlives the view.
        let matrix = unsafe { Dense::borrowed(window.values.as_ptr(), shape, [width as isize, 1]) };
        let examples = Examples {
            matrix: &matrix,
            row_norms: &RowNorms::new(&matrix, false, &context.single_threaded())?,
            labels: Labels {
                classes: &classes,
                sample_weights: sample_weights.as_deref(),
                ..labels
            },
        };
        let schedule = Schedule {
            passes: 1,
            threshold,
            ..Schedule::default()
        };
        self.train(&examples, schedule, context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_blocks_of_a_pass_partition_the_rows() {
        for (row_count, width, class_count) in [
            (2, 1, 2),
            (40_001, 13, 2),
            (999, 5000, 200),
            (7, 1 << 22, 3),
        ] {
            let layout = BlockLayout::new(row_count, width, class_count);
            let mut visits = vec![0; row_count];
            for window in create_permutation(layout.window_count, 5).unwrap() {
                for stratum in 0..layout.stratum_count {
                    let rows = layout.select_block(stratum, window, 5);
                    assert!([0, 1].contains(&(rows.len() - layout.block_len())));
                    visits[rows].iter_mut().for_each(|count| *count += 1);
                }
            }
            assert!(layout.block_len() > 0 && visits.iter().all(|&count| count == 1));
        }
    }
}
