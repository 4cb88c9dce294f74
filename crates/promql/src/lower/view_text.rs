//! The way back from a step view to PromQL, for an origin to fill it by.

use panewise_model::{Key, Keys, Layout, SeriesFunction, Source, Statistic, View};

use super::filtered_expression;
use super::print::{print_labels, print_number, print_selector};
use super::range::fixed_function_name;
use crate::tree::Aggregator;

/// The query whose series are the view's groups, each with its `statistic`.
pub fn view_expression(view: &View, statistic: Statistic) -> Option<String> {
    let Layout::Steps { window, per_series, .. } = view.layout else { return None };
    let (function, statistic) = match (per_series, statistic) {
        (Some(function), _) => (function, statistic),
        (None, Statistic::Count) => (SeriesFunction::OverTime(statistic), Statistic::Sum),
        (None, Statistic::Sum | Statistic::Min | Statistic::Max) => {
            (SeriesFunction::OverTime(statistic), statistic)
        }
        (None, _) => return None,
    };
    let series = if let Source::Derived(derived) = &view.source {
        filtered_expression(derived, &view.filter)?
    } else {
        let selector = print_selector(&view.source, view.filter.tests())?;
        match function {
            SeriesFunction::Latest => selector,
            SeriesFunction::LatestTime => format!("timestamp({selector})"),
            SeriesFunction::OverTime(Statistic::Quantile(q)) => {
                format!("quantile_over_time({}, {selector}[{window}])", print_number(q.get()))
            }
            SeriesFunction::Predict(secs) => {
                format!("predict_linear({selector}[{window}], {})", print_number(secs.get()))
            }
            _ => format!("{}({selector}[{window}])", fixed_function_name(function)?),
        }
    };
    let keys = match &view.keys {
        Keys::By(kept) => print_labels("by", kept.iter().map(Key::as_str)),
        Keys::Without(dropped) => print_labels("without", dropped.iter().map(Key::as_str)),
        Keys::Series => return Some(series),
    };
    let operator = match statistic {
        Statistic::Count
        | Statistic::Sum
        | Statistic::Avg
        | Statistic::Min
        | Statistic::Max
        | Statistic::Variance
        | Statistic::StdDev => Aggregator::Fold(statistic).name(),
        Statistic::Quantile(q) => {
            return Some(format!("quantile {keys} ({}, {series})", print_number(q.get())));
        }
        _ => return None,
    };
    Some(format!("{operator} {keys} ({series})"))
}
