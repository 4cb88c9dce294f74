//! The searches that a workload declares.

use std::sync::Arc;

use panewise_engine::TableDefinition;
use panewise_model::workload::ElasticSearch;
use panewise_model::{Accuracy, Aggregation, Bound, Timestamp};

use crate::catalog::Target;
use crate::date::DAY;
use crate::error::Result;
use crate::mapping::Index;
use crate::search::{Search, or_absent};
use crate::{Elastic, MOST_BUCKETS, Reply};

/// Two Mondays that begin a year, so that rounding `now` moves neither.
const NOWS: [Timestamp; 2] =
    [Timestamp::from_millis(40_177 * DAY), Timestamp::from_millis(42_004 * DAY)];

/// The leaves to plan for. Bounds that follow `now` are relative.
///
/// An index that does not exist yet has none, since it comes with its first documents.
pub fn readers(
    declared: &ElasticSearch,
    tables: &[(String, TableDefinition)],
    accuracy: Option<Accuracy>,
) -> Result<Vec<Aggregation>> {
    let all = Vec::from_iter(
        tables.iter().map(|(name, table)| Arc::new(Index::new(name, table.clone()))),
    );
    let indices =
        or_absent(Target { may_be_missing: true, ..Target::new(&declared.index) }.among(&all)?);
    let leaves = |now| {
        Ok::<Vec<_>, crate::Error>(
            search(declared, accuracy, now)
                .lower(&indices, Default::default(), MOST_BUCKETS)?
                .leaves()
                .cloned()
                .collect(),
        )
    };
    let (mut leaves, later) = (leaves(NOWS[0])?, leaves(NOWS[1])?);
    for (leaf, later) in leaves.iter_mut().zip(later) {
        for (bound, later) in
            [(&mut leaf.window.start, later.window.start), (&mut leaf.window.end, later.window.end)]
        {
            match *bound {
                Bound::Absolute(time) if *bound != later => {
                    *bound = Bound::Relative(time - NOWS[0])
                }
                _ => {}
            }
        }
    }
    Ok(leaves)
}

fn search(declared: &ElasticSearch, accuracy: Option<Accuracy>, now: Timestamp) -> Search<'_> {
    Search { accuracy, ..Search::new(Target::new(&declared.index), &declared.body, now) }
}

impl Elastic {
    pub fn declared(
        &self,
        declared: &ElasticSearch,
        accuracy: Option<Accuracy>,
        now: Timestamp,
    ) -> Result<Reply> {
        self.search(search(declared, accuracy, now)).map(Reply::from)
    }
}
