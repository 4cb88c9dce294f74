//! The field that an aggregation reads, and the values that a request gives for it.

use serde_json::Value as Json;

use super::Lowering;
use super::format::Format;
use crate::date::Zone;
use crate::error::{Error, Result};
use crate::mapping::{Field, Kind};
use crate::object::{Object, text_of};
use crate::query::Tests;
use crate::value::Value;

/// The field of an aggregation, over all the indices.
pub struct Subject<'a> {
    pub name: &'a str,
    /// That of an index which maps it, or one that the request implies.
    pub field: Field,
    /// Whether it holds ranges, whose ends `field` then describes.
    pub is_range: bool,
    pub format: Format,
    pub missing: Option<Value>,
}

impl Lowering<'_> {
    /// `fallback` is the type of a field that nothing maps or describes.
    pub(super) fn subject<'a>(&self, options: Object<'a>, fallback: &str) -> Result<Subject<'a>> {
        let lacking =
            || Error::argument("Required one of fields [field, script], but none were specified.");
        let name = options.text("field")?.ok_or_else(lacking)?;
        let mut found: Option<&Field> = None;
        let takes_ranges = matches!(options.name, "histogram" | "date_histogram" | "missing");
        for index in self.indices {
            let ranges = index.field(name).filter(|it| takes_ranges && it.kind == Kind::Range);
            found = match (found, if ranges.is_some() { ranges } else { index.values_of(name)? }) {
                (Some(first), Some(other)) => Some(wider(first, other)?),
                (first, other) => first.or(other),
            };
        }
        let hint =
            options.word("value_type", &["string", "long", "double", "boolean", "date", "ip"])?;
        let implied = hint.map_or(fallback, |hint| if hint == "string" { "keyword" } else { hint });
        let is_range = found.is_some_and(|field| field.kind == Kind::Range);
        if is_range && options.get("missing").is_some() {
            return Err(Error::argument(format!("[{name}] holds ranges, and takes no [missing]")));
        }
        let field = found.map(Field::ends).unwrap_or_else(|| Field::of_type(name, implied));
        if hint
            .and(Kind::named(implied))
            .is_some_and(|kind| kind.is_numeric() != field.kind.is_numeric())
        {
            return Err(Error::argument(format!(
                "[value_type] does not fit [{name}] of type [{}]",
                field.type_name
            )));
        }
        let format = Format::of(&field, options)?;
        let mut subject = Subject { name, field, is_range, format, missing: None };
        subject.missing =
            options.get("missing").map(|json| subject.value(json, self.now)).transpose()?;
        if matches!(subject.missing, Some(Value::Float(_)))
            && matches!(subject.field.kind, Kind::Integer(_))
        {
            subject.field.kind = Kind::Double;
        }
        Ok(subject)
    }
}

fn wider<'a>(first: &'a Field, other: &'a Field) -> Result<&'a Field> {
    match (first.kind, other.kind) {
        (Kind::Integer(_) | Kind::Float, Kind::Float | Kind::Double) => Ok(other),
        (Kind::Integer(_) | Kind::Float | Kind::Double, Kind::Integer(_) | Kind::Float) => {
            Ok(first)
        }
        (one, another) if one == another && first.ends().kind == other.ends().kind => Ok(first),
        _ => Err(Error::argument(format!(
            "[{}] is of type [{}] in one index and [{}] in another",
            first.name, first.type_name, other.type_name
        ))),
    }
}

impl Subject<'_> {
    /// A value that the request gives for it.
    pub fn value(&self, json: &Json, now: i64) -> Result<Value> {
        let text = text_of(json)
            .ok_or_else(|| Error::content(format!("{json} is no value of [{}]", self.name)))?;
        let (format, zone) = match &self.format {
            Format::Date(format, zone) => (format, *zone),
            _ => (&self.field.format, Zone::UTC),
        };
        // Aggregations see a float as a double, and do not round what they are given.
        let field = Field {
            kind: if self.field.kind == Kind::Float { Kind::Double } else { self.field.kind },
            ..self.field.clone()
        };
        Tests { field: &field, format, zone, now }.operand(&text)
    }

    /// A [`Self::value`] to compare with its keys. For integers, a fraction is rounded down.
    pub fn key(&self, json: &Json, now: i64) -> Result<Value> {
        Ok(match (self.field.kind, self.value(json, now)?) {
            (Kind::Integer(_), Value::Float(float)) => Value::Integer(float.floor() as i128),
            (_, value) => value,
        })
    }

    pub fn require_numbers(&self, aggregation: &str) -> Result<()> {
        let Field { name, type_name, kind, .. } = &self.field;
        let refusal = || {
            Error::argument(format!(
                "Field [{name}] of type [{type_name}] is not supported for aggregation [{aggregation}]"
            ))
        };
        kind.is_numeric().then_some(()).ok_or_else(refusal)
    }
}
