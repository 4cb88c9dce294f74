//! Measures the time and the size of each kind of state.

use std::hint::black_box;
use std::time::Instant;

use panewise_model::{StateKind, Statistic};
use panewise_planner::units::{Effort, state_bytes, state_times};
use panewise_summary::{Cells, Input, Rows};
use rand::prelude::*;

/// So many cells are merged into one, as the panes of a window are.
const PANES: usize = 16;
/// The values of a cell that still lists them, and of one that is a full sketch.
const FEW: usize = 48;
const MANY: usize = 1 << 15;
const VALUES_A_TRIAL: usize = 1 << 21;
const MOST_CELLS: usize = 1 << 15;

/// What one cell of so many values takes.
struct Trial {
    fold_ns: f64,
    merge_ns: f64,
    finish_ns: f64,
    bytes: f64,
}

pub fn print() {
    use StateKind::*;
    let p99 = Statistic::Quantile(0.99.into());
    println!(
        "\nStates: measured (in use). Merging and finishing are ns a cell, a listed value and a byte of a full sketch."
    );
    for (kind, statistic) in [
        (Count, Statistic::Count),
        (Sum, Statistic::Sum),
        (Greatest, Statistic::Greatest),
        (Values, p99),
        (Distinct, Statistic::Distinct),
        (Frequencies, Statistic::Frequent(10)),
        (DdSketch { error: 0.01.into() }, p99),
        (Kll { k: 100 }, p99),
        (HyperLogLog { precision: 11 }, Statistic::Distinct),
        (FrequentItems { counters: 100 }, Statistic::Frequent(10)),
    ] {
        let [one, few, many] = [1, FEW, MANY].map(|values| trial(kind, statistic, values));
        let (times, sizes) = (state_times(kind), state_bytes(kind));
        let effort = |ns: fn(&Trial) -> f64, used: Effort| {
            let value = ((ns(&few) - ns(&one)) / (FEW - 1) as f64).max(0.0);
            let byte = if sizes.full.is_normal() { ns(&many) / sizes.full } else { 0.0 };
            let Effort { cell: used_cell, value: used_value, byte: used_byte } = used;
            format!(
                "{:.1} ({used_cell}), {value:.1} ({used_value}), {byte:.2} ({used_byte})",
                ns(&one)
            )
        };
        let empty = Cells::new(kind, 1).heap_bytes() as f64;
        println!("{kind}\n  fold    {:.1} ({})", many.fold_ns / MANY as f64, times.fold);
        println!("  merge   {}", effort(|trial| trial.merge_ns, times.merge));
        println!("  finish  {}", effort(|trial| trial.finish_ns, times.finish));
        println!(
            "  bytes   {empty} ({}) empty, {:.1} ({}) a value, {:.0} ({}) at {MANY} values",
            sizes.empty,
            (few.bytes - empty) / FEW as f64,
            sizes.value,
            many.bytes - empty,
            sizes.full.min(sizes.value * MANY as f64),
        );
    }
}

fn trial(kind: StateKind, statistic: Statistic, values: usize) -> Trial {
    let count = (VALUES_A_TRIAL / values).min(MOST_CELLS) / PANES * PANES;
    let random = &mut StdRng::seed_from_u64(1);
    // Over four orders of magnitude, as latencies are.
    let floats: Vec<_> =
        (0..count * values).map(|_| random.random_range(0.0..9.0_f64).exp()).collect();
    let places: Vec<_> = (0..floats.len()).map(|row| (row % count) as u32).collect();
    let micros = vec![0; floats.len()];
    let ns_a_cell = |work: &mut dyn FnMut()| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64() * 1e9 / count as f64
    };

    let mut cells = Cells::new(kind, count);
    let rows = Rows { cells: &places, micros: &micros, input: Input::Floats(&floats) };
    let fold_ns = ns_a_cell(&mut || cells.add_rows(rows));
    let bytes = cells.heap_bytes() as f64 / count as f64;
    let mut merged = Cells::new(kind, 1);
    let merge_ns = ns_a_cell(&mut || {
        for first in (0..count).step_by(PANES) {
            merged.reduce(0, &cells, first..first + PANES);
            black_box(&mut merged).clear(0..1);
        }
    });
    let mut finished = vec![Default::default(); count];
    finished.clear();
    let finish_ns = ns_a_cell(&mut || cells.finish_scalars(statistic, &mut finished));
    black_box(finished);
    Trial { fold_ns, merge_ns, finish_ns, bytes }
}
