//! The working set: some vectors, their dual coefficients and, if it fits, their Gram matrix.

use std::ops::{Add, Range};

use super::KernelSolver;
use crate::certify::kernel::{FeatureVectors, Terms};
use crate::data::RowSelection;
use crate::data::scan::ScoredRow;
use crate::numeric::{DoubleDouble, Real};
use crate::runtime::allocation::{check_allocation, try_filled};
use crate::runtime::{Budgeted, WorkBudget, simd};
use crate::vectorised;

/// The arithmetic of a solver.
pub trait Precision: Real {
    /// The cost of one multiply-add, relative to float64.
    const COST: usize;

    /// Returns the row-major inner products between `vectors` and a few hundred `others`.
    fn compute_block(set: &WorkingSet<Self>, vectors: &[u32], others: &[u32]) -> Products<Self>;
}

type Products<T> = Budgeted<Vec<T>>;

impl Precision for f64 {
    const COST: usize = 1;

    fn compute_block(set: &WorkingSet<Self>, vectors: &[u32], others: &[u32]) -> Products<Self> {
        let (all, width, points) = (set.vectors, others.len(), &set.vectors.cache.points);
        let (other_rows, cost, tile) = (all.get_rows(others), all.value_cost(), points.tile_len());
        let block = points.pack_block(RowSelection::List(&other_rows))?;
        // For short rows, computing a value is faster than loading it from the cache.
        let get_column = |vector: u32| all.get_cached_column(vector).filter(|_| cost > 16);
        let is_missing = |vector: &&u32| get_column(**vector).is_none();
        let work = width * (8 * vectors.len() + vectors.iter().filter(is_missing).count() * cost);
        set.budget.consume(work)?;
        let mut products = try_filled(0.0, vectors.len() * width, "the working set")?;
        let fill_tile = |(vectors, out): (&[u32], &mut [f64])| {
            let missing = vectors.iter().filter(is_missing).map(|&v| all.get_row(v));
            let (missing, mut values) = (Vec::from_iter(missing), Vec::new());
            points.compute_values(RowSelection::List(&missing), &block, &mut values)?;
            let mut values = values.chunks(width);
            for (&vector, out) in vectors.iter().zip(out.chunks_mut(width)) {
                let entries = out.iter_mut().zip(&other_rows);
                match get_column(vector) {
                    Some(column) => entries.for_each(|(out, &row)| *out = column[row as usize]),
                    None => out.copy_from_slice(values.next().unwrap_or_default()),
                }
            }
            all.convert_to_products(vectors, others, out);
            Ok(())
        };
        let tiles = vectors.chunks(tile).zip(products.chunks_mut(tile * width));
        set.budget.context.parallel_map(tiles, work, fill_tile)?;
        Ok(products)
    }
}

impl Precision for DoubleDouble {
    const COST: usize = 12;

    fn compute_block(set: &WorkingSet<Self>, vectors: &[u32], others: &[u32]) -> Products<Self> {
        (set.vectors).compute_double_double_products(vectors, others, set.budget)
    }
}

pub struct WorkingSet<'a, T> {
    pub vectors: &'a FeatureVectors<'a>,
    pub budget: &'a WorkBudget<'a>,
    /// A *slot* is an index into `members` and `coefficients`.
    pub members: Vec<u32>,
    pub coefficients: Vec<T>,
    /// The rows of the Gram matrix's lower triangle. Empty if there are over `capacity` members.
    pub products: Vec<Vec<T>>,
    pub capacity: usize,
}

