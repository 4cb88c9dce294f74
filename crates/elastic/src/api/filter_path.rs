//! Cuts a reply down by the parameter `filter_path`.

use serde_json::Value as Json;

use crate::mapping::fits;

/// From the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Never,
    /// It may fit something inside.
    Deeper,
    Whole,
}

/// Patterns between commas. `*` stays within a name, `**` spans names, and `-` excludes.
pub fn apply(json: &mut Json, patterns: &str) {
    let patterns = patterns.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
    let (mut excluded, mut included) = (Vec::new(), Vec::new());
    for pattern in patterns {
        match pattern.strip_prefix('-') {
            Some(pattern) => excluded.push(parts_of(pattern)),
            None => included.push(parts_of(pattern)),
        }
    }
    for (patterns, keeps) in [(excluded, false), (included, true)] {
        if !patterns.is_empty() {
            prune(json, &mut Vec::new(), &patterns, keeps);
        }
    }
}

/// A last `**` stands for at least one name.
fn parts_of(pattern: &str) -> Vec<&str> {
    let mut parts = Vec::from_iter(pattern.split('.'));
    if parts.last() == Some(&"**") {
        parts.push("*");
    }
    parts
}

fn fit(pattern: &[&str], path: &[String]) -> Fit {
    // For each length, whether the pattern so far fits that many of the path's first names.
    let mut reached = Vec::from_iter((0..=path.len()).map(|length| length == 0));
    let mut short_of_whole = Fit::Never;
    for part in pattern {
        if reached[path.len()] {
            short_of_whole = Fit::Deeper;
        }
        let reaches = |length: usize| match *part {
            "**" => reached[..=length].contains(&true),
            _ => length > 0 && reached[length - 1] && fits(part, &path[length - 1]),
        };
        reached = (0..=path.len()).map(reaches).collect();
    }
    if reached[path.len()] { Fit::Whole } else { short_of_whole }
}

/// Keeps just what fits, or just the rest. Says whether the value stays, as no empty one does.
fn prune(json: &mut Json, path: &mut Vec<String>, patterns: &[Vec<&str>], keeps: bool) -> bool {
    match json {
        Json::Array(items) => {
            items.retain_mut(|item| prune(item, path, patterns, keeps));
            !items.is_empty()
        }
        Json::Object(members) => {
            members.retain(|name, value| {
                path.push(name.clone());
                let stays = match patterns.iter().map(|pattern| fit(pattern, path)).max() {
                    Some(Fit::Whole) => keeps,
                    Some(Fit::Deeper) => prune(value, path, patterns, keeps),
                    Some(Fit::Never) | None => !keeps,
                };
                path.pop();
                stays
            });
            !members.is_empty()
        }
        _ => !keeps,
    }
}
