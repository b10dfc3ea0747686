//! Bounds on the radius D = max |z|.

use crate::data::feature_transform::MAX_DENSIFIED_DIM;
use crate::data::{MIN_NORM, RowSelection, Rows, scan};
use crate::numeric::{round_down, round_up, vector};
use crate::runtime::{Context, Result};

/// A lower and an upper bound on D.
pub fn certify_radius(rows: &Rows, context: &Context) -> Result<(f64, f64)> {
    // The stored row norms are within a relative error of 2^-19, unless they are near `MIN_NORM`.
    let cutoff = match rows.radius() {
        radius if radius > 1e6 * MIN_NORM => radius.min(f64::MAX) * (1.0 - 1e-5),
        _ => 0.0,
    };
    let max_bounds = |a: (f64, f64), b: (f64, f64)| (a.0.max(b.0), a.1.max(b.1));
    let chunk_len = 1 + usize::from(!rows.is_sparse()) * (1 << 15) / rows.dim();
    let blocks = scan::map_blocks(rows, 1, context, |range| {
        let (mut values, mut bounds) = (Vec::new(), (0.0, 0.0));
        let candidates = range.filter(|&row| rows.norm(row) >= cutoff);
        for chunk in Vec::from_iter(candidates.map(|row| row as u32)).chunks(chunk_len) {
            if rows.is_sparse() && rows.dim() > MAX_DENSIFIED_DIM {
                values.clear();
                rows.for_each_entry(chunk[0] as usize, |_, z| values.push(z));
            } else {
                values.resize(chunk.len() * rows.dim(), 0.0);
                rows.read_rows(RowSelection::List(chunk), &mut values, rows.dim());
            }
            for z in values.chunks((values.len() / chunk.len()).max(1)) {
                let (norm, count) = (vector::norm(z), z.len() / 2 + 4);
                bounds = max_bounds(bounds, (round_down(norm, count), round_up(norm, count)));
            }
        }
        Ok(bounds)
    })?;
    Ok(blocks.into_iter().fold((0.0, 0.0), max_bounds))
}
