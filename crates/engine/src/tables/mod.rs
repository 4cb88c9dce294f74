//! Tables of rows. Their views are the engine's pane views; only the way into the cells differs.

mod backfill;
pub mod catalog;
pub mod catch_up;
pub mod change;
pub mod changelog;
pub mod columns;
pub mod dead;
pub mod definition;
pub mod edit;
pub mod expressions;
pub mod feed;
pub mod file;
pub mod flush;
pub mod fold;
pub mod identity;
pub mod joined;
mod leading;
pub mod locate;
pub mod numbering;
pub mod partition;
pub mod piece;
pub mod prepare;
pub mod rows;
pub mod run;
pub mod stream;
pub mod table;
