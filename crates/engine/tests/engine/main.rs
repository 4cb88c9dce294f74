//! The engine through its public interface.

mod concurrency;
mod durability;
mod edits;
mod histograms;
mod month;
mod plain;
mod repeats;
mod rig;
mod simulation;
mod statistics;
mod summaries_only;
mod tables;
mod writes;
