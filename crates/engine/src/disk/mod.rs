//! The files of a data directory.

pub mod archive;
pub mod directory;
pub mod log;
pub mod pack;
pub mod writes;
