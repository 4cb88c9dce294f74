//! The states of table columns, folded in parts, stored and merged.

use panewise_model::*;
use panewise_summary::*;

/// Deals the rows out to seven cells, and merges those after a round trip through their encoding.
fn summarise(measure: &Measure, input: Input<'_>, count: usize) -> Scalar {
    let kind = measure.state();
    let cells: Vec<_> = (0..count as u32).map(|row| row % 7).collect();
    let times: Vec<_> = (0..count as i64).map(|row| -row).collect();
    let (mut parts, mut merged, mut bytes, mut out) =
        (Cells::new(kind, 7), Cells::new(kind, 1), Vec::new(), Vec::new());
    parts.add_rows(Rows { cells: &cells, micros: &times, input });
    parts.encode(&mut bytes);
    merged.reduce(0, &Cells::decode(kind, &bytes).unwrap(), 0..7);
    merged.finish_scalars(measure.statistic, &mut out);
    out.remove(0)
}

fn approximate(statistic: Statistic) -> Measure {
    Measure { accuracy: Accuracy::default_for(statistic), ..statistic.into() }
}

#[test]
fn integer_sums_are_exact_in_any_order() {
    let sum = |terms: &[i128]| {
        summarise(&Statistic::IntegerSum.into(), Input::Decimals(terms), terms.len())
    };
    assert_eq!(sum(&[i128::MAX, i128::MAX, 1, -i128::MAX, -i128::MAX]), Scalar::Integer(1));
    assert!(matches!(sum(&[i128::MAX, 1]), Scalar::Float(f64::INFINITY)));
    assert!(sum(&[]).is_null());
}

#[test]
fn extremes_keep_values_of_any_type() {
    let texts = ["b", "d", "a", "c"];
    let of_texts = |statistic: Statistic| summarise(&statistic.into(), Input::Texts(&texts), 4);
    let statistics = [
        Statistic::Least,
        Statistic::Greatest,
        Statistic::Earliest(Nulls::Skipped),
        Statistic::Newest(Nulls::Skipped),
    ];
    assert_eq!(
        statistics.map(of_texts),
        ["a", "d", "c", "b"].map(|text| Scalar::Text(text.into()))
    );
    let greatest =
        summarise(&Statistic::Greatest.into(), Input::Floats(&[1.0, -f64::NAN, f64::INFINITY]), 3);
    assert_eq!(greatest, Scalar::Float(f64::NAN));
}

#[test]
fn quantiles_stay_within_their_error() {
    for count in [1, 2, 400, 3_000, 40_000] {
        let mut values: Vec<_> =
            (0..count).map(|row| ((row * 7_919 % 1_009) as f64 / 60.0).exp()).collect();
        if count > 400 {
            values[..4].copy_from_slice(&[f64::NEG_INFINITY, -5.0, 0.0, f64::INFINITY]);
        }
        for q in [0.0, 0.1, 0.5, 0.99, 1.0] {
            let statistic = Statistic::Quantile(q.into());
            let [exact, sketched] = [statistic.into(), approximate(statistic)]
                .map(|measure| summarise(&measure, Input::Floats(&values), count));
            let (Scalar::Float(exact), Scalar::Float(sketched)) = (exact, sketched) else {
                panic!()
            };
            let allowed = if count > 400 { 0.01 * exact.abs() } else { 0.0 };
            assert!(
                exact == sketched || (exact - sketched).abs() <= allowed,
                "{q} of {count}: {exact}, {sketched}"
            );
        }
    }
}

#[test]
fn distinct_counts_stay_within_their_error() {
    for distinct in [1, 100, 5_000, 200_000] {
        let values: Vec<_> = (0..distinct * 2).map(|row| row % distinct).collect();
        let count = |measure: Measure| summarise(&measure, Input::Integers(&values), values.len());
        assert_eq!(count(Statistic::Distinct.into()), Scalar::Integer(distinct.into()));
        let Scalar::Integer(estimate) = count(approximate(Statistic::Distinct)) else { panic!() };
        assert!((estimate as i64 - distinct).abs() * 50 <= distinct, "{estimate} for {distinct}");
    }
}
