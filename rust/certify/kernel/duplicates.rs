//! Presolve for duplicate rows, which are found by hashing and compared exactly.
//!
//! The dual problem is convex and symmetric in c copies of a labelled row, so some optimum gives
//! them equal coefficients. They therefore act as one row with slack λ/c, and M is unchanged.

use std::hash::BuildHasher;

use crate::certify::{Combination, Infeasibility};
use crate::data::{Classes, LiftedRows, Rows};
use crate::numeric::Term;
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Context, Result};

pub struct DistinctRows {
    /// The first row of each set of copies, ascending, and the size of each set.
    pub indices: Vec<u32>,
    pub counts: Vec<u32>,
    /// For each row, the position of its set in `indices`.
    pub sets: Vec<u32>,
    /// Without slack, the first pair of equal rows with different labels, whose vectors cancel.
    pub infeasibility: Option<Infeasibility>,
}

/// Returns the nonzero entries of a row, in column order.
pub(super) fn read_entries(rows: &Rows, row: u32) -> Vec<(usize, Term)> {
    let mut entries = Vec::with_capacity(rows.row_length());
    let push = &mut |j, x: Term| entries.extend((x.magnitude != 0).then_some((j, x)));
    (rows.matrix()).for_each_term(rows.matrix_index(row as usize), push);
    entries.sort_unstable_by_key(|entry| entry.0);
    entries
}

/// A sum of hashes, so that the storage order of the entries does not matter.
fn hash_row(rows: &Rows, row: usize) -> u64 {
    let (hasher, mut sum) = (foldhash::quality::FixedState::default(), 0u64);
    let add_term = &mut |j: usize, x: Term| {
        let hash = hasher.hash_one((j, x.exponent, x.negative, x.magnitude));
        sum = sum.wrapping_add(hash * u64::from(x.magnitude != 0));
    };
    (rows.matrix()).for_each_term(rows.matrix_index(row), add_term);
    sum
}

impl DistinctRows {
    pub fn new(
        rows: &Rows,
        classes: Option<Classes>,
        slack: f64,
        context: &Context,
    ) -> Result<Self> {
        let (n, block) = (rows.len(), rows.block_len());
        let mut keys = try_collect((0..n as u32).map(|row| (0, row)), "the rows")?;
        context.parallel_map(keys.chunks_mut(block), 16 * n * rows.row_length(), |keys| {
            (keys.iter_mut()).for_each(|key| key.0 = hash_row(rows, key.1 as usize));
            Ok(())
        })?;
        keys.sort_unstable();
        let get_class = |row: u32| match classes {
            Some((labels, _)) => labels[rows.id(row as usize)],
            None => u32::from(rows.label(row as usize) > 0.0),
        };
        let (mut sets, mut conflict) = (try_collect(0..n as u32, "the rows")?, None);
        let groups = keys.chunk_by(|a, b| a.0 == b.0);
        for group in groups.filter(|group| group.len() > 1) {
            context.check_cancelled()?;
            let (first, mut first_by_class) = (group[0].1, foldhash::HashMap::default());
            let entries = read_entries(rows, first);
            let is_copy = |key: &&(u64, u32)| read_entries(rows, key.1) == entries;
            for &(_, row) in group.iter().filter(is_copy) {
                // λ/c must not underflow.
                if slack == 0.0 || slack > 1e-290 {
                    sets[row as usize] = *first_by_class.entry(get_class(row)).or_insert(row);
                }
                if slack == 0.0 && get_class(row) != get_class(first) {
                    conflict = Some(conflict.unwrap_or((row, first)).min((row, first)));
                }
            }
        }
        let (mut indices, mut counts) = (Vec::new(), try_filled(0, n, "the rows")?);
        for row in 0..n {
            let (first, next_set) = (sets[row] as usize, indices.len() as u32);
            sets[row] = if first == row { next_set } else { sets[first] };
            indices.extend((first == row).then_some(row as u32));
            counts[sets[row] as usize] += 1;
        }
        let lifted = LiftedRows::new(rows, classes);
        let get_vector =
            |row, other| classes.map_or(row, |_| lifted.index_vector(row, get_class(other)));
        let combine =
            |(a, b)| Combination::new(vec![(get_vector(a, b), 1.0), (get_vector(b, a), 1.0)]);
        let infeasibility = conflict.map(combine).map(Infeasibility);
        Ok(Self {
            indices,
            counts,
            sets,
            infeasibility,
        })
    }
}
