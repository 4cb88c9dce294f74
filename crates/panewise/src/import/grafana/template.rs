//! Puts the variables' values into a query, and notes the labels or columns that they test.
//!
//! A template does not parse until its variables are gone, so its tests are found by their look.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use panewise_model::METRIC_NAME;
use regex::Regex;

use super::scope::{Language, REFERENCE, Scope, replace_each};

const PROMQL_STRING: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#;
const SQL_STRING: &str = r"'(?:[^']|'')*'";
const ESCAPED_STRING: &str = r"'(?:[^'\\]|\\(?s:.)|'')*'";
const QUOTED_NAME: &str = r#""[^"]*"|`[^`]*`"#;

static PROMQL_PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let label = format!(r"{REFERENCE}|\w+|{PROMQL_STRING}");
    let matcher = format!(r"(?<key>{label})(?<test>\s*(?:=~|!~|!=|=)\s*(?:{PROMQL_STRING}))");
    parts(&matcher, PROMQL_STRING, "#.*")
});

static POSTGRES_PARTS: LazyLock<Regex> =
    LazyLock::new(|| sql_parts(&format!(r"\b[Ee]{ESCAPED_STRING}|{SQL_STRING}")));
static CLICKHOUSE_PARTS: LazyLock<Regex> = LazyLock::new(|| sql_parts(ESCAPED_STRING));

fn sql_parts(string: &str) -> Regex {
    let value = format!("(?:{string}|{REFERENCE})");
    let compared = format!(r"\s*(?:=|!=|<>)\s*{value}");
    let listed = format!(r"\s+(?i:not\s+)?(?i:in)\s*\(\s*{value}\s*\)");
    let test = format!(r#"(?<key>\b\w+|"[^"$]+"|`[^`$]+`)(?<test>{compared}|{listed})"#);
    // A name may hold an apostrophe, or what looks like a comment.
    parts(&format!("{test}|{QUOTED_NAME}"), string, r"--.*|/\*(?s:.)*?\*/")
}

/// Strings and comments are parts too, so that nothing inside them is taken for a test.
fn parts(test: &str, string: &str, comment: &str) -> Regex {
    let pattern = format!("{test}|(?<string>{string})|(?<comment>{comment})|{REFERENCE}");
    Regex::new(&pattern).expect("it is valid")
}

pub fn promql(template: &str, scope: &Scope<'_>) -> Result<(String, BTreeSet<String>), String> {
    let mut varying = BTreeSet::new();
    let text = replace_each(&PROMQL_PARTS, template, |part| {
        let Some((key, test)) = part.name("key").zip(part.name("test")) else {
            return part
                .name("comment")
                .map_or_else(|| scope.expand(&part[0]), |_| Ok(String::new()));
        };
        let (key, test) = (scope.expand(key.as_str())?, test.as_str());
        let label = key.trim_matches(['"', '\'', '`']);
        // Another name is another metric, which no view of this one serves.
        if label == METRIC_NAME {
            return Ok(key + &scope.expand(test)?);
        }
        if scope.named_in(test).iter().any(|variable| variable.varies()) {
            varying.insert(label.to_owned());
        }
        Ok(key + &scope.expand_tested(test)?)
    })?;
    Ok((tidy(&text), varying))
}

pub fn sql(template: &str, scope: &Scope<'_>) -> Result<(String, BTreeSet<String>), String> {
    let mut varying = BTreeSet::new();
    let is_postgres = scope.language == Language::Postgres;
    let parts: &Regex = if is_postgres { &POSTGRES_PARTS } else { &CLICKHOUSE_PARTS };
    let text = replace_each(parts, template, |part| match part.name("key") {
        Some(key) => {
            if scope.named_in(&part["test"]).iter().any(|variable| variable.is_picked()) {
                let is_folded = is_postgres && !key.as_str().starts_with('"');
                let column = key.as_str().trim_matches(['"', '`']);
                varying.insert(if is_folded { column.to_lowercase() } else { column.to_owned() });
            }
            scope.expand_tested(&part[0])
        }
        None if part.name("comment").is_some() => Ok(" ".to_owned()),
        None if part.name("string").is_some() => scope.expand_tested(&part[0]),
        None => scope.expand(&part[0]),
    })?;
    Ok((tidy(&text), varying))
}

fn tidy(text: &str) -> String {
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}
