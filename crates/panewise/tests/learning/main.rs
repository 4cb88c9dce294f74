//! Learning and reloading, on a clock that the tests set, with durations that they state.

mod lifetime;
mod patterns;
mod reload;
mod rig;
mod searches;
#[cfg(feature = "sql")]
mod sql;
