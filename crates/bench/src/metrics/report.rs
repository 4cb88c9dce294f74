//! The benchmark's tables, and each ratio beside its target.

use panewise::synthetic::PANELS;

use super::Load;
use super::side::{NO_VIEWS, PANEWISE, PROMETHEUS, RULES, Side, VICTORIA_COLD, VICTORIA_WARM};
use super::trial::{Ingest, Outcome};
use crate::report::{print_medians, print_query_targets, print_target};

const QUERY_TARGETS: [(&str, &str, f64); 4] = [
    (PANEWISE.name, PROMETHEUS.name, 500.0),
    (PANEWISE.name, VICTORIA_WARM.name, 50.0),
    (PANEWISE.name, RULES.name, 2.0),
    (NO_VIEWS.name, VICTORIA_COLD.name, 2.0),
];
const INGEST_TARGET: f64 = 4.0;
const MEMORY_TARGET: f64 = 2.0;

pub fn print(load: &Load, outcomes: &[Outcome]) {
    let samples = load.series * load.history.len();
    println!("\n{} series, {samples} samples, {} timed rounds", load.series, load.live.len());
    let columns: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.columns).collect();
    print_ingest(outcomes);
    let times: Vec<_> =
        columns.iter().map(|column| (column.mode.name, &column.times[..])).collect();
    print_medians(&PANELS.map(|panel| panel.name), &times);

    println!();
    for Outcome { side, reference, .. } in outcomes {
        let how = if side.is_exact() { "within 1e-9" } else { "loosely" };
        if let Some(reference) = reference {
            println!("{} agrees with {} {how}.", side.name(), reference.name());
        }
    }
    if let Some(panewise) = columns.iter().find(|column| column.mode == PANEWISE) {
        let timed = load.live.len() * PANELS.len();
        println!(
            "{} of Panewise's {timed} timed answers had route summary.",
            panewise.from_summaries
        );
    }
    print_query_targets(&QUERY_TARGETS, &times);
    print_ingest_targets(outcomes);
}

fn print_ingest(outcomes: &[Outcome]) {
    println!(
        "\n{:<20} {:>16} {:>12} {:>12} {:>14}",
        "Ingest", "samples/CPU-s", "samples/s", "peak MB", "disk B/sample"
    );
    for Outcome { side, ingest, .. } in outcomes.iter().filter(|o| o.side != Side::Rules) {
        println!(
            "{:<20} {:>15.2}M {:>11.2}M {:>12.0} {:>14.2}",
            side.name(),
            ingest.samples_per_cpu_second / 1e6,
            ingest.samples_per_second / 1e6,
            ingest.peak_resident_bytes / 1e6,
            ingest.disk_bytes_per_sample,
        );
    }
}

fn print_ingest_targets(outcomes: &[Outcome]) {
    let ingest = |side| -> Option<&Ingest> {
        outcomes.iter().find(|outcome| outcome.side == side).map(|outcome| &outcome.ingest)
    };
    if let Some((ours, theirs)) = ingest(Side::Panewise).zip(ingest(Side::Victoria)) {
        let ratio = ours.samples_per_cpu_second / theirs.samples_per_cpu_second;
        print_target("Samples a CPU-second, against VictoriaMetrics", ratio, INGEST_TARGET);
    }
    if let Some((ours, theirs)) = ingest(Side::Panewise).zip(ingest(Side::Prometheus)) {
        let ratio = theirs.peak_resident_bytes / ours.peak_resident_bytes;
        print_target("Peak memory at ingest, Prometheus's over Panewise's", ratio, MEMORY_TARGET);
    }
}
