//! The statements that change tables.

mod definition;
mod insert;
mod options;
mod partition;
mod update;

pub use definition::{alter_table, create_table, drop_tables};
pub use insert::{Insertion, Target};
pub use options::Setting;
pub use partition::alter_partition;
pub use update::Revision;
