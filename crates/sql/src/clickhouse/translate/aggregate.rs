//! Aggregate functions: standard aggregates that views can serve, with ClickHouse's types and its
//! results for no rows put around them.

use super::condition::{balanced, condition};
use super::function::unknown;
use super::joined;
use super::value::{Value, as_kind};
use crate::Error;
use crate::clickhouse::types::Kind;

#[derive(Clone, Copy, PartialEq)]
enum Statistic {
    Count,
    Sum,
    Average,
    /// `min` or `max`.
    Extreme(&'static str),
    /// `first_value` or `last_value`, in the order of the rows.
    Any(&'static str),
    /// The same, in the order of a second argument.
    At(&'static str),
    Distinct {
        exact: bool,
    },
    Spread(&'static str),
    Quantile {
        method: Method,
        many: bool,
    },
    Collect,
    /// The most frequent values, perhaps by a weight.
    Top {
        weighted: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Approximate,
    Interpolated,
    Nearest,
}

/// A function's name, taken apart.
#[derive(Clone, Copy)]
pub struct Aggregate {
    statistic: Statistic,
    conditional: bool,
    or_null: bool,
    distinct: bool,
}

/// Where an aggregate is computed.
pub struct Site<'a> {
    /// Takes a standard aggregate, and gives the text that reads its result.
    pub place: &'a mut dyn FnMut(String) -> String,
    /// The order in which rows count as arriving, as ` ORDER BY …` or nothing.
    pub order: &'a str,
    /// Whether every group has a row.
    pub has_rows: bool,
}

impl Aggregate {
    /// `name` is in lower case.
    pub fn named(mut name: &str) -> Option<Self> {
        let mut strip = |suffix| name.strip_suffix(suffix).map(|rest| name = rest).is_some();
        let (conditional, or_null, distinct) = (strip("if"), strip("ornull"), strip("distinct"));
        let statistic = match name {
            "count" => Statistic::Count,
            "sum" => Statistic::Sum,
            "avg" => Statistic::Average,
            "min" => Statistic::Extreme("min"),
            "max" => Statistic::Extreme("max"),
            "any" | "any_value" | "first_value" => Statistic::Any("first_value"),
            "anylast" | "last_value" => Statistic::Any("last_value"),
            "argmin" => Statistic::At("first_value"),
            "argmax" => Statistic::At("last_value"),
            "uniqexact" => Statistic::Distinct { exact: true },
            "uniq" | "uniqcombined" | "uniqcombined64" | "uniqhll12" | "uniqtheta" => {
                Statistic::Distinct { exact: false }
            }
            "varpop" | "var_pop" => Statistic::Spread("var_pop"),
            "varsamp" | "var_samp" => Statistic::Spread("var_samp"),
            "stddevpop" | "stddev_pop" => Statistic::Spread("stddev_pop"),
            "stddevsamp" | "stddev_samp" => Statistic::Spread("stddev_samp"),
            "grouparray" => Statistic::Collect,
            "topk" | "topkweighted" => Statistic::Top { weighted: name != "topk" },
            _ => {
                let many = name.strip_prefix("quantiles");
                let method =
                    match many.or(name.strip_prefix("quantile")).or(name.strip_prefix("median"))? {
                        "" => Method::Approximate,
                        "exactinclusive" => Method::Interpolated,
                        "exact" => Method::Nearest,
                        _ => return None,
                    };
                Statistic::Quantile { method, many: many.is_some() }
            }
        };
        Some(Self { statistic, conditional, or_null, distinct })
    }

    pub fn translate(
        self,
        name: &str,
        parameters: &[Value],
        all: &[Value],
        site: Site<'_>,
    ) -> Result<Value, Error> {
        let unknown = || unknown(name, all);
        let (mut arguments, mut filters) = (all, Vec::new());
        if self.conditional {
            filters.push(condition(arguments.split_off_last().ok_or_else(unknown)?)?);
        }
        let nullable = self.or_null || arguments.iter().any(|argument| argument.ty.nullable);
        let may_be_empty = self.conditional || !site.has_rows;
        if !parameters.is_empty()
            && !matches!(self.statistic, Statistic::Quantile { .. } | Statistic::Top { .. })
        {
            return Err(Error::unsupported(format!("{name} with parameters")));
        }
        let statistic = match (self.statistic, self.distinct) {
            (Statistic::Count, true) => Statistic::Distinct { exact: true },
            (Statistic::Sum | Statistic::Average, true) | (_, false) => self.statistic,
            _ => return Err(unknown()),
        };
        let picks = matches!(statistic, Statistic::Any(_) | Statistic::At(_));
        if arguments.len() > 1 || statistic == Statistic::Collect {
            let nullable =
                arguments.iter().skip(picks.into()).filter(|argument| argument.ty.nullable);
            filters.extend(nullable.map(|argument| format!("({} IS NOT NULL)", argument.text)));
        }
        let filter = match filters.as_slice() {
            [] => String::new(),
            filters => format!(" FILTER (WHERE {})", balanced(filters, "AND")),
        };
        let Site { place, order, has_rows: _ } = site;
        let nulls = if picks && nullable { " IGNORE NULLS" } else { "" };
        let mut read = |call: String| place(call + &filter + nulls);
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let nan = as_kind("'NaN'", &Kind::FLOAT64);
        let finish = |text: String, kind: Kind, empty: &str| {
            let text =
                if may_be_empty && !nullable { format!("coalesce({text}, {empty})") } else { text };
            Value::new(text, kind.or_null(nullable))
        };
        let or_default = |text, kind: &Kind| finish(text, kind.clone(), &Value::default_of(kind));
        let count = |text: String| match self.or_null {
            true => Value::new(
                as_kind(&format!("nullif({text}, 0)"), &Kind::UINT64),
                Kind::UINT64.or_null(true),
            ),
            false => Value::new(as_kind(&text, &Kind::UINT64), Kind::UINT64),
        };
        let is_flat = |value: &Value| {
            !matches!(value.kind(), Kind::Array(_) | Kind::Tuple(_) | Kind::Nothing)
        };
        Ok(match (statistic, arguments) {
            (Statistic::Count, [value]) if value.ty.nullable => {
                count(read(format!("count({})", value.text)))
            }
            (Statistic::Count, [] | [_]) => count(read("count(*)".into())),
            (Statistic::Distinct { exact }, [first, rest @ ..]) => {
                let key = match rest {
                    [] => first.sql(),
                    _ => format!("({})", joined(arguments.iter().map(Value::sql), ", ")),
                };
                let exact = exact || !rest.is_empty() || !is_flat(first);
                count(read(if exact {
                    format!("count(DISTINCT {key})")
                } else {
                    format!("approx_distinct({key})")
                }))
            }
            (Statistic::Extreme(call), [value]) if value.kind().is_float() => {
                let extreme = read(format!("{call}({})", without_nan(value)));
                let (count, nan) =
                    (read(format!("count({})", value.text)), as_kind(&nan, value.kind()));
                or_default(
                    format!("CASE WHEN {count} > 0 THEN coalesce({extreme}, {nan}) END"),
                    value.kind(),
                )
            }
            (Statistic::Extreme(call), [value]) if is_flat(value) => {
                or_default(read(format!("{call}({})", value.sql())), value.kind())
            }
            (Statistic::Any(call), [value]) if is_flat(value) => {
                or_default(read(format!("{call}({}{order})", value.sql())), value.kind())
            }
            (Statistic::At(call), [value, by]) if is_flat(value) => or_default(
                read(format!("{call}({} ORDER BY {})", value.sql(), by.sql())),
                value.kind(),
            ),
            (Statistic::Collect, [value]) if !self.or_null => {
                let kind = Kind::Array(Box::new(value.kind().clone().into()));
                let items = read(format!("array_agg({}{order})", value.sql()));
                Value::new(format!("coalesce({items}, make_array())"), kind)
            }
            (Statistic::Top { weighted }, [value, weight @ ..])
                if is_flat(value)
                    && !self.or_null
                    && weight.len() == usize::from(weighted)
                    && weight.iter().all(|weight| weight.kind().integer().is_some()) =>
            {
                let kind = Kind::Array(Box::new(value.kind().clone().into()));
                let arguments = [value.sql(), top_count(parameters)?.to_string()];
                let arguments = arguments.into_iter().chain(weight.iter().map(Value::number));
                let items = read(format!("approx_top_k({})", joined(arguments, ", ")));
                Value::new(format!("coalesce({items}, make_array())"), kind)
            }
            (Statistic::Sum, [value]) if value.kind().is_number() => {
                let kind = match (value.kind().integer(), value.kind()) {
                    (Some((signed, _)), _) => Kind::Integer { signed, bits: 64 },
                    (_, &Kind::Decimal { scale, .. }) => Kind::Decimal { precision: 38, scale },
                    _ => Kind::FLOAT64,
                };
                let input = if kind.is_float() { value.float64() } else { value.number() };
                or_default(as_kind(&read(format!("sum({distinct}{input})")), &kind), &kind)
            }
            (Statistic::Average, [value]) if value.kind().is_number() => {
                let average = read(format!("avg({distinct}{})", numeric(value)));
                finish(as_kind(&average, &Kind::FLOAT64), Kind::FLOAT64, &nan)
            }
            (Statistic::Spread(call), [value]) if value.kind().is_number() => {
                let kind =
                    if value.kind().is_float() { value.kind().clone() } else { Kind::FLOAT64 };
                let spread =
                    format!("coalesce({}, {nan})", read(format!("{call}({})", numeric(value))));
                let mut text = as_kind(&spread, &kind);
                if nullable {
                    text = format!(
                        "CASE WHEN {} > 0 THEN {text} END",
                        read(format!("count({})", value.text))
                    );
                }
                Value::new(text, kind.or_null(nullable))
            }
            (Statistic::Quantile { method, many }, [value]) if value.kind().is_number() => {
                let is_decimal = matches!(value.kind(), Kind::Decimal { .. });
                let kind =
                    if method == Method::Nearest || is_decimal && method == Method::Approximate {
                        value.kind().clone()
                    } else {
                        Kind::FLOAT64
                    };
                let empty =
                    if kind.is_float() { as_kind(&nan, &kind) } else { Value::default_of(&kind) };
                let mut results = levels(parameters, many)?
                    .into_iter()
                    .map(|level| as_kind(&quantile(value, level, method, &mut read), &kind));
                if !many {
                    return Ok(finish(results.next().unwrap_or_default(), kind.clone(), &empty));
                }
                let items = joined(results.map(|text| format!("coalesce({text}, {empty})")), ", ");
                Value::new(format!("make_array({items})"), Kind::Array(Box::new(kind.into())))
            }
            _ => return Err(unknown()),
        })
    }
}

/// ClickHouse's extremes and quantiles skip NaN, where the default dialect's rank it highest.
fn without_nan(value: &Value) -> String {
    format!("CASE WHEN NOT isnan({0}) THEN {0} END", value.text)
}

/// Integers stay as they are, so that the default dialect's queries share the view.
fn numeric(value: &Value) -> String {
    if value.kind().integer().is_some() { value.number() } else { value.float64() }
}

/// The second parameter sizes ClickHouse's own sketch. Here the accuracy does.
fn top_count(parameters: &[Value]) -> Result<i64, Error> {
    match parameters.iter().map(Value::count).collect::<Option<Vec<_>>>().as_deref() {
        Some([]) => Ok(10),
        Some([count] | [count, _]) if *count > 0 => Ok(*count),
        _ => Err(Error::Invalid("topK takes a constant count and an optional load factor".into())),
    }
}

fn levels(parameters: &[Value], many: bool) -> Result<Vec<f64>, Error> {
    let level = |value: &Value| value.float().filter(|level| (0.0..=1.0).contains(level));
    match (parameters.iter().map(level).collect::<Option<Vec<_>>>(), many) {
        (Some(levels), false) if levels.is_empty() => Ok(vec![0.5]),
        (Some(levels), _) if levels.len() == 1 || many && !levels.is_empty() => Ok(levels),
        _ => Err(Error::Invalid("a quantile takes one constant level from 0 to 1".into())),
    }
}

fn quantile(
    value: &Value,
    level: f64,
    method: Method,
    read: &mut dyn FnMut(String) -> String,
) -> String {
    let input = if value.kind().is_float() { without_nan(value) } else { numeric(value) };
    match method {
        Method::Approximate => read(format!("approx_percentile_cont({input}, {level:?})")),
        Method::Interpolated => read(format!("percentile_cont({input}, {level:?})")),
        Method::Nearest => {
            let input = if value.kind().is_float() { without_nan(value) } else { value.sql() };
            let (values, count) =
                (read(format!("array_agg({input})")), read(format!("count({input})")));
            let rank =
                format!("floor({} * {count})", as_kind(&format!("'{level:e}'"), &Kind::FLOAT64));
            let rank = format!("least({} + 1, {count})", as_kind(&rank, &Kind::INT64));
            format!("array_element(array_sort({values}, 'ASC', 'NULLS LAST'), {rank})")
        }
    }
}
