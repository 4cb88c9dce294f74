//! A dashboard's variables, and what Grafana writes in the place of each.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use panewise_model::Duration;
use regex::{Captures, Regex};
use serde_json::Value;

use super::timing::{Resolution, in_one_unit, parse_interval};
use crate::import::document::{items, number, text};

/// `$name`, `[[name:format]]` or `${name.field:format}`.
pub const REFERENCE: &str =
    r"\$[0-9A-Za-z_]+|\[\[[0-9A-Za-z_]+(?::\w+)?\]\]|\$\{[0-9A-Za-z_]+(?:[.:][^}]*)?\}";
static REFERENCES: LazyLock<Regex> = LazyLock::new(|| Regex::new(REFERENCE).expect("it is valid"));

const ALL: &str = "$__all";
/// Grafana's own variables that no file can give a value.
const OF_THE_REQUEST: [&str; 7] =
    ["__from", "__to", "__user", "__org", "__dashboard", "__timezone", "__name"];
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

#[derive(Default)]
pub struct Variable {
    /// Grafana's `type`.
    kind: String,
    /// Empty where only the data source knows them.
    values: Vec<String>,
    is_all: bool,
    /// What All stands for, in place of the list of values.
    all_value: Option<String>,
    /// Whether it can have several values, which changes how even one is written.
    is_list: bool,
}

impl Variable {
    fn read(json: &Value, range: Duration, given: Vec<String>) -> Self {
        let kind = text(&json["type"]).unwrap_or_default();
        let query = text(&json["query"]).unwrap_or_default();
        let mut options: Vec<_> = match kind.as_str() {
            "custom" | "interval" => listed(&query),
            "constant" | "textbox" => vec![query],
            _ => {
                items(&json["options"]).iter().filter_map(|option| text(&option["value"])).collect()
            }
        };
        options.retain(|option| option != ALL);
        let current = json["current"].get("value").unwrap_or(&json["current"]);
        let saved = items(current).iter().chain([current]).filter_map(text);
        let mut values = match kind.as_str() {
            _ if !given.is_empty() => given,
            "constant" => options.clone(),
            _ => saved.collect(),
        };
        let has_all = json["includeAll"] == true;
        let is_all = values.iter().any(|value| value == ALL) || (values.is_empty() && has_all);
        let is_auto =
            values.first().map_or(json["auto"] == true, |value| value.starts_with("$__auto"));
        if is_all {
            values = options;
        } else if kind == "interval" && is_auto {
            let least = text(&json["auto_min"]).and_then(|least| parse_interval(&least).ok());
            let least_interval = least.unwrap_or(Duration::from_secs(10));
            let points = number(&json["auto_count"]).unwrap_or(30.0);
            values = vec![in_one_unit(Resolution { range, points, least_interval }.interval())];
        } else if values.is_empty() {
            values.extend(options.into_iter().next());
        }
        let all_value = text(&json["allValue"]).filter(|_| is_all);
        Self { kind, values, is_all, all_value, is_list: has_all || json["multi"] == true }
    }

    pub fn varies(&self) -> bool {
        self.kind != "constant"
    }

    /// Whether it is picked from a list. A column that is searched by hand may have no end of values.
    pub fn is_picked(&self) -> bool {
        matches!(self.kind.as_str(), "query" | "custom")
    }

    pub fn selects_everything(&self) -> bool {
        self.is_all || self.values == [""]
    }
}

/// The values of `a, b\,c, Shown : d`.
fn listed(query: &str) -> Vec<String> {
    let value =
        |option: &str| option.rsplit(" : ").next().unwrap_or(option).trim().replace('\0', ",");
    query.replace("\\,", "\0").split(',').map(value).filter(|value| !value.is_empty()).collect()
}

pub struct Variables {
    by_name: HashMap<String, Variable>,
    /// The plugin of each variable or input that stands for a data source.
    plugins: HashMap<String, String>,
    /// Of the saved ad hoc filters, which Grafana adds to every selector.
    pub ad_hoc_labels: BTreeSet<String>,
}

