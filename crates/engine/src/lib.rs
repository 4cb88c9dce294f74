//! Stores raw data durably, keeps views current as it arrives, and answers aggregations from both.
//!
//! A view is a cache of one operation, the scan of raw data into states, and its coverage says
//! where the cache holds. Upkeep, repair, backfill and raw reads all run that scan, so an answer
//! never depends on how far upkeep has come.
//!
//! Every call blocks. The engine does no background work: its owner calls [`Engine::maintain`].

mod apply;
mod backup;
mod bypass;
mod checkpoint;
mod clock;
mod commit;
mod deadline;
mod derived;
mod disk;
mod engine;
mod error;
mod index;
mod label_order;
mod maintain;
mod materialized;
mod metadata;
pub mod parallel;
mod raw;
mod read;
mod refusals;
mod remote_write;
mod report;
mod scan;
mod settings;
mod source;
mod state;
mod statistics;
mod tables;
mod timeline;
mod views;
mod watch;

pub use backup::{Backup, check_directory};
pub use bypass::{views_are_bypassed, without_views};
pub use clock::{Clock, ManualClock, SystemClock};
pub use deadline::{Deadline, Stopped};
pub use derived::Fill;
pub use disk::directory::check_format;
pub use disk::writes::{Disk, Operation as DiskOperation};
pub use engine::Engine;
pub use error::{BackupError, ReadError, StorageError, TableError, WriteError};
pub use maintain::Usage;
pub use materialized::{
    Cadence, Input as RefreshInput, Materialized, Method, Refresh, Refreshing,
    Status as MaterializedStatus, Through,
};
pub use read::{
    Answer, FREQUENT_VALUE, Leaf, PinnedRead, Reading, Recorded, Route, Selection, Snapshot,
    TableAnswer, TableReading, TableScan, Together,
};
pub use refusals::{Cause, Refusals};
pub use remote_write::{Batch, BatchError, MAX_BODY_BYTES, WriteRequest, fields as protobuf};
pub use report::{Ingested, ViewReport};
pub use settings::Settings;
pub use tables::columns::{Values as ColumnValues, to_array};
pub use tables::definition::{Changes, TableDefinition};
pub use tables::edit::Edit;
pub use tables::expressions::{Expression, Expressions};
pub use tables::feed::Feed;
pub use tables::partition::{Partition, Partitioning};
pub use tables::rows::Part;
pub use views::recording::{Recording, Supply};
pub use watch::Watch;
