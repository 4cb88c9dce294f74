//! Stands in for the SQL part of a workload in a build without it.

use panewise_model::Aggregation;
use panewise_model::workload::{DeclaredQuery, Table};

use super::Tables;
use super::mistake::{Mistake, Place};

const PROBLEM: &str = "this build of Panewise has no SQL; build it with its default features";

/// Existing tables are refused too, since their views could not be kept up. Indices are not.
pub(super) fn tables(declared: &[Table], existing: &Tables) -> Result<Tables, Mistake> {
    let has_none =
        declared.is_empty() && existing.iter().all(|(_, table)| panewise_elastic::is_index(table));
    has_none.then(Vec::new).ok_or_else(|| {
        Mistake::new(Place::Table(0, "name"), format!("there are tables, but {PROBLEM}"))
    })
}

pub(super) fn leaves(_: &DeclaredQuery, _: &Tables) -> Result<Vec<Aggregation>, String> {
    Err(PROBLEM.to_owned())
}
