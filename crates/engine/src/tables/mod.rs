//! Tables of rows. Their views are the engine's pane views; only the way into the cells differs.

mod backfill;
pub mod catalog;
pub mod change;
pub mod columns;
pub mod definition;
pub mod expressions;
pub mod feed;
pub mod file;
pub mod fold;
pub mod numbering;
pub mod rows;
pub mod table;
