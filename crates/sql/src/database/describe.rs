//! Finds the types of a statement's parameters and columns.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::Query;

use super::{Database, blocking};
use crate::bindings::{Bindings, position};
use crate::resolver::Resolver;
use crate::syntax::{self, Command};
use crate::write::Insertion;
use crate::{Description, Error, Session, query};

impl Database {
    /// What a statement of the default dialect takes and returns, without running it.
    pub async fn describe(&self, sql: &str, session: &Session) -> Result<Description, Error> {
        blocking(|| {
            let ((command, count), snapshot) = (syntax::parse(sql)?, self.snapshot()?);
            let bindings = Bindings::without_parameters(*session);
            let mut resolver = Resolver::new(&snapshot.catalog, bindings);
            let inferred = |query: &Query| query::parameter_types(query.clone(), &resolver);
            let (known, query, schema) = match command {
                Command::Query(query) if count == 0 => (Vec::new(), Some(query), None),
                Command::Query(query) => (inferred(&query)?, Some(query), None),
                Command::Explain(query) => (inferred(&query)?, None, Some(query::explain_schema())),
                Command::Insert(insert) => {
                    let insertion = Insertion::of(*insert, &resolver)?;
                    let types = insertion.parameter_types();
                    (types.map_or_else(|| inferred(&insertion.source), Ok)?, None, None)
                }
                Command::Revise(revision) => {
                    let assigned = revision.parameter_types(&revision.target(&resolver)?.1);
                    ([inferred(&revision.query)?, assigned].concat(), None, None)
                }
                Command::Upkeep(_)
                | Command::Create(_)
                | Command::Alter(_)
                | Command::Drop { .. } => (Vec::new(), None, None),
            };
            let mut parameters = vec![None; count];
            for (position, kind) in known {
                parameters[position] = Some(kind).filter(|kind| !kind.is_null());
            }
            let Some(query) = query else { return Ok(Description { parameters, schema }) };
            let nulls = parameters.iter().map(|kind| kind.as_ref().unwrap_or(&DataType::Utf8));
            resolver.bindings.values =
                nulls.map(ScalarValue::try_from).collect::<Result<_, _>>()?;
            let (_, schema) = query::analyze(*query, &resolver, |id| position(id).is_some())?;
            Ok(Description { parameters, schema: Some(schema) })
        })
    }
}
