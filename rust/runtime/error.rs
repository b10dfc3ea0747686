//! The error type of the core.

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// Invalid input, or input that exceeds a documented limit. The message names the cause.
    Invalid(String),
    /// A CSR row stores the same column twice.
    DuplicateEntries,
    /// A weight overflowed the named type.
    Overflow(&'static str),
    /// Another value is out of range. The message names the value and the remedy.
    OutOfRange(String),
    /// The named allocation failed.
    OutOfMemory(&'static str),
    /// The caller cancelled the computation.
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;
