//! Reads a table through a view that has fallen behind: the view for the partitions in which it is
//! current, and the table's own rows for the others.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use panewise_model::{Filter, Keys, Labels, LabelsRef, Span, Spans, StateKind};

use super::Materialized;
use crate::index::Id;
use crate::read::passing_groups;
use crate::state::State;
use crate::tables::changelog::{Expiry, Offset};
use crate::tables::partition::{Partition, Partitions};
use crate::tables::table::Table;
use crate::views::kept::KeptView;
use crate::views::level::Page;
use crate::views::regroup::Rollup;
use crate::views::tile::Tile;
use crate::{Part, StorageError, TableScan};

/// A materialized view of the method `Rows` that has all that a query needs of a scan.
pub struct Through {
    pub view: String,
    /// As the query knows them. A view that has been replaced since is not read.
    pub definition: Materialized,
    pub schema: SchemaRef,
    /// The view leaves out the rows of other times.
    pub span: Span,
    /// The query leaves out the rows that fail it.
    pub filter: Filter,
}

/// The partitions that have changed since an offset, and that a query may read.
struct Outdated {
    partitions: Arc<Partitions>,
    /// They hold every row that those ever had.
    spans: Spans,
    /// Likewise, without the partitions that were dropped.
    existing: Spans,
}

/// What a read takes from panes in which only some partitions have changed.
#[derive(Default)]
pub struct Salvage {
    /// Those panes.
    pub spans: Spans,
    /// The changed partitions' rows in them.
    pub parts: Vec<Part>,
    /// Each with the raw piece that it lies in.
    cells: Vec<(usize, Arc<Page>, Range<usize>)>,
    /// Each current group, after one that goes into the same group of the answer.
    groups: Vec<(Id, Id)>,
}

impl Table {
    fn outdated(&self, offset: Offset, expiry: Expiry, span: Span, filter: &Filter) -> Outdated {
        let mut changed = Vec::from_iter(self.changelog.outdated(offset, expiry, span));
        if let Some(passing) = self.passing_partitions(changed.iter().map(|it| it.0), filter) {
            changed = passing.into_iter().map(|position| changed[position]).collect();
        }
        Outdated {
            partitions: Arc::new(changed.iter().map(|it| it.0.clone()).collect()),
            spans: changed.iter().map(|it| it.1).collect(),
            existing: changed.iter().filter_map(|it| self.changelog.span_of(it.0)).collect(),
        }
    }

    /// The positions of the list partitions that the filter does not rule out, if it can tell.
    fn passing_partitions<'a>(
        &self,
        partitions: impl Iterator<Item = &'a Partition>,
        filter: &Filter,
    ) -> Option<Vec<usize>> {
        let (column, mut buffer) = (self.compiler.definition.list_column()?, String::new());
        let own = filter.predicates().filter(|it| it.keys().all(|key| key.as_str() == column));
        let labels = partitions.map(|partition| {
            let pair = Some((column, partition.label())).filter(|(_, label)| !label.is_empty());
            LabelsRef::encode(pair, &mut buffer).to_labels()
        });
        let labels = Vec::from_iter(labels);
        let passing =
            passing_groups(&self.compiler, &own.cloned().collect(), (0..).zip(&labels).collect());
        Some(passing.ok()?.into_iter().map(|(position, _)| position as usize).collect())
    }

    /// Looks in the `raw` pieces of a read for panes that are complete as of the view's offset.
    pub fn salvage(
        &self,
        view: &KeptView,
        filter: &Filter,
        rollup: &Rollup,
        raw: &[Span],
    ) -> Salvage {
        let (store, mut salvage) = (view.store.read(), Salvage::default());
        let (Some(offset), Some(column), Keys::By(keys)) =
            (view.offset, self.compiler.definition.list_column(), &view.definition.keys)
        else {
            return salvage;
        };
        if store.behind.is_empty() || keys.iter().all(|key| key.as_str() != column) {
            return salvage;
        }
        let hull = Span::hull_of(raw.iter().copied());
        let outdated = self.outdated(offset, Expiry::Unaided, hull, filter);
        let labels = BTreeSet::from_iter(outdated.partitions.iter().map(Partition::label));
        let is_current = |group: &Labels| !labels.contains(group.get(column));
        for sources in rollup.sources.chunk_by(|a, b| a.0 == b.0) {
            let current =
                sources.iter().filter(|it| view.groups.index.get(it.1).is_some_and(is_current));
            salvage.groups.extend(current.map(|(_, group)| (sources[0].1, *group)));
        }
        if salvage.groups.is_empty() && !labels.is_empty() {
            return salvage;
        }

        let base = store.base();
        for (piece, span) in raw.iter().enumerate() {
            let whole = base.grid.span(base.grid.slots_within(*span));
            for complete in base.coverage.holes(whole).gaps(whole) {
                salvage.spans.insert(complete);
                let pages = base.pages_of(base.grid.slots_within(complete));
                salvage.cells.extend(pages.map(|(_, page, slots)| (piece, page.clone(), slots)));
            }
        }
        let spans = salvage.spans.within(Span::ALL).flat_map(|it| outdated.existing.within(it));
        salvage.parts = self.parts_in(spans).map(|part| part.only(&outdated.partitions)).collect();
        salvage
    }
}

