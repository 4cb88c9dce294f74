//! The benchmark's tables, and each ratio beside its target.

use panewise::synthetic::PANELS;

use super::Load;
use super::side::{
    Mode, NO_VIEWS, PANEWISE, PROMETHEUS, RULES, Side, VICTORIA_COLD, VICTORIA_WARM,
};
use super::trial::{Column, Ingest, Outcome};

/// How many times faster than the second the first should answer.
const QUERY_TARGETS: [(Mode, Mode, f64); 4] = [
    (PANEWISE, PROMETHEUS, 500.0),
    (PANEWISE, VICTORIA_WARM, 50.0),
    (PANEWISE, RULES, 2.0),
    (NO_VIEWS, VICTORIA_COLD, 2.0),
];
const INGEST_TARGET: f64 = 4.0;
const MEMORY_TARGET: f64 = 2.0;

pub fn print(load: &Load, outcomes: &[Outcome]) {
    let samples = load.series * load.history.len();
    println!("\n{} series, {samples} samples, {} timed rounds", load.series, load.live.len());
    let columns: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.columns).collect();
    print_ingest(outcomes);
    print_queries(&columns);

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
    print_targets(outcomes, &columns);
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

fn print_queries(columns: &[&Column]) {
    let row = |title: &str, cell: &dyn Fn(&Column) -> String| {
        let cells: Vec<_> = columns.iter().map(|column| format!("{:>11}", cell(column))).collect();
        println!("{title:<16}{}", cells.concat());
    };
    println!();
    row("Median ms", &|column| column.mode.name.to_owned());
    for (index, panel) in PANELS.iter().enumerate() {
        row(panel.name, &|column| format!("{:.2}", median_millis(column, index)));
    }
    row("geometric mean", &|column| format!("{:.2}", geometric_mean(column)));
}

fn print_targets(outcomes: &[Outcome], columns: &[&Column]) {
    let line = |title: &str, ratio: f64, target: f64| {
        let verdict = if ratio >= target { "met" } else { "MISSED" };
        println!("{title:<52} {ratio:>8.1}x   target {target:>3}x   {verdict}");
    };
    println!();
    let mean = |mode| columns.iter().find(|column| column.mode == mode).map(|c| geometric_mean(c));
    for (ours, theirs, target) in QUERY_TARGETS {
        if let Some((fast, slow)) = mean(ours).zip(mean(theirs)) {
            line(&format!("Queries, {} against {}", ours.name, theirs.name), slow / fast, target);
        }
    }
    let ingest = |side| -> Option<&Ingest> {
        outcomes.iter().find(|outcome| outcome.side == side).map(|outcome| &outcome.ingest)
    };
    if let Some((ours, theirs)) = ingest(Side::Panewise).zip(ingest(Side::Victoria)) {
        let ratio = ours.samples_per_cpu_second / theirs.samples_per_cpu_second;
        line("Samples a CPU-second, against VictoriaMetrics", ratio, INGEST_TARGET);
    }
    if let Some((ours, theirs)) = ingest(Side::Panewise).zip(ingest(Side::Prometheus)) {
        let ratio = theirs.peak_resident_bytes / ours.peak_resident_bytes;
        line("Peak memory at ingest, Prometheus's over Panewise's", ratio, MEMORY_TARGET);
    }
}

fn median_millis(column: &Column, panel: usize) -> f64 {
    let mut times = column.times[panel].clone();
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() * 1e3 / 2.0
}

fn geometric_mean(column: &Column) -> f64 {
    let logs = (0..PANELS.len()).map(|panel| median_millis(column, panel).ln());
    (logs.sum::<f64>() / PANELS.len() as f64).exp()
}
