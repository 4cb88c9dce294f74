//! The views that several readers could share.
//!
//! The closure of the seeds under [`join`] is exponential. Of a family that is not small, only two
//! slices of it are taken: the joins of seeds that agree in some respects, and the joins of neighbouring pairs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use panewise_model::{Filter, Keys, Layout, Predicate, State, StateKind, View, feeds};

use crate::statistics::Statistics;

/// With up to this many seeds, every subset is joined.
const SMALL_FAMILY: usize = 6;
/// Each seed is paired with this many of the next; with all others in a small family.
const NEIGHBOURS: usize = 12;
const MOST_PAIRS: usize = 1_024;
/// The shared candidates of one family. Those that join the most seeds are kept.
const MOST_SHARED: usize = 256;

/// `seeds` are of one family, sorted and distinct.
pub(super) fn shared(seeds: &[&View], statistics: &Statistics) -> Vec<View> {
    let mut joined = BTreeMap::new();
    let mut offer = |members: &[&View]| {
        if members.len() > 1
            && let Some(view) = join(members, statistics)
        {
            let most = joined.entry(view).or_default();
            *most = members.len().max(*most);
        }
    };
    if seeds.len() <= SMALL_FAMILY {
        for subset in 0..1_u32 << seeds.len() {
            let members = (0..).zip(seeds).filter(|(bit, _)| subset >> bit & 1 == 1);
            offer(&Vec::from_iter(members.map(|(_, seed)| *seed)));
        }
    } else {
        for agreement in Agreement::all() {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for seed in seeds {
                groups.entry(agreement.signature(seed, statistics)).or_default().push(*seed);
            }
            groups.values().for_each(|members| offer(members));
        }
        // Joined with a seed that keeps every value, finished quantiles would be lost in those.
        let mut finished = BTreeMap::<_, Vec<_>>::new();
        for seed in seeds.iter().filter(|seed| seed.layout.per_series().is_some()) {
            if seed
                .states
                .iter()
                .all(|state| state.kind != StateKind::Values && !state.kind.is_sketch())
            {
                finished.entry((&seed.filter, &seed.keys, seed.layout)).or_default().push(*seed);
            }
        }
        finished.values().for_each(|members| offer(members));
        let pairs = (1..=NEIGHBOURS).flat_map(|gap| seeds.iter().zip(seeds.iter().skip(gap)));
        pairs.take(MOST_PAIRS).for_each(|(left, right)| offer(&[left, right]));
    }

    let mut joined = Vec::from_iter(joined);
    joined.sort_by_key(|(_, members)| Reverse(*members));
    joined.into_iter().take(MOST_SHARED).map(|(view, _)| view).collect()
}

/// The view with each predicate that can be lifted turned into its keys.
pub(super) fn lifted(view: &View, statistics: &Statistics) -> View {
    let (lifted, kept): (Vec<_>, Vec<_>) =
        view.filter.predicates().partition(|p| statistics.can_lift(&view.source, p));
    let tested = Keys::deciding(lifted);
    let filter = kept.into_iter().cloned().collect();
    without_implied_states(View { filter, keys: view.keys.union(&tested), ..view.clone() })
}

/// A view can be filled only from states just like its own. These are the `views` again with the
/// more accurate sketches, or the sums in place of counts, that finer ones among them have.
pub(super) fn with_states_of_finer(views: &BTreeSet<View>) -> Vec<View> {
    let mut by_states = BTreeMap::<_, Vec<_>>::new();
    views.iter().for_each(|view| by_states.entry(&view.states).or_default().push(view));
    let stands_for = |kept: &State, state: &State| {
        kept.input == state.input
            && kept.kind.implies(state.kind)
            && (kept.kind == state.kind || kept.kind.is_sketch() || state.kind == StateKind::Count)
    };
    let mut variants = Vec::new();
    for (own, views) in &by_states {
        for (theirs, finer) in &by_states {
            let states =
                own.iter().map(|state| theirs.iter().find(|kept| stands_for(kept, state)).cloned());
            let Some(states) = states.collect::<Option<Vec<_>>>().filter(|states| states != *own)
            else {
                continue;
            };
            let changed = views.iter().map(|view| {
                without_implied_states(View { states: states.clone(), ..(*view).clone() })
            });
            variants.extend(
                changed.filter(|view| finer.iter().any(|finer| feeds(finer, view).is_ok())),
            );
        }
    }
    variants
}

