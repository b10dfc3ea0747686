//! The integer parser of the contest command.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::call::run_detached;
use crate::runtime::allocation::try_reserve;

/// Parses the int64 tokens of `text`. Also returns the offset of the first invalid token, if any.
#[pyfunction]
pub fn read_integers<'py>(
    py: Python<'py>,
    text: &[u8],
) -> PyResult<(Bound<'py, PyArray1<i64>>, Option<usize>)> {
    let (values, stop) = run_detached(py, Some(1), None, |context| {
        let mut values = Vec::new();
        for token in text
            .split(u8::is_ascii_whitespace)
            .filter(|token| !token.is_empty())
        {
            if values.len() % (1 << 16) == 0 {
                context.check_cancelled()?;
                try_reserve(&mut values, 1 << 16, "the input")?;
            }
            match str::from_utf8(token).map(str::parse) {
                Ok(Ok(value)) => values.push(value),
                _ => return Ok((values, text.element_offset(&token[0]))),
            }
        }
        Ok((values, None))
    })?;
    Ok((PyArray1::from_vec(py, values), stop))
}
