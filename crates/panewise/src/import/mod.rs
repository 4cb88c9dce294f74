//! `panewise import`: Grafana dashboards and Prometheus rule files in, a workload out.

mod document;
mod grafana;
mod output;
mod rules;

use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use panewise_model::Duration;

use self::document::Part;
pub(crate) use self::grafana::timing::{Resolution, down_to_seconds, rate_interval};
pub use self::output::{Entry, Import, Skipped};
use crate::terminal::{print, printable, remark};

const LARGEST_FILE: u64 = 64 << 20;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Dashboards and rule files, in JSON or YAML; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A workload to add the queries to. SQL is checked against its tables
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

/// What Grafana and Prometheus know, and their files do not say.
#[derive(clap::Args, Clone, Debug)]
pub struct Options {
    /// A variable's value, in place of the saved one. Repeat it for several values
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    pub variables: Vec<(String, String)>,
    /// The time range, in place of each dashboard's
    #[arg(long, value_parser = positive)]
    pub range: Option<Duration>,
    /// For a dashboard that does not refresh itself, and a rule group without an interval
    #[arg(long, default_value_t = Self::default().every, value_parser = positive)]
    pub every: Duration,
    /// The one in Grafana's Prometheus data source [default: the workload's, or 15s]
    #[arg(long, value_parser = positive)]
    pub scrape_interval: Option<Duration>,
    /// The width of a dashboard in pixels, from which Grafana derives each panel's step
    #[arg(long, default_value_t = Self::default().screen_width)]
    #[arg(value_parser = clap::value_parser!(u16).range(24..))]
    pub screen_width: u16,
    /// The viewers' time zone, for a dashboard that names none
    #[arg(long, default_value_t = Self::default().timezone)]
    pub timezone: chrono_tz::Tz,
    /// The index name or pattern in Grafana's Elasticsearch data source
    #[arg(long, default_value_t = Self::default().index)]
    pub index: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            variables: Vec::new(),
            range: None,
            every: Duration::from_mins(1),
            scrape_interval: None,
            screen_width: 1920,
            timezone: chrono_tz::UTC,
            index: "*".to_owned(),
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim_start_matches('$').to_owned(), value.to_owned()))
}

fn positive(text: &str) -> Result<Duration, String> {
    let length = text.parse::<Duration>().map_err(|error| error.to_string())?;
    let is_usable = length > Duration::ZERO && length.is_multiple_of(Duration::from_millis(1));
    is_usable.then_some(length).ok_or_else(|| format!("`{text}` is not a millisecond or more"))
}

pub fn run(args: Args) -> Result<()> {
    let mut import = match &args.workload {
        None => Import::new(args.options),
        Some(path) => {
            let text = String::from_utf8(read(path)?).into_diagnostic();
            let text = text.wrap_err_with(|| format!("cannot read {}", path.display()))?;
            Import::onto(&path.display().to_string(), &text, args.options)?
        }
    };
    args.files.iter().try_for_each(|path| import.add_file(path))?;
    if let Some(name) = import.unused_variables.first() {
        bail!("--var {name}: none of the dashboards has such a variable");
    }
    print(&import.workload()?)?;
    for Skipped { place, reason } in &import.skipped {
        remark(printable(&format!("Skipped {place}: {reason}")));
    }
    if import.has_unchecked_sql() {
        remark("The SQL was not checked against its tables: give them with --workload.");
    }
    remark(format!(
        "Queries imported: {}. Skipped: {}.",
        import.entries.len(),
        import.skipped.len()
    ));
    Ok(())
}

impl Import {
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add(&path.display().to_string(), &read(path)?)
    }

    /// Takes the contents of a file. What is wrong with one query only skips that query.
    pub fn add(&mut self, file_name: &str, bytes: &[u8]) -> Result<()> {
        for part in document::parts(bytes).wrap_err_with(|| format!("cannot import {file_name}"))? {
            let found = match part {
                Part::Dashboard(dashboard) => grafana::queries(&dashboard, self),
                Part::RuleGroup(group) => rules::queries(&group, self.options.every),
                Part::Other { what, reason } => {
                    vec![Found { titles: vec![what], entry: Err(reason) }]
                }
            };
            found.into_iter().for_each(|found| self.accept(file_name, found));
        }
        Ok(())
    }
}

/// A query that is not named or checked yet, or the reason why there is none.
struct Found {
    /// Of what holds it, from the outside in.
    titles: Vec<String>,
    entry: Result<Entry, String>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut take = |source: &mut dyn Read| source.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
    let length = match path.to_str() {
        Some("-") => take(&mut std::io::stdin()),
        _ => std::fs::File::open(path).and_then(|mut file| take(&mut file)),
    };
    let length =
        length.into_diagnostic().wrap_err_with(|| format!("cannot read {}", path.display()))?;
    if length as u64 > LARGEST_FILE {
        bail!("{} is larger than {} MiB", path.display(), LARGEST_FILE >> 20);
    }
    Ok(bytes)
}
