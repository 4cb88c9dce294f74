//! A view as the engine keeps it: its groups, its tiles, and the work that keeps them current.

pub mod answers;
pub mod groups;
pub mod kept;
pub mod level;
pub mod recent;
pub mod recording;
pub mod regroup;
pub mod roll_up;
pub mod store;
pub mod stretches;
pub mod tile;
pub mod upkeep;
