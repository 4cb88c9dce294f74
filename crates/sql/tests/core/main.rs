//! SQL in the default dialect, over raw data and over views.

mod cache;
mod limits;
mod promise;
mod random;
mod rig;
mod scripts;
