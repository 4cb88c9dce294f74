//! The Panewise server and its commands.

pub mod activity;
pub mod answer;
pub mod backup;
#[cfg(feature = "sql")]
mod client;
mod console;
pub mod demo;
mod front;
mod gzip;
mod http;
pub mod import;
pub mod ingest;
pub mod learn;
#[cfg(feature = "sql")]
pub mod load;
pub mod logs;
mod observers;
mod place;
pub mod plan;
#[cfg(feature = "sql")]
pub mod query;
pub mod reload;
mod remote;
pub mod replan;
mod saved;
pub mod serve;
pub mod service;
pub mod synthetic;
pub mod terminal;
mod tls;
pub mod workload;
