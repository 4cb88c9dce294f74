//! The kernels against known values and against plain evaluation.

use panewise_model::*;
use panewise_summary::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn samples(points: &[(i64, f64)]) -> SamplesBuf {
    points.iter().map(|(time, value)| (Timestamp::from_secs(*time), *value)).collect()
}

fn window(after: i64, until: i64) -> Span {
    Window::trailing(Duration::from_secs(until - after), Duration::ZERO)
        .at(Timestamp::from_secs(until))
}

fn evaluate(function: SeriesFunction, samples: &SamplesBuf, window: Span) -> f64 {
    let mut out = [0.0];
    Evaluator::default().evaluate(function, samples.borrowed(), &[window], &mut out);
    out[0]
}

fn statistic(statistic: Statistic, values: &[f64]) -> f64 {
    let points: Vec<_> = (1..).zip(values.iter().copied()).collect();
    evaluate(SeriesFunction::OverTime(statistic), &samples(&points), window(0, 1000))
}

fn close(a: f64, b: f64) -> bool {
    is_absent(a) == is_absent(b)
        && (a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-12 * a.abs())
}

#[test]
fn increase_corrects_resets_and_stops_at_zero() {
    let reset = samples(&[(15, 10.0), (30, 20.0), (45, 5.0), (60, 15.0)]);
    assert!(close(evaluate(SeriesFunction::Increase, &reset, window(0, 60)), 100.0 / 3.0));
    let young = samples(&[(45, 10.0), (60, 20.0)]);
    assert_eq!(evaluate(SeriesFunction::Increase, &young, window(0, 60)), 15.0);
}

#[test]
fn sums_neither_cancel_nor_overflow_an_average() {
    assert_eq!(statistic(Statistic::Sum, &[1e100, 1.0, -1e100]), 1.0);
    assert_eq!(statistic(Statistic::Avg, &[1e308, 1e308]), 1e308);
    assert_eq!(statistic(Statistic::Sum, &[1e308, 1e308]), f64::INFINITY);
    assert!(statistic(Statistic::Sum, &[f64::INFINITY, f64::NEG_INFINITY]).is_nan());
    assert_eq!(statistic(Statistic::Max, &[f64::NAN, -1.0, f64::NAN]), -1.0);
}

fn value() -> impl Strategy<Value = f64> {
    prop_oneof![
        20 => (-50..200).prop_map(f64::from),
        5 => -1e3..1e3,
        1 => prop::sample::select(vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_quantile_is_that_of_the_sorted_values(values in prop::collection::vec(value(), 1..40), percent in 0..=100) {
        let q = f64::from(percent) / 100.0;
        let mut sorted = values.clone();
        sorted.sort_by(|a, b| b.is_nan().cmp(&a.is_nan()).then(a.total_cmp(b)));
        let rank = q * (sorted.len() - 1) as f64;
        let above = sorted[(rank as usize + 1).min(sorted.len() - 1)];
        let expected = sorted[rank as usize] * (1.0 - rank.fract()) + above * rank.fract();
        prop_assert!(close(statistic(Statistic::Quantile(q.into()), &values), expected));
    }

    #[test]
    fn stored_panes_merge_to_the_value_over_their_samples(values in prop::collection::vec(value(), 0..40), width in 1..20i64) {
        use {SeriesFunction::*, Statistic::*};
        let series = samples(&(1..).zip(values).collect::<Vec<_>>());
        let panes: Vec<_> = (0..40).map(|pane| window(pane * width, (pane + 1) * width)).collect();
        let whole = window(0, 40 * width);
        let statistics = [Count, Sum, Avg, Min, Max, Variance, Quantile(0.3.into())];
        for function in [Rate, Increase, Delta, Last].into_iter().chain(statistics.map(OverTime)) {
            let kind = function.pane_state().unwrap();
            let (mut cells, mut merged) = (Cells::new(kind, panes.len()), Cells::new(kind, 1));
            let (mut bytes, mut out) = (Vec::new(), Vec::new());
            cells.add_samples(0, series.borrowed(), &panes);
            cells.encode(&mut bytes);
            merged.reduce(0, &Cells::decode(kind, &bytes).unwrap(), 0..panes.len());
            merged.finish_panes(function, &[whole], &mut out);
            prop_assert!(close(out[0], evaluate(function, &series, whole)), "{function}");
        }
    }
}
