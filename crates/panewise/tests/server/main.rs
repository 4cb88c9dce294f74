//! The real binary, driven over HTTP and by signals as its users drive it.

mod access;
#[cfg(feature = "sql")]
mod accuracy;
mod api;
#[cfg(feature = "sql")]
mod commands;
mod declared;
mod demo;
mod durability;
mod front;
mod harness;
mod lifecycle;
mod otlp;
mod replicas;
#[cfg(feature = "sql")]
mod sql;
mod write;
mod write_two;
