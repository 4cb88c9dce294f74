//! Lowers the query DSL to a test of rows.

mod field;
mod lucene;
mod simple;
mod strings;

use serde_json::Value as Json;

pub use self::field::{End, Tests};
use crate::date::{DateFormat, Zone};
use crate::error::{Error, Result};
use crate::expr::{Expr, Function};
use crate::mapping::{Field, Index, Kind, fits};
use crate::object::{Object, items, members, only_member, text_of};

const MOST_CLAUSES: usize = 4_096;
const MOST_TERMS: usize = 65_536;
/// Elasticsearch has these for a document, and no column stands for them.
const METADATA: [&str; 8] = [
    "_index",
    "_source",
    "_version",
    "_seq_no",
    "_primary_term",
    "_routing",
    "_ignored",
    "_field_names",
];

/// Nothing is scored, so a `boost` is taken and has no effect.
#[derive(Clone, Copy)]
pub struct Lowering<'a> {
    index: &'a Index,
    now: i64,
    /// Whether it only lists the clauses that a highlight marks, which the optional ones are too.
    is_highlighting: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(index: &'a Index, now: i64) -> Self {
        Self { index, now, is_highlighting: false }
    }

    pub fn for_highlights(self) -> Self {
        Self { is_highlighting: true, ..self }
    }

    pub fn query(self, json: &Json) -> Result<Expr> {
        if clauses_in(json) > MOST_CLAUSES {
            return Err(Error::query(format!("a query has at most {MOST_CLAUSES} clauses")));
        }
        self.clause(json)
    }

    fn clause(self, json: &Json) -> Result<Expr> {
        let (kind, body) = only_member("query", json)?;
        match kind {
            "match_all" | "match_none" => {
                Object::of(kind, body, "boost").map(|_| Expr::Constant(kind == "match_all"))
            }
            "bool" => self.boolean(body),
            "constant_score" => {
                self.clause(Object::of(kind, body, "filter boost")?.required("filter")?)
            }
            "term" | "prefix" | "wildcard" | "match" | "match_phrase" => self.one_value(kind, body),
            "terms" => {
                let mut fields = members(kind, body)?.iter().filter(|(key, _)| *key != "boost");
                match (fields.next(), fields.next()) {
                    (Some((name, Json::Array(values))), None) => self.terms(name, values),
                    (Some(_), None) => {
                        Err(Error::unsupported("a [terms] query without an array of values"))
                    }
                    _ => Err(Error::parsing("[terms] query needs exactly one field")),
                }
            }
            "ids" => self.terms("_id", Object::of(kind, body, "values boost")?.list("values")),
            "range" => self.range(body),
            "exists" => self.exists(Object::of(kind, body, "field boost")?.required_text("field")?),
            "simple_query_string" => simple::lower(self, body),
            "query_string" => lucene::lower(self, body),
            _ => Err(Error::parsing(format!("unknown or unsupported query [{kind}]"))),
        }
    }

    fn boolean(self, body: &Json) -> Result<Expr> {
        let keys = "must filter should must_not minimum_should_match boost adjust_pure_negative";
        let query = Object::of("bool", body, keys)?;
        query.word("adjust_pure_negative", &["true"])?;
        let clauses = |key| -> Result<Vec<_>> {
            query.list(key).iter().map(|clause| self.clause(clause)).collect()
        };
        let (required, optional) =
            ([clauses("must")?, clauses("filter")?].concat(), clauses("should")?);
        let excluded = clauses("must_not")?;
        let least =
            query.read("minimum_should_match", |json| least_of(optional.len(), &text_of(json)?))?;
        // A query that only excludes starts from all documents, whatever the minimum.
        let least = least.filter(|_| !required.is_empty() || !optional.is_empty());
        Ok(self.combine(required, optional, excluded, least.unwrap_or(0)))
    }

    /// Lucene's rule: without a required clause, one of the optional ones must hold.
    fn combine(
        self,
        required: Vec<Expr>,
        optional: Vec<Expr>,
        excluded: Vec<Expr>,
        least: usize,
    ) -> Expr {
        if self.is_highlighting {
            return Expr::Call(
                Function::AtLeast,
                [vec![Expr::integer(1)], required, optional].concat(),
            );
        }
        let least = least.max(usize::from(required.is_empty() && !optional.is_empty()));
        let enough = match least {
            0 => Expr::Constant(true),
            1 => Expr::any(optional).gathered(),
            _ if least > optional.len() => Expr::Constant(false),
            _ if optional.iter().all(|test| matches!(test, Expr::Constant(_))) => Expr::Constant(
                optional.iter().filter(|test| **test == Expr::Constant(true)).count() >= least,
            ),
            _ => Expr::Call(
                Function::AtLeast,
                [vec![Expr::integer(least as i64)], optional].concat(),
            ),
        };
        Expr::all(
            required.into_iter().chain([enough]).chain(excluded.into_iter().map(Expr::negated)),
        )
    }

    fn one_value(self, kind: &str, body: &Json) -> Result<Expr> {
        let (name, argument) = only_member(kind, body)?;
        let (mut value, mut ignores_case) = (argument, false);
        if argument.is_object() {
            let (key, keys) = match kind {
                "match" => ("query", "query operator boost"),
                "match_phrase" => ("query", "query boost"),
                "wildcard" if argument.get(kind).is_some() => {
                    (kind, "wildcard case_insensitive boost")
                }
                _ => ("value", "value case_insensitive boost"),
            };
            let options = Object::of(kind, argument, keys)?;
            // A field that is not analysed has one term, which either operator needs.
            options.word("operator", &["and", "or"])?;
            (value, ignores_case) =
                (options.required(key)?, options.flag("case_insensitive")? == Some(true));
        }
        let text = text_of(value)
            .ok_or_else(|| Error::parsing(format!("[{kind}] query does not take {value}")))?;
        self.on(name, |tests| match kind {
            "wildcard" => tests.wildcard(&text, ignores_case),
            "prefix" => tests.wildcard(&(escape_wildcards(&text) + "*"), ignores_case),
            _ if ignores_case => tests.wildcard(&escape_wildcards(&text), true),
            _ => tests.one_of(&[text]),
        })
    }

    fn terms(self, name: &str, values: &[Json]) -> Result<Expr> {
        if values.len() > MOST_TERMS {
            return Err(Error::argument(format!(
                "a [terms] query has at most {MOST_TERMS} values"
            )));
        }
        let texts = values.iter().map(text_of).collect::<Option<Vec<_>>>();
        let texts =
            texts.ok_or_else(|| Error::parsing("the values of a [terms] query must be scalars"))?;
        self.on(name, |tests| tests.one_of(&texts))
    }

    fn range(self, body: &Json) -> Result<Expr> {
        let (name, bounds) = only_member("range", body)?;
        let keys =
            "gt gte lt lte from to include_lower include_upper format time_zone relation boost";
        let range = Object::of("range", bounds, keys)?;
        let end = |[open, closed, plain, includes]: [&str; 4]| {
            let is_included = range.flag(includes)?.unwrap_or(true);
            let given = [(open, false), (closed, true), (plain, is_included)];
            let mut given = given.into_iter().filter(|(key, _)| range.get(key).is_some());
            let Some((key, is_closed)) = given.next() else { return Ok(None) };
            // Elasticsearch lets the later key win, and a parsed object has no order.
            let overriding = range.get(includes).filter(|_| key != plain).map(|_| includes);
            if let Some(other) = given.next().map(|(other, _)| other).or(overriding) {
                return Err(Error::parsing(format!(
                    "[range] query has both [{key}] and [{other}]"
                )));
            }
            range.read(key, |json| Some(End { text: text_of(json)?.into_owned(), is_closed }))
        };
        let (lower, upper) = (
            end(["gt", "gte", "from", "include_lower"])?,
            end(["lt", "lte", "to", "include_upper"])?,
        );
        let (format, zone) =
            (range.text("format")?.map(DateFormat::new).transpose()?, Zone::of(range)?);
        let relation = range.word("relation", &["intersects", "contains", "within"])?;
        self.on(name, |tests| {
            let tests = Tests { format: format.as_ref().unwrap_or(tests.format), zone, ..tests };
            match relation {
                Some(relation) => tests.related(relation, [lower, upper]),
                None => tests.range(lower, upper),
            }
        })
    }

    fn exists(self, name: &str) -> Result<Expr> {
        let fitting = self.index.fields.values().filter(|field| fits(name, &field.name));
        let mut names =
            Vec::from_iter(self.index.inside(name).chain(fitting).map(|field| &*field.name));
        if names.is_empty() || self.index.field(name).is_some() {
            names = vec![name];
        }
        let tests = names.into_iter().map(|name| self.on(name, |tests| tests.exists()));
        Ok(Expr::any(tests.collect::<Result<Vec<_>>>()?))
    }

    /// No document has a value in a field that is not mapped.
    pub fn on(self, name: &str, test: impl FnOnce(Tests<'_>) -> Result<Expr>) -> Result<Expr> {
        let id =
            (name == "_id" && self.index.has_documents()).then(|| Field::of_type(name, "keyword"));
        if let Some(field) = self.index.field(name).or(id.as_ref()) {
            return test(Tests { field, format: &field.format, zone: Zone::UTC, now: self.now });
        }
        let is_opaque =
            |end| self.index.field(&name[..end]).is_some_and(|outer| outer.kind == Kind::Opaque);
        if METADATA.contains(&name) || name.match_indices('.').any(|(end, _)| is_opaque(end)) {
            return Err(Error::unsupported(format!("a query on [{name}]")));
        }
        Ok(Expr::Constant(false))
    }
}

/// `minimum_should_match`: a count or a percentage, which if negative says how many may fail.
fn least_of(clauses: usize, text: &str) -> Option<usize> {
    let (text, clauses) = (text.trim(), clauses as i64);
    let percent = text.strip_suffix('%');
    let number = i64::from(percent.unwrap_or(text).parse::<i32>().ok()?);
    let count = if percent.is_some() { clauses * number / 100 } else { number };
    Some(if number < 0 { clauses + count } else { count }.max(0) as usize)
}

/// Those that hold no others, at any depth.
fn clauses_in(query: &Json) -> usize {
    let Some(compound) = query.get("bool").or(query.get("constant_score")) else { return 1 };
    let lists =
        ["must", "filter", "should", "must_not"].into_iter().filter_map(|key| compound.get(key));
    lists.flat_map(items).map(clauses_in).sum::<usize>().max(1)
}

fn escape_wildcards(text: &str) -> String {
    text.replace('\\', "\\\\").replace('*', "\\*").replace('?', "\\?")
}
