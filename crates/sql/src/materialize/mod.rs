//! Turns `CREATE MATERIALIZED VIEW` into a table and the way to refresh it.

mod extract;
mod implication;
mod method;
pub mod status;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Query, SqlOption};
use panewise_engine::{Cadence, Changes, Materialized, Method, Partitioning, TableDefinition};
use panewise_model::Timestamp;

pub use self::extract::{Extract, Restated};
use self::method::Shape;
use crate::query::Prepared;
use crate::resolver::Resolver;
use crate::syntax::{self, Command};
use crate::write::Setting;
use crate::{Error, Session, conform};

pub fn parse(query: &str) -> Result<Query, Error> {
    match syntax::parse(query)? {
        (Command::Query(query), 0) => Ok(*query),
        _ => Err(Error::Invalid("a materialized view's query cannot have parameters".into())),
    }
}

struct Options {
    cadence: Cadence,
    is_complete: bool,
    is_partitioned: bool,
}

impl Options {
    fn of(options: Vec<SqlOption>, session: &Session) -> Result<Self, Error> {
        let (mut cadence, mut start) = (Cadence::Continuous, None);
        let (mut is_complete, mut is_partitioned) = (false, false);
        for option in options {
            let setting = Setting::of(option)?;
            match (setting.key.as_str(), setting.text.to_lowercase().as_str()) {
                ("refresh", "continuous") => cadence = Cadence::Continuous,
                ("refresh", "manual") => cadence = Cadence::Manual,
                ("refresh", _) => {
                    let invalid = |_| setting.invalid("'continuous', 'manual' or '1 day'");
                    let every = setting.duration().map_err(invalid)?;
                    cadence = Cadence::Scheduled { every, starts: session.now };
                }
                ("starts", _) => start = Some(time(&setting, session)?),
                ("mode", mode @ ("incremental" | "complete")) => is_complete = mode == "complete",
                ("mode", _) => return Err(setting.invalid("'incremental' or 'complete'")),
                ("partitioned", truth @ ("true" | "false")) => is_partitioned = truth == "true",
                ("partitioned", _) => {
                    return Err(Error::Invalid("partitioned is true or false".into()));
                }
                _ => return Err(setting.unknown()),
            }
        }
        match (&mut cadence, start) {
            (Cadence::Scheduled { starts, .. }, Some(start)) => *starts = start,
            (_, Some(_)) => {
                return Err(Error::Invalid("starts needs a refresh such as '1 day'".into()));
            }
            (_, None) => {}
        }
        Ok(Self { cadence, is_complete, is_partitioned })
    }
}

fn time(setting: &Setting, session: &Session) -> Result<Timestamp, Error> {
    let field =
        Field::new("", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false);
    let text = ScalarValue::from(setting.text.as_str()).to_array()?;
    let time = conform::convert(&text, &field, Some(session.time_zone)).ok();
    match time.map(|time| ScalarValue::try_from_array(&time, 0)) {
        Some(Ok(ScalarValue::TimestampMicrosecond(Some(time), _))) => {
            Ok(Timestamp::from_micros(time))
        }
        _ => Err(Error::Invalid(format!(
            "'{}' is not a time such as '2024-03-10 02:00'",
            setting.text
        ))),
    }
}

pub fn define(
    query: String,
    options: Vec<SqlOption>,
    resolver: &Resolver<'_>,
) -> Result<(TableDefinition, Materialized), Error> {
    let session = &resolver.bindings.session;
    let Options { cadence, is_complete, is_partitioned } = Options::of(options, session)?;
    let prepared = Prepared::new(parse(&query)?, resolver, |_| false, None)?;
    let Shape { sources, method, partition, time, is_volatile } =
        Shape::of(&prepared, resolver, cadence)?;
    if is_partitioned && partition.is_none() && !matches!(method, Method::Panes(_)) {
        return Err(Error::Invalid(
            "a partitioned view must select the partition column of a table that it reads once, \
             and keep that table's partitions apart"
                .into(),
        ));
    }
    let method = if is_complete { Method::Whole("its mode is complete".into()) } else { method };

    let mut fields: Vec<_> = prepared.schema.fields().iter().map(stored).collect();
    let (mut time_column, mut changes) = (time, Changes::default());
    match partition.filter(|_| matches!(method, Method::Rows | Method::Partitions(_))) {
        Some((column, by_time @ Partitioning::Time(_))) => {
            (time_column, changes.partitioning) = (Some(column), by_time);
        }
        Some((column, _)) => changes.partitioning = Partitioning::List(column),
        None => {}
    }
    time_column.into_iter().for_each(|column| fields[column].set_nullable(false));
    let schema = Arc::new(Schema::new(fields));
    let time_zone = session.time_zone.name().to_owned();
    Ok((
        TableDefinition { schema, time_column, retention: None, changes },
        Materialized { query, time_zone, sources, cadence, method, is_volatile },
    ))
}

fn stored(field: &FieldRef) -> Field {
    let kind = match field.data_type() {
        DataType::Timestamp(unit, zone) => DataType::Timestamp(
            (*unit).min(TimeUnit::Microsecond),
            zone.as_ref().map(|_| "UTC".into()),
        ),
        DataType::Null | DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        other => other.clone(),
    };
    Field::new(field.name(), kind, true)
}
