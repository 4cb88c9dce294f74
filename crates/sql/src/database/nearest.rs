//! Finds the times at which a query that lacks raw data could be answered.

use panewise_engine::{Leaf, ReadError};
use panewise_model::Steps;

use super::{Asked, Database, Declared, readers};
use crate::bindings::Bindings;
use crate::{Dialect, Error, Session};

impl Database {
    /// A request's bounds reach the engine as fixed instants, which no other time would change.
    /// So the engine is asked again with windows that slide, and its suggestions are tried.
    pub(super) fn name_nearest_times(
        &self,
        mut error: Error,
        sql: &str,
        session: &Session,
        asked: Asked<'_>,
    ) -> Error {
        let Error::Read(ReadError::Unanswerable { what: _, time: _, nearest }) = &mut error else {
            return error;
        };
        let (dialect, tables) = (Dialect::Postgres, self.engine.tables());
        let parsed = Declared { sql: sql.to_owned(), dialect, accuracy: None }.parse(&tables).ok();
        let known = parsed.zip(self.snapshot().ok());
        let accuracy = known.and_then(|((query, _), snapshot)| snapshot.accuracy(&query, asked));
        let sliding = readers(sql, dialect, &tables, accuracy);
        let (sliding, steps) = (sliding.unwrap_or_default(), Steps::at(session.now));
        let leaves: Vec<_> =
            sliding.iter().map(|aggregation| Leaf { aggregation, steps }).collect();
        if let Err(ReadError::Unanswerable { what: _, time: _, nearest: mut suggested }) =
            self.engine.read_tables(&leaves, &[])
        {
            suggested.retain(|now| {
                let session = Session { now: *now, ..*session };
                self.start(sql, Bindings::without_parameters(session), asked, true).is_ok()
            });
            *nearest = suggested;
        }
        error
    }
}
