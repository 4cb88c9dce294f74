//! How much of a collection of real dashboards and rules gets views.

use std::path::{Path, PathBuf};

use panewise::import::{Import, Options};

use crate::planned;

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

/// Each file is imported and planned on its own. A query that could not be imported counts against the share.
#[test]
#[ignore = "needs CORPORA_DIR, a folder with `dashboards` and `rules`"]
fn corpus() {
    const NOT_SENT_AS_PROMQL: [&str; 3] = ["hidden", "data sources of type", "no PromQL or SQL"];
    let root = PathBuf::from(std::env::var("CORPORA_DIR").unwrap());
    let operator =
        r"(?i)\b(sum|avg|min|max|count|group|stddev|stdvar|quantile|topk|bottomk|count_values)";
    let aggregates = regex::Regex::new(&format!(r"{operator}\s*(\(|by|without)")).unwrap();
    for folder in ["dashboards", "rules"] {
        let (mut files, mut queries, mut aggregating, mut eligible) = (0, 0, 0, 0);
        for path in files_under(&root.join(folder)) {
            let mut import = Import::new(Options::default());
            import.add_file(&path).unwrap();
            import.entries.retain(|entry| entry.promql.is_some());
            if import.entries.is_empty() && folder == "dashboards" {
                continue;
            }
            (files, queries) = (files + 1, queries + import.entries.len());
            for skipped in &import.skipped {
                if !NOT_SENT_AS_PROMQL.iter().any(|reason| skipped.reason.contains(reason)) {
                    println!("skipped {}: {}", skipped.place, skipped.reason);
                    aggregating += 1;
                }
            }
            for (entry, query) in import.entries.iter().zip(planned(&import).plan.queries) {
                let promql = entry.promql.as_ref().unwrap();
                if aggregates.is_match(promql) {
                    aggregating += 1;
                    match !query.leaves.is_empty()
                        && query.leaves.iter().all(|leaf| leaf.view.is_some())
                    {
                        true => eligible += 1,
                        false => println!("not wholly on views: {promql}"),
                    }
                }
            }
        }
        let share = 100.0 * f64::from(eligible) / f64::from(aggregating);
        println!(
            "{folder}: {files} files, {queries} queries; {eligible} of {aggregating} that aggregate ({share:.1}%) read views for every leaf"
        );
        assert!(share >= 95.0);
    }
}
