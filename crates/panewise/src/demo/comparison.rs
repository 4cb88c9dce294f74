//! The table that sets each panel's time over raw data beside its time over views.

use std::time::{Duration, Instant};

use miette::ensure;

const TIMINGS: usize = 3;

pub struct Measured<A> {
    /// The median time from the query's text to the reply's bytes.
    millis: f64,
    route: String,
    pub answer: A,
}

/// `ask` gives the route and the answer.
pub fn measure<A>(
    mut ask: impl FnMut() -> miette::Result<(String, A)>,
) -> miette::Result<Measured<A>> {
    let (mut route, mut answer) = ask()?;
    let mut times = [Duration::ZERO; TIMINGS];
    for time in &mut times {
        let started = Instant::now();
        (route, answer) = ask()?;
        *time = started.elapsed();
    }
    times.sort();
    Ok(Measured { millis: times[TIMINGS / 2].as_secs_f64() * 1e3, route, answer })
}

pub fn print_head(title: &str) {
    println!(
        "\n{title:<12} {:>11} {:>12} {:>8}  {:<8} answers",
        "raw", "accelerated", "ratio", "route"
    );
}

/// `verdict` says how the answers agree, or where they differ.
pub fn print_row<A>(
    name: &str,
    slow: &Measured<A>,
    fast: &Measured<A>,
    verdict: Result<String, String>,
) -> miette::Result<()> {
    let agree = verdict.is_ok();
    println!(
        "{name:<12} {:>8.2} ms {:>9.2} ms {:>7.1}x  {:<8} {}",
        slow.millis,
        fast.millis,
        slow.millis / fast.millis,
        fast.route,
        verdict.unwrap_or_else(|cause| format!("DIFFER: {cause}")),
    );
    ensure!(agree, "the views gave a wrong answer, which is a bug in Panewise");
    Ok(())
}
