//! The core of fastptron. Its layers, each of which imports only those before it, are `runtime`,
//! `numeric`, `data`, `kernel`, `model`, `certify`, `solver`, `margin`, `screening`, `train`,
//! `holdout`, `estimator` and `bindings`.

// Without the bindings, the tests need no Python library to link to.
#[cfg(not(test))]
mod bindings;
pub mod certify;
pub mod data;
pub mod estimator;
pub mod holdout;
pub mod kernel;
pub mod margin;
pub mod model;
pub mod numeric;
pub mod runtime;
pub mod screening;
pub mod solver;
#[cfg(test)]
mod testing;
pub mod train;
