//! The tables of the schema `panewise`, which show materialized views and partitions.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use datafusion::arrow::error::ArrowError;
use panewise_engine::{Cadence, Engine, MaterializedStatus, Method};
use panewise_model::Timestamp;

pub const SCHEMA: &str = "panewise";

pub fn table(engine: &Engine, name: &str) -> Option<Result<RecordBatch, ArrowError>> {
    let columns = match name {
        "views" => views(engine),
        "refreshes" => refreshes(engine),
        "partitions" => partitions(engine),
        _ => return None,
    };
    let columns = columns.into_iter().map(|(name, values)| (name, values, true));
    Some(RecordBatch::try_from_iter_with_nullable(columns))
}

type Columns = Vec<(&'static str, ArrayRef)>;

fn texts<T>(rows: &[T], text: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(text).collect::<StringArray>())
}

fn counts<T>(rows: &[T], count: impl Fn(&T) -> usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| count(row) as i64)))
}

fn floats<T>(rows: &[T], float: impl Fn(&T) -> Option<f64>) -> ArrayRef {
    Arc::new(rows.iter().map(float).collect::<Float64Array>())
}

fn times<T>(rows: &[T], time: impl Fn(&T) -> Option<Timestamp>) -> ArrayRef {
    let micros = rows.iter().map(|row| time(row).map(Timestamp::micros));
    Arc::new(micros.collect::<TimestampMicrosecondArray>().with_timezone("UTC"))
}

fn views(engine: &Engine) -> Columns {
    let (views, now) = (engine.materialized(), engine.now());
    let is_stale = |view: &MaterializedStatus| view.stale_partitions > 0 || view.as_of.is_none();
    let staleness = |view: &MaterializedStatus| {
        view.as_of.map(|as_of| if is_stale(view) { (now - as_of).secs_f64() } else { 0.0 })
    };
    let cadence = |view: &MaterializedStatus| match view.definition.cadence {
        Cadence::Continuous => "continuous".to_owned(),
        Cadence::Scheduled { every, .. } => every.to_string(),
        Cadence::Manual => "manual".to_owned(),
    };
    let method = |view: &MaterializedStatus| match &view.definition.method {
        Method::Panes(_) => ("aggregate", None),
        Method::Rows => ("rows", None),
        Method::Partitions(reason) => ("partitions", Some(reason.clone())),
        Method::Whole(reason) => ("whole", Some(reason.clone())),
    };
    let stale: BooleanArray = views.iter().map(|view| Some(is_stale(view))).collect();
    vec![
        ("name", texts(&views, |view| Some(view.name.clone()))),
        ("tables", texts(&views, |view| Some(view.definition.sources.join(", ")))),
        ("refresh", texts(&views, |view| Some(cadence(view)))),
        ("method", texts(&views, |view| Some(method(view).0.into()))),
        ("fallback_reason", texts(&views, |view| method(view).1)),
        ("as_of", times(&views, |view| view.as_of)),
        ("stale", Arc::new(stale)),
        ("stale_partitions", counts(&views, |view| view.stale_partitions)),
        ("staleness_seconds", floats(&views, staleness)),
        ("next_refresh", times(&views, |view| view.due.map(|due| due.max(now)))),
        ("error", texts(&views, |view| view.last_error.clone())),
        ("query", texts(&views, |view| Some(view.definition.query.clone()))),
    ]
}

fn refreshes(engine: &Engine) -> Columns {
    let (views, all): (Vec<_>, Vec<_>) = engine.refreshes().into_iter().unzip();
    let mode = |is_complete| Some(if is_complete { "complete" } else { "incremental" }.to_owned());
    vec![
        ("view", texts(&views, |view| Some(view.clone()))),
        ("started", times(&all, |refresh| Some(refresh.at))),
        ("mode", texts(&all, |refresh| mode(refresh.is_complete))),
        ("partitions", counts(&all, |refresh| refresh.partitions)),
        ("rebuilt_partitions", counts(&all, |refresh| refresh.rebuilt)),
        ("rows_read", counts(&all, |refresh| refresh.rows_read)),
        ("rows_written", counts(&all, |refresh| refresh.rows_written)),
        ("duration_ms", floats(&all, |refresh| Some(refresh.took.micros() as f64 / 1e3))),
        ("fallback_reason", texts(&all, |refresh| refresh.reason.clone())),
        ("error", texts(&all, |refresh| refresh.error.clone())),
    ]
}

fn partitions(engine: &Engine) -> Columns {
    let mut all = Vec::new();
    for (table, _) in engine.tables().iter().filter(|(_, it)| it.partition_column().is_some()) {
        let partitions = engine.partitions(table).unwrap_or_default();
        all.extend(partitions.iter().map(|partition| (table.clone(), partition.to_string())));
    }
    vec![
        ("table_name", texts(&all, |(table, _)| Some(table.clone()))),
        ("name", texts(&all, |(_, partition)| Some(partition.clone()))),
    ]
}
