//! SQL in the default dialect, over raw data and over views.

mod accuracy;
mod batch;
mod cache;
mod changes;
mod crashes;
mod disk;
mod large;
mod limits;
mod promise;
mod random;
mod rewrite;
mod rig;
mod scripts;
mod simulation;
