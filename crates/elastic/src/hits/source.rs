//! Cuts a document down to the fields that a search's `_source` asks for.

use serde_json::Value as Json;

use super::MOST_PATTERNS;
use crate::error::Result;
use crate::mapping::fits;
use crate::object::{Object, strings_of};
use crate::scanner;
use crate::writer::Writer;

/// Patterns of dotted names, in which `*` spans names too.
#[derive(Default)]
pub struct SourceFilter<'a> {
    included: Vec<&'a str>,
    excluded: Vec<&'a str>,
}

impl<'a> SourceFilter<'a> {
    /// `None` for no source at all.
    pub fn of(search: Object<'a>) -> Result<Option<Self>> {
        let patterns = |object: Object<'a>, key: &str| {
            object.short_list(key, MOST_PATTERNS)?;
            object.read(key, strings_of).map(Option::unwrap_or_default)
        };
        Ok(Some(match search.get("_source") {
            None | Some(Json::Bool(true)) => Self::default(),
            Some(Json::Bool(false)) => return Ok(None),
            Some(json @ Json::Object(_)) => {
                let lists = Object::of("_source", json, "includes excludes")?;
                Self {
                    included: patterns(lists, "includes")?,
                    excluded: patterns(lists, "excludes")?,
                }
            }
            Some(_) => Self { included: patterns(search, "_source")?, excluded: Vec::new() },
        }))
    }

    pub fn write(&self, source: &str, out: &mut Writer) -> Result<()> {
        if self.included.is_empty() && self.excluded.is_empty() {
            out.raw(source);
        } else {
            let mut json = scanner::parse(source)?;
            self.cut(&mut json, &mut String::new(), self.included.is_empty());
            out.json(&json);
        }
        Ok(())
    }

    /// `path` is empty or ends with a dot. What is left empty stays only as an included member.
    fn cut(&self, json: &mut Json, path: &mut String, is_included: bool) {
        match json {
            Json::Array(items) => items.retain_mut(|item| {
                self.cut(item, path, is_included);
                has_contents(item).unwrap_or(is_included)
            }),
            Json::Object(members) => members.retain(|name, value| {
                let outer = path.len();
                path.extend([name.as_str(), "."]);
                let is_included = is_included || covers(&self.included, path);
                let is_excluded = covers(&self.excluded, path);
                let is_whole = is_included
                    && !self.excluded.iter().any(|pattern| may_fit_inside(pattern, path));
                if !is_excluded && !is_whole {
                    self.cut(value, path, is_included);
                }
                path.truncate(outer);
                !is_excluded && (is_included || has_contents(value) == Some(true))
            }),
            _ => {}
        }
    }
}

/// `None` for what is neither an object nor an array.
fn has_contents(json: &Json) -> Option<bool> {
    match json {
        Json::Array(items) => Some(!items.is_empty()),
        Json::Object(members) => Some(!members.is_empty()),
        _ => None,
    }
}

/// Whether one fits the path up to any of its dots, since a key may have dots of its own.
fn covers(patterns: &[&str], path: &str) -> bool {
    let mut names = path.match_indices('.').map(|(end, _)| &path[..end]);
    names.any(|name| patterns.iter().any(|pattern| fits(pattern, name)))
}

fn may_fit_inside(pattern: &str, path: &str) -> bool {
    pattern.starts_with(path)
        || pattern.split_once('*').is_some_and(|(start, _)| path.starts_with(start))
}