impl Variables {
    pub fn of(dashboard: &Value, range: Duration, given: &[(String, String)]) -> Self {
        let by_name = OF_THE_REQUEST.map(|name| (name.to_owned(), Variable::default())).into();
        let mut all = Self { by_name, plugins: HashMap::new(), ad_hoc_labels: BTreeSet::new() };
        // An export for sharing turns data sources and constants into inputs, which come first.
        for json in
            items(&dashboard["__inputs"]).iter().chain(items(&dashboard["templating"]["list"]))
        {
            let Some(name) = text(&json["name"]) else { continue };
            let given = given.iter().filter(|(of, _)| *of == name).map(|(_, value)| value.clone());
            let mut given: Vec<_> = given.collect();
            given.extend(text(&json["value"]).filter(|_| given.is_empty()));
            let mut variable = Variable::read(json, range, given);
            let earlier = all.scope(Language::Plain, Vec::new());
            for value in variable.values.iter_mut().chain(&mut variable.all_value) {
                *value = earlier.expand(value).unwrap_or_else(|_| value.clone());
            }
            if variable.kind == "datasource" {
                let plugin = text(&json["pluginId"]).or_else(|| text(&json["query"]));
                all.plugins.extend(plugin.map(|plugin| (name.clone(), plugin)));
            }
            all.ad_hoc_labels
                .extend(items(&json["filters"]).iter().filter_map(|filter| text(&filter["key"])));
            all.by_name.insert(name, variable);
        }
        all
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn plugin(&self, reference: &str) -> Option<String> {
        self.plugins.get(name_and_format(reference).0).cloned()
    }

    pub fn scope(&self, language: Language, built_in: Vec<(&'static str, String)>) -> Scope<'_> {
        Scope { variables: self, language, built_in }
    }
}

fn name_and_format(reference: &str) -> (&str, Option<&str>) {
    let inner = reference.trim_start_matches(['$', '{', '[']).trim_end_matches(['}', ']']);
    let (path, format) =
        inner.split_once(':').map_or((inner, None), |(path, format)| (path, Some(format)));
    (path.split('.').next().unwrap_or(path), format)
}

/// The variables as one query sees them.
pub struct Scope<'a> {
    variables: &'a Variables,
    pub language: Language,
    built_in: Vec<(&'static str, String)>,
}

impl Scope<'_> {
    /// The dashboard's variables that the text names.
    pub fn named_in(&self, text: &str) -> Vec<&Variable> {
        let names = REFERENCES.find_iter(text).map(|found| name_and_format(found.as_str()).0);
        names.filter_map(|name| self.variables.by_name.get(name)).collect()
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
        replace_each(&REFERENCES, text, |found| {
            let (name, format) = name_and_format(&found[0]);
            if let Some((_, value)) = self.built_in.iter().find(|(known, _)| *known == name) {
                return Ok(value.clone());
            }
            let Some(variable) = self.variables.by_name.get(name) else {
                // Grafana leaves it too: it may be a macro, or a group of `label_replace`.
                let is_built_in = name.starts_with("__") && format.is_none();
                return Ok(if is_built_in { format!("${name}") } else { found[0].to_owned() });
            };
            match variable {
                Variable { all_value: Some(all), .. } => Ok(all.clone()),
                Variable { values, .. } if !values.is_empty() => {
                    self.format(values, variable.is_list, format)
                }
                _ if OF_THE_REQUEST[..2].contains(&name) => {
                    Err(format!("`${name}` changes with every refresh"))
                }
                _ if !is_tested => {
                    Err(format!("`${name}` has no saved value: give one with --var {name}=VALUE"))
                }
                Variable { is_all, .. } if self.language == Language::PromQl => {
                    Ok(if *is_all { ".+".to_owned() } else { format!("${name}") })
                }
                Variable { is_all: true, .. } if self.language == Language::Lucene => {
                    Ok("*".to_owned())
                }
                _ if self.language == Language::Lucene => Ok(format!("${name}")),
                _ => self.format(&[format!("${name}")], variable.is_list, format),
            }
        })
    }

    fn format(
        &self,
        values: &[String],
        is_list: bool,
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
            (Some("sqlstring"), _) | (None, Language::Postgres | Language::ClickHouse)
                if is_list || format.is_some() =>
            {
                join(",", &|v| format!("'{}'", v.replace('\'', "''")))
            }
            (None | Some("csv" | "raw" | "join"), _) => join(",", &str::to_owned),
            (Some("pipe"), _) => values.join("|"),
            (Some("text"), _) => values.join(" + "),
            (Some("regex"), _) => enclosed("(", join("|", &pattern), ")"),
            (Some("glob"), _) => enclosed("{", values.join(","), "}"),
            (Some("singlequote"), _) => join(",", &|v| format!("'{}'", v.replace('\'', r"\'"))),
            (Some("doublequote"), _) => join(",", &|v| format!("\"{}\"", v.replace('"', "\\\""))),
            (Some("json"), _) if is_list => Value::from(values).to_string(),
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
