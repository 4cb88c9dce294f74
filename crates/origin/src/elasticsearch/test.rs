//! The clauses of a query that a dashboard's variable may have written, and buckets for their values.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value as Json, json};

use super::plan::{MOST_TERMS, key_text};
use super::search::{is_among, only};
use crate::tables::{Literal, Result, Test, unsuited, unusable};

/// A phrase or a word of Lucene's syntax that has no operator, wildcard or Unicode escape.
const TERM: &str = r#""(?:[^"\\]|\\[^u])+"|(?:[0-9A-Za-z_.@]|\\[^u])(?:[0-9A-Za-z_.@-]|\\[^u])*"#;

/// One term, a whole clause, and an escape.
static SYNTAX: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
    let clause =
        format!(r"^([A-Za-z@][0-9A-Za-z_.@]*):({TERM}|\((?:{TERM})(?: OR (?:{TERM}))*\))$");
    let term = format!("(?: OR )?({TERM})");
    Some([Regex::new(&term).ok()?, Regex::new(&clause).ok()?, Regex::new(r"\\(?s)(.)").ok()?])
});

/// The tests that a query consists of, if it has nothing else.
pub fn read(query: &Json) -> Option<Vec<Test>> {
    let (kind, body) = only(query)?;
    if kind == "query_string" {
        let is_bare = body.as_object()?.keys().all(|key| is_among(key, "query analyze_wildcard"));
        let clauses = body["query"].as_str().filter(|_| is_bare)?.split(" AND ");
        return clauses.map(lucene_clause).collect();
    }
    let (field, wanted) = only(body).filter(|(field, _)| !field.starts_with('_'))?;
    let inside =
        |key: &str| only(wanted).filter(|(name, _)| *name == key).map_or(wanted, |it| it.1);
    let values = match kind.as_str() {
        "term" => std::slice::from_ref(inside("value")),
        "match_phrase" => std::slice::from_ref(inside("query")),
        "terms" => wanted.as_array()?,
        _ => return None,
    };
    let content = |value: &Json| match value {
        Json::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        number => number.as_i64().map(|number| number.to_string()),
    };
    let values = values.iter().map(|value| content(value).map(literal)).collect::<Option<_>>()?;
    Some(vec![Test { column: field.clone(), values, text: query.to_string() }])
}

/// The field's type decides what it means, however it is written.
fn literal(content: String) -> Literal {
    Literal { content, is_quoted: true }
}

fn lucene_clause(clause: &str) -> Option<Test> {
    let [term, whole, escape] = SYNTAX.as_ref()?;
    let (_, [field, terms]) = whole.captures(clause)?.extract();
    let values = term.captures_iter(terms).map(|found| {
        let (_, [text]) = found.extract();
        let content = if text.starts_with('"') { &text[1..text.len() - 1] } else { text };
        // No escape keeps these from starting a range.
        let is_range = text.starts_with(r"\<") || text.starts_with(r"\>");
        (!is_range && !is_among(text, "AND OR NOT"))
            .then(|| literal(escape.replace_all(content, "$1").into()))
    });
    let values = values.collect::<Option<_>>().filter(|_| !is_among(field, "AND OR NOT"))?;
    // A clause of which analysis leaves no word is skipped among others, but alone matches nothing.
    let text = json!({"query_string": {"query": format!("{clause} AND *:*")}}).to_string();
    Some(Test { column: field.to_owned(), values, text })
}

/// The aggregations for each combination of the fields' values, and for the lack of one.
pub fn nest(fields: &[String], aggs: Json) -> Json {
    fields.iter().rev().fold(aggs, |inner, field| {
        json!({
            "each": {"terms": {"field": field, "size": MOST_TERMS}, "aggs": inner},
            "none": {"missing": {"field": field}, "aggs": inner},
        })
    })
}

/// Visits the innermost buckets of [`nest`], each with its values.
pub fn each_bucket(
    fields: &[String],
    holder: &Json,
    key: &mut Vec<Option<Box<str>>>,
    visit: &mut impl FnMut(&Json, &[Option<Box<str>>]) -> Result<()>,
) -> Result<()> {
    let Some((field, others)) = fields.split_first() else { return visit(holder, key) };
    let each =
        holder["each"]["buckets"].as_array().ok_or_else(|| unusable("buckets are missing"))?;
    let buckets = each.iter().chain([&holder["none"]]);
    let documents = buckets.clone().map(|it| it["doc_count"].as_u64()).sum::<Option<u64>>();
    if documents != holder["doc_count"].as_u64() || holder["each"]["sum_other_doc_count"] != 0 {
        return Err(unsuited(format!("{field} has too many values, or several in a document")));
    }
    for bucket in buckets.filter(|bucket| bucket["doc_count"] != 0) {
        key.push(bucket.get("key").map(key_text));
        each_bucket(others, bucket, key, visit)?;
        key.pop();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use panewise_model::Timestamp;

    use super::super::plan::search_at;
    use super::super::search::Search;
    use super::*;

    #[test]
    fn a_clause_of_stop_words_means_to_the_origin_what_it_did_in_its_query() {
        let lucene = |query: &str| json!({"query_string": {"query": query}});
        let tests = json!([{"range": {"ts": {"gte": "now-1h"}}}, lucene("text:the AND a:x")]);
        let body = json!({"size": 0, "query": {"bool": {"filter": tests}}});
        let search = Search::of("logs", body, Timestamp::from_secs(10_000)).unwrap();
        let sent = search_at(&search.asked.query.selection, &[], &json!({}));
        let sent: Json = serde_json::from_str(&sent).unwrap();
        let sent = sent["query"]["bool"]["filter"].as_array().unwrap();
        assert_eq!(sent[2..], ["text:the AND *:*", "a:x AND *:*", "text:the AND a:x"].map(lucene));
    }

    #[test]
    fn only_a_query_of_plain_equalities_has_tests() {
        let read = |lucene: &str| {
            let tests = read(&json!({"query_string": {"query": lucene}}))?;
            let values =
                |test: &Test| Vec::from_iter(test.values.iter().map(|it| it.content.clone()));
            Some(Vec::from_iter(
                tests.iter().map(|it| format!("{}={}", it.column, values(it).join("|"))),
            ))
        };
        let found = read(r#"a.b:svc\-1 AND c:("x OR y" OR z\ \"1 OR "\/") AND d:"OR""#);
        assert_eq!(found.unwrap(), ["a.b=svc-1", r#"c=x OR y|z "1|/"#, "d=OR"]);
        for other in [
            "*",
            "a:*",
            "a:x*",
            "a:x b:y",
            "a:x OR b:y",
            "NOT a:x",
            "a:x AND -b:y",
            "a:-x",
            "a:>5",
            r"a:\>5",
            r"a:(x OR \<none\>)",
            "a:(x y)",
            "a:(x OR NOT)",
            r#"a:"x AND b:y""#,
            r"a:x\ AND b:y",
            r"a:\u0041",
            "_exists_:a",
        ] {
            assert_eq!(read(other), None, "{other}");
        }
    }
}
