//! A dashboard's variables, with the values that they have when it is opened.

use std::collections::{BTreeSet, HashMap};

use panewise_model::Duration;
use serde_json::Value;

use super::scope::{Language, Scope, name_and_format};
use super::timing::{Resolution, in_one_unit, parse_interval};
use crate::import::document::{items, number, text, texts};

const ALL: &str = "$__all";
/// Grafana's own variables that no file can give a value.
const OF_THE_REQUEST: [&str; 7] =
    ["__from", "__to", "__user", "__org", "__dashboard", "__timezone", "__name"];

#[derive(Default)]
pub struct Variable {
    /// Grafana's `type`.
    kind: String,
    /// Empty where only the data source knows them.
    pub values: Vec<String>,
    /// What the picker shows, if that is known.
    pub label: Option<String>,
    pub is_all: bool,
    /// What All stands for, in place of the list of values.
    pub all_value: Option<String>,
    /// Whether it can have several values, which changes how even one is written.
    pub is_list: bool,
    /// Whether Grafana holds its present value as an array, be it of one.
    pub is_array: bool,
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
        let mut label = None;
        let mut values = match kind.as_str() {
            _ if !given.is_empty() => given,
            "constant" => options.clone(),
            "custom" | "query" => {
                label = Some(texts(&json["current"]["text"]).join(" + "));
                texts(current)
            }
            _ => texts(current),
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
        let is_multi = json["multi"] == true;
        Self {
            label: if is_all { Some("All".to_owned()) } else { label.filter(|it| !it.is_empty()) },
            all_value: text(&json["allValue"]).filter(|_| is_all),
            is_list: has_all || is_multi,
            is_array: is_all || is_multi || values.len() > 1,
            kind,
            values,
            is_all,
        }
    }

    /// As the first copy of a panel that is repeated for its values sees it.
    pub fn first(&self) -> Self {
        let values = self.values.iter().take(1).cloned().collect();
        Self { kind: self.kind.clone(), values, is_list: self.is_list, ..Self::default() }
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
            let earlier = Scope::new(&all, Language::Plain);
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

    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.by_name.get(name)
    }

    pub fn plugin(&self, reference: &str) -> Option<String> {
        self.plugins.get(name_and_format(reference).0).cloned()
    }
}
