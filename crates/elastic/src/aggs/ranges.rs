//! The ranges of `range` and `date_range`.

use serde_json::{Map, Value as Json, json};

use super::subject::Subject;
use crate::error::Result;
use crate::expr::{Expr, Op};
use crate::mapping::{Index, Kind};
use crate::object::{Object, number_of};
use crate::value::{Value, float_of};

/// Closed at the start and open at the end; infinite where none was given.
pub struct Range<'a> {
    key: Option<&'a str>,
    from: f64,
    to: f64,
}

pub fn ranges<'a>(options: Object<'a>, subject: &Subject<'_>, now: i64) -> Result<Vec<Range<'a>>> {
    let range = |json| {
        let range = Object::of("ranges", json, "from to key")?;
        let end = |key| match range.get(key) {
            Some(json)
                if subject.field.kind == Kind::Date
                    && (json.is_string() || options.name == "date_range") =>
            {
                Ok(Some(float_of(&subject.value(json, now)?)))
            }
            _ => range.read(key, number_of),
        };
        Ok(Range {
            key: range.text("key")?,
            from: end("from")?.unwrap_or(f64::NEG_INFINITY),
            to: end("to")?.unwrap_or(f64::INFINITY),
        })
    };
    let mut ranges = options.list("ranges").iter().map(range).collect::<Result<Vec<_>>>()?;
    ranges.sort_by(|a, b| a.from.total_cmp(&b.from).then(a.to.total_cmp(&b.to)));
    if ranges.is_empty() { Err(options.lacks("ranges")) } else { Ok(ranges) }
}

impl Range<'_> {
    pub fn shown(&self, Subject { format, .. }: &Subject<'_>) -> (String, Map<String, Json>) {
        let mut members = Map::new();
        let [from, to] = [("from", self.from), ("to", self.to)].map(|(name, end)| {
            if end.is_infinite() {
                return "*".to_owned();
            }
            let text = format.text(&Value::Float(end));
            members.insert(name.to_owned(), json!(end));
            members.extend((!format.is_raw()).then(|| (format!("{name}_as_string"), json!(text))));
            text
        });
        (self.key.map_or_else(|| format!("{from}-{to}"), str::to_owned), members)
    }

    pub fn test(&self, index: &Index, subject: &Subject<'_>) -> Expr {
        let has_missing = subject
            .missing
            .as_ref()
            .is_some_and(|missing| (self.from..self.to).contains(&float_of(missing)));
        let Some(field) = index.field(subject.name) else { return Expr::Constant(has_missing) };
        let compare = |(op, end, none): (Op, f64, f64)| match field.kind {
            _ if end.is_infinite() => Expr::Constant(end == none),
            Kind::Float | Kind::Double => field.value().compare(op, Value::Float(end)),
            _ => field.number().compare(
                op,
                Value::Integer(end.ceil().clamp(i64::MIN as f64, u64::MAX as f64) as i128),
            ),
        };
        let within = match Expr::all(
            [(Op::AtLeast, self.from, f64::NEG_INFINITY), (Op::Less, self.to, f64::INFINITY)]
                .map(compare),
        ) {
            Expr::Constant(true) => field.exists(),
            test => field.any(test),
        };
        Expr::any([within, Expr::all([Expr::Constant(has_missing), field.exists().negated()])])
    }
}
