//! Kesler's construction for the multiclass rule, and slack coordinates, as an implicit matrix.
//!
//! With k classes, a row z gives k - 1 vectors, one for each rival class in order: z in the block of
//! its own class, and -z in the rival's. With slack, all of them have one more entry, √λ, in a column
//! that belongs to that row alone.

use std::ops::Range;

use super::gram::prefers_sparse_product;
use super::{Layout, Matrix, MatrixInfo, Reduction, RowNorms, RowSelection, Rows, Sums};
use crate::numeric::{Element, Term, vector::multiply_transposed};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Error, Result};

/// Each row's class, by its index in the population, and the number of classes.
pub type Classes<'a> = (&'a [u32], usize);

#[derive(Clone, Copy)]
pub struct LiftedRows<'a> {
    pub rows: Rows<'a>,
    pub classes: Option<Classes<'a>>,
    /// √λ, the entry in a row's slack column. If it is zero there are no slack columns.
    pub root_slack: f64,
}

impl<'a> LiftedRows<'a> {
    /// Without slack.
    pub fn new(rows: &Rows<'a>, classes: Option<Classes<'a>>) -> Self {
        Self {
            rows: *rows,
            classes,
            root_slack: 0.0,
        }
    }

    /// Runs `task` on the lifted vectors, as signed rows without a bias.
    pub fn with_rows<T>(
        &self,
        context: &Context,
        task: impl FnOnce(&Rows) -> Result<T>,
    ) -> Result<T> {
        if self.classes.is_none() && self.root_slack == 0.0 {
            return task(&self.rows);
        }
        if self.row_count().max(self.column_count()) > i32::MAX as usize {
            return Err(Error::Invalid(format!(
                "rows times rivals, or features times classes, exceeds the limit of {}",
                i32::MAX
            )));
        }
        let labels = try_filled(1, self.row_count(), "the lifted rows")?;
        let row_norms = RowNorms::new(self, false, context)?;
        task(&Rows::new(self, &row_norms, &labels))
    }

    /// The row that a lifted vector comes from, its class and its rival.
    pub fn locate_vector(&self, vector: usize) -> (usize, usize, Option<usize>) {
        let Some((classes, count)) = self.classes else {
            return (vector, 0, None);
        };
        let (row, other) = (vector / (count - 1), vector % (count - 1));
        let own = classes[self.rows.id(row)] as usize;
        (row, own, Some(other + usize::from(other >= own)))
    }

    /// The inverse of `locate_vector`.
    pub fn index_vector(&self, row: u32, rival: u32) -> u32 {
        let skipped = u32::from(rival as usize > self.class_of(row as usize));
        row * (self.class_count() as u32 - 1) + rival - skipped
    }

    pub fn class_of(&self, row: usize) -> usize {
        (self.classes).map_or(0, |(classes, _)| classes[self.rows.id(row)] as usize)
    }

    pub fn class_count(&self) -> usize {
        self.classes.map_or(1, |(_, count)| count)
    }

    pub fn class_block<'w>(&self, class: usize, w: &'w [f64]) -> &'w [f64] {
        &w[class * self.rows.dim()..][..self.rows.dim()]
    }

    fn slack_column(&self, row: usize) -> Option<usize> {
        (self.root_slack > 0.0).then(|| self.class_count() * self.rows.dim() + row)
    }

    fn slack_product(&self, row: usize, w: &[f64]) -> f64 {
        self.slack_column(row)
            .map_or(0.0, |j| self.root_slack * w[j])
    }

    /// The row of a lifted vector, and the first column and the sign of each block that holds it.
    fn signed_blocks(&self, vector: usize) -> (usize, impl Iterator<Item = (usize, f64)>) {
        let ((row, own, rival), dim) = (self.locate_vector(vector), self.rows.dim());
        let copies = [(own * dim, 1.0)].into_iter();
        (row, copies.chain(rival.map(|rival| (rival * dim, -1.0))))
    }

    /// The row-major matrix of the scores of the rows in `range` under each class's block of `w`.
    pub fn score_classes(&self, range: Range<usize>, w: &[f64]) -> Vec<f64> {
        let (count, dim) = (self.class_count(), self.rows.dim());
        let (mut scores, selection) = (vec![0.0; count * range.len()], RowSelection::Range(range));
        if count >= 8 && selection.len() >= 3 && !prefers_sparse_product(&self.rows) {
            let mut values = vec![0.0; selection.len() * dim];
            self.rows.read_rows(selection, &mut values, dim);
            multiply_transposed(&values, &w[..count * dim], dim, &mut scores, count);
            return scores;
        }
        let mut column = vec![0.0; selection.len()];
        for class in 0..count {
            (self.rows).compute_scores(selection.clone(), self.class_block(class, w), &mut column);
            (scores.chunks_mut(count).zip(&column)).for_each(|(row, &score)| row[class] = score);
        }
        scores
    }

    /// Writes the dot products of consecutive `vectors`, scoring each row and class only once.
    fn compute_range_dots(&self, vectors: Range<usize>, w: &[f64], dots: &mut [f64]) {
        let (count, rival_count) = (self.class_count(), (self.class_count() - 1).max(1));
        let rows = vectors.start / rival_count..vectors.end.div_ceil(rival_count);
        let scores = self.score_classes(rows.clone(), w);
        let mut all = Vec::with_capacity(scores.len());
        for (row, scores) in rows.zip(scores.chunks(count)) {
            let (class, slack_product) = (self.class_of(row), self.slack_product(row, w));
            let subtract = |rival: &f64| scores[class] - rival + slack_product;
            all.extend(scores[..class].iter().map(subtract));
            all.extend(scores[class + 1..].iter().map(subtract));
            all.extend((count == 1).then(|| subtract(&0.0)));
        }
        dots.copy_from_slice(&all[vectors.start % rival_count..][..dots.len()]);
    }

    fn dot_with_abs_sum(&self, vector: usize, w: &[f64]) -> (f64, f64) {
        let (row, copies) = self.signed_blocks(vector);
        let own = self.slack_product(row, w);
        copies.fold((own, own.abs()), |sums, (first, sign)| {
            let block = &w[first..][..self.rows.dim()];
            let (dot, size) = self.rows.score_with_abs_sum(row, block);
            (sums.0 + sign * dot, sums.1 + size)
        })
    }
}

