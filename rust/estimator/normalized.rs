//! A model that trains on normalized rows and predicts in the units of X.

use std::sync::Arc;

use super::{Examples, Model, Schedule, WeightMode, get_flat_index};
use crate::data::{
    ColumnStatistics, MIN_RARE_FACTOR, Matrix, NormalizedMatrix, RowSelection, RowTransform,
};
use crate::model::{ClassWeights, ModelWeights, Weights};
use crate::runtime::allocation::try_collect;
use crate::runtime::{Context, Error, Result};

impl Model {
    /// The number of columns of X. With a bias, a normalized row has one more.
    pub fn input_feature_count(&self) -> usize {
        let transform = self.transform.as_ref();
        transform.map_or(self.feature_count, |transform| transform.center.len())
    }

    pub fn set_transform(&mut self, transform: Arc<RowTransform>) {
        self.prediction_weights.take();
        for run in &mut self.runs {
            run.record.favors_recent = self.mode == WeightMode::Auto;
        }
        self.transform = Some(transform);
    }

    pub(super) fn create_view<'a>(&self, matrix: &'a dyn Matrix) -> Option<NormalizedMatrix<'a>> {
        Some(NormalizedMatrix::new(matrix, self.transform.clone()?))
    }

    /// Assigns a scale to each column that was constant so far and deviates in an active row. Its
    /// weight is still zero, so no score changes.
    pub(super) fn scale_new_columns(
        &mut self,
        matrix: &dyn Matrix,
        is_active: &dyn Fn(usize) -> bool,
        context: &Context,
    ) -> Result<()> {
        let Some(transform) = self.transform.as_mut().map(Arc::make_mut) else {
            return Ok(());
        };
        let rows = RowSelection::Range(0..matrix.row_count());
        transform.scale_new_columns(matrix, rows, is_active, MIN_RARE_FACTOR, context)
    }

    /// Trains on a chunk of a stream, after it takes any new `statistics`. Those of the stream's
    /// first batch are marked true, and replace the old ones. An error leaves the model invalid.
    pub fn train_on_chunk(
        &mut self,
        chunk: &Examples,
        statistics: Option<(ColumnStatistics, bool)>,
        schedule: Schedule,
        context: &Context,
    ) -> Result<()> {
        if let (Some(transform), Some((statistics, is_first))) = (&mut self.transform, statistics) {
            let transform = Arc::make_mut(transform);
            transform.update(&statistics, is_first);
            if is_first && transform.has_bias() {
                transform.bias_value = statistics.bias_value;
            }
        }
        self.scale_new_columns(chunk.matrix, &|row| chunk.labels.is_active(row), context)?;
        self.normalize_and_train(chunk, schedule, context).map(drop)
    }

    /// `train` on rows in the units of X. Returns the last threshold.
    pub fn normalize_and_train(
        &mut self,
        examples: &Examples,
        schedule: Schedule,
        context: &Context,
    ) -> Result<f64> {
        let view = self.create_view(examples.matrix);
        let prepared = view.map(|view| view.prepare(false, context)).transpose()?;
        let mut examples = *examples;
        if let Some((matrix, row_norms)) = &prepared {
            (examples.matrix, examples.row_norms) = (&**matrix, row_norms);
        }
        match schedule.min_adaptive_passes {
            Some(min_passes) => self.train_adaptively(&examples, schedule, min_passes, context),
            None => (self.train(&examples, schedule, context)).map(|()| schedule.threshold),
        }
    }

    /// Converts `flat`, which has the given `layout`, to weights with the same predictions on X.
    pub(super) fn to_original_units(
        &self,
        layout: &ModelWeights,
        mut flat: Vec<f64>,
    ) -> Result<ModelWeights> {
        let (d, count) = (self.input_feature_count(), self.plane_count());
        let get_index = |column| get_flat_index(layout, column);
        let bias_index = if count > 1 {
            get_index(self.feature_count)
        } else {
            d
        };
        if let Some(transform) = &self.transform {
            let biases = transform.to_original_units(&mut flat, count, get_index);
            flat[bias_index..][..count].copy_from_slice(&biases);
        }
        let is_finite = flat.iter().fold(true, |all, w| all & w.is_finite());
        is_finite.ok_or(Error::Overflow("float64"))?;
        let ModelWeights::Multiclass(table) = layout else {
            return Weights::from_floats(&flat[..=d]).map(ModelWeights::Binary);
        };
        let last_line = (0..d).map(get_index).fold(bias_index, usize::max);
        let flat = Weights::from_floats(&flat[..last_line + count.next_multiple_of(4)])?;
        let lines = try_collect(table.lines().iter().take(d).copied(), "the weights")?;
        let table = ClassWeights::from_parts(count, d, flat, lines);
        Ok(ModelWeights::Multiclass(
            table.expect("only the bias column was removed"),
        ))
    }
}
