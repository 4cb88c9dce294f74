//! Panewise in front of a stand-in for Prometheus, which is an engine behind a small HTTP server.

mod answers;
mod forwarding;
mod head;
mod partial;
mod rig;
mod tiles;
mod upkeep;
