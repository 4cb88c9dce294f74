//! Each sketch against the exact answer, over seeded trials on data of several shapes.

use std::collections::HashMap;

use panewise_model::{Accuracy, Measure, StateKind, Statistic};
use panewise_summary::*;
use rand::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Shape {
    Uniform,
    Zipf,
    HeavyTailed,
    Sorted,
}

const SHAPES: [Shape; 4] = [Shape::Uniform, Shape::Zipf, Shape::HeavyTailed, Shape::Sorted];

impl Shape {
    fn values(self, count: usize, rng: &mut StdRng) -> Vec<f64> {
        let first = rng.random_range(-1e4..1e4_f64);
        let value = |position: usize| {
            let uniform = 1.0 - rng.random::<f64>();
            match self {
                Self::Uniform => uniform * 2e3 - 1e3,
                Self::Zipf => 1e6_f64.powf(uniform).floor() + first.abs().floor(),
                Self::HeavyTailed => uniform.powf(-1.5),
                Self::Sorted => first + position as f64,
            }
        };
        (0..count).map(value).collect()
    }
}

fn relative(error: f64, failure_probability: f64) -> Accuracy {
    let failure_probability = Some(failure_probability.into());
    Accuracy::Relative { error: error.into(), failure_probability }
}

fn rank(error: f64, failure_probability: f64) -> Accuracy {
    Accuracy::Rank { error: error.into(), failure_probability: Some(failure_probability.into()) }
}

fn sized(statistic: Statistic, accuracy: Accuracy) -> StateKind {
    let kind = Measure { statistic, input: None, accuracy }.state();
    assert!(kind.is_sketch() && kind.merges_across_keys() && kind.merges_across_time());
    kind
}

fn quantile_of(q: f64) -> Statistic {
    Statistic::Quantile(q.into())
}

/// Folds runs of the values into so many panes, and merges those after a trip through their bytes.
fn merged(kind: StateKind, values: &[f64], panes: usize) -> Cells {
    let cells: Vec<_> = (0..values.len()).map(|row| (row * panes / values.len()) as u32).collect();
    let (mut parts, mut whole, mut bytes) = (Cells::new(kind, panes), Cells::new(kind, 1), vec![]);
    let micros = vec![0; values.len()];
    parts.add_rows(Rows { cells: &cells, micros: &micros, input: Input::Floats(values) });
    parts.encode(&mut bytes);
    whole.reduce(0, &Cells::decode(kind, &bytes).unwrap(), 0..panes);
    whole
}

/// As a sample's statistic, and as a column's.
fn finish(cells: &mut Cells, statistic: Statistic) -> [f64; 2] {
    let (mut floats, mut scalars) = (Vec::new(), Vec::new());
    cells.finish(statistic, &mut floats);
    cells.finish_scalars(statistic, &mut scalars);
    match scalars[0] {
        Scalar::Float(float) => [floats[0], float],
        Scalar::Integer(integer) => [floats[0], integer as f64],
        _ => panic!("{statistic} has no value"),
    }
}

/// Runs trials on each shape, and checks the share of their answers that miss the bound.
fn trials(count: u64, rows: usize, allowed: f64, misses: impl Fn(&[f64], usize) -> Vec<bool>) {
    for shape in SHAPES {
        let trial = |seed| {
            let mut rng = StdRng::seed_from_u64(seed);
            let values = shape.values(rng.random_range(rows / 2..rows), &mut rng);
            misses(&values, [1, 3, 12, 60][seed as usize % 4])
        };
        let outcomes: Vec<_> = (0..count).flat_map(trial).collect();
        let missed = outcomes.iter().filter(|missed| **missed).count();
        println!("{shape:?}: {missed} of {} missed", outcomes.len());
        assert!(missed as f64 <= allowed * outcomes.len() as f64, "{shape:?}: {missed} missed");
    }
}

const QUANTILES: [f64; 7] = [0.0, 0.01, 0.25, 0.5, 0.9, 0.99, 1.0];

#[test]
fn a_ddsketch_never_misses_its_relative_error() {
    let kind = sized(quantile_of(0.5), relative(0.02, 0.01));
    trials(16, 4_000, 0.0, |values, panes| {
        let (mut sketch, mut values) = (merged(kind, values, panes), values.to_vec());
        let misses = QUANTILES.map(|q| {
            let exact = quantile(&mut values, q);
            let off = |found: &f64| (found - exact).abs() > 0.020_000_1 * exact.abs();
            finish(&mut sketch, quantile_of(q)).iter().any(off)
        });
        misses.into()
    });
}

#[test]
fn a_kll_misses_its_rank_error_no_more_often_than_it_states() {
    let kind = sized(quantile_of(0.5), rank(0.05, 0.01));
    trials(100, 3_000, 0.01, |values, panes| {
        let (mut sketch, mut sorted) = (merged(kind, values, panes), values.to_vec());
        sorted.sort_unstable_by(f64::total_cmp);
        let at = |q: f64| sorted[(q.clamp(0.0, 1.0) * (sorted.len() - 1) as f64).round() as usize];
        let within =
            |q: f64, found: f64| (at(q - 0.05) - 1e-9..=at(q + 0.05) + 1e-9).contains(&found);
        QUANTILES.map(|q| !within(q, finish(&mut sketch, quantile_of(q))[0])).into()
    });
}

#[test]
fn a_hyperloglog_misses_its_relative_error_no_more_often_than_it_states() {
    let kind = sized(Statistic::Distinct, relative(0.07, 0.05));
    trials(60, 8_000, 0.05, |values, panes| {
        let mut bits: Vec<_> = values.iter().map(|value| value.to_bits()).collect();
        bits.sort_unstable();
        bits.dedup();
        let [_, found] = finish(&mut merged(kind, values, panes), Statistic::Distinct);
        vec![(found / bits.len() as f64 - 1.0).abs() > 0.07]
    });
}

