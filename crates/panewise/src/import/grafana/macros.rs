//! The macros of Grafana's PostgreSQL and ClickHouse data sources.
//!
//! Where Grafana writes the bounds of the time range as literals, these write them from `now()`.

use panewise_model::Duration;

use super::scope::{Language, Scope};
use super::template;
use super::timing::parse_interval;

struct Call<'a> {
    name: &'a str,
    arguments: Vec<&'a str>,
    /// The text that follows it.
    rest: &'a str,
}

/// `$__conditionalAll(condition, $variable)` is `1=1` while the variable selects everything. The
/// condition stays if its column can become a key, for the view to serve the other choices too.
pub fn resolve_conditions(sql: &str, scope: &Scope<'_>) -> Result<String, String> {
    replace_calls(sql, "$__conditionalAll", |call| {
        let [condition, variable] = call.arguments[..] else {
            return Err("`$__conditionalAll` takes a condition and a variable".to_owned());
        };
        let is_lifted = template::sql(condition, scope).is_ok_and(|(_, keys)| !keys.is_empty());
        let is_off = scope.named_in(variable).iter().any(|variable| variable.selects_everything());
        Ok(if is_off && !is_lifted { "1=1" } else { condition }.to_owned())
    })
}

pub fn expand(
    sql: &str,
    language: Language,
    range: Duration,
    interval: Duration,
) -> Result<String, String> {
    let range_secs = range.secs_f64().ceil();
    replace_calls(sql, "$__", |call| {
        let expanded = match language {
            Language::ClickHouse => {
                clickhouse(call, &format!("(now() - INTERVAL {range_secs} SECOND)"), interval)
            }
            _ => postgres(call, &format!("(now() - INTERVAL '{range_secs} seconds')"))?,
        };
        let (name, count) = (call.name, call.arguments.len());
        expanded.ok_or_else(|| format!("there is no macro `$__{name}` with {count} arguments"))
    })
}

fn postgres(call: &Call<'_>, from: &str) -> Result<Option<String>, String> {
    let epoch = |time: &str| format!("extract(epoch from {time})");
    let bucket = |seconds: String, width: &str| {
        let width = parse_interval(width.trim_matches('\''))?.secs_f64();
        // For old dashboards, Grafana names a `$__timeGroup` that a comma follows.
        let is_named = call.name.ends_with("Alias")
            || (call.name == "timeGroup" && call.rest.starts_with(','));
        let alias = if is_named { " AS \"time\"" } else { "" };
        Ok::<_, String>(format!("floor({seconds}/{width})*{width}{alias}"))
    };
    let scale = if call.name.contains("Nano") { " * 1000000000" } else { "" };
    let [first, last] = [from, "now()"].map(|time| format!("{}::bigint{scale}", epoch(time)));
    Ok(Some(match (call.name, &call.arguments[..]) {
        ("time", [column]) => format!("{column} AS \"time\""),
        ("timeEpoch", [column]) => format!("{} as \"time\"", epoch(column)),
        ("timeFilter", [column]) => format!("{column} BETWEEN {from} AND now()"),
        ("timeFrom", _) => from.to_owned(),
        ("timeTo", _) => "now()".to_owned(),
        ("timeGroup" | "timeGroupAlias", [column, width, ..]) => bucket(epoch(column), width)?,
        ("unixEpochGroup" | "unixEpochGroupAlias", [column, width, ..]) => {
            bucket(format!("({column})"), width)?
        }
        ("unixEpochFilter" | "unixEpochNanoFilter", [column]) => between(column, &first, &last),
        ("unixEpochFrom" | "unixEpochNanoFrom", _) => first,
        ("unixEpochTo" | "unixEpochNanoTo", _) => last,
        _ => return Ok(None),
    }))
}

fn clickhouse(call: &Call<'_>, from: &str, interval: Duration) -> Option<String> {
    let (secs, millis) = ((interval.millis() / 1_000).max(1), interval.millis().max(1));
    let times = |column| between(column, from, "now()");
    let dates = |column| between(column, &format!("toDate({from})"), "toDate(now())");
    Some(match (call.name, &call.arguments[..]) {
        ("fromTime" | "fromTime_ms", _) => from.to_owned(),
        ("toTime" | "toTime_ms", _) => "now()".to_owned(),
        ("timeFilter" | "timeFilter_ms", [column]) => times(column),
        ("dateFilter", [column]) => dates(column),
        ("dateTimeFilter" | "dt", [date, time]) => {
            format!("({}) AND ({})", dates(date), times(time))
        }
        ("timeInterval", [column]) => {
            format!("toStartOfInterval(toDateTime({column}), INTERVAL {secs} second)")
        }
        ("timeInterval_ms", [column]) => {
            format!("toStartOfInterval(toDateTime64({column}, 3), INTERVAL {millis} millisecond)")
        }
        ("interval_s", _) => secs.to_string(),
        _ => return None,
    })
}

fn between(column: &str, from: &str, to: &str) -> String {
    format!("{column} >= {from} AND {column} <= {to}")
}

/// Replaces each macro that starts with `prefix`.
fn replace_calls(
    mut sql: &str,
    prefix: &str,
    replacement: impl Fn(&Call<'_>) -> Result<String, String>,
) -> Result<String, String> {
    let mut replaced = String::new();
    while let Some(start) = sql.find(prefix) {
        let call = read_call(&sql[start + "$__".len()..])?;
        replaced += &sql[..start];
        replaced += &replacement(&call)?;
        sql = call.rest;
    }
    Ok(replaced + sql)
}

fn read_call(text: &str) -> Result<Call<'_>, String> {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let (name, rest) = text.split_at(text.find(ends_name).unwrap_or(text.len()));
    let mut arguments = Vec::new();
    let Some(inside) = rest.strip_prefix('(') else { return Ok(Call { name, arguments, rest }) };
    let (mut depth, mut start, mut in_string) = (0, 0, false);
    for (at, character) in inside.char_indices() {
        match character {
            '\'' => in_string = !in_string,
            _ if in_string => {}
            '(' | '[' => depth += 1,
            ',' | ')' if depth == 0 => {
                arguments.extend(Some(inside[start..at].trim()).filter(|text| !text.is_empty()));
                start = at + 1;
                if character == ')' {
                    return Ok(Call { name, arguments, rest: &inside[start..] });
                }
            }
            ')' | ']' => depth -= 1,
            _ => {}
        }
    }
    Err(format!("the macro `$__{name}` has no closing bracket"))
}
