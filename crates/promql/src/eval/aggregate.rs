//! Aggregations over results that the engine did not group.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use panewise_model::{Keys, Labels, METRIC_NAME, Statistic, Steps};
use panewise_summary::{Cells, Finisher, Histograms, is_absent, quantile};

use super::{Evaluated, Evaluation};
use crate::annotation::Info;
use crate::histogram_text::spell;
use crate::matrix::Matrix;
use crate::number::decimal;
use crate::syntax::Site;
use crate::tree::{Aggregator, Order};

impl Evaluation {
    pub(super) fn aggregate(
        &mut self,
        aggregator: &Aggregator,
        keys: &Keys,
        mut input: Matrix,
        steps: Steps,
        site: Site,
    ) -> Evaluated {
        let needs_floats = match aggregator {
            Aggregator::Fold(statistic) => matches!(statistic, Statistic::Quantile(_)),
            other => !matches!(other, Aggregator::CountValues(_)),
        };
        if needs_floats && input.drop_histograms() {
            self.annotations.add(Info::IgnoredInGroup(aggregator.name()), site);
        }
        match aggregator {
            Aggregator::Fold(Statistic::Quantile(q)) => quantiles(&input, keys, |_| q.get()),
            Aggregator::Fold(statistic) => self.fold(&input, keys, *statistic, site),
            Aggregator::Quantile(q) => {
                let q = self.scalar(q, steps)?;
                quantiles(&input, keys, |step| q[step])
            }
            Aggregator::First(order, k) => order.first(&input, keys, &self.scalar(k, steps)?),
            Aggregator::CountValues(label) => count_values(&input, keys, label),
        }
    }

    fn fold(&mut self, input: &Matrix, keys: &Keys, statistic: Statistic, site: Site) -> Evaluated {
        let groups = input.groups(keys);
        let mut out = Matrix::with_capacity(groups.len(), input.width)?;
        let mut cells = Cells::new(statistic.state(), input.width);
        let mut finisher = Finisher::new(&mut out.histograms);
        for (labels, rows) in groups {
            cells.clear(0..input.width);
            rows.iter().for_each(|row| cells.add_any_values(0, input.row(*row), &input.histograms));
            cells.finish(statistic, &mut out.values);
            if cells.has_histograms() {
                let values = &mut out.values[out.labels.len() * input.width..];
                let notes = cells.finish_histograms(statistic, values, &mut finisher);
                let (name, metric) =
                    (Aggregator::Fold(statistic).name(), input.labels[rows[0]].get(METRIC_NAME));
                self.annotations.add_of_group(notes, name, metric, site);
            }
            out.labels.push(labels);
        }
        Ok(out)
    }
}

impl Aggregator {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fold(Statistic::Sum) => "sum",
            Self::Fold(Statistic::Avg) => "avg",
            Self::Fold(Statistic::Min) => "min",
            Self::Fold(Statistic::Max) => "max",
            Self::Fold(Statistic::Variance) => "stdvar",
            Self::Fold(Statistic::StdDev) => "stddev",
            Self::Fold(Statistic::Quantile(_)) | Self::Quantile(_) => "quantile",
            Self::Fold(_) => "count",
            Self::First(Order::Descending, _) => "topk",
            Self::First(Order::Ascending, _) => "bottomk",
            Self::CountValues(_) => "count_values",
        }
    }
}

fn quantiles(input: &Matrix, keys: &Keys, q: impl Fn(usize) -> f64) -> Evaluated {
    let groups = input.groups(keys);
    let mut out = Matrix::with_capacity(groups.len(), input.width)?;
    let mut column = Vec::new();
    for (labels, rows) in groups {
        for (step, out) in out.push(labels)?.iter_mut().enumerate() {
            let values = rows.iter().map(|row| input.values[row * input.width + step]);
            column.clear();
            column.extend(values.filter(|value| !is_absent(*value)));
            *out = quantile(&mut column, q(step));
        }
    }
    Ok(out)
}

fn count_values(input: &Matrix, keys: &Keys, label: &str) -> Evaluated {
    let kept = matches!(keys, Keys::By(_)) || keys.keeps(label);
    let mut out = Matrix::empty(input.width);
    // Distinct groups or bits can spell the same labels, which must then share a row.
    let mut row_of_labels: HashMap<Labels, usize> = HashMap::default();
    let mut row_of_bits: HashMap<u64, usize> = HashMap::default();
    for (group, rows) in input.groups(keys) {
        row_of_bits.clear();
        let values = rows.iter().flat_map(|row| input.row(*row).iter().enumerate());
        for (step, value) in values.filter(|(_, value)| !is_absent(**value)) {
            let row = match row_of_bits.entry(value.to_bits()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let labels = if kept {
                        with_value(&group, label, *value, &input.histograms)
                    } else {
                        group.clone()
                    };
                    let row = *row_of_labels.entry(labels.clone()).or_insert(out.labels.len());
                    if row == out.labels.len() {
                        out.push(labels)?;
                    }
                    *new.insert(row)
                }
            };
            let count = &mut out.row_mut(row)[step];
            *count = if is_absent(*count) { 1.0 } else { *count + 1.0 };
        }
    }
    Ok(out)
}

fn with_value(group: &Labels, label: &str, value: f64, histograms: &Histograms) -> Labels {
    group.with(label, &histograms.get(value).map_or_else(|| decimal(value), spell))
}
