//! The real binary, driven over HTTP and by signals as its users drive it.

mod access;
mod api;
#[cfg(feature = "sql")]
mod commands;
mod declared;
mod demo;
mod durability;
mod harness;
mod lifecycle;
#[cfg(feature = "sql")]
mod sql;
mod write;
