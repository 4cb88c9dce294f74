//! Reads many leaves of metrics, and computes each series' function once for all its groupings.

use indexmap::IndexMap;
use panewise_model::{Aggregation, Keys, Source, Statistic};

use super::metric_answer;
use super::metrics::Plan;
use super::{Leaf, Reading, Snapshot, Together};
use crate::Engine;

impl Engine {
    /// Evaluates the leaves, all as of the same commit.
    pub fn read_together(&self, leaves: &[Leaf<'_>]) -> Together<Reading> {
        let snapshot = self.snapshot();
        let mut families = IndexMap::<_, Vec<usize>>::new();
        for (position, leaf) in leaves.iter().enumerate() {
            let by_series = snapshot.by_series(leaf).map(|aggregation| (aggregation, leaf.steps));
            families.entry(by_series).or_default().push(position);
        }
        let (mut alone, mut shared) = (Vec::new(), Vec::new());
        for (by_series, members) in &families {
            let pinned = by_series.as_ref().filter(|_| members.len() > 1).and_then(
                |(aggregation, steps)| {
                    snapshot
                        .pin(&[Leaf { aggregation, steps: *steps }], &[])
                        .ok()?
                        .plans
                        .pop()?
                        .pop()
                },
            );
            match pinned {
                Some(plan) => shared.push((plan, members)),
                None => alone
                    .extend(members.iter().map(|at| (*at, snapshot.pin(&leaves[*at..=*at], &[])))),
            }
        }
        drop(snapshot);

        let mut together = Together::new(leaves.len());
        for (position, pinned) in alone {
            let reading = pinned.and_then(|pinned| pinned.finish(&leaves[position..=position]));
            together.answers[position] = reading.ok();
        }
        for (plan, members) in shared {
            let Ok(plan) = plan.with_scan_done() else { continue };
            together.scans += 1;
            together.groupings += 1;
            for position in members {
                together.answers[*position] = regrouped(&plan, &leaves[*position]);
            }
        }
        together
    }
}

impl Snapshot<'_> {
    /// The values that a leaf groups, unless a view has it ready.
    fn by_series(&self, leaf: &Leaf<'_>) -> Option<Aggregation> {
        let Aggregation { source: source @ Source::Metric(_), filter, per_series: Some(_), .. } =
            leaf.aggregation
        else {
            return None;
        };
        super::check_supported(leaf).ok()?;
        let metric = *self.state.matching(source, filter).first()?;
        let is_served = self.state.metrics[metric].choose(leaf, &leaf.windows()).is_some();
        let measures = vec![Statistic::Value.into()];
        (!is_served).then(|| Aggregation {
            keys: Keys::Series,
            measures,
            ..leaf.aggregation.clone()
        })
    }
}

fn regrouped(by_series: &Plan, leaf: &Leaf<'_>) -> Option<Reading> {
    let plan = by_series.regrouped(leaf.aggregation)?;
    let (route, approximate) = (plan.route, plan.assembly.reads_sketch());
    let answers = vec![metric_answer::answer(leaf, vec![plan]).ok()?];
    Some(Reading { answers, samples: Vec::new(), route, approximate })
}
