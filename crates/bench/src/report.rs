//! What every benchmark prints: the medians of its panels, and ratios beside their targets.

use std::time::Duration;

/// For each panel, the time of each timed request.
pub type Times = [Vec<Duration>];

pub fn print_medians(panels: &[&str], columns: &[(&str, &Times)]) {
    let row = |title: &str, cell: &dyn Fn(&str, &Times) -> String| {
        let cells = columns.iter().map(|(name, times)| format!("{:>11}", cell(name, times)));
        println!("{title:<16}{}", cells.collect::<String>());
    };
    println!();
    row("Median ms", &|name, _| name.to_owned());
    for (index, panel) in panels.iter().enumerate() {
        row(panel, &|_, times| format!("{:.2}", median_millis(&times[index])));
    }
    row("geometric mean", &|_, times| format!("{:.2}", geometric_mean(times)));
}

/// In Markdown. Each column names its figures, and the first has them all.
pub fn print_table(columns: &[(&str, Vec<(String, f64)>)]) {
    let heads = String::from_iter(columns.iter().map(|(name, _)| format!(" {name} |")));
    println!("\n| |{heads}\n|---|{}", "---|".repeat(columns.len()));
    for (name, _) in columns.first().into_iter().flat_map(|(_, figures)| figures) {
        let cells = columns.iter().map(|(_, figures)| {
            let figure = figures.iter().find(|(other, _)| other == name).map(|(_, figure)| *figure);
            let decimals = |figure: f64| (2.0 - figure.log10().floor()).clamp(0.0, 2.0) as usize;
            figure.map_or(" |".to_owned(), |figure| format!(" {figure:.*} |", decimals(figure)))
        });
        println!("| {name} |{}", String::from_iter(cells));
    }
}

/// Each target says how many times faster than the second column the first should answer.
pub fn print_query_targets(targets: &[(&str, &str, f64)], columns: &[(&str, &Times)]) {
    let mean = |wanted| {
        let column = columns.iter().find(|(name, _)| *name == wanted);
        column.map(|(_, times)| geometric_mean(times))
    };
    println!();
    for &(ours, theirs, target) in targets {
        if let Some((fast, slow)) = mean(ours).zip(mean(theirs)) {
            print_target(&format!("Queries, {ours} against {theirs}"), slow / fast, target);
        }
    }
}

pub fn print_target(title: &str, ratio: f64, target: f64) {
    let verdict = if ratio >= target { "met" } else { "MISSED" };
    println!("{title:<52} {ratio:>8.1}x   target {target:>3}x   {verdict}");
}

pub fn median_millis(times: &[Duration]) -> f64 {
    let mut times = times.to_vec();
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() * 1e3 / 2.0
}

pub fn geometric_mean(panels: &Times) -> f64 {
    let logs = panels.iter().map(|times| median_millis(times).ln());
    (logs.sum::<f64>() / panels.len() as f64).exp()
}
