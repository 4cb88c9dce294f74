//! Reads many leaves of tables with one pass over each table's rows.
//!
//! A leaf that no view serves is rolled up from a finer one where it can be. Only the finest are
//! folded from rows, into pieces of time cut wherever a window or a bucket of their family ends.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use panewise_model::{Keys, Span, Spans, State as ViewState};

use super::pieces::{Pieces, Run};
use super::table_answer::{Folded, Room, fold_parts};
use super::tables::Plan;
use super::{Leaf, Route, TableAnswer};
use crate::tables::fold::Fold;
use crate::tables::table::Table;
use crate::{Engine, Part, ReadError};

pub struct Together<Answer> {
    /// For each leaf. One that failed has none; read alone, it gives the cause.
    pub answers: Vec<Option<Answer>>,
    /// The passes over raw data that leaves shared, and the groupings that were folded in them.
    pub scans: usize,
    pub groupings: usize,
}

impl<Answer> Together<Answer> {
    pub(super) fn new(leaves: usize) -> Self {
        Self { answers: (0..leaves).map(|_| None).collect(), scans: 0, groupings: 0 }
    }
}

struct Member<'a> {
    position: usize,
    leaf: Leaf<'a>,
    plan: Plan,
    /// Where it has rows.
    span: Span,
}

/// Leaves that roll up from the first.
struct Family<'a> {
    members: Vec<Member<'a>>,
    states: Vec<ViewState>,
    fold: Fold,
    pieces: Vec<Span>,
}

impl Engine {
    /// Evaluates the leaves, each at its one time, all as of the same commit.
    pub fn read_tables_together(&self, leaves: &[Leaf<'_>]) -> Together<(TableAnswer, Route)> {
        let (mut alone, mut passes) = (Vec::new(), Vec::new());
        {
            let state = self.state.read();
            let mut by_table = IndexMap::<_, (&Table, Vec<_>)>::new();
            for (position, leaf) in leaves.iter().copied().enumerate() {
                let Ok(table) = state.table_of(&leaf) else { continue };
                let Ok(plan) = table.plan(&leaf) else { continue };
                let span = Span::hull_of(plan.assembly.pieces.raw.iter().copied());
                let span = span.intersect(table.source.timeline.retained());
                let list = match plan.assembly.in_panes || span.is_empty() {
                    true => &mut alone,
                    false => {
                        &mut by_table.entry(&leaf.aggregation.source).or_insert((table, vec![])).1
                    }
                };
                list.push(Member { position, leaf, plan, span });
            }
            passes.extend(by_table.into_values().filter_map(|(table, all)| table.pass(all).ok()));
        }

        let mut together = Together::new(leaves.len());
        for Member { position, leaf, plan, span: _ } in alone {
            let route = plan.route;
            together.answers[position] =
                plan.answer(&leaf, None).ok().map(|answer| (answer, route));
        }
        for (parts, families) in passes {
            let folds: Vec<_> =
                families.iter().map(|it| (&it.fold, it.pieces.as_slice())).collect();
            let room = Room::of(&parts, families.len());
            let Ok(folded) = fold_parts(&parts, &folds, Some(room)) else { continue };
            together.scans += 1;
            for (family, folded) in families.into_iter().zip(folded) {
                let Ok(folded) = folded else { continue };
                together.groupings += 1;
                family.finish(folded, &mut together);
            }
        }
        together
    }
}

impl Table {
    fn pass<'a>(
        &self,
        mut members: Vec<Member<'a>>,
    ) -> Result<(Vec<Part>, Vec<Family<'a>>), ReadError> {
        let spans: Spans = members.iter().map(|member| member.span).collect();
        let parts = spans.within(Span::ALL).flat_map(|span| self.rows.parts(&self.compiler, span));
        members.sort_by_key(|member| Reverse(member.fineness()));
        let mut families = Vec::<Vec<Member<'a>>>::new();
        for member in members {
            // The last that fits is the coarsest.
            match families.iter_mut().rfind(|family| family[0].rolls_up_to(&member)) {
                Some(family) => family.push(member),
                None => families.push(vec![member]),
            }
        }
        let families = families.into_iter().map(|members| self.family(members));
        Ok((parts.collect(), families.collect::<Result<_, _>>()?))
    }

    fn family<'a>(&self, members: Vec<Member<'a>>) -> Result<Family<'a>, ReadError> {
        let states = members.iter().flat_map(|member| &member.plan.states).cloned();
        let states = Vec::from_iter(states.collect::<IndexSet<_>>());
        let finest = members[0].leaf.aggregation;
        let fold = Fold::new(&self.compiler, &finest.filter, &finest.keys, &states)?;
        let windows = members.iter().flat_map(Member::windows).filter(|span| !span.is_empty());
        let cuts: BTreeSet<_> = windows.flat_map(|span| [span.start, span.end]).collect();
        let pieces = cuts.iter().zip(cuts.iter().skip(1)).map(|(a, b)| Span::new(*a, *b)).collect();
        Ok(Family { members, states, fold, pieces })
    }
}

impl Member<'_> {
    fn windows(&self) -> impl Iterator<Item = Span> {
        self.plan.windows.iter().map(|window| window.intersect(self.span))
    }

    fn fineness(&self) -> impl Ord + use<> {
        let keys = if let Keys::By(keys) = &self.leaf.aggregation.keys { keys.len() } else { 0 };
        (keys, self.plan.windows.len(), self.span.length())
    }

    /// Only if that adds no rows and hardly any cells to its own fold.
    fn rolls_up_to(&self, other: &Self) -> bool {
        let (own, wanted) = (self.leaf.aggregation, other.leaf.aggregation);
        own.filter == wanted.filter
            && own.keys.rolls_up_to(&wanted.keys)
            && self.span.covers(other.span)
            && other.plan.windows.len() <= self.plan.windows.len()
    }
}

impl Family<'_> {
    fn finish(
        mut self,
        Folded { mut tile, groups }: Folded,
        together: &mut Together<(TableAnswer, Route)>,
    ) {
        let mut buffer = String::new();
        for mut member in self.members {
            // An assembly reads the tile's first columns, so bring its states to the front.
            for (column, state) in member.plan.states.iter().enumerate() {
                let found = self.states.iter().position(|kept| kept == state).unwrap_or(column);
                self.states.swap(column, found);
                tile.columns.swap(column, found);
            }
            let slot = |time| self.pieces.partition_point(|piece| piece.start < time);
            let windows = member.windows().enumerate().filter(|(_, span)| !span.is_empty());
            let runs = windows.map(|(step, span)| Run {
                page: None,
                slots: slot(span.start)..slot(span.end),
                step,
            });
            member.plan.assembly.pieces = Pieces { runs: runs.collect(), ..Pieces::default() };
            member.plan.assembly.in_panes = true;
            let keys = &member.leaf.aggregation.keys;
            let groups = groups.iter().map(|group| keys.project(group, &mut buffer).to_labels());
            let answer = member.plan.finish(&member.leaf, &tile, groups);
            together.answers[member.position] = answer.ok().map(|answer| (answer, Route::Raw));
        }
    }
}
