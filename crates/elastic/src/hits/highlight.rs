//! Marks the keywords that a search's query matched.

use arrow::array::RecordBatch;
use panewise_engine::to_array;
use serde_json::Value as Json;

use super::MOST_PATTERNS;
use crate::error::{Error, Result};
use crate::expr::{Expr, Function, Op, Program};
use crate::mapping::{Field, Index, Kind, fits};
use crate::object::{Object, members, strings_of};
use crate::query;
use crate::value::Value;

/// The default of `number_of_fragments`.
const MOST_FRAGMENTS: usize = 5;

pub struct Highlight<'a> {
    query: Option<&'a Json>,
    now: i64,
    patterns: Vec<&'a str>,
    tags: [&'a str; 2],
}

/// Of one field of one index.
pub struct Marker<'a> {
    pub field: &'a Field,
    test: Program,
    tags: [&'a str; 2],
}

impl<'a> Highlight<'a> {
    pub fn of(search: Object<'a>, now: i64) -> Result<Option<Self>> {
        let Some(json) = search.get("highlight") else { return Ok(None) };
        // A keyword is one fragment of whatever size.
        let options = Object::of("highlight", json, "fields pre_tags post_tags fragment_size")?;
        let tag = |key| options.read(key, |json| strings_of(json)?.first().copied());
        let tags = match (tag("pre_tags")?, tag("post_tags")?) {
            (Some(_), None) => return Err(options.lacks("post_tags")),
            (before, after) => [before.unwrap_or("<em>"), after.unwrap_or("</em>")],
        };
        let fields = members("fields", options.required("fields")?)?;
        if fields.len() > MOST_PATTERNS {
            return Err(Error::argument(format!(
                "a [highlight] has at most {MOST_PATTERNS} fields"
            )));
        }
        fields.iter().try_for_each(|(name, json)| Object::of(name, json, "").map(drop))?;
        let patterns = fields.keys().map(String::as_str).collect();
        Ok(Some(Self { query: search.get("query"), now, patterns, tags }))
    }

    /// For those of its fields that the query tests.
    pub fn markers(&self, index: &'a Index) -> Result<Vec<Marker<'a>>> {
        let Some(query) = self.query else { return Ok(Vec::new()) };
        let clauses = query::Lowering::new(index, self.now).for_highlights().query(query)?;
        let is_wanted = |field: &&Field| {
            field.kind == Kind::Keyword
                && self.patterns.iter().any(|pattern| fits(pattern, &field.name))
        };
        let markers = index.fields.values().filter(is_wanted).filter_map(|field| {
            let mut terms = Vec::new();
            terms_of(&clauses, &field.column, &mut terms);
            let test = (!terms.is_empty()).then(|| Expr::any(terms))?.compile()?;
            Some(Marker { field, test, tags: self.tags })
        });
        Ok(markers.collect())
    }
}

impl Marker<'_> {
    /// Those of a document's values that match, each marked whole.
    pub fn fragments(&self, values: &[Value]) -> Result<Vec<Value>> {
        let (Field { column, kind, .. }, [before, after]) = (self.field, self.tags);
        let array = to_array(values.iter().map(Value::borrowed), &kind.data_type())?;
        let matched = Expr::passing(&self.test, &RecordBatch::try_from_iter([(column, array)])?)?;
        let marked = matched.set_indices().filter_map(|at| match &values[at] {
            Value::Text(text) => Some(Value::Text(format!("{before}{text}{after}").into())),
            _ => None,
        });
        Ok(marked.take(MOST_FRAGMENTS).collect())
    }
}

/// Gathers the terms, patterns and ranges that the column is tested for.
fn terms_of(test: &Expr, column: &str, terms: &mut Vec<Expr>) {
    let is_bound = |part: &Expr| matches!(part, Expr::Compare(_, op, _) if *op != Op::Equal);
    let is_term = match test {
        Expr::All(parts) if parts.iter().all(is_bound) => true,
        Expr::All(parts)
        | Expr::Any(parts)
        | Expr::Call(Function::Any | Function::AtLeast, parts) => {
            return parts.iter().for_each(|part| terms_of(part, column, terms));
        }
        Expr::Compare(..)
        | Expr::In(..)
        | Expr::StartsWith(..)
        | Expr::Call(Function::Matches, _) => true,
        _ => false,
    };
    if is_term && test.columns().into_iter().eq([column]) {
        terms.push(test.clone());
    }
}