impl Salvage {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Takes a tile with a slot for each raw piece, and a column for each of the view's `states`.
    pub fn merge_into(
        &self,
        folded: &mut Tile,
        kinds: &[StateKind],
        states: &[usize],
    ) -> Result<(), StorageError> {
        for (piece, page, slots) in &self.cells {
            let tile = page.tile(kinds)?;
            for (target, group) in &self.groups {
                let Some(row) = tile.row(*group) else { continue };
                let cell = folded.row_or_new(*target) + piece;
                for (column, state) in folded.columns.iter_mut().zip(states) {
                    column.reduce(cell, &tile.columns[*state], row + slots.start..row + slots.end);
                }
            }
        }
        Ok(())
    }
}

impl State {
    /// Replaces as much of the `scan` of `span` as the view can, and says whether that is any.
    pub fn read_through(&self, through: &Through, span: Span, scan: &mut TableScan) -> bool {
        let Some((table, copy, offset)) = self.unreplaced(through) else { return false };
        if crate::views_are_bypassed() || !through.span.covers(span) {
            return false;
        }
        let outdated = table.outdated(offset, Expiry::Told, span, &through.filter);
        let definition = &copy.compiler.definition;
        let own_span = if definition.time_column.is_some() { span } else { Span::ALL };
        let (all, changed) =
            (copy.parts_in([own_span].into_iter()), table.parts_in(outdated.existing.within(span)));
        let (view_parts, parts): (Vec<_>, Vec<_>) = if outdated.partitions.is_empty() {
            (all.collect(), Vec::new())
        } else if definition.list_column().is_some() {
            let partitions = &outdated.partitions;
            (
                all.map(|part| part.without(partitions)).collect(),
                changed.map(|part| part.only(partitions)).collect(),
            )
        } else if definition.time_column.is_some() {
            let current = copy.parts_in(outdated.spans.gaps(span).into_iter());
            (current.collect(), table.parts_in(outdated.spans.within(span)).collect())
        } else {
            return false;
        };
        let rows = |parts: &[Part]| parts.iter().map(Part::rows).sum::<usize>();
        // A view without the time column is read whole, however short the span.
        if view_parts.is_empty() && !parts.is_empty()
            || own_span != span && rows(&view_parts) > rows(&scan.parts)
        {
            return false;
        }
        (scan.view_parts, scan.parts) = (view_parts, parts);
        true
    }

    /// The view's table, the table of its rows, and the offset that those stand for.
    fn unreplaced(&self, through: &Through) -> Option<(&Table, &Table, Offset)> {
        let (view, copy) = (self.materialized.get(&through.view)?, self.tables.get(&through.view)?);
        let ((offsets, _), table) =
            (view.offsets.as_ref()?, self.tables.get(view.definition.sources.first()?)?);
        (view.definition == through.definition && copy.compiler.definition.schema == through.schema)
            .then(|| (table, copy, offsets[0]))
    }
}
