//! What Grafana writes in the place of each variable.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::variables::{Variable, Variables};

/// `$name`, `[[name:format]]` or `${name.field:format}`.
pub const REFERENCE: &str =
    r"\$[0-9A-Za-z_]+|\[\[[0-9A-Za-z_]+(?::\w+)?\]\]|\$\{[0-9A-Za-z_]+(?:[.:][^}]*)?\}";
static REFERENCES: LazyLock<Regex> = LazyLock::new(|| Regex::new(REFERENCE).expect("it is valid"));
/// Keeps a short file with a long value from growing without bound.
const LONGEST_TEXT: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Plain,
    PromQl,
    Postgres,
    ClickHouse,
    Lucene,
}

pub fn name_and_format(reference: &str) -> (&str, Option<&str>) {
    let inner = reference.trim_start_matches(['$', '{', '[']).trim_end_matches(['}', ']']);
    let (path, format) =
        inner.split_once(':').map_or((inner, None), |(path, format)| (path, Some(format)));
    (path.split('.').next().unwrap_or(path), format)
}

/// The variables as one query sees them.
pub struct Scope<'a> {
    pub variables: &'a Variables,
    pub language: Language,
    /// Those that its panel and its row are repeated for.
    pub repeated: &'a [String],
    pub built_in: Vec<(&'static str, String)>,
}

impl<'a> Scope<'a> {
    pub fn new(variables: &'a Variables, language: Language) -> Self {
        Self { variables, language, repeated: &[], built_in: Vec::new() }
    }

    /// The dashboard's variables that the text names.
    pub fn named_in(&self, text: &str) -> Vec<&Variable> {
        let names = REFERENCES.find_iter(text).map(|found| name_and_format(found.as_str()).0);
        names.filter_map(|name| self.variables.get(name)).collect()
    }

    /// For text that decides what a query computes. Every variable in it needs a value.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        self.expand_with(text, false)
    }

    /// For the value that a label or column is tested against. A variable may stand for itself.
    pub fn expand_tested(&self, text: &str) -> Result<String, String> {
        self.expand_with(text, true)
    }

    fn expand_with(&self, text: &str, is_tested: bool) -> Result<String, String> {
        let with_values = replace_each(&REFERENCES, text, |found| {
            let (name, format) = name_and_format(&found[0]);
            match self.variables.get(name) {
                // It may be built in, a macro, or a group of `label_replace`.
                None => Ok(found[0].to_owned()),
                Some(variable) if self.repeated.iter().any(|repeated| repeated == name) => {
                    self.write(name, &variable.first(), format, is_tested)
                }
                Some(variable) => self.write(name, variable, format, is_tested),
            }
        })?;
        // Data sources fill in their own last, so a value may be `$__rate_interval`.
        replace_each(&REFERENCES, &with_values, |found| {
            let (name, _) = name_and_format(&found[0]);
            let known = self.built_in.iter().find(|(known, _)| *known == name);
            Ok(known.map_or_else(|| found[0].to_owned(), |(_, value)| value.clone()))
        })
    }

    fn write(
        &self,
        name: &str,
        variable: &Variable,
        format: Option<&str>,
        is_tested: bool,
    ) -> Result<String, String> {
        match (variable, self.language) {
            (Variable { label: Some(label), .. }, _) if format == Some("text") => Ok(label.clone()),
            (Variable { all_value: Some(all), .. }, _) => Ok(all.clone()),
            (Variable { values, .. }, _) if !values.is_empty() => {
                self.format(values, variable, format)
            }
            _ if matches!(name, "__from" | "__to") => {
                Err(format!("`${name}` changes with every refresh"))
            }
            _ if !is_tested => {
                Err(format!("`${name}` has no saved value: give one with --var {name}=VALUE"))
            }
            (Variable { is_all: true, .. }, Language::PromQl) => Ok(".+".to_owned()),
            (Variable { is_all: true, .. }, Language::Lucene) => Ok("*".to_owned()),
            (_, Language::PromQl | Language::Lucene) => Ok(format!("${name}")),
            _ => self.format(&[format!("${name}")], variable, format),
        }
    }

    fn format(
        &self,
        values: &[String],
        &Variable { is_list, is_array, .. }: &Variable,
        format: Option<&str>,
    ) -> Result<String, String> {
        let join = |separator, write: &dyn Fn(&str) -> String| {
            values.iter().map(|value| write(value)).collect::<Vec<_>>().join(separator)
        };
        let enclosed = |open, text, close| {
            if values.len() > 1 { format!("{open}{text}{close}") } else { text }
        };
        let pattern = |value: &str| {
            let escaped = |c| r"\^$*+?.()|[]{}".contains(c).then_some('\\').into_iter().chain([c]);
            value.chars().flat_map(escaped).collect::<String>()
        };
        let in_promql = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
        Ok(match (format, self.language) {
            (None, Language::PromQl) if is_list => {
                enclosed("(", join("|", &|v| in_promql(&pattern(v))), ")")
            }
            // Whole matchers, as in `m{$filter}`.
            (None, Language::PromQl)
                if values.iter().all(|v| v.contains('=') && v.ends_with('"')) =>
            {
                values.join(",")
            }
            (None, Language::PromQl) => join("|", &in_promql),
            (None, Language::Lucene) | (Some("lucene"), _) => {
                let escaped = |c: char| {
                    (c.is_whitespace() || r#"!*+-=<>&|()[]{}^~?:\/""#.contains(c))
                        .then_some('\\')
                        .into_iter()
                        .chain([c])
                };
                let quote = if values.len() > 1 { "\"" } else { "" };
                let term = |v: &str| {
                    format!("{quote}{}{quote}", String::from_iter(v.chars().flat_map(escaped)))
                };
                enclosed("(", join(" OR ", &term), ")")
            }
            (None, Language::Postgres) if !is_list => join(",", &|v| v.replace('\'', "''")),
            (None, Language::ClickHouse) if !is_array => values.join(","),
            (Some("sqlstring"), _) | (None, Language::Postgres | Language::ClickHouse) => {
                join(",", &|v| format!("'{}'", v.replace('\'', "''")))
            }
            (None | Some("csv" | "raw" | "join"), _) => values.join(","),
            (Some("pipe"), _) => values.join("|"),
            (Some("text"), _) => values.join(" + "),
            (Some("regex"), _) => enclosed("(", join("|", &pattern), ")"),
            (Some("glob"), _) => enclosed("{", values.join(","), "}"),
            (Some("singlequote"), _) => join(",", &|v| format!("'{}'", v.replace('\'', r"\'"))),
            (Some("doublequote"), _) => join(",", &|v| format!("\"{}\"", v.replace('"', "\\\""))),
            (Some("json"), _) if is_array => Value::from(values).to_string(),
            (Some("json"), _) => values.join(","),
            (Some(other), _) => match other.strip_prefix("join:") {
                Some(separator) => values.join(separator),
                None => return Err(format!("the variable format `{other}` is not supported")),
            },
        })
    }
}

/// As `Regex::replace_all`, for a replacement that can fail.
pub fn replace_each(
    pattern: &Regex,
    text: &str,
    mut replacement: impl FnMut(&Captures<'_>) -> Result<String, String>,
) -> Result<String, String> {
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in pattern.captures_iter(text) {
        let whole = found.get_match();
        replaced += &text[copied..whole.start()];
        replaced += &replacement(&found)?;
        copied = whole.end();
        if replaced.len() > LONGEST_TEXT {
            return Err("with its variables' values it is longer than 1 MiB".to_owned());
        }
    }
    Ok(replaced + &text[copied..])
}
