//! Operations on the stored entries of one sparse row, whose columns may be in any order.

use fearless_simd::{prelude::*, u32x16};

use crate::runtime::simd;
use crate::vectorised;

/// The length up to which comparing all pairs of columns in SIMD is faster than sorting them.
pub(super) const MAX_PAIRWISE_LEN: usize = 256;

#[derive(Default)]
pub(super) struct Entries {
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

impl Entries {
    /// Sorts by column. The columns must be distinct.
    pub fn sort(&mut self, scratch: &mut Self) {
        if !self.columns.is_sorted() {
            scratch.columns.resize(self.columns.len(), 0);
            scratch.values.resize(self.columns.len(), 0.0);
            let (columns, values) = (&mut scratch.columns[..], &mut scratch.values[..]);
            for_each_rank(&self.columns, |index, rank| {
                (columns[rank], values[rank]) = (self.columns[index], self.values[index]);
            });
            std::mem::swap(self, scratch);
        }
    }

    /// Subtracts `center` in the ascending columns `centered` of sorted entries, which stay sorted.
    pub fn subtract_sorted(&mut self, centered: &[u32], center: &[f64]) {
        let mut position = 0;
        for &j in centered {
            position += self.columns[position..]
                .iter()
                .take_while(|&&k| k < j)
                .count();
            if self.columns.get(position) != Some(&j) {
                self.columns.insert(position, j);
                self.values.insert(position, 0.0);
            }
            self.subtract(position, center[j as usize]);
        }
    }

    /// The same for entries in any order. It searches for 16 columns at once.
    pub fn subtract_unsorted(&mut self, centered: &[u32], center: &[f64]) {
        vectorised!(simd::active_level(), simd => for keys in centered.chunks(16) {
            let (lanes, mut positions) = (load_padded(simd, keys), u32x16::splat(simd, u32::MAX));
            for (position, &j) in (0..).zip(&self.columns) {
                positions = lanes.simd_eq(j).select(u32x16::splat(simd, position), positions);
            }
            for (&j, &position) in keys.iter().zip(positions.as_slice()) {
                if position == u32::MAX {
                    self.push(j, -center[j as usize]);
                } else {
                    self.subtract(position as usize, center[j as usize]);
                }
            }
        })
    }

    #[inline(always)]
    fn subtract(&mut self, position: usize, center: f64) {
        self.values[position] = (self.values[position] - center).clamp(f64::MIN, f64::MAX);
    }

    pub fn push(&mut self, column: u32, value: f64) {
        self.columns.push(column);
        self.values.push(value);
    }
}

/// Loads up to 16 `keys`, and repeats the last one in the remaining lanes.
#[inline(always)]
fn load_padded<S: Simd>(simd: S, keys: &[u32]) -> u32x16<S> {
    match keys.first_chunk::<16>() {
        Some(&keys) => keys.simd_into(simd),
        None => u32x16::from_fn(simd, |lane| keys[lane.min(keys.len() - 1)]),
    }
}

/// Calls `visit` with each index of `columns` and the number of smaller columns.
pub(super) fn for_each_rank(columns: &[u32], mut visit: impl FnMut(usize, usize)) {
    if columns.len() > MAX_PAIRWISE_LEN {
        let to_key = |(index, &j)| u64::from(j) << 32 | index;
        let (mut keys, mut rank) = (Vec::from_iter((0..).zip(columns).map(to_key)), 0);
        keys.sort_unstable();
        for (position, &key) in keys.iter().enumerate() {
            let is_duplicate = key >> 32 == keys[rank] >> 32;
            rank = if is_duplicate { rank } else { position };
            visit(key as u32 as usize, rank);
        }
        return;
    }
    vectorised!(simd::active_level(), simd => for (group, keys) in columns.chunks(16).enumerate() {
        let (lanes, mut ranks) = (load_padded(simd, keys), u32x16::splat(simd, 0));
        for &j in columns {
            ranks = lanes.simd_gt(j).select(ranks + 1, ranks);
        }
        (0..keys.len()).for_each(|lane| visit(16 * group + lane, ranks[lane] as usize));
    })
}
