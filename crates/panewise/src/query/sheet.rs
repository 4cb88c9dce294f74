//! An answer as rows and columns, and the three ways of writing it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use comfy_table::{CellAlignment, Table, presets};
use miette::IntoDiagnostic;
use panewise_model::METRIC_NAME;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::answer::Answer;
use crate::terminal::printable;

/// Values stay JSON text, so that no number loses a digit.
#[derive(Default, Deserialize, Serialize)]
pub struct Sheet {
    columns: Vec<Column>,
    rows: Vec<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_bound: Option<f64>,
}

#[derive(Deserialize, Serialize)]
struct Column {
    name: String,
    r#type: String,
}

/// ClickHouse's JSONCompact, whose own `rows` is a count.
#[derive(Deserialize)]
struct Compact {
    meta: Vec<Column>,
    data: Vec<Vec<Box<RawValue>>>,
}

enum Value<'a> {
    Null,
    Number(&'a str),
    Text(Cow<'a, str>),
}

impl<'a> Value<'a> {
    fn of(raw: &'a RawValue) -> Self {
        match raw.get() {
            "null" => Self::Null,
            number if number.parse::<f64>().is_ok() => Self::Number(number),
            other => {
                Self::Text(serde_json::from_str(other).map_or(Cow::Borrowed(other), Cow::Owned))
            }
        }
    }
}

impl Sheet {
    /// A statement that returns no rows has an empty reply.
    pub fn from_clickhouse(reply: &[u8]) -> serde_json::Result<Self> {
        if reply.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_slice(reply).map(|Compact { meta, data }| Self {
            columns: meta,
            rows: data,
            error_bound: None,
        })
    }

    pub fn within(self, error_bound: Option<f64>) -> Self {
        Self { error_bound, ..self }
    }

    /// A row for each point, with a column for each label.
    pub fn from_promql(answer: &Answer) -> serde_json::Result<Self> {
        let names: BTreeSet<_> =
            answer.0.keys().flat_map(|labels| labels.iter()).map(|(name, _)| name).collect();
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort_by_key(|name| *name != METRIC_NAME);
        let column = |name: &str, kind: &str| Column { name: name.into(), r#type: kind.into() };
        let mut sheet = Self {
            columns: names.iter().map(|name| column(name, "string")).collect(),
            ..Self::default()
        };
        sheet.columns.extend([column("time", "timestamptz"), column("value", "float64")]);
        for (labels, points) in &answer.0 {
            let label = |wanted: &&str| {
                to_raw_value(
                    &labels.iter().find(|(name, _)| name == wanted).map(|(_, value)| value),
                )
            };
            for (time, value) in points {
                let value = RawValue::from_string(value.to_string())
                    .or_else(|_| to_raw_value(&value.to_string()));
                let row = names.iter().map(label).chain([to_raw_value(&time.to_string()), value]);
                sheet.rows.push(row.collect::<Result<_, _>>()?);
            }
        }
        Ok(sheet)
    }

    pub fn table(&self) -> String {
        if self.columns.is_empty() {
            return "Done\n".into();
        }
        let mut table = Table::new();
        table
            .load_preset(presets::ASCII_MARKDOWN)
            .set_header(self.columns.iter().map(|column| printable(&column.name)));
        for row in &self.rows {
            table.add_row(row.iter().map(|raw| match Value::of(raw) {
                Value::Null => comfy_table::Cell::new(""),
                Value::Number(number) => {
                    comfy_table::Cell::new(number).set_alignment(CellAlignment::Right)
                }
                Value::Text(text) => comfy_table::Cell::new(printable(&text)),
            }));
        }
        let plural = if self.rows.len() == 1 { "" } else { "s" };
        let error = self.error_bound.map(|bound| format!(", with an error of at most {bound}"));
        format!("{table}\n({} row{plural}{})\n", self.rows.len(), error.unwrap_or_default())
    }

    /// `query` becomes a first column. `guard` is given all text.
    pub fn csv(
        &self,
        query: Option<&str>,
        guard: impl Fn(&str) -> String,
    ) -> miette::Result<String> {
        if self.columns.is_empty() {
            return Ok(String::new());
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        let names = query
            .map(|_| "query")
            .into_iter()
            .chain(self.columns.iter().map(|column| &*column.name));
        writer.write_record(names.map(&guard)).into_diagnostic()?;
        for row in &self.rows {
            let cells = row.iter().map(|raw| match Value::of(raw) {
                Value::Null => String::new(),
                Value::Number(number) => number.to_owned(),
                Value::Text(text) => guard(&text),
            });
            writer.write_record(query.map(&guard).into_iter().chain(cells)).into_diagnostic()?;
        }
        String::from_utf8(writer.into_inner().into_diagnostic()?).into_diagnostic()
    }
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
pub fn without_formula(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}
