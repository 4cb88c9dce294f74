//! Window functions.

use super::aggregate::{Aggregate, Site};
use super::cast::cast;
use super::expression::Level;
use super::function::unknown;
use super::select::order_by;
use super::value::{Value, as_kind};
use super::{Translator, joined};
use crate::Error;
use crate::clickhouse::syntax::{Call, Window};
use crate::clickhouse::types::Kind;

impl Translator<'_> {
    pub(super) fn window(
        &mut self,
        name: &str,
        call: &Call,
        window: &Window,
        level: &mut Level<'_>,
    ) -> Result<Value, Error> {
        let Window { partition_by, order_by: sorts, frame } = window;
        let mut over = String::new();
        if !partition_by.is_empty() {
            over = format!(
                "PARTITION BY {}",
                joined(self.values(partition_by, level)?.iter().map(Value::sql), ", ")
            );
        }
        let sorts = sorts.iter().map(|sort| Ok(sort.with_key(self.value(&sort.key, level)?)));
        let sorts = sorts.collect::<Result<Vec<_>, Error>>()?;
        let aggregate = Aggregate::named(name);
        let counts_rows = match frame {
            Some(frame) => frame.starts_with("ROWS"),
            None => aggregate.is_none() && !name.ends_with("rank"),
        };
        // Without an order of its own, a window sees the rows as a sorted subquery gives them.
        let inherits = sorts.is_empty() && counts_rows && level.groups.is_none();
        over += &order_by(if inherits { &level.scope.order } else { &sorts });
        over.extend(frame.iter().map(|frame| format!(" {frame}")));
        let (parameters, arguments) =
            (self.values(&call.parameters, level)?, self.values(&call.arguments, level)?);
        if let Some(aggregate) = aggregate {
            let site = Site {
                place: &mut |sql| format!("{sql} OVER ({over})"),
                order: "",
                has_rows: false,
            };
            return aggregate.translate(&call.name, &parameters, &arguments, site);
        }
        let reaches = |bound| frame.as_ref().map(|frame| frame.contains(bound));
        let sees_all_earlier = reaches("UNBOUNDED PRECEDING AND CURRENT").unwrap_or(true)
            || reaches("UNBOUNDED PRECEDING AND UNBOUNDED") == Some(true);
        let sees_all_later =
            reaches("UNBOUNDED PRECEDING AND UNBOUNDED").unwrap_or(sorts.is_empty());
        let shift = match name {
            "lag" | "laginframe" if sees_all_earlier => "lag",
            "leadinframe" if sees_all_later => "lead",
            "lead" if frame.is_none() => "lead",
            "row_number" | "rank" | "dense_rank"
                if arguments.is_empty() && parameters.is_empty() =>
            {
                return Ok(Value::new(
                    as_kind(&format!("{name}() OVER ({over})"), &Kind::UINT64),
                    Kind::UINT64,
                ));
            }
            _ => return Err(Error::unsupported(format!("{} over this window", call.name))),
        };
        let (value, rows, absent) = match (&arguments[..], parameters.is_empty()) {
            ([value], true) => (value, Some(1), None),
            ([value, rows], true) => (value, rows.count(), None),
            ([value, rows, absent], true) if !absent.ty.nullable => {
                (value, rows.count(), Some(absent))
            }
            _ => return Err(unknown(&call.name, &arguments)),
        };
        let rows = rows.filter(|rows| *rows >= 0).ok_or_else(|| unknown(&call.name, &arguments))?;
        let shifted = |sql: &str| format!("{shift}({sql}, {rows}) OVER ({over})");
        let found = Value::new(shifted(&value.sql()), value.ty.clone());
        let Some(absent) = absent else { return Ok(found.or_default()) };
        let absent = cast(absent, value.kind(), self.settings.zone)?.sql();
        let text =
            format!("CASE WHEN {} IS NULL THEN {absent} ELSE {} END", shifted("true"), found.text);
        Ok(Value::new(text, found.ty))
    }
}
