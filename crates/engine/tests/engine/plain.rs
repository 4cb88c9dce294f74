//! The obvious evaluation: one step, one series and one sample at a time.

use std::collections::BTreeMap;

use panewise_model::*;
use panewise_summary::is_absent;

pub type Data = BTreeMap<Labels, BTreeMap<Timestamp, f64>>;

pub fn evaluate(
    data: &Data,
    aggregation: &Aggregation,
    time: Timestamp,
    since: Timestamp,
) -> BTreeMap<Labels, f64> {
    let window = aggregation.window.at(time);
    let mut groups = BTreeMap::<_, Vec<f64>>::new();
    for (labels, samples) in data.iter().filter(|(labels, _)| aggregation.filter.accepts(labels)) {
        let inside = samples.range(window.start..window.end).filter(|(time, _)| **time >= since);
        let mut inside: Vec<_> = inside.map(|(time, value)| (*time, *value)).collect();
        if aggregation.per_series == Some(SeriesFunction::Latest) {
            inside = inside.last().copied().into_iter().collect();
        }
        inside.retain(|(_, value)| !is_absent(*value));
        let values: Vec<_> = inside.iter().map(|(_, value)| *value).collect();
        let inputs = match aggregation.per_series {
            None => values,
            Some(SeriesFunction::Latest | SeriesFunction::Last) => {
                values.last().copied().into_iter().collect()
            }
            Some(SeriesFunction::OverTime(over_time)) => {
                statistic(over_time, values).into_iter().collect()
            }
            Some(function) => extrapolated(function, &inside, window).into_iter().collect(),
        };
        groups
            .entry(labels.retain(|name| aggregation.keys.keeps(name)))
            .or_default()
            .extend(inputs);
    }
    let measure = aggregation.measures[0].statistic;
    groups
        .into_iter()
        .filter_map(|(labels, values)| Some((labels, statistic(measure, values)?)))
        .collect()
}

fn statistic(statistic: Statistic, mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let variance = values.iter().map(|value| (value - sum / count).powi(2)).sum::<f64>() / count;
    let (least, most) = (*values.first()?, *values.last()?);
    Some(match statistic {
        Statistic::Value | Statistic::Min => least,
        Statistic::Max => most,
        Statistic::Count => count,
        Statistic::Sum => sum,
        Statistic::Avg => sum / count,
        Statistic::Variance => variance,
        Statistic::StdDev => variance.sqrt(),
        Statistic::Quantile(q) => {
            let rank = q.get() * (count - 1.0);
            values[rank as usize]
                + (values[rank.ceil() as usize] - values[rank as usize]) * rank.fract()
        }
        other => panic!("{other} is a statistic of tables"),
    })
}

fn extrapolated(
    function: SeriesFunction,
    samples: &[(Timestamp, f64)],
    window: Span,
) -> Option<f64> {
    let [(first_time, first), .., (last_time, _)] = *samples else { return None };
    let counter = function != SeriesFunction::Delta;
    let rise = |pair: &[(Timestamp, f64)]| {
        if counter && pair[1].1 < pair[0].1 { pair[1].1 } else { pair[1].1 - pair[0].1 }
    };
    let change: f64 = samples.windows(2).map(rise).sum();
    let sampled = (last_time - first_time).secs_f64();
    let interval = sampled / (samples.len() - 1) as f64;
    let gaps = [first_time - window.start + Duration::TICK, window.last() - last_time];
    let [mut before, after] = gaps
        .map(Duration::secs_f64)
        .map(|gap| if gap < interval * 1.1 { gap } else { interval / 2.0 });
    if counter && change > 0.0 && first >= 0.0 {
        before = before.min(sampled * first / change);
    }
    let per = if function == SeriesFunction::Rate { window.length().secs_f64() } else { 1.0 };
    Some(change * (before + sampled + after) / sampled / per)
}
