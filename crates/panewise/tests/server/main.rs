//! The real binary, driven over HTTP and by signals as its users drive it.

mod access;
#[cfg(feature = "sql")]
mod accuracy;
mod api;
mod backup;
#[cfg(feature = "sql")]
mod commands;
mod console;
mod declared;
mod demo;
mod durability;
#[cfg(feature = "sql")]
mod formats;
mod front;
mod harness;
mod lifecycle;
mod limits;
mod logs;
mod mutated_files;
mod mutations;
mod otlp;
mod read_only;
mod replicas;
#[cfg(feature = "sql")]
mod sql;
mod stopping;
mod tls;
mod write;
mod write_two;
