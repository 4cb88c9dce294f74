//! The planner, driven with leaves as a front end would lower them.

mod build;
mod constraints;
mod grids;
mod optimality;
mod properties;
mod sharing;
mod tables;
