//! What was learned, as a workload file.

use miette::Result;
use panewise_model::Duration;

use super::pattern::{Group, Language};
use super::wishes;
use crate::import::{Entry, Import};
use crate::workload::{Tables, WorkloadText};

/// The declared workload, with a query for each group.
pub fn workload(declared: &WorkloadText, tables: Tables, groups: &[Group<'_>]) -> Result<String> {
    let mut import =
        Import::onto_with(&declared.file_name, &declared.text, Default::default(), tables)?;
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| (group.example.first_seen, &group.example.text));
    for group in groups {
        import.add_entry(&wishes::name(group), entry(group));
    }
    let left_out = import.skipped.iter().map(|skipped| {
        format!("# Left out{}: {}\n", skipped.place, skipped.reason.replace(char::is_control, " "))
    });
    Ok(left_out.collect::<String>() + &import.workload()?)
}

fn entry(Group { pattern, example, .. }: &Group<'_>) -> Entry {
    let (rhythm, text) = (&pattern.rhythm, Some(example.text.clone()));
    let seconds = (rhythm.interval().secs_f64().round() as i64).max(1);
    let (promql, sql, elastic) = match (pattern.language, serde_json::from_str(&example.text)) {
        (Language::Promql, _) => (text, None, None),
        (Language::Sql, Ok(search)) => (None, None, Some(search)),
        (Language::Sql, Err(_)) => (None, text, None),
    };
    let mut entry = Entry {
        promql,
        sql,
        elastic,
        varying: pattern.lifting.keys.iter().map(ToString::to_string).collect(),
        every: Duration::from_secs(seconds),
        phase: rhythm.grid.map(|grid| grid.phase()).filter(|phase| *phase != Duration::ZERO),
        ..Entry::default()
    };
    match rhythm.grid {
        Some(grid) if rhythm.range == Duration::ZERO => entry.every = grid.step(),
        Some(grid) => (entry.range, entry.step) = (Some(rhythm.range), Some(grid.step())),
        None => {}
    }
    entry
}
