//! The workload that an import builds. Every query in it has passed the workload's own checks.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use miette::{IntoDiagnostic, Result};
use panewise_model::Duration;
use panewise_model::workload::{ElasticSearch, Metrics};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::untyped_yaml;
use super::{Found, Options};
use crate::workload::{Declared, Planned, Tables};

/// One of the workload's `queries`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialect: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elastic: Option<ElasticSearch>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub varying: BTreeSet<String>,
    pub every: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Duration>,
}

#[derive(Debug)]
pub struct Skipped {
    /// The file, then the titles of what holds the query.
    pub place: String,
    pub reason: String,
}

pub struct Import {
    pub entries: Vec<Entry>,
    pub skipped: Vec<Skipped>,
    pub(super) options: Options,
    pub(super) scrape_interval: Duration,
    /// Those of the options that no dashboard has had yet.
    pub(super) unused_variables: BTreeSet<String>,
    /// The workload that is added to, and its tables.
    base: IndexMap<String, Node>,
    tables: Tables,
    raw_data_retained: bool,
    /// Each name that is taken, and the last number that was added to it.
    names: HashMap<String, usize>,
}

/// Any part of a workload, with its keys in order, as a table's columns must stay.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Node {
    Map(IndexMap<Value, Node>),
    List(Vec<Node>),
    Scalar(Value),
    #[serde(skip_deserializing)]
    Imported(Box<Entry>),
}

impl Import {
    pub fn new(options: Options) -> Self {
        Self {
            entries: Vec::new(),
            skipped: Vec::new(),
            scrape_interval: options.scrape_interval.unwrap_or(Metrics::default().scrape_interval),
            unused_variables: options.variables.iter().map(|(name, _)| name.clone()).collect(),
            options,
            base: IndexMap::new(),
            tables: Tables::new(),
            raw_data_retained: true,
            names: HashMap::new(),
        }
    }

    /// Starts from the workload in `text`.
    pub fn onto(file_name: &str, text: &str, options: Options) -> Result<Self> {
        Self::onto_with(file_name, text, options, Tables::new())
    }

    /// The same where the `existing` tables need not be declared.
    pub fn onto_with(
        file_name: &str,
        text: &str,
        options: Options,
        mut existing: Tables,
    ) -> Result<Self> {
        let Planned { workload, mut tables, .. } =
            Declared::read(file_name, text)?.plan(existing.clone())?;
        existing.retain(|(name, _)| tables.iter().all(|(declared, _)| declared != name));
        tables.extend(existing);
        let base: Option<IndexMap<String, Node>> =
            serde_saphyr::from_str_with_options(text, untyped_yaml()).into_diagnostic()?;
        let (mut base, raw_data_retained) =
            (base.unwrap_or_default(), workload.deployment.raw_data_retained);
        // The one place where `no` is a truth value.
        if let Some(Node::Map(deployment)) = base.get_mut("deployment")
            && let Some(retained) = deployment.get_mut(&json!("raw_data_retained"))
        {
            *retained = Node::Scalar(raw_data_retained.into());
        }
        Ok(Self {
            scrape_interval: options.scrape_interval.unwrap_or(workload.metrics.scrape_interval),
            base,
            tables,
            raw_data_retained,
            names: workload.queries.into_iter().map(|query| (query.name, 1)).collect(),
            ..Self::new(options)
        })
    }

    /// In YAML.
    pub fn workload(&self) -> Result<String> {
        let mut workload = self.base.clone();
        if let Some(interval) = self.options.scrape_interval {
            let mut metrics = match workload.shift_remove("metrics") {
                Some(Node::Map(metrics)) => metrics,
                _ => IndexMap::new(),
            };
            metrics.insert(json!("scrape_interval"), Node::Scalar(json!(interval)));
            workload.insert("metrics".to_owned(), Node::Map(metrics));
        }
        let mut queries = match workload.shift_remove("queries") {
            Some(Node::List(queries)) => queries,
            _ => Vec::new(),
        };
        queries.extend(self.entries.iter().map(|entry| Node::Imported(Box::new(entry.clone()))));
        workload.insert("queries".to_owned(), Node::List(queries));
        serde_saphyr::to_string(&workload).into_diagnostic()
    }

    /// Adds a query that comes from no file, unless the workload has one of that title already.
    pub fn add_entry(&mut self, title: &str, entry: Entry) {
        let titles = vec![title.to_owned()];
        if !self.names.contains_key(&stem(&titles)) {
            self.accept("", Found { titles, entry: Ok(entry) });
        }
    }

    pub(super) fn has_unchecked_sql(&self) -> bool {
        self.tables.is_empty() && self.entries.iter().any(|entry| entry.sql.is_some())
    }

    pub(super) fn accept(&mut self, file_name: &str, Found { titles, entry }: Found) {
        match entry.and_then(|entry| self.check(&entry).map(|()| entry)) {
            Ok(entry) => {
                let name = self.unique_name(&titles);
                self.entries.push(Entry { name, ..entry });
            }
            Err(reason) => {
                let place = format!("{file_name}: {}", titles.join(" > "));
                self.skipped.push(Skipped { place, reason });
            }
        }
    }

    fn check(&self, entry: &Entry) -> Result<(), String> {
        let alone = json!({
            "deployment": {"raw_data_retained": self.raw_data_retained},
            "queries": [Entry { name: "q".to_owned(), ..entry.clone() }],
        });
        let alone = alone.to_string();
        let checked = Declared::read("", &alone).and_then(|declared| {
            let can_lower =
                entry.elastic.is_some() || entry.sql.is_some() && !self.tables.is_empty();
            if can_lower { declared.plan(self.tables.clone()).map(drop) } else { Ok(()) }
        });
        checked.map_err(|error| {
            error.to_string().replacen("query `q`: ", "", 1).replacen("query `q`", "it", 1)
        })
    }

    fn unique_name(&mut self, titles: &[String]) -> String {
        let stem = stem(titles);
        let mut name = stem.clone();
        while self.names.contains_key(&name) {
            let number = self.names.entry(stem.clone()).or_default();
            *number += 1;
            name = format!("{stem}-{number}");
        }
        self.names.insert(name.clone(), 1);
        name
    }
}

/// The titles in a form that needs no escaping in a URL's path, if they are ASCII.
fn stem(titles: &[String]) -> String {
    let slug = |title: &String| {
        let words = title.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':'));
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    };
    let slugs: Vec<_> = titles.iter().map(slug).filter(|slug| !slug.is_empty()).collect();
    if slugs.is_empty() { "query".to_owned() } else { slugs.join(".") }
}
