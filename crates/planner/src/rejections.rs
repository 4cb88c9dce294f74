//! The refusals that say most about why a query does not read some other view.

use std::collections::{BTreeMap, BTreeSet};

use panewise_model::{Reason, Source};

use crate::Stages;
use crate::eligibility::ask;
use crate::plan::{Rejection, Shape};

const MOST_REJECTIONS: usize = 8;
const MOST_FOR_ONE_REASON: usize = 4;
/// How many kept views of a reader's source are tried besides its near candidates.
const MOST_KEPT_VIEWS_TRIED: usize = 16;

pub(crate) struct Rejections<'a> {
    stages: &'a Stages<'a>,
    kept_of_source: BTreeMap<&'a Source, Vec<usize>>,
}

impl<'a> Rejections<'a> {
    pub fn new(stages: &'a Stages<'a>) -> Self {
        let mut kept_of_source = BTreeMap::<_, Vec<_>>::new();
        for &candidate in &stages.kept {
            kept_of_source.entry(&stages.candidates[candidate].source).or_default().push(candidate);
        }
        Self { stages, kept_of_source }
    }

    fn refusals(&self, index: usize) -> impl Iterator<Item = (usize, Reason)> {
        let reader = &self.stages.readers.distinct[index];
        let kept = self.kept_of_source.get(&reader.aggregation.source).into_iter().flatten();
        let kept = kept.take(MOST_KEPT_VIEWS_TRIED).filter_map(|&candidate| {
            Some((
                candidate,
                ask(&self.stages.candidates[candidate], reader, self.stages.costs.deployment)
                    .err()?,
            ))
        });
        kept.chain(self.stages.eligibility.verdicts[index].refusals.iter().copied())
    }

    /// One refusal for each reason and layout, preferring a view that the plan keeps.
    pub fn nearest(&self, query: usize) -> Vec<Rejection> {
        let own = self.stages.read_by(query);
        let mut nearest = BTreeMap::new();
        for (candidate, reason) in
            self.stages.readers.of_query[query].iter().flat_map(|r| self.refusals(*r))
        {
            let is_kept = self.stages.kept.binary_search(&candidate).is_ok();
            // That a candidate made for some other reader is far off explains nothing.
            if !own.contains(&candidate) && (is_kept || distance(reason) == 0) {
                let rank = (!is_kept, candidate);
                let best = nearest
                    .entry((reason, self.stages.candidates[candidate].layout))
                    .or_insert(rank);
                *best = rank.min(*best);
            }
        }
        let mut nearest = Vec::from_iter(nearest);
        nearest.sort_by_key(|&((reason, layout), (unkept, _))| (distance(reason), unkept, layout));

        let mut listed = BTreeMap::<_, usize>::new();
        let mut seen = BTreeSet::new();
        nearest.retain(|(_, (_, candidate))| seen.insert(*candidate));
        nearest.retain(|((reason, _), _)| {
            let count = listed.entry(*reason).or_default();
            *count += 1;
            *count <= MOST_FOR_ONE_REASON
        });
        let rejection = |((reason, _), (_, candidate)): ((Reason, _), (bool, usize))| {
            let view = &self.stages.candidates[candidate];
            let Shape { kind, width_ms, .. } = view.into();
            Rejection {
                view: view.to_string(),
                reason,
                id: self.stages.id(candidate),
                kind,
                width_ms,
            }
        };
        nearest.into_iter().take(MOST_REJECTIONS).map(rejection).collect()
    }
}

/// How far a view is from serving: zero if it has the right data and only divides it wrongly.
fn distance(reason: Reason) -> u8 {
    use Reason::*;
    match reason {
        PanesOffInterval | PanesOffPhase | PanesOffWindow | PanesOffBucket | StepsOffInterval
        | StepsOffPhase | StateDoesNotMerge => 0,
        FilterOffKeys | FilterTooNarrow | KeysTooCoarse | StateMissing | PanesTooWide => 1,
        OtherWindow | NotKeyedBySeries => 2,
        OtherFunction | FunctionNeedsSamples | OtherSource => 3,
    }
}
