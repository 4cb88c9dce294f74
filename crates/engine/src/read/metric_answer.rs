//! The long half of a read of metrics: scans are run, merged with stored cells, and finished.

use panewise_model::Statistic;
use panewise_summary::{Finisher, is_absent};

use super::frequent::FrequentSeries;
use super::metrics::Plan;
use super::{Answer, Leaf, MOST_VALUES, TOO_LARGE};
use crate::ReadError;

/// For no more steps than these, looking for absent groups takes as long as reading them.
const FEW_STEPS: usize = 8;

/// Without the lock. Takes a plan for each metric that the leaf reads.
pub fn answer(leaf: &Leaf<'_>, mut plans: Vec<Plan>) -> Result<Answer, ReadError> {
    // A view serves only leaves of one metric.
    let Some(plan) = plans.first_mut().filter(|plan| plan.recall.is_in_use()) else {
        return assemble(leaf, plans);
    };
    let recall = std::mem::take(&mut plan.recall);
    let rest = leaf.after(recall.steps);
    let rest = assemble(&rest, if rest.steps.count == 0 { Vec::new() } else { plans })?;
    if (rest.groups.len() + recall.groups()).saturating_mul(leaf.steps.count) > MOST_VALUES {
        return Err(TOO_LARGE);
    }
    Ok(recall.complete(leaf.steps, rest))
}

fn assemble(leaf: &Leaf<'_>, plans: Vec<Plan>) -> Result<Answer, ReadError> {
    let (steps, several_metrics, windows) = (leaf.steps.count, plans.len() > 1, leaf.windows());
    let (mut parts, mut cells) = (Vec::with_capacity(plans.len()), 0);
    for Plan { mut assembly, scanned, .. } in plans {
        let scanned = scanned.finish()?;
        if steps > FEW_STEPS {
            assembly.drop_absent_groups(&scanned)?;
        }
        cells += assembly.rollup.outputs.len().saturating_mul(steps);
        if cells > MOST_VALUES {
            return Err(TOO_LARGE);
        }
        parts.push((assembly, scanned));
    }
    let measures = &leaf.aggregation.measures;
    let mut answer = Answer {
        groups: Vec::new(),
        measures: measures.iter().map(|_| Vec::with_capacity(cells)).collect(),
        ..Answer::default()
    };
    let mut frequent = None::<FrequentSeries>;
    for (assembly, scanned) in parts {
        assembly.each_group(leaf.aggregation, &windows, &scanned, |group, rows| {
            if answer.histograms.weight() > MOST_VALUES {
                return;
            }
            let start = answer.groups.len() * steps;
            for ((cells, measure), values) in rows.zip(measures).zip(&mut answer.measures) {
                cells.finish(measure.statistic, values);
                if let Statistic::Frequent(k) = measure.statistic {
                    frequent.get_or_insert_default().add(group, cells, k);
                }
                if cells.has_histograms() {
                    let out = &mut Finisher::new(&mut answer.histograms);
                    let notes =
                        cells.finish_histograms(measure.statistic, &mut values[start..], out);
                    answer.notes.extend((!notes.is_empty()).then(|| (group.clone(), notes)));
                }
            }
            if answer
                .measures
                .iter()
                .all(|values| values[start..].iter().all(|value| is_absent(*value)))
            {
                answer.measures.iter_mut().for_each(|values| values.truncate(start));
            } else {
                answer.groups.push(group.clone());
            }
        })?;
    }
    if answer.histograms.weight() > MOST_VALUES {
        return Err(TOO_LARGE);
    }
    if let Some(frequent) = frequent {
        return frequent.replace(answer);
    }
    if several_metrics {
        let mut order: Vec<_> = (0..answer.groups.len()).collect();
        order.sort_by_key(|row| &answer.groups[*row]);
        for values in &mut answer.measures {
            *values =
                order.iter().flat_map(|row| &values[row * steps..][..steps]).copied().collect();
        }
        answer.groups.sort();
    }
    Ok(answer)
}
