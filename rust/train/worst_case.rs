//! The maximum number of mistakes over all orders, by dynamic programming:
//! V(w) = max over mistakes z of 1 + V(w + z).

use foldhash::{HashMap, HashMapExt};

use crate::data::{LiftedRows, RowSelection, Rows};
use crate::margin::{Effort, MarginProblem, Separability};
use crate::runtime::{Context, Error, Result};

/// Limits on the number of weight vectors, their total size and the multiply-adds.
const MAX_STATES: usize = 1_000_000;
const MAX_STORED_VALUES: usize = 16_000_000;
const MAX_WORK: usize = 400_000_000;
/// Entries are below this, so no reachable weight overflows.
const MAX_ENTRY: f64 = (1u64 << 40) as f64;

/// A stack frame of the depth-first search, with the best row and its mistake count so far.
#[derive(Clone, Copy, Default)]
struct Frame {
    next_row: usize,
    mistakes: u32,
    row: u32,
}

/// The trace of a worst-case order.
pub fn find_worst_case(rows: &Rows, threshold: f64, context: &Context) -> Result<Vec<i64>> {
    let (n, dim) = (rows.len(), rows.dim());
    let limit = (MAX_STORED_VALUES / dim).min(MAX_WORK / n / (dim + 10));
    let limit = limit.min(MAX_STATES);
    let limit_error = || {
        Error::Invalid(format!(
            "the search for the worst case is past its limit of {limit} weight vectors for {n} \
             rows of {} features; use fewer rows, smaller integers or a wider margin",
            rows.feature_count()
        ))
    };
    if !rows.is_integer_valued() || rows.radius() >= MAX_ENTRY {
        let message = "worst_case needs X to hold whole numbers, in rows shorter than 2^40";
        return Err(Error::Invalid(message.into()));
    }
    // At w = 0 every row is a mistake, and leads to its own state.
    if limit <= n {
        return Err(limit_error());
    }
    let problem = MarginProblem::new(LiftedRows::new(rows, None), 0.0, None);
    let (verdict, _) =
        problem.decide_separability(Effort::Training, &context.without_progress())?;
    if verdict == Separability::Inseparable {
        let message = "the data is inseparable, so the worst order never ends";
        return Err(Error::Invalid(message.into()));
    }
    let mut values = vec![0.0; n * dim];
    rows.read_rows(RowSelection::Range(0..n), &mut values, dim);
    let values: Vec<i64> = values.iter().map(|&z| z as i64).collect();
    let z = |row: usize| &values[row * dim..][..dim];
    let add_row = |w: &mut [i64], row, step: i64| {
        w.iter_mut().zip(z(row)).for_each(|(w, z)| *w += step * z);
    };
    let is_mistake = |w: &[i64], row| {
        let products = w.iter().zip(z(row));
        let score: i128 = products.map(|(&w, &z)| i128::from(w) * i128::from(z)).sum();
        score <= threshold as i128
    };

    let mut memo: HashMap<Box<[i64]>, (u32, u32)> = HashMap::new();
    let mut stack = vec![Frame::default()];
    let mut w = vec![0; dim];
    while let Some(frame) = stack.last_mut() {
        let Some(row) = (frame.next_row..n).find(|&row| is_mistake(&w, row)) else {
            memo.insert(w.as_slice().into(), (frame.mistakes, frame.row));
            stack.pop();
            if let Some(parent) = stack.last() {
                add_row(&mut w, parent.next_row, -1);
            }
            continue;
        };
        frame.next_row = row;
        add_row(&mut w, row, 1);
        if let Some(&(remaining, _)) = memo.get(w.as_slice()) {
            if remaining >= frame.mistakes {
                (frame.mistakes, frame.row) = (remaining + 1, row as u32);
            }
            frame.next_row += 1;
            add_row(&mut w, row, -1);
            continue;
        }
        let states = memo.len() + stack.len();
        if states >= limit {
            return Err(limit_error());
        }
        if states.is_multiple_of(256) {
            context.report_progress(states as u64, None);
            context.check_cancelled()?;
        }
        stack.push(Frame::default());
    }

    let mut trace = Vec::new();
    while let (1.., row) = memo[w.as_slice()] {
        trace.push(row.into());
        add_row(&mut w, row as usize, 1);
    }
    Ok(trace)
}
