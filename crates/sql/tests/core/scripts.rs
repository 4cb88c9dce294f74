//! Runs each sqllogictest file over raw data, and again with a view for each query.
//!
//! A query that starts with `/* raw */` is one that no view can answer. All others must use one.

use panewise_engine::Route;
use panewise_model::Duration;
use panewise_sql::{Error, Outcome};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::rig::{Rig, cells};

struct Script {
    rig: Rig,
    with_views: bool,
}

impl DB for Script {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        if let Some(zone) = sql.strip_prefix("SET TIME ZONE ") {
            self.rig.session.time_zone = zone.trim_matches('\'').parse().unwrap();
            return Ok(DBOutput::StatementComplete(0));
        }
        let mut rows = match self.rig.try_run(sql)? {
            Outcome::Done { tag: _, rows } => return Ok(DBOutput::StatementComplete(rows as u64)),
            Outcome::Rows(rows) => rows,
        };
        if self.with_views {
            self.rig.keep_views_for(&[sql], Duration::from_mins(1));
            let raw = std::mem::replace(&mut rows, self.rig.query(sql));
            assert_eq!(rows.schema, raw.schema, "{sql}");
            assert_eq!(rows.route == Route::Raw, sql.starts_with("/* raw */"), "{sql}");
        }
        let types = vec![DefaultColumnType::Any; rows.schema.fields().len()];
        Ok(DBOutput::Rows { types, rows: cells(&rows) })
    }
}

fn run(file: &str, with_views: bool) {
    let mut runner = Runner::new(|| async move { Ok(Script { rig: Rig::new(), with_views }) });
    let path = format!("{}/tests/core/logic/{file}.slt", env!("CARGO_MANIFEST_DIR"));
    let records = sqllogictest::parse_file(path).unwrap().into_iter();
    let failures = records.filter_map(|record| runner.run(record).err());
    let failures: Vec<_> = failures.map(|failure| failure.display(false).to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn aggregates() {
    run("aggregates", false);
    run("aggregates", true);
}

#[test]
fn time() {
    run("time", false);
    run("time", true);
}

#[test]
fn dialect() {
    run("dialect", false);
}

#[test]
fn tables() {
    run("tables", false);
}

#[test]
fn changes() {
    run("changes", false);
}
