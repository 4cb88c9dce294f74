//! Functions of strings, floats and arrays, and those that describe the server.

use super::cast::cast;
use super::function::{Found, Function};
use super::joined;
use super::pattern::{like_pattern, regex, strftime};
use super::value::{Form, Value, as_kind};
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::Kind;
use crate::clickhouse::{DATABASE, VERSION};
use crate::syntax::text_literal;

/// The revision of the Native format that is written.
const REVISION: i128 = 54_460;

#[derive(Clone, Copy)]
enum Gives {
    Text,
    Float,
    Size,
    Test,
}

const POSITION: &str = "CASE WHEN strpos({0}, {1}) = 0 THEN 0 \
    ELSE octet_length(left({0}, strpos({0}, {1}) - 1)) + 1 END";

/// Names, arguments (`s`tring or `n`umber), result, and the same in the default dialect.
const TEMPLATES: &[(&[&str], &str, Gives, &str)] = &[
    (&["length"], "s", Gives::Size, "octet_length({0})"),
    (&["lengthutf8", "char_length"], "s", Gives::Size, "character_length({0})"),
    (&["empty"], "s", Gives::Test, "({0} = '')"),
    (&["notempty"], "s", Gives::Test, "({0} <> '')"),
    (&["lower", "lcase"], "s", Gives::Text, "clickhouse_text({0}, 'lower')"),
    (&["upper", "ucase"], "s", Gives::Text, "clickhouse_text({0}, 'upper')"),
    (&["lowerutf8"], "s", Gives::Text, "lower({0})"),
    (&["upperutf8"], "s", Gives::Text, "upper({0})"),
    (&["reverse"], "s", Gives::Text, "reverse(clickhouse_text({0}, 'ascii'))"),
    (&["reverseutf8"], "s", Gives::Text, "reverse({0})"),
    (&["trimboth", "trim"], "s", Gives::Text, "btrim({0}, ' ')"),
    (&["trimleft", "ltrim"], "s", Gives::Text, "ltrim({0}, ' ')"),
    (&["trimright", "rtrim"], "s", Gives::Text, "rtrim({0}, ' ')"),
    (&["startswith"], "ss", Gives::Test, "starts_with({0}, {1})"),
    (&["endswith"], "ss", Gives::Test, "ends_with({0}, {1})"),
    (&["like"], "ss", Gives::Test, "({0} LIKE {1})"),
    (&["notlike"], "ss", Gives::Test, "({0} NOT LIKE {1})"),
    (&["ilike"], "ss", Gives::Test, "({0} ILIKE {1})"),
    (&["notilike"], "ss", Gives::Test, "({0} NOT ILIKE {1})"),
    (&["position"], "ss", Gives::Size, POSITION),
    (&["positionutf8"], "ss", Gives::Size, "strpos({0}, {1})"),
    (&["replaceall", "replace"], "sss", Gives::Text, "replace({0}, {1}, {2})"),
    (&["formatreadablesize"], "n", Gives::Text, "clickhouse_readable_size({0})"),
    (&["sqrt"], "n", Gives::Float, "clickhouse_float({0}, 'sqrt', '0')"),
    (&["log", "ln"], "n", Gives::Float, "clickhouse_float({0}, 'log', '0')"),
    (&["log2"], "n", Gives::Float, "clickhouse_float({0}, 'log2', '0')"),
    (&["log10"], "n", Gives::Float, "clickhouse_float({0}, 'log10', '0')"),
    (&["exp"], "n", Gives::Float, "exp({0})"),
    (&["cbrt"], "n", Gives::Float, "cbrt({0})"),
    (&["sin"], "n", Gives::Float, "sin({0})"),
    (&["cos"], "n", Gives::Float, "cos({0})"),
    (&["tan"], "n", Gives::Float, "tan({0})"),
    (&["atan"], "n", Gives::Float, "atan({0})"),
    (&["pow", "power"], "nn", Gives::Float, "power({0}, {1})"),
    (&["pi"], "", Gives::Float, "pi()"),
    (&["isnan"], "n", Gives::Test, "isnan({0})"),
    (&["isfinite"], "n", Gives::Test, "(NOT isnan({0} * 0))"),
    (&["isinfinite"], "n", Gives::Test, "(isnan({0} * 0) AND NOT isnan({0}))"),
];

