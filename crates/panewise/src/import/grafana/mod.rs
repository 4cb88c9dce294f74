//! The requests that Grafana sends for a dashboard.

mod elements;
mod macros;
mod scope;
mod searches;
mod template;
pub(super) mod timing;
mod variables;

use panewise_model::Duration;
use panewise_model::workload::ElasticSearch;
use serde_json::Value;

use self::scope::{Language, Scope};
use self::timing::{Resolution, parse_interval};
use self::variables::Variables;
use super::document::{items, number, text, texts};
use super::{Entry, Found, Import};

const DEFAULT_RANGE: Duration = Duration::from_mins(360);
/// The PostgreSQL data source's own lower limit on `$__interval`.
const POSTGRES_INTERVAL: Duration = Duration::from_mins(1);
const ELASTIC_INTERVAL: Duration = Duration::from_secs(10);
const GRID_COLUMNS: f64 = 24.0;
/// The data source of queries that Grafana computes from a panel's others.
const EXPRESSION: &str = "__expr__";

struct Dashboard<'a> {
    json: &'a Value,
    title: String,
    variables: Variables,
    range: Duration,
    every: Duration,
    zone: chrono_tz::Tz,
    scrape_interval: Duration,
    screen_width: f64,
    index: String,
}

pub fn queries(json: &Value, import: &mut Import) -> Vec<Found> {
    let converted = json.get("elements").map(|_| elements::to_panels(json));
    let json = converted.as_ref().unwrap_or(json);
    let title = text(&json["title"]).unwrap_or_else(|| "dashboard".to_owned());
    let options = &import.options;
    let saved_range = || match text(&json["time"]["from"]) {
        Some(from) => timing::range(&from, json["time"]["to"].as_str().unwrap_or("now")),
        None => Ok(DEFAULT_RANGE),
    };
    let range = options.range.map_or_else(saved_range, Ok);
    let variables =
        Variables::of(json, *range.as_ref().unwrap_or(&DEFAULT_RANGE), &options.variables);
    import.unused_variables.retain(|name| variables.get(name).is_none());
    let range = match range {
        Ok(range) => range,
        Err(problem) => {
            let entry = Err(format!("{problem}: give one with --range"));
            return vec![Found { titles: vec![title], entry }];
        }
    };
    let refresh = text(&json["refresh"]).and_then(|refresh| parse_interval(&refresh).ok());
    let zone = text(&json["timezone"]).map(|zone| zone.replace("utc", "UTC"));
    let dashboard = Dashboard {
        json,
        title,
        variables,
        range,
        every: refresh.unwrap_or(options.every),
        zone: zone.and_then(|zone| zone.parse().ok()).unwrap_or(options.timezone),
        scrape_interval: import.scrape_interval,
        screen_width: options.screen_width.into(),
        index: options.index.clone(),
    };
    let mut found = Vec::new();
    dashboard.visit_children(json, &[], &mut found);
    found
}