/// Sorts the states, and drops those that another one makes needless.
pub(super) fn without_implied_states(mut view: View) -> View {
    if view.keys == Keys::Series && view.layout.per_series().is_some() {
        view.states.iter_mut().for_each(|state| state.kind = StateKind::Value);
    }
    view.states.sort();
    view.states.dedup();
    let all = view.states.clone();
    view.states.retain(|State { kind, input }| {
        let has = |kind| all.iter().any(|other| other.kind == kind && other.input == *input);
        match kind {
            StateKind::Count => !has(StateKind::Sum) && !has(StateKind::Moments),
            StateKind::Quantile(_) => !has(StateKind::Values),
            _ if kind.is_sketch() => !all.iter().any(|other| {
                other.input == *input && other.kind != *kind && other.kind.implies(*kind)
            }),
            _ => true,
        }
    });
    view
}

/// The coarsest view that holds what every member does, if their filters differ only on keys.
fn join(members: &[&View], statistics: &Statistics) -> Option<View> {
    let (first, others) = members.split_first()?;
    let in_all = |predicate: &&Predicate| {
        others.iter().all(|member| member.filter.predicates().any(|own| own == *predicate))
    };
    let filter: Filter = first.filter.predicates().filter(in_all).cloned().collect();
    let mut joined = View { filter, ..(*first).clone() };
    for member in members {
        let lifted = member.filter.after(&joined.filter)?;
        if !lifted.predicates().all(|predicate| statistics.can_lift(&first.source, predicate)) {
            return None;
        }
        let lifted = Keys::deciding(lifted.predicates());
        for keys in [&member.keys, &lifted] {
            if !joined.keys.rolls_up_to(keys) {
                joined.keys = joined.keys.union(keys);
            }
        }
        let other = member.layout.grid();
        match &mut joined.layout {
            Layout::Panes { width, .. } => *width = width.gcd(other.step()),
            Layout::Steps { grid, .. } => *grid = grid.union(other),
        }
        joined.states.extend_from_slice(&member.states);
    }
    Some(without_implied_states(joined))
}

/// The respects in which the seeds of a group are the same.
#[derive(Clone, Copy)]
struct Agreement {
    filter: bool,
    /// Filters that test the same keys, as those of one dashboard variable do.
    tested_keys: bool,
    keys: bool,
    layout: bool,
    states: bool,
}

impl Agreement {
    fn all() -> impl Iterator<Item = Self> {
        let from_bits = |bits: u8| {
            let [filter, tested_keys, keys, layout, states] =
                [1, 2, 4, 8, 16].map(|b| bits & b != 0);
            Self { filter, tested_keys, keys, layout, states }
        };
        (0..32).map(from_bits).filter(|agreement| !(agreement.filter && agreement.tested_keys))
    }

    fn signature<'a>(self, view: &'a View, statistics: &Statistics) -> impl Ord + use<'a> {
        let predicates = || view.filter.predicates();
        (
            // Seeds must always agree on a predicate that cannot be lifted.
            predicates()
                .filter(|p| self.filter || !statistics.can_lift(&view.source, p))
                .collect::<Vec<_>>(),
            self.tested_keys.then(|| predicates().flat_map(Predicate::keys).collect::<Vec<_>>()),
            self.keys.then_some(&view.keys),
            self.layout.then_some(view.layout),
            self.states.then_some(&view.states),
        )
    }
}
