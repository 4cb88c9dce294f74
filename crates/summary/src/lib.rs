//! Mergeable states, and the kernels that fold samples into them.
//!
//! Views, raw reads and the front ends' own aggregations all run these kernels, which is why
//! their answers agree.

mod cell;
mod cells;
mod counter;
mod moments;
mod quantile;
mod samples;
mod series_function;
mod sum;

pub use cells::{Cells, Malformed};
pub use quantile::quantile;
pub use samples::{ABSENT, Samples, SamplesBuf, is_absent};
pub use series_function::Evaluator;
