//! Panewise in front of a stand-in for Prometheus, which is an engine behind a small HTTP server.

mod answers;
mod forwarding;
mod rig;
mod upkeep;
