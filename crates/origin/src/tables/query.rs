//! A request without its time bounds, and the form in which learning and the planner see it.

use std::fmt;

use panewise_model::{
    Aggregation, Bound, Key, Keys, Measure, Predicate, Span, Statistic, Timestamp, Window,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// As the query wrote it. It may be an alias, or a pattern of indices.
    pub table: String,
    pub time: String,
}

/// The rows that a query reads, at any time. Queries over the same rows are checked together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub source: Source,
    /// Without the tests.
    pub filter: String,
    pub tests: Vec<Test>,
    pub wholes: Vec<Whole>,
}

/// What some tests were cut from, where they alone may pass more. That cannot happen once one of
/// them is of a [`Comparable`] column, so it goes when such a column is lifted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Whole {
    pub columns: Vec<String>,
    pub text: String,
}

/// That a column has one of some values, which is what a dashboard's variable asks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub column: String,
    pub values: Vec<Literal>,
    /// In the origin's language.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    /// Without quotes and escapes.
    pub content: String,
    pub is_quoted: bool,
}

/// The types of column whose values are equal only if their texts are.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparable {
    Text,
    Integer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub selection: Selection,
    /// Without the selection's tests.
    pub text: String,
    /// Whether its bounds were read as if the origin's time zone were UTC.
    pub assumes_utc: bool,
    /// Columns that lead the key of each of its tiles' rows, so that requests can test them.
    pub lifted: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Asked {
    pub query: Query,
    /// Its rows surely pass the request's bounds.
    pub inner: Span,
    /// The query for all values of its variables, if the plan has one, and whether that answers it.
    pub(super) shared: Option<(Box<Query>, bool)>,
}

impl Selection {
    pub fn untested(source: Source, filter: String) -> Self {
        Self { source, filter, tests: Vec::new(), wholes: Vec::new() }
    }
}

impl Literal {
    /// As a column of that type prints the value that it stands for.
    pub fn printed(&self, kind: Comparable) -> Option<&str> {
        let is_plain = match kind {
            Comparable::Text => self.is_quoted,
            Comparable::Integer => {
                self.content.parse::<i64>().is_ok_and(|number| number.to_string() == self.content)
            }
        };
        is_plain.then_some(&self.content)
    }
}

impl Query {
    /// The same for every value of these columns.
    pub(super) fn lifting(&self, columns: Vec<String>) -> Self {
        let mut query = Self { lifted: columns, ..self.clone() };
        let Self { selection: Selection { tests, wholes, .. }, lifted, .. } = &mut query;
        tests.retain(|test| !lifted.contains(&test.column));
        wholes.retain(|whole| !whole.columns.iter().any(|column| lifted.contains(column)));
        query
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.selection.tests.iter().try_for_each(|test| write!(f, ", where {}", test.text))?;
        self.lifted.iter().try_for_each(|column| write!(f, ", for each {column}"))
    }
}

impl Asked {
    pub fn new(query: Query, inner: Span) -> Self {
        Self { query, inner, shared: None }
    }

    /// All but its tests is opaque, and reads a key of which nothing is known, so it stays as it is.
    pub fn leaf(&self) -> Aggregation {
        let Query { selection: Selection { source, filter, tests, .. }, text, .. } = &self.query;
        let rest = Key::from(format!("{text} {filter}").as_str());
        let opaque =
            |expression, key: &str| Predicate::Opaque { expression, reads: [key.into()].into() };
        let tests = tests.iter().map(|test| opaque(test.text.as_str().into(), &test.column));
        let end = match self.inner.end {
            end if end >= Timestamp::MAX => Bound::Absent,
            end => Bound::Absolute(end),
        };
        Aggregation {
            source: panewise_model::Source::Table(source.table.clone()),
            filter: tests.chain([opaque(rest.clone(), "")]).collect(),
            window: Window { start: Bound::Absolute(self.inner.start), end },
            bucket: None,
            per_series: None,
            keys: Keys::by([]),
            measures: vec![Measure { input: Some(rest), ..Statistic::Sum.into() }],
        }
    }
}
