//! Queries run against a real engine, and judged by the JSON that they give.

mod accuracy;
mod batch;
mod corpus;
mod database;
mod derived;
mod histograms;
mod leaves;
mod refreshes;
mod refusals;
mod replies;
mod runner;
mod script;
mod value;
mod views;

use std::path::Path;

#[test]
fn scripts_pass_over_raw_data_and_from_views() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let report = runner::run_folder(&folder, |_, _| None);
    assert!(report.wrong.is_empty() && report.skipped.is_empty(), "{report}");
    assert!(report.from_views * 2 > report.passed, "{report}");
}
