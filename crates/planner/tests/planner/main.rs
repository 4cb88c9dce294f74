//! The planner, driven with leaves as a front end would lower them.

mod build;
mod constraints;
mod grids;
mod properties;
mod sharing;
mod tables;
