//! Mergeable states, and the kernels that fold samples into them.
//!
//! Views, raw reads and the front ends' own aggregations all run these kernels, which is why
//! their answers agree.

mod cell;
mod cells;
mod counter;
mod ddsketch;
mod distinct;
mod extremes;
mod frequent;
mod histogram;
mod hyperloglog;
mod integer_sum;
mod kll;
mod moments;
mod quantile;
mod quantiles;
mod samples;
mod scalar;
mod series_function;
mod sum;

pub use cells::{Cells, Malformed};
pub use distinct::Distinct;
pub use frequent::Frequent;
pub use histogram::*;
pub use quantile::{quantile, quantile_out_of_range};
pub use quantiles::Quantiles;
pub use samples::{ABSENT, Samples, SamplesBuf, is_absent};
pub use scalar::{Input, Rows, Scalar};
pub use series_function::Evaluator;
