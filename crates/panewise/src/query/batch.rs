//! `--workload`: all of a file's queries in one request, which shares their scans.

use std::path::Path;

use axum::http::Method;
use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_model::Timestamp;
use panewise_model::header::TIME;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::sheet::Sheet;
use super::{Args, Format, csv, json};
use crate::answer::Answer;
use crate::client::Client;
use crate::terminal::{print, printable, remark};
use crate::workload::{Declared, WorkloadText};

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    queries: Vec<Answered<'a>>,
}

#[derive(Deserialize)]
struct Answered<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    error_bound: Option<f64>,
    error: Option<String>,
}

impl Answered<'_> {
    fn sheet(self, is_promql: bool) -> miette::Result<Sheet> {
        let Some(data) = self.data else { miette::bail!("{}", self.error.unwrap_or_default()) };
        let sheet = match is_promql {
            true => {
                Sheet::from_promql(&Answer::from_data(data.get().as_bytes()).into_diagnostic()?)
            }
            false => serde_json::from_str(data.get()),
        };
        Ok(sheet.into_diagnostic()?.within(self.error_bound))
    }
}

pub fn run(file: &Path, now: Timestamp, args: &Args) -> miette::Result<()> {
    let WorkloadText { file_name, text } = WorkloadText::read(file)?;
    let declared = Declared::read(&file_name, &text)?;
    let queries = declared.queries();
    ensure!(!queries.is_empty(), "{file_name} declares no queries");
    let client = Client::open(&args.client, false)?;
    let request = client.request(Method::POST, "/panewise/v1/batch", &[]);
    let request = request.header(TIME, now.to_string());
    let reply = client.send(request, text.as_bytes())?.accepted()?;
    let reply: Reply<'_> =
        serde_json::from_slice(&reply).into_diagnostic().wrap_err("cannot read the reply")?;

    let mut sheets = indexmap::IndexMap::new();
    for (query, answered) in queries.iter().zip(reply.queries) {
        match answered.sheet(query.promql.is_some()) {
            Ok(sheet) => drop(sheets.insert(query.name.as_str(), sheet)),
            Err(cause) => remark(printable(&format!("{}: {cause}", query.name))),
        }
    }
    let sections = sheets.iter().map(|(name, sheet)| match args.format {
        Format::Csv => csv(sheet, Some(name), args),
        _ => Ok(format!("{}\n{}", printable(name), sheet.table())),
    });
    print(&match args.format {
        Format::Json => json(&sheets)?,
        _ => sections.collect::<miette::Result<Vec<_>>>()?.join("\n"),
    })?;
    let failures = queries.len() - sheets.len();
    ensure!(failures == 0, "{failures} of {} queries failed", queries.len());
    Ok(())
}