pub fn function(function: &Function<'_>) -> Found {
    let text = |text: &str| Value::literal(Literal::Text(text.to_owned()));
    let is_text = |value: &Value| *value.kind() == Kind::String;
    let arguments = function.arguments;
    Ok(Some(match (function.name, arguments) {
        ("version", []) => text(VERSION),
        ("revision", []) => Value::constant(Literal::Integer(REVISION), Kind::UINT32),
        ("timezone", []) => text(function.zone.name()),
        ("servertimezone", []) => text("UTC"),
        ("currentdatabase" | "database", []) => text(DATABASE),
        ("currentuser" | "user", []) => text("default"),
        ("displayname", []) => text("Panewise"),
        ("concat" | "concatassumeinjective", [_, ..]) => {
            let parts = arguments.iter().map(|part| cast(part, &Kind::String, function.zone));
            let parts =
                parts.map(|part| part.map(|part| part.text)).collect::<Result<Vec<_>, _>>()?;
            function.gives(format!("({})", joined(parts, " || ")), Kind::String)
        }
        ("positioncaseinsensitive", [whole, part]) if is_text(whole) && is_text(part) => {
            let lower =
                [whole, part].map(|text| format!("clickhouse_text({}, 'lower')", text.text));
            function.gives(as_kind(&fill(POSITION, &lower), &Kind::UINT64), Kind::UINT64)
        }
        ("substring" | "substr" | "substringutf8" | "left" | "right", [whole, bounds @ ..])
            if is_text(whole) =>
        {
            let Some(part) = substring(function.name, whole, bounds) else { return Ok(None) };
            function.gives(part, Kind::String)
        }
        ("match", [whole, pattern])
            if let (true, Some(pattern)) = (is_text(whole), pattern.string()) =>
        {
            let text = format!("regexp_like({}, {})", whole.text, regex(pattern));
            Value::test(text, function.is_nullable())
        }
        (name @ ("replaceregexpall" | "replaceregexpone"), [whole, pattern, with])
            if let (true, Some(pattern), Some(with)) =
                (is_text(whole), pattern.string(), with.string()) =>
        {
            let with = text_literal(&with.replace('$', "$$"));
            let flags = if name.ends_with("all") { ", 'g'" } else { "" };
            let text = format!("regexp_replace({}, {}, {with}{flags})", whole.text, regex(pattern));
            function.gives(text, Kind::String)
        }
        ("formatdatetime", [time, pattern, rest @ ..]) if time.kind().is_temporal() => {
            let zone = function.zone_of(time, rest)?.unwrap_or(function.zone);
            let Some(pattern) = pattern.string().and_then(strftime) else { return Ok(None) };
            let time = cast(time, &Kind::INSTANT, zone)?.text;
            function
                .gives(format!("clickhouse_format_time({time}, {pattern}, '{zone}')"), Kind::String)
        }
        ("like" | "notlike" | "ilike" | "notilike", [whole, pattern])
            if let Some(pattern) = pattern.string() =>
        {
            let arguments = &[whole.clone(), text(&like_pattern(pattern))];
            return Ok(from_template(&Function { arguments, ..*function }));
        }
        ("sign", [value]) if value.kind().is_number() => {
            let kind = Kind::Integer { signed: true, bits: 8 };
            function.gives(as_kind(&format!("signum({})", value.float64()), &kind), kind)
        }
        ("length", [list]) if let Kind::Array(_) = list.kind() => {
            Value::new(format!("array_length({})", list.text), Kind::UINT64)
        }
        ("arrayelement", [list, index])
            if let (Kind::Array(item), Some(index)) = (list.kind(), index.count()) =>
        {
            Value::new(format!("array_element({}, {index})", list.text), (**item).clone())
                .or_default()
        }
        ("has", [Value { form: Form::Items(_), .. }, item]) if !item.ty.nullable => {
            let arguments = &[item.clone(), arguments[0].clone()];
            Function { name: "in", arguments, ..*function }.translate()?
        }
        _ => return Ok(from_template(function)),
    }))
}

fn from_template(function: &Function<'_>) -> Option<Value> {
    let (_, takes, gives, template) =
        TEMPLATES.iter().find(|row| row.0.contains(&function.name))?;
    let arguments =
        function.arguments.iter().zip(takes.chars()).map(|(value, takes)| match takes {
            's' => (*value.kind() == Kind::String).then(|| value.sql()),
            _ => value.kind().is_number().then(|| value.float64()),
        });
    let arguments: Vec<_> = arguments.collect::<Option<_>>()?;
    let text = (function.arguments.len() == takes.len()).then(|| fill(template, &arguments))?;
    Some(match gives {
        Gives::Text => function.gives(text, Kind::String),
        Gives::Float => function.gives(text, Kind::FLOAT64),
        Gives::Size => function.gives(as_kind(&text, &Kind::UINT64), Kind::UINT64),
        Gives::Test => Value::test(text, function.is_nullable()),
    })
}

/// In one pass, since an argument may itself hold braces.
fn fill(template: &str, arguments: &[String]) -> String {
    let pieces = template.split(['{', '}']);
    pieces.map(|piece| piece.parse().map_or(piece, |at: usize| &arguments[at])).collect()
}

fn substring(name: &str, whole: &Value, bounds: &[Value]) -> Option<String> {
    let bounds: Vec<_> = bounds.iter().map(Value::count).collect::<Option<_>>()?;
    let text = &whole.text;
    let text =
        if name.ends_with("utf8") { text } else { &format!("clickhouse_text({text}, 'ascii')") };
    Some(match (name, bounds.as_slice()) {
        ("left" | "right", [count]) => format!("{name}({text}, {count})"),
        ("left" | "right", _) => return None,
        (_, [start @ (1..)]) => format!("substr({text}, {start})"),
        (_, [start @ (..=-1)]) => format!("right({text}, {})", start.unsigned_abs()),
        (_, [start @ (1..), length]) => format!("left(substr({text}, {start}), {length})"),
        _ => return None,
    })
}
