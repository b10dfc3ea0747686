//! The row of maximum norm, by exact comparison.

use crate::data::{MIN_NORM, Rows};
use crate::numeric::{Dyadic, ExactSum, rounding_error};
use crate::runtime::{Context, Result};

/// The first row with the maximum |z|², and that exact value.
pub fn find_longest_row(rows: &Rows, context: &Context) -> Result<(usize, Dyadic)> {
    // The norm bounds have a relative error of 2^-19, unless they are near `MIN_NORM`.
    let min_candidate_norm = match rows.radius() {
        radius if radius > 1e6 * MIN_NORM => radius.min(f64::MAX) * (1.0 - 1e-5),
        _ => 0.0,
    };
    let longer = |old: (usize, Dyadic), new: (usize, Dyadic)| match new.1.cmp(&old.1).is_gt() {
        true => new,
        false => old,
    };
    let square = |row| {
        let mut sum = ExactSum::default();
        rows.for_each_term(row, |_, z| sum.add_product(z, z));
        (row, sum.to_exact())
    };
    let (n, block) = (rows.len(), rows.block_len());
    let parts = context.parallel_map((0..n).step_by(block), n, |start| {
        let mut max_lower_bound = f64::NEG_INFINITY;
        // Sum a row exactly only if its rounded square may exceed all earlier ones.
        let may_be_maximum = |&row: &usize| {
            let mut rounded = 0.0;
            rows.for_each_entry(row, |_, z| rounded += z * z);
            let error = rounding_error(rounded, rows.dim(), rows.is_integer_valued());
            let is_dominated = rounded + error <= max_lower_bound;
            max_lower_bound = max_lower_bound.max(rounded - error);
            !is_dominated
        };
        let candidates =
            (start..n.min(start + block)).filter(|&row| rows.norm(row) >= min_candidate_norm);
        Ok(candidates.filter(may_be_maximum).map(square).reduce(longer))
    })?;
    let found = parts.into_iter().flatten().reduce(longer);
    Ok(found.expect("the row that gave the radius is a candidate"))
}
