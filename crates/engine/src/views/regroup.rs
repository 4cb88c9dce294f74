//! How a view's groups merge into those of an answer, remembered from one read to the next.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use panewise_model::{Filter, Keys, Labels};
use parking_lot::Mutex;

use crate::index::{Id, LabelIndex};

/// Of one view, such as one for each value of a dashboard's variable.
const MOST_ROLLUPS: usize = 256;
/// Once this many groups are new, roll-ups start afresh.
const MOST_ADDED: usize = 1 << 14;

/// Where pods churn there are new groups at every refresh, so a roll-up is extended by them.
#[derive(Default)]
pub struct Rollups {
    known: Mutex<HashMap<(Filter, Keys), Known>>,
    /// The groups that are newer than some known roll-up.
    added: Vec<Id>,
}

/// A roll-up, and how many of the added groups it has seen.
type Known = (Arc<Rollup>, usize);

impl Rollups {
    pub fn note_new(&mut self, group: Id) {
        if self.added.len() >= MOST_ADDED {
            *self = Self::default();
        } else if !self.known.get_mut().is_empty() {
            self.added.push(group);
        }
    }

    pub fn get<'a, E>(
        &self,
        index: &'a LabelIndex,
        filter: &Filter,
        keys: &Keys,
        narrow: impl FnOnce(Vec<(Id, &'a Labels)>) -> Result<Vec<(Id, &'a Labels)>, E>,
    ) -> Result<Arc<Rollup>, E> {
        let wanted = (filter.clone(), keys.clone());
        let earlier = self.known.lock().get(&wanted).cloned();
        let rollup = match earlier {
            Some((rollup, seen)) if seen == self.added.len() => return Ok(rollup),
            Some((rollup, seen)) => {
                let added = self.added[seen..].iter().filter_map(|id| Some((*id, index.get(*id)?)));
                let added: Vec<_> = added.filter(|(_, labels)| filter.accepts(labels)).collect();
                match added.is_empty() {
                    true => rollup,
                    false => Arc::new(rollup.merged(Rollup::of(keys, &narrow(added)?))),
                }
            }
            None => Arc::new(Rollup::of(keys, &narrow(index.select(filter))?)),
        };
        let mut known = self.known.lock();
        if known.len() >= MOST_ROLLUPS && !known.contains_key(&wanted) {
            known.clear();
        }
        known.insert(wanted, (Arc::clone(&rollup), self.added.len()));
        Ok(rollup)
    }
}

/// The groups of an answer, and the groups of tiles that merge into each.
pub struct Rollup {
    /// In order, but for those that were joined.
    pub outputs: Vec<Labels>,
    /// The position of an output and one of its sources, in order.
    pub sources: Vec<(Id, Id)>,
}

impl Rollup {
    fn of(keys: &Keys, groups: &[(Id, &Labels)]) -> Self {
        let (outputs, output_of) = group_by(keys, groups.iter().map(|(_, labels)| *labels));
        let mut sources: Vec<_> =
            output_of.into_iter().zip(groups.iter().map(|(group, _)| *group)).collect();
        sources.sort_unstable();
        Self { outputs, sources }
    }

    /// The roll-up of the sources of both, of which the `other` should have few.
    fn merged(&self, other: Self) -> Self {
        let mut outputs = Vec::with_capacity(self.outputs.len() + other.outputs.len());
        let (mut own_places, mut other_places) = (Vec::new(), Vec::new());
        let mut copy_until = |end, outputs: &mut Vec<Labels>| {
            let copied = &self.outputs[own_places.len()..end];
            own_places.extend((outputs.len() as Id..).take(copied.len()));
            outputs.extend_from_slice(copied);
        };
        for output in other.outputs {
            match self.outputs.binary_search(&output) {
                Ok(at) => copy_until(at + 1, &mut outputs),
                Err(at) => {
                    copy_until(at, &mut outputs);
                    outputs.push(output);
                }
            }
            other_places.push(outputs.len() as Id - 1);
        }
        copy_until(self.outputs.len(), &mut outputs);
        let own = self.sources.iter().map(|(at, group)| (own_places[*at as usize], *group));
        let others = other.sources.iter().map(|(at, group)| (other_places[*at as usize], *group));
        let mut sources: Vec<_> = own.chain(others).collect();
        sources.sort();
        Self { outputs, sources }
    }

    /// Without the sources that fail `keep`, nor the outputs that have no others; `None` if all pass.
    pub fn narrowed(&self, keep: impl Fn(Id) -> bool) -> Option<Self> {
        let mut sources = self.sources.clone();
        sources.retain(|(_, group)| keep(*group));
        if sources.len() == self.sources.len() {
            return None;
        }
        let mut outputs = Vec::new();
        for of_output in sources.chunk_by_mut(|a, b| a.0 == b.0) {
            outputs.push(self.outputs[of_output[0].0 as usize].clone());
            of_output.iter_mut().for_each(|(at, _)| *at = outputs.len() as Id - 1);
        }
        Some(Self { outputs, sources })
    }

    /// With more sources, each given with its output.
    pub fn joined(&self, more: impl Iterator<Item = (Id, Labels)>) -> Self {
        let mut outputs: IndexSet<_, foldhash::fast::RandomState> =
            self.outputs.iter().cloned().collect();
        let more = more.map(|(source, output)| (outputs.insert_full(output).0 as Id, source));
        let mut sources: Vec<_> = self.sources.iter().copied().chain(more).collect();
        sources.sort();
        Self { outputs: outputs.into_iter().collect(), sources }
    }

    /// For tiles whose groups are the outputs themselves.
    pub fn identity(outputs: Vec<Labels>) -> Self {
        Self { sources: (0..outputs.len() as Id).map(|group| (group, group)).collect(), outputs }
    }
}

/// The distinct groups in order, and the position of each input's. No two inputs are equal.
pub fn group_by<'a>(
    keys: &Keys,
    inputs: impl Iterator<Item = &'a Labels>,
) -> (Vec<Labels>, Vec<Id>) {
    let (groups, numbers): (Vec<Labels>, Vec<usize>) = if *keys == Keys::Series {
        inputs.cloned().zip(0..).unzip()
    } else {
        let mut groups = IndexSet::<Labels, foldhash::fast::RandomState>::default();
        let mut buffer = String::new();
        let number = |labels: &Labels| {
            let key = keys.project(labels, &mut buffer);
            groups.get_index_of(&key).unwrap_or_else(|| groups.insert_full(key.to_labels()).0)
        };
        let numbers = inputs.map(number).collect();
        (groups.into_iter().collect(), numbers)
    };
    let order = Labels::order(&groups);
    let position_of = positions(&order);
    (
        order.into_iter().map(|number| groups[number].clone()).collect(),
        numbers.into_iter().map(|number| position_of[number]).collect(),
    )
}

/// The inverse of an order.
fn positions(order: &[usize]) -> Vec<Id> {
    let mut positions = vec![0; order.len()];
    (0..).zip(order).for_each(|(position, number)| positions[*number] = position);
    positions
}