impl Dashboard<'_> {
    /// Old schemas have `rows` of panels. In newer ones, a collapsed row is a panel with `panels`.
    fn visit_children(&self, parent: &Value, outer: &[String], found: &mut Vec<Found>) {
        // An open row has the panels that follow it.
        let mut of_row = Vec::new();
        let children = items(&parent["rows"]).iter().chain(items(&parent["panels"]));
        // Old releases saved the copies of a repeated panel too.
        for child in children.filter(|child| !child["repeatPanelId"].is_number()) {
            let own = texts(&child["repeat"]);
            if child["type"] == "row" {
                of_row.clone_from(&own);
            }
            let repeated = [outer, &of_row[..], &own[..]].concat();
            self.visit_panel(child, &repeated, found);
            self.visit_children(child, &repeated, found);
        }
    }

    fn visit_panel(&self, placed: &Value, repeated: &[String], found: &mut Vec<Found>) {
        let (library, exported) = (&placed["libraryPanel"], &self.json["__elements"]);
        // Grafana 8 exported them as a list.
        let exported = library["uid"].as_str().and_then(|uid| {
            exported.get(uid).or_else(|| items(exported).iter().find(|it| it["uid"] == uid))
        });
        let panel = exported.and_then(|it| it.get("model")).unwrap_or(placed);
        let title = [&panel["title"], &library["name"], &panel["id"]].into_iter().find_map(text);
        let titles = vec![self.title.clone(), title.unwrap_or_else(|| "panel".to_owned())];
        if library.is_object() && panel.get("targets").is_none() {
            let reason = "the library panel is not in the file: export it for sharing externally";
            return found.push(Found { titles, entry: Err(reason.to_owned()) });
        }
        // These keep the targets of what they once were, and send none.
        if matches!(panel["type"].as_str(), Some("row" | "text" | "dashlist" | "news")) {
            return;
        }
        let columns =
            number(&placed["gridPos"]["w"]).or(number(&placed["span"]).map(|span| span * 2.0));
        let pixels = self.screen_width * columns.map_or(0.5, |columns| columns / GRID_COLUMNS);
        let targets = items(&panel["targets"]);
        let is_expression =
            |target: &Value| self.plugin(&target["datasource"]).as_deref() == Some(EXPRESSION);
        // An expression may read any of them.
        let sends_hidden = targets.iter().any(is_expression);
        for target in targets {
            let entries = if target["hide"] == true && !sends_hidden {
                Err("it is hidden, so Grafana does not send it".to_owned())
            } else {
                self.entries(panel, target, pixels, repeated)
            };
            let entries = entries
                .map_or_else(|reason| vec![Err(reason)], |all| all.into_iter().map(Ok).collect());
            let titles: Vec<_> = titles.iter().cloned().chain(text(&target["refId"])).collect();
            found.extend(entries.into_iter().map(|entry| Found { titles: titles.clone(), entry }));
        }
    }

    fn entries(
        &self,
        panel: &Value,
        target: &Value,
        pixels: f64,
        repeated: &[String],
    ) -> Result<Vec<Entry>, String> {
        let (language, template) = self.query_of(panel, target)?;
        let variables = &self.variables;
        let scope = |language, built_in| Scope { variables, language, repeated, built_in };
        let settings = scope(Language::Plain, Vec::new());
        let setting = |value: &Value| text(value).map(|text| settings.expand(&text)).transpose();
        let range = match setting(&panel["timeFrom"])? {
            Some(from) if from.starts_with("now") => timing::range(&from, "now")?,
            Some(length) => timing::range(&format!("now-{length}"), "now")?,
            None => self.range,
        };
        let least_interval = match (setting(&panel["interval"])?, language) {
            (Some(interval), _) if !interval.starts_with('$') => parse_interval(&interval)?,
            (_, Language::PromQl) => self.scrape_interval,
            (_, Language::Postgres) => POSTGRES_INTERVAL,
            (_, Language::Lucene) => ELASTIC_INTERVAL,
            _ => Duration::from_millis(1),
        };
        let points = number(&panel["maxDataPoints"]).unwrap_or(pixels);
        let resolution = Resolution { range, points, least_interval };
        let entry = Entry { every: self.every, ..Entry::default() };

        if language != Language::PromQl {
            let interval = resolution.interval();
            let [scope, plain] = [language, Language::Plain]
                .map(|language| scope(language, timing::built_in(range, interval, interval)));
            if language == Language::Lucene {
                let (body, varying) =
                    searches::Panel { target, lucene: scope, plain, range, interval }.search()?;
                let elastic = Some(ElasticSearch { index: self.index.clone(), body });
                return Ok(vec![Entry { elastic, varying, ..entry }]);
            }
            return Ok(vec![sql_entry(&template, &scope, range, interval, entry)?]);
        }
        let factor = number(&target["intervalFactor"]).map_or(1, |factor| factor.ceil() as i64);
        let least_step = setting(&target["interval"])?;
        let (step, rate_interval) =
            resolution.steps(least_step.as_deref(), self.scrape_interval, factor)?;
        let scope = scope(language, timing::built_in(range, step, rate_interval));
        let (promql, mut varying) = template::promql(&template, &scope)?;
        varying.extend(self.variables.ad_hoc_labels.iter().cloned());
        let instant = Entry { promql: Some(promql), varying, ..entry };
        let phase = timing::phase(self.zone, step);
        let ranged = Entry { range: Some(range), step: Some(step), phase, ..instant.clone() };
        Ok(match (target["instant"] == true, target["range"] == true) {
            (true, true) => vec![ranged, instant],
            (true, false) => vec![instant],
            (false, _) => vec![ranged],
        })
    }

    /// Old dashboards only name their data source, and then the target's fields tell its kind.
    fn query_of(&self, panel: &Value, target: &Value) -> Result<(Language, String), String> {
        // A target keeps the data source that it once had. It counts only in a mixed panel.
        let plugin =
            [panel, target].into_iter().find_map(|holder| self.plugin(&holder["datasource"]));
        let (promql, sql) = (text(&target["expr"]), text(&target["rawSql"]));
        let (language, query) = match plugin.as_deref() {
            Some(id) if id.contains("prometheus") || id.contains("victoriametrics-metrics") => {
                (Language::PromQl, promql)
            }
            Some("victoriametrics-datasource") => (Language::PromQl, promql),
            Some("postgres" | "grafana-postgresql-datasource") => (Language::Postgres, sql),
            Some("grafana-clickhouse-datasource") => (Language::ClickHouse, sql),
            Some("elasticsearch" | "grafana-opensearch-datasource") | None
                if target["metrics"].is_array() && target["bucketAggs"].is_array() =>
            {
                (Language::Lucene, Some(String::new()))
            }
            Some(id) => return Err(format!("data sources of type `{id}` are not imported")),
            None if sql.is_some() => (Language::Postgres, sql),
            None => (Language::PromQl, promql),
        };
        Ok((language, query.ok_or("it has no PromQL or SQL")?))
    }

    fn plugin(&self, source: &Value) -> Option<String> {
        let reference = source.as_str().or(source["uid"].as_str());
        let plugin = match reference {
            Some("-- Dashboard --") => Some("dashboard".to_owned()),
            Some("-- Grafana --" | "grafana") => Some("grafana".to_owned()),
            Some("-- Mixed --") => return None,
            Some(EXPRESSION) => Some(EXPRESSION.to_owned()),
            _ => reference.and_then(|reference| self.variables.plugin(reference)),
        };
        // `datasource` names no plugin.
        plugin.or_else(|| text(&source["type"])).filter(|plugin| plugin != "datasource")
    }
}

fn sql_entry(
    template: &str,
    scope: &Scope<'_>,
    range: Duration,
    interval: Duration,
    entry: Entry,
) -> Result<Entry, String> {
    let conditions_resolved = macros::resolve_conditions(template, scope)?;
    let (with_values, varying) = template::sql(&conditions_resolved, scope)?;
    let sql = macros::expand(&with_values, scope.language, range, interval)?;
    let dialect = (scope.language == Language::ClickHouse).then_some("clickhouse");
    Ok(Entry { sql: Some(sql), dialect, varying, ..entry })
}
