//! Mistakes in a workload file, shown at their lines.

use std::collections::HashMap;

use miette::{LabeledSpan, MietteDiagnostic, NamedSource, Report};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::miette::to_miette_report_with_formatter;
use serde_saphyr::{Error, Spanned, UserMessageFormatter};

/// A mistake that the parser found, and so has a position already.
pub(super) fn unreadable(error: &Error, file_name: &str, text: &str) -> Report {
    let report = to_miette_report_with_formatter(error, text, file_name, &UserMessageFormatter);
    match error.without_snippet() {
        Error::Unexpected { expected: "mapping start", .. } => report.wrap_err(
            "expected `key: value` pairs, with a plain space after each colon and `#` before a comment",
        ),
        _ => report,
    }
}

/// A key of a section, or of the entry at a position in one.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Deployment(&'static str),
    Metrics(&'static str),
    Table(usize, &'static str),
    Query(usize, &'static str),
}

/// A mistake that is found after parsing.
#[derive(Debug)]
pub(super) struct Mistake {
    place: Place,
    problem: String,
    help: Option<String>,
}

impl Mistake {
    pub fn new(place: Place, problem: impl ToString) -> Self {
        Self { place, problem: problem.to_string(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn report(self, file_name: &str, text: &str) -> Report {
        let mut diagnostic = MietteDiagnostic::new(self.problem);
        diagnostic.help = self.help;
        let diagnostic = diagnostic.with_labels(self.place.find(text));
        Report::new(diagnostic).with_source_code(NamedSource::new(file_name, text.to_owned()))
    }
}

/// The file again, as positions. It is read only for a report, so the workload's types hold none.
#[derive(Deserialize)]
struct Outline {
    deployment: Option<Values>,
    metrics: Option<Values>,
    tables: Option<Vec<Values>>,
    queries: Option<Vec<Values>>,
}

type Values = HashMap<String, Spanned<IgnoredAny>>;

impl Place {
    pub fn key(self) -> &'static str {
        let (Self::Deployment(key)
        | Self::Metrics(key)
        | Self::Table(_, key)
        | Self::Query(_, key)) = self;
        key
    }

    fn find(self, text: &str) -> Option<LabeledSpan> {
        let outline: Outline = serde_saphyr::from_str(text).ok()?;
        let values = match self {
            Self::Deployment(_) => outline.deployment.as_ref()?,
            Self::Metrics(_) => outline.metrics.as_ref()?,
            Self::Table(position, _) => outline.tables.as_ref()?.get(position)?,
            Self::Query(position, _) => outline.queries.as_ref()?.get(position)?,
        };
        let span = values.get(self.key())?.referenced.span();
        let (offset, length) = (span.byte_offset()?.try_into().ok()?, span.byte_len()?);
        Some(LabeledSpan::new(None, offset, length.try_into().ok()?))
    }
}