impl<'a, T: Precision> WorkingSet<'a, T> {
    pub fn new(solver: &KernelSolver<'a>) -> Self {
        Self {
            vectors: solver.vectors,
            budget: solver.budget,
            members: Vec::new(),
            coefficients: Vec::new(),
            products: Vec::new(),
            capacity: (2 * solver.memory_limit / size_of::<T>()).isqrt(),
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn has_products(&self) -> bool {
        self.len() <= self.capacity
    }

    pub fn get_product(&self, slot: usize, other: usize) -> T {
        self.products[slot.max(other)][slot.min(other)]
    }

    pub fn get_norm(&self, slot: usize) -> f64 {
        self.vectors.get_norm(self.members[slot])
    }

    pub fn is_active(&self, slot: usize) -> bool {
        self.coefficients[slot].to_f64() > 0.0
    }

    /// Returns the scores of the vectors of `rows`, or of all. Those above 1 are float64 at most.
    pub fn compute_scores(&self, terms: &Terms, rows: Option<&[u32]>) -> Budgeted<Vec<f64>> {
        let (vectors, budget, refines) = (self.vectors, self.budget, T::COST > 1);
        let get_cost = |term: &(u32, DoubleDouble)| match vectors.get_cached_column(term.0) {
            Some(_) if rows.is_none() => 1,
            _ => vectors.value_cost(),
        };
        let row_cost = terms.iter().map(get_cost).sum::<usize>() + 20 * vectors.rival_count();
        budget.consume(rows.map_or(vectors.rows().len(), <[u32]>::len) * row_cost)?;
        let (mut scores, errors) = vectors.compute_scores(terms, rows, refines, budget.context)?;
        if refines {
            let is_satisfied = |&index: &usize| scores[index] - errors[index] > 1.0;
            let uncertain = Vec::from_iter((0..scores.len()).filter(|index| !is_satisfied(index)));
            let selected = Vec::from_iter(uncertain.iter().map(|&i| self.get_vector(rows, i)));
            let refined = vectors.refine_scores(terms, &selected, budget)?;
            (uncertain.into_iter().zip(refined)).for_each(|(i, (score, _))| scores[i] = score);
        }
        Ok(scores)
    }

    /// Returns the vector whose score has this `index` in the result of `compute_scores`.
    pub fn get_vector(&self, rows: Option<&[u32]>, index: usize) -> u32 {
        let rivals = self.vectors.rival_count();
        let get_vector = |rows: &[u32]| rows[index / rivals] as usize * rivals + index % rivals;
        rows.map_or(index, get_vector) as u32
    }

    /// Pairs the members with the nonzero values of `coefficients`.
    pub fn to_terms(&self, coefficients: &[T]) -> Vec<(u32, DoubleDouble)> {
        let pairs = self.members.iter().zip(coefficients);
        let mut terms = Vec::from_iter(pairs.map(|(&vector, &a)| (vector, a.into())));
        terms.retain(|term: &(u32, DoubleDouble)| term.1.high != 0.0);
        terms.sort_unstable_by_key(|term| term.0);
        terms
    }

    /// Removes the members with a = 0, except the `retained` slots. The order is preserved.
    pub fn remove_inactive(&mut self, retained: &[ScoredRow]) {
        let mut kept = Vec::from_iter((0..self.len()).filter(|&slot| self.is_active(slot)));
        kept.extend(retained.iter().map(|scored| scored.1 as usize));
        kept.sort_unstable();
        let first = (0..kept.len()).take_while(|&i| kept[i] == i).count();
        for (index, &slot) in kept.iter().enumerate().skip(first) {
            self.members[index] = self.members[slot];
            self.coefficients[index] = self.coefficients[slot];
            if slot < self.products.len() {
                self.products.swap(index, slot);
                let row = &mut self.products[index];
                (first..=index).for_each(|i| row[i] = row[kept[i]]);
                row.truncate(index + 1);
            }
        }
        self.members.truncate(kept.len());
        self.coefficients.truncate(kept.len());
        self.products.truncate(kept.len());
    }

    pub fn extend(&mut self, terms: &Terms) -> Budgeted<()> {
        self.members.extend(terms.iter().map(|term| term.0));
        let convert = |(_, a): &(u32, DoubleDouble)| T::from(a.high) + T::from(a.low);
        self.coefficients.extend(terms.iter().map(convert));
        if !self.has_products() {
            self.products.clear();
        }
        while self.has_products() && self.products.len() < self.len() {
            let rows = self.compute_gram_rows(self.products.len())?;
            self.products.extend(rows);
        }
        Ok(())
    }

    /// Computes one tile of rows of the Gram matrix's lower triangle, from slot `start`.
    pub fn compute_gram_rows(&self, start: usize) -> Budgeted<Vec<Vec<T>>> {
        let end = self.len().min(start + self.vectors.cache.points.tile_len());
        let (members, width) = (&self.members[..end], end - start);
        check_allocation::<T>(3 * width * end, "the working set")?;
        let columns = T::compute_block(self, members, &members[start..])?;
        let mut rows = Vec::from_iter((start..end).map(|slot| Vec::with_capacity(slot + 1)));
        // Transposes in blocks that fit the CPU cache.
        for (block, chunk) in columns.chunks(32 * width).enumerate() {
            for (index, row) in rows.iter_mut().enumerate() {
                let count = (start + index + 1).saturating_sub(32 * block);
                row.extend(chunk.chunks_exact(width).take(count).map(|x| x[index]));
            }
        }
        Ok(rows)
    }

    /// Returns the Gram matrix times `x`.
    pub fn multiply(&self, x: &[T]) -> Budgeted<Vec<T>> {
        if !self.has_products() {
            return self.multiply_block(0..self.len(), &self.to_terms(x));
        }
        let products = &self.products;
        let add_rows = |slots: Range<usize>, sums: &mut [T]| {
            vectorised!(simd::active_level(), simd => for slot in slots {
                let row = &products[slot];
                sums[slot] = T::dot_simd(simd, row, x);
                if x[slot].to_f64() != 0.0 {
                    T::axpy_simd(simd, x[slot], &row[..slot], &mut sums[..slot]);
                }
            })
        };
        sum_over_triangle(self.len(), T::COST, self.budget, &add_rows)
    }

    /// Returns the scores of `slots` under `terms`, from newly computed kernel values.
    pub fn multiply_block(&self, slots: Range<usize>, terms: &Terms) -> Budgeted<Vec<T>> {
        let (members, rivals) = (&self.members[slots], self.vectors.rival_count());
        let scores = self.compute_scores(terms, Some(&self.vectors.get_rows(members)))?;
        let select = |(scores, &vector): (&[f64], &u32)| scores[vector as usize % rivals].into();
        Ok(scores.chunks(rivals).zip(members).map(select).collect())
    }
}

/// Returns the `m` sums that `add_rows` accumulates over the rows of a triangle, in parallel. The
/// partition depends only on `m`, so the result does not depend on the thread count.
pub fn sum_over_triangle<T: Copy + Default + Send + Add<Output = T>>(
    m: usize,
    cost: usize,
    budget: &WorkBudget,
    add_rows: &(dyn Fn(Range<usize>, &mut [T]) + Sync),
) -> Budgeted<Vec<T>> {
    budget.consume(cost * m * (m + 40))?;
    let (count, context) = (((m * m) >> 20).clamp(1, 16), budget.context);
    let get_boundary = |index: usize| (m * m * index / count).isqrt();
    let mut partial_sums = context.parallel_map(0..count, cost * m * m / 4, |index| {
        let mut sums = vec![T::default(); m];
        add_rows(get_boundary(index)..get_boundary(index + 1), &mut sums);
        Ok(sums)
    })?;
    let mut totals = partial_sums.swap_remove(0);
    for sums in partial_sums {
        (totals.iter_mut().zip(sums)).for_each(|(total, sum)| *total = *total + sum);
    }
    Ok(totals)
}