impl Matrix for LiftedRows<'_> {
    fn info(&self) -> MatrixInfo {
        let (n, class_count) = (self.rows.len(), self.class_count());
        let column_count = self
            .slack_column(n)
            .unwrap_or(class_count * self.rows.dim());
        MatrixInfo {
            shape: [n * (class_count - 1).max(1), column_count],
            layout: Layout::Sparse,
            row_length: class_count.min(2) * (self.rows.row_length() + 1),
            entry_bytes: size_of::<f64>(),
            is_integer: self.rows.is_integer() && self.root_slack == 0.0,
        }
    }

    fn reduce_rows(&self, selection: RowSelection, reduction: Reduction, [first, second]: Sums) {
        if let (RowSelection::Range(range), Reduction::Dot(w)) = (&selection, reduction)
            && range.len() >= self.class_count()
        {
            return self.compute_range_dots(range.clone(), w, first);
        }
        // The vectors of one row have the same norm.
        let (rival_count, mut same_row, mut square) = ((self.class_count() - 1).max(1), 0..0, 0.0);
        let fraction = f64::from(!self.rows.is_integer_valued() || self.root_slack != 0.0);
        for (index, vector) in selection.iter().enumerate() {
            match reduction {
                Reduction::Dot(w) => first[index] = self.dot(vector, w),
                Reduction::DotWithAbsSum(w) => {
                    (first[index], second[index]) = self.dot_with_abs_sum(vector, w);
                }
                Reduction::Squares => {
                    if !same_row.contains(&vector) {
                        let start = vector - vector % rival_count;
                        (same_row, square) = (start..start + rival_count, 0.0);
                        self.for_each_entry(vector, &mut |_, z| square += z * z);
                    }
                    (first[index], second[index]) = (square, fraction);
                }
            }
        }
    }

    fn dot(&self, vector: usize, w: &[f64]) -> f64 {
        let (row, own, rival) = self.locate_vector(vector);
        let score = |class| self.rows.score(row, self.class_block(class, w));
        score(own) - rival.map_or(0.0, score) + self.slack_product(row, w)
    }

    fn add_row(&self, vector: usize, step: f64, w: &mut [f64]) {
        let (row, copies) = self.signed_blocks(vector);
        for (first, sign) in copies {
            let block = &mut w[first..][..self.rows.dim()];
            self.rows.add_row(row, sign * step, block);
        }
        if let Some(j) = self.slack_column(row) {
            w[j] += step * self.root_slack;
        }
    }

    fn for_each_entry(&self, vector: usize, visit: &mut dyn FnMut(usize, f64)) {
        let (row, copies) = self.signed_blocks(vector);
        for (first, sign) in copies {
            self.rows
                .for_each_entry(row, |j, z| visit(first + j, sign * z));
        }
        if let Some(j) = self.slack_column(row) {
            visit(j, self.root_slack);
        }
    }

    fn for_each_term(&self, vector: usize, visit: &mut dyn FnMut(usize, Term)) {
        let (row, copies) = self.signed_blocks(vector);
        for (first, sign) in copies {
            let signed = |j, z: Term| visit(first + j, z.negated_if(sign < 0.0));
            self.rows.for_each_term(row, signed);
        }
        if let Some(j) = self.slack_column(row) {
            visit(j, self.root_slack.to_term());
        }
    }
}

impl<'a> Rows<'a> {
    /// Labels for `with_labels`, from each row's index in this view.
    pub fn create_labels(&self, is_positive: impl Fn(usize) -> bool) -> Result<Vec<i8>> {
        let mut labels = try_filled(0, self.labels.len(), "the labels")?;
        for row in 0..self.len() {
            labels[self.matrix_index(row)] = if is_positive(row) { 1 } else { -1 };
        }
        Ok(labels)
    }

    /// The same view with other labels, one for each row of the matrix.
    pub fn with_labels(&self, labels: &'a [i8]) -> Self {
        assert!(labels.len() == self.labels.len());
        Self { labels, ..*self }
    }
}
