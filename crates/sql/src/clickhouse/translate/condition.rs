//! Logic, choices, and the other functions that may give a value for a NULL.

use super::cast::unified;
use super::compare::compare;
use super::function::{Found, Function};
use super::joined;
use super::value::{Form, Value, as_kind};
use crate::Error;
use crate::clickhouse::syntax::{ARRAY, Literal, TUPLE};
use crate::clickhouse::types::Kind;

/// Any number is a condition.
pub fn condition(value: &Value) -> Result<String, Error> {
    match (&value.form, value.kind()) {
        (Form::Condition, _) | (_, Kind::Bool) => Ok(value.text.clone()),
        (_, Kind::Nothing) => Ok(as_kind("NULL", &Kind::Bool)),
        _ if let Some(count) = value.count() => Ok((count != 0).to_string()),
        (_, kind) if kind.is_float() => Ok(format!("clickhouse_compare({}, 0, '<>')", value.text)),
        (_, kind) if kind.is_number() => Ok(format!("({} <> 0)", value.text)),
        (_, kind) => Err(Error::Invalid(format!("{kind} cannot be a condition"))),
    }
}

pub fn function(function: &Function<'_>) -> Found {
    let (arguments, zone) = (function.arguments, function.zone);
    let all = || unified(&Vec::from_iter(arguments), zone);
    let logic = |text| {
        if arguments.iter().any(|argument| *argument.kind() == Kind::Bool) {
            function.gives(text, Kind::Bool)
        } else {
            Value::test(text, function.is_nullable())
        }
    };
    Ok(Some(match (function.name, arguments) {
        (name @ ("and" | "or" | "xor"), [_, _, ..]) => {
            let conditions = arguments.iter().map(condition).collect::<Result<Vec<_>, _>>()?;
            let operator = if name == "xor" { "<>" } else { name };
            logic(balanced(&conditions, operator))
        }
        ("not", [value]) => logic(format!("(NOT {})", condition(value)?)),
        ("isnull", [value]) => Value::test(format!("({} IS NULL)", value.text), false),
        ("isnotnull", [value]) => Value::test(format!("({} IS NOT NULL)", value.text), false),
        ("if", [_, _, _]) | ("multiif", [_, _, _, ..]) => {
            let (branches, [otherwise]) = arguments.as_chunks() else { return Ok(None) };
            let tests = branches.iter().map(|[test, _]| condition(test));
            choice(tests.collect::<Result<_, _>>()?, branches, otherwise, function)?
        }
        ("casewithexpression", [tested, rest @ ..]) => {
            let (branches @ [_, ..], [otherwise]) = rest.as_chunks() else { return Ok(None) };
            if branches.iter().any(|[case, _]| case.ty.nullable) {
                return Ok(None);
            }
            let tests = branches.iter().map(|[case, _]| Ok(compare(tested, "=", case, zone)?.text));
            choice(tests.collect::<Result<_, Error>>()?, branches, otherwise, function)?
        }
        ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
            let certain = arguments.iter().position(|argument| !argument.ty.nullable);
            let needed = &arguments[..certain.map_or(arguments.len(), |last| last + 1)];
            let (texts, kind) = unified(&Vec::from_iter(needed), zone)?;
            Value::new(
                format!("coalesce({})", joined(texts, ", ")),
                kind.or_null(certain.is_none()),
            )
        }
        ("nullif", [value, other]) => {
            let same = compare(value, "=", other, zone)?.text;
            let text = format!("CASE WHEN {same} THEN NULL ELSE {} END", value.sql());
            Value::new(text, value.kind().clone().or_null(true))
        }
        (name @ ("greatest" | "least"), [_, ..]) => {
            let (texts, kind) = all()?;
            function.gives(format!("{name}({})", joined(texts, ", ")), kind)
        }
        ("assumenotnull", [value]) => Value::new(value.sql(), value.kind().clone()).or_default(),
        ("tonullable", [value]) => Value::new(value.sql(), value.kind().clone().or_null(true)),
        ("totypename", [value]) => Value::literal(Literal::Text(value.ty.to_string())),
        (TUPLE | "tuple", _) => {
            let kind = Kind::Tuple(arguments.iter().map(|argument| argument.ty.clone()).collect());
            let fields =
                arguments.iter().zip(1..).map(|(item, at)| format!("'{at}', {}", item.sql()));
            let text = format!("named_struct({})", joined(fields, ", "));
            Value::new(text, kind).with_form(Form::Items(arguments.to_vec()))
        }
        (ARRAY | "array", _) => {
            let (texts, item) = all()?;
            let kind = Kind::Array(Box::new(item.or_null(function.is_nullable())));
            let text = format!("make_array({})", joined(texts, ", "));
            Value::new(text, kind).with_form(Form::Items(arguments.to_vec()))
        }
        _ => return Ok(None),
    }))
}

/// A long chain would nest as deeply as it is long.
pub fn balanced(operands: &[String], operator: &str) -> String {
    match operands.split_at(operands.len() / 2) {
        ([], only) => only.concat(),
        (left, right) => {
            format!("({} {operator} {})", balanced(left, operator), balanced(right, operator))
        }
    }
}

fn choice(
    tests: Vec<String>,
    branches: &[[Value; 2]],
    otherwise: &Value,
    function: &Function<'_>,
) -> Result<Value, Error> {
    let results: Vec<_> = branches.iter().map(|[_, result]| result).chain([otherwise]).collect();
    let (texts, kind) = unified(&results, function.zone)?;
    let cases = tests.iter().zip(&texts).map(|(test, text)| format!("WHEN {test} THEN {text}"));
    let text = format!("CASE {} ELSE {} END", joined(cases, " "), texts[tests.len()]);
    Ok(Value::new(text, kind.or_null(results.iter().any(|result| result.ty.nullable))))
}
