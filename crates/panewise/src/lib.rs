//! The Panewise server and its commands.

pub mod answer;
#[cfg(feature = "sql")]
mod client;
pub mod demo;
mod http;
pub mod import;
pub mod ingest;
#[cfg(feature = "sql")]
pub mod load;
pub mod plan;
#[cfg(feature = "sql")]
pub mod query;
pub mod replan;
mod saved;
pub mod serve;
mod service;
pub mod synthetic;
mod terminal;
pub mod workload;