#[test]
fn frequent_items_leave_out_no_value_that_leads_a_listed_one_by_their_error() {
    let kind = sized(Statistic::Frequent(20), rank(0.01, 0.01));
    trials(8, 6_000, 0.0, |values, panes| {
        let values: Vec<_> = values.iter().map(|value| value.round() + 0.0).collect();
        let mut counts = HashMap::<u64, f64>::new();
        values.iter().for_each(|value| *counts.entry(value.to_bits()).or_default() += 1.0);
        let sketch = merged(kind, &values, panes);
        let misses = [1, 5, 20].map(|k| {
            let (mut listed, mut rest) = (Vec::new(), counts.clone());
            sketch.finish_items(Statistic::Frequent(k), &mut listed);
            assert_eq!(listed.len(), k as usize);
            let listed = listed.iter().map(|item| match item {
                Scalar::Float(value) => rest.remove(&value.to_bits()).unwrap(),
                other => panic!("{other:?}"),
            });
            let least = listed.fold(f64::INFINITY, f64::min);
            rest.values().any(|count| count - least > 0.01 * values.len() as f64)
        });
        misses.into()
    });
}

#[test]
fn one_state_serves_every_quantile_and_looser_target_but_no_exact_query() {
    let frequent = Statistic::Frequent;
    for (kept, asked, target) in [
        (quantile_of(0.5), quantile_of(0.99), relative as fn(f64, f64) -> Accuracy),
        (quantile_of(0.5), quantile_of(0.99), rank),
        (Statistic::Distinct, Statistic::Distinct, relative),
        (frequent(100), frequent(3), rank),
    ] {
        let kind = sized(kept, target(0.02, 0.01));
        let meets = |accuracy| kind.meets(&Measure { statistic: asked, input: None, accuracy });
        assert!(meets(target(0.02, 0.01)) && meets(target(0.1, 0.05)), "{kind}");
        assert!(!meets(target(0.005, 0.01)) && !meets(Accuracy::Exact), "{kind}");
        assert_ne!(meets(rank(0.5, 0.5)), meets(relative(0.5, 0.5)), "{kind}");
    }
    let small = sized(frequent(3), rank(0.1, 0.01));
    assert!(!small.meets(&Measure { accuracy: rank(0.1, 0.01), ..frequent(11).into() }));
}

#[test]
fn few_values_are_kept_exactly_and_many_in_less_room() {
    let mut rng = StdRng::seed_from_u64(1);
    let [few, many] = [60, 60_000].map(|count| Shape::HeavyTailed.values(count, &mut rng));
    for (statistic, target) in [
        (quantile_of(0.3), relative(0.02, 0.01)),
        (quantile_of(0.3), rank(0.02, 0.01)),
        (Statistic::Distinct, relative(0.05, 0.01)),
    ] {
        let kinds = [sized(statistic, target), statistic.state()];
        let [sketched, exact] = kinds.map(|kind| finish(&mut merged(kind, &few, 3), statistic));
        assert_eq!(sketched, exact);
        assert!(merged(kinds[0], &many, 3).heap_bytes() * 20 < many.len() * 8, "{}", kinds[0]);
    }
}

#[test]
fn unusual_floats_come_out_of_a_sketch_as_they_do_out_of_the_values() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    for runs in [[-inf, -0.0, 5e-324, 1.5e308], [-1.7e308, -3.0, 7.0, inf], [nan, -inf, 0.0, 2.0]] {
        let values: Vec<_> = (0..2_000).map(|row| runs[row % 4]).collect();
        for target in [relative(0.02, 0.01), rank(0.05, 0.01)] {
            let mut sketch = merged(sized(quantile_of(0.5), target), &values, 3);
            let mut exact = merged(StateKind::Values, &values, 3);
            for q in [-0.1, 0.0, 0.1, 0.4, 0.6, 0.9, 1.0, 1.1, nan] {
                let [found, wanted] =
                    [&mut sketch, &mut exact].map(|it| finish(it, quantile_of(q)));
                let close =
                    |a: f64, b: f64| a.to_bits() == b.to_bits() || (a / b - 1.0).abs() <= 0.02;
                let same = |side: usize| {
                    close(found[side], wanted[side])
                        || wanted[side].is_nan() && found[side].is_nan()
                };
                assert!(same(0) && same(1), "{q} of {runs:?}: {found:?}, {wanted:?}");
            }
            assert_eq!(finish(&mut sketch, Statistic::Count), [2_000.0; 2]);
        }
    }
}

#[test]
fn an_interpolation_across_zero_keeps_its_relative_error() {
    let values: Vec<_> = (0..1_000).flat_map(|n| [-100.0 - n as f64, 100.5 + n as f64]).collect();
    let mut sketch = merged(sized(quantile_of(0.5), relative(0.02, 0.01)), &values, 3);
    assert_eq!(finish(&mut sketch, quantile_of(0.5)), [0.25; 2]);
}

/// Stored views hold these bytes, so a library upgrade that changes them needs a migration.
#[test]
fn encodings_do_not_change() {
    let values: Vec<_> = (0..26).map(|n| f64::from(n * n % 7)).collect();
    let encoded = [
        StateKind::DdSketch { error: 0.5.into() },
        StateKind::Kll { k: 8 },
        StateKind::HyperLogLog { precision: 10 },
        StateKind::FrequentItems { counters: 1 },
    ]
    .map(|kind| {
        let mut bytes = Vec::new();
        merged(kind, &values, 1).encode(&mut bytes);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{kind}: {hex}\n")
    });
    assert_eq!(encoded.concat(), include_str!("encodings.txt"));
}
