//! `panewise query`: one query, or all of a workload's, as of one moment.

mod batch;
mod sheet;

use std::io::IsTerminal;
use std::path::PathBuf;

use axum::http::Method;
use chrono::{DateTime, Utc};
use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_engine::{Clock, SystemClock};
use panewise_model::header::TIME;
use panewise_model::workload::{DeclaredQuery, Dialect};
use panewise_model::{Duration, Grid, Timestamp};

use self::sheet::{Sheet, without_formula};
use crate::answer::Answer;
use crate::client::{self, Client};
use crate::terminal::{print, printable};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// One SQL statement, or - to read it from standard input
    #[arg(group = "what")]
    sql: Option<String>,
    /// A PromQL expression, in place of SQL
    #[arg(long, group = "what", value_name = "EXPR", allow_hyphen_values = true)]
    promql: Option<String>,
    /// Run all the queries of this workload, as one batch
    #[arg(long, group = "what", value_name = "FILE")]
    workload: Option<PathBuf>,
    /// The statement's dialect
    #[arg(long, value_parser = ["postgres", "clickhouse"], default_value = "postgres", conflicts_with_all = ["promql", "workload"])]
    dialect: String,
    /// For PromQL: evaluate over this much time, up to now
    #[arg(long, requires = "step", conflicts_with_all = ["sql", "workload"], value_name = "DURATION")]
    range: Option<Duration>,
    /// For PromQL: the distance between the range's points
    #[arg(long, requires = "range", value_name = "DURATION")]
    step: Option<Duration>,
    /// What counts as now, such as 2024-05-01T12:00:00Z
    #[arg(long)]
    time: Option<DateTime<Utc>>,
    #[arg(long, short, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// In CSV, do not put an apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub fn run(args: Args) -> miette::Result<()> {
    let now = args
        .time
        .map_or_else(|| SystemClock.now(), |time| Timestamp::from_micros(time.timestamp_micros()));
    if let Some(file) = &args.workload {
        return batch::run(file, now, &args);
    }
    let sql = match args.sql.as_deref() {
        Some("-") => Some(std::io::read_to_string(std::io::stdin()).into_diagnostic()?),
        sql => sql.map(str::to_owned),
    };
    let query = DeclaredQuery {
        sql,
        promql: args.promql.clone(),
        dialect: Some(if args.dialect == "clickhouse" {
            Dialect::ClickHouse
        } else {
            Dialect::Postgres
        }),
        range: args.range,
        step: args.step,
        ..DeclaredQuery::default()
    };
    // A statement may be the one that creates the first table, but then the directory was named.
    let client =
        Client::open(&args.client, args.client.names_a_directory() && query.sql.is_some())?;
    let sheet = ask(&client, &query, now)?;
    print(&match args.format {
        Format::Table => sheet.table(),
        Format::Csv => csv(&sheet, None, &args)?,
        Format::Json => json(&sheet)?,
    })
}

fn ask(client: &Client, query: &DeclaredQuery, now: Timestamp) -> miette::Result<Sheet> {
    let send = |path, parameters: &[(&str, &str)], body: &str| {
        let request = client.request(Method::POST, path, parameters).header(TIME, now.to_string());
        client.send(request, body.as_bytes())?.accepted()
    };
    let sheet = match (&query.sql, &query.promql, query.dialect.unwrap_or_default()) {
        (Some(sql), None, Dialect::Postgres) => {
            serde_json::from_slice(&send("/panewise/v1/sql", &[], sql)?)
        }
        (Some(sql), None, Dialect::ClickHouse) => {
            let format = [
                ("default_format", "JSONCompact"),
                ("output_format_json_quote_64bit_integers", "0"),
            ];
            Sheet::from_clickhouse(&send("/clickhouse/", &format, sql)?)
        }
        (None, Some(promql), _) => {
            let reply = match query.range.zip(query.step) {
                Some((range, step)) => {
                    ensure!(step > Duration::ZERO, "the step must be longer than zero");
                    let grid = Grid::new(step, query.phase);
                    let last = grid.floor(now);
                    let first = grid.point(grid.next_slot(last - range));
                    let [start, end, step] = [first.secs_f64(), last.secs_f64(), step.secs_f64()]
                        .map(|secs| secs.to_string());
                    send(
                        "/api/v1/query_range",
                        &[("query", promql), ("start", &start), ("end", &end), ("step", &step)],
                        "",
                    )?
                }
                None => {
                    send("/api/v1/query", &[("query", promql), ("time", &now.to_string())], "")?
                }
            };
            Sheet::from_promql(&Answer::from_reply(&reply).into_diagnostic()?)
        }
        _ => miette::bail!("the query needs exactly one of `promql` and `sql`"),
    };
    sheet
        .into_diagnostic()
        .wrap_err("cannot read the reply; choose its form with --format, not in the statement")
}

fn csv(sheet: &Sheet, query: Option<&str>, args: &Args) -> miette::Result<String> {
    let is_terminal = std::io::stdout().is_terminal();
    sheet.csv(query, |text| {
        let text = if args.verbatim { text.into() } else { without_formula(text) };
        if is_terminal { printable(&text) } else { text.into_owned() }
    })
}

/// Compact JSON has control characters only inside strings, where an escape means the same.
fn json(value: &impl serde::Serialize) -> miette::Result<String> {
    Ok(printable(&serde_json::to_string(value).into_diagnostic()?) + "\n")
}
