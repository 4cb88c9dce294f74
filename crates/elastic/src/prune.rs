//! Cuts JSON down by paths, for `filter_path` and `_source`.

use serde_json::Value as Json;

use crate::mapping::fits;

type Matches<'a> = &'a dyn Fn(&[String]) -> bool;

/// Patterns between commas. `*` stays within a name, `**` spans names, and `-` excludes.
pub fn filter_path(json: &mut Json, patterns: &str) {
    let (excluded, included): (Vec<_>, Vec<_>) =
        patterns.split(',').map(str::trim).partition(|pattern| pattern.starts_with('-'));
    let excluded = Vec::from_iter(excluded.iter().map(|pattern| &pattern[1..]));
    select(json, &included, &excluded, |pattern, path| {
        follows(&Vec::from_iter(pattern.split('.')), path)
    });
}

/// Here `*` spans names too.
pub fn filter_source(json: &mut Json, included: &[&str], excluded: &[&str]) {
    select(json, included, excluded, |pattern, path| {
        let path = path.join(".");
        fits(pattern, &path) || path.strip_prefix(pattern).is_some_and(|rest| rest.starts_with('.'))
    });
}

fn select(
    json: &mut Json,
    included: &[&str],
    excluded: &[&str],
    matches: fn(&str, &[String]) -> bool,
) {
    for (patterns, keeps) in [(excluded, false), (included, true)] {
        if !patterns.is_empty() {
            prune(
                json,
                &mut Vec::new(),
                &|path| patterns.iter().any(|pattern| matches(pattern, path)),
                keeps,
            );
        }
    }
}

fn follows(pattern: &[&str], path: &[String]) -> bool {
    // For each length, whether the pattern so far fits that many of the path's first names.
    let mut reached = Vec::from_iter((0..=path.len()).map(|length| length == 0));
    for part in pattern {
        let reaches = |length: usize| match *part {
            "**" => reached[..=length].contains(&true),
            _ => length > 0 && reached[length - 1] && fits(part, &path[length - 1]),
        };
        reached = (0..=path.len()).map(reaches).collect();
    }
    reached[path.len()]
}

/// Keeps just what matches, or just the rest. Says whether the value is to stay.
fn prune(json: &mut Json, path: &mut Vec<String>, matches: Matches<'_>, keeps: bool) -> bool {
    match json {
        Json::Array(items) => {
            items.retain_mut(|item| prune(item, path, matches, keeps));
            !keeps || !items.is_empty()
        }
        Json::Object(members) => {
            members.retain(|name, value| {
                path.push(name.clone());
                let stays = if matches(path) { keeps } else { prune(value, path, matches, keeps) };
                path.pop();
                stays
            });
            !keeps || !members.is_empty()
        }
        _ => !keeps,
    }
}
