//! Dashboards as Grafana loads them: the importer says what it would send.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use panewise::answer::{Answer, TOLERANCE};
use panewise::import::{Entry, Import, Options};
use panewise_model::{Grid, Steps, Timestamp};

use super::cluster;
use crate::client::Client;

const JOINS: &str = include_str!("joins.json");

/// What the viewer picked in a dashboard's `namespace` variable.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Namespaces {
    One,
    All,
}

pub struct Page {
    pub title: String,
    pub queries: Vec<Entry>,
}

/// The reply to one of a page's queries.
pub struct Loaded {
    pub elapsed: Duration,
    pub is_from_summaries: bool,
    pub body: Vec<u8>,
}

/// `None` is the dashboard of joins that comes with the benchmark.
fn import<'a>(
    files: impl IntoIterator<Item = Option<&'a Path>>,
    namespace: Option<String>,
) -> Result<Import> {
    let fixed = [("cluster", cluster::NAME), ("job", cluster::NODE_JOB)];
    let mut variables = Vec::from(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(namespace.map(|value| ("namespace".to_owned(), value)));
    let mut import = Import::new(Options { variables, ..Options::default() });
    for file in files {
        let added = match file {
            Some(path) => import.add_file(path),
            None => import.add("joins.json", JOINS.as_bytes()),
        };
        added.map_err(|error| anyhow!("{error:#}"))?;
    }
    Ok(import)
}

fn with_joins(dashboards: &[PathBuf]) -> impl Iterator<Item = Option<&Path>> {
    dashboards.iter().map(|path| Some(path.as_path())).chain([None])
}

/// The dashboards as they were saved. It names no namespace and has no statistics.
pub fn workload(dashboards: &[PathBuf]) -> Result<String> {
    import(with_joins(dashboards), None)?.workload().map_err(|error| anyhow!("{error:#}"))
}

/// A page for each dashboard, and each choice that changes it. Those get the panels that join too.
pub fn pages(dashboards: &[PathBuf], choices: &[Namespaces]) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    for path in dashboards {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let queries = |files: &[Option<&Path>], choice| {
            let value = match choice {
                Namespaces::One => cluster::namespace(0),
                Namespaces::All => "$__all".to_owned(),
            };
            import(files.iter().copied(), Some(value)).map(|import| import.entries)
        };
        let all = queries(&[Some(path)], Namespaces::All)?;
        ensure!(
            !all.is_empty() && all.iter().all(|query| query.promql.is_some()),
            "{name} is not a PromQL dashboard"
        );
        if queries(&[Some(path)], Namespaces::One)? == all {
            pages.push(Page { title: name.into_owned(), queries: all });
            continue;
        }
        for choice in choices {
            let chosen = if let Namespaces::One = choice { "one namespace" } else { "all" };
            let queries = queries(&[Some(path), None], *choice)?;
            pages.push(Page { title: format!("{name}, {chosen}"), queries });
        }
    }
    Ok(pages)
}

/// Grafana aligns a range to its step, and sends an instant query at the very millisecond.
fn steps(query: &Entry, now: Timestamp) -> Steps {
    let Some((range, step)) = query.range.zip(query.step) else { return Steps::at(now) };
    let grid = Grid::new(step, query.phase.unwrap_or_default());
    Steps::between(grid.floor(now - range), grid.floor(now), step)
}

impl Page {
    /// Sends the queries one after the other.
    pub fn load(&self, client: &mut Client, now: Timestamp) -> Result<Vec<Loaded>> {
        let load = |query: &Entry| {
            let reply = client.query(
                query.promql.as_deref().unwrap_or_default(),
                steps(query, now),
                &[],
            )?;
            let body = reply.successful().with_context(|| query.name.clone())?.to_vec();
            Ok(Loaded {
                elapsed: reply.elapsed,
                is_from_summaries: reply.is_from_summaries(),
                body,
            })
        };
        self.queries.iter().map(load).collect()
    }

    /// Fails unless every answer is equal. Returns how many are not empty.
    pub fn compare(&self, found: &[Loaded], expected: &[Loaded]) -> Result<usize> {
        let mut with_data = 0;
        for ((query, found), expected) in self.queries.iter().zip(found).zip(expected) {
            let (found, expected) =
                (Answer::from_reply(&found.body)?, Answer::from_reply(&expected.body)?);
            let compared = found.compare(&expected, TOLERANCE);
            compared.with_context(|| {
                format!("{} disagrees with Prometheus: {:?}", query.name, query.promql)
            })?;
            with_data += usize::from(!expected.0.is_empty());
        }
        Ok(with_data)
    }
}
