//! The statements that change tables.

mod definition;
mod insert;

pub use definition::{alter_table, create_table, drop_tables};
pub use insert::{Insertion, Target};
