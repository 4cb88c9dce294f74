//! The Panewise server and its commands.

pub mod answer;
pub mod demo;
mod http;
pub mod plan;
pub mod serve;
mod service;
pub mod synthetic;
pub mod workload;
