//! One table: its rows, its views, and how an insert reaches both.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use indexmap::IndexSet;
use panewise_model::{Duration, Span, Timestamp, View};

use super::changelog::Changelog;
use super::expressions::Compiler;
use super::fold::{Chunk, Fold, Partial};
use super::identity::last_of_each_key;
use super::rows::{PART_ROWS, Rows, Run};
use crate::parallel::{self, Lane};
use crate::source::SourceState;
use crate::timeline::Timeline;
use crate::views::kept::KeptView;

/// The deduplication tokens of at least this many inserts are remembered.
const TOKENS: usize = 10_000;

pub struct Table {
    pub compiler: Arc<Compiler>,
    pub source: SourceState,
    pub rows: Rows,
    pub changelog: Changelog,
    pub tokens: IndexSet<String>,
}

/// What an insert needs to know of its table, so that it can be folded without the lock.
pub struct Target {
    compiler: Arc<Compiler>,
    /// Each with the time from which it leaves rows to a finer view or to the changelog, if it does.
    views: Vec<(View, Option<Timestamp>)>,
}

/// An insert that has been checked, sorted and folded. All that is left is to merge it.
pub struct Prepared {
    target: Target,
    /// Each piece's rows, and what they add to each view.
    pieces: Vec<(Run, Vec<Addition>)>,
}

/// `None` if the view leaves all the rows to a finer one.
type Addition = Option<Result<Partial, ArrowError>>;

impl Prepared {
    pub fn runs(&self) -> Vec<Run> {
        self.pieces.iter().map(|(run, _)| run.clone()).collect()
    }

    pub fn rows(&self) -> usize {
        self.pieces.iter().map(|(run, _)| run.times.len()).sum()
    }
}

impl Target {
    pub fn prepare(self, batches: &[RecordBatch]) -> Result<Prepared, String> {
        let definition = &self.compiler.definition;
        if batches.iter().any(|batch| batch.num_columns() > definition.schema.fields().len()) {
            return Err("the rows have more columns than the table".into());
        }
        let batches = last_of_each_key(definition, batches).map_err(|error| error.to_string())?;
        let folds: Vec<_> = self
            .views
            .iter()
            .map(|(view, _)| Fold::new(&self.compiler, &view.filter, &view.keys, &view.states))
            .collect();
        let columns = definition.all_columns();
        let prepare_piece = |batches: Vec<RecordBatch>| {
            let Some(run) = Run::of(definition, &batches)? else { return Ok(None) };
            let mut chunk = Chunk::new(definition, run.batch.clone(), &columns)?;
            let first = run.span().start;
            let partials = folds.iter().zip(&self.views).map(|(fold, (view, diverted_from))| {
                let (end, grid) = (diverted_from.unwrap_or(Timestamp::MAX), view.layout.grid());
                (first < end).then(|| match (fold, chunk.cut_to(Span::before(end))) {
                    (Ok(fold), Some(mut late)) => fold.panes(&mut late, grid),
                    (Ok(fold), None) => fold.panes(&mut chunk, grid),
                    (Err(error), _) => Err(ArrowError::ComputeError(error.to_string())),
                })
            });
            Ok(Some((run, partials.collect())))
        };
        let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let pieces = parallel::map(Lane::Bulk, rows, regroup(&batches), prepare_piece);
        let pieces: Vec<_> = pieces
            .into_iter()
            .filter_map(Result::transpose)
            .collect::<Result<_, ArrowError>>()
            .map_err(|error| error.to_string())?;
        if pieces.iter().any(|(run, _)| run.span().intersect(Timestamp::STORABLE) != run.span()) {
            return Err("a row's time is more than 36,000 years from 1970".into());
        }
        Ok(Prepared { target: self, pieces })
    }
}

/// Cuts large batches and gathers small ones, into pieces of about one task's rows.
fn regroup(batches: &[RecordBatch]) -> Vec<Vec<RecordBatch>> {
    let (mut pieces, mut rows) = (Vec::<Vec<_>>::new(), usize::MAX);
    for batch in batches {
        for start in (0..batch.num_rows()).step_by(PART_ROWS) {
            let slice = batch.slice(start, PART_ROWS.min(batch.num_rows() - start));
            if rows >= PART_ROWS / 4 {
                rows = 0;
                pieces.push(Vec::new());
            }
            rows += slice.num_rows();
            pieces.last_mut().into_iter().for_each(|piece| piece.push(slice.clone()));
        }
    }
    pieces
}

impl Table {
    pub fn new(compiler: Arc<Compiler>) -> Self {
        let timeline =
            Timeline { resolution: compiler.definition.resolution(), ..Timeline::default() };
        Self {
            compiler,
            source: SourceState { timeline, ..SourceState::default() },
            rows: Rows::default(),
            changelog: Changelog::default(),
            tokens: IndexSet::new(),
        }
    }

    pub fn target(&self) -> Target {
        let views = self.source.views.iter();
        let views = views.map(|view| (view.definition.clone(), self.diverted_from(view)));
        Target { compiler: Arc::clone(&self.compiler), views: views.collect() }
    }

    /// Whether the table and its views are still those that `prepared` was made for.
    pub fn fits(&self, prepared: &Prepared) -> bool {
        let Target { compiler, views } = &prepared.target;
        let is_same = |(kept, (view, diverted_from)): (&KeptView, &(View, Option<Timestamp>))| {
            let relied_on = |time| kept.link.as_ref().is_some_and(|link| link.since <= time);
            let is_passed_by = *diverted_from == Some(Timestamp::MIN);
            kept.definition == *view
                && match kept.offset {
                    Some(_) => is_passed_by,
                    None => diverted_from.is_none_or(relied_on),
                }
        };
        Arc::ptr_eq(&self.compiler, compiler)
            && self.source.views.len() == views.len()
            && self.source.views.iter().zip(views).all(is_same)
    }

    pub fn remember(&mut self, token: String) {
        if self.tokens.len() >= 2 * TOKENS {
            self.tokens.drain(..TOKENS);
        }
        self.tokens.insert(token);
    }

    /// The part of [`Self::edit`] that stores new rows, and adds them to the views without an offset.
    pub(super) fn insert(
        &mut self,
        prepared: Prepared,
        wall_clock: Timestamp,
        raw_data_retained: bool,
    ) {
        let definition = &self.compiler.definition;
        let SourceState { timeline, views, order: _ } = &mut self.source;
        let count_groups =
            |views: &[KeptView]| views.iter().map(|view| view.groups.index.len()).sum::<usize>();
        let groups_before = count_groups(views);
        for (run, partials) in prepared.pieces {
            let targets = views.iter_mut().zip(&prepared.target.views);
            for ((view, (_, diverted_from)), partial) in targets.zip(partials) {
                if view.offset.is_some() {
                    continue;
                }
                let diverted = diverted_from.map(|time| run.span().intersect(Span::since(time)));
                if let Some(span) = diverted.filter(|span| !span.is_empty()) {
                    view.store.get_mut().mark_missing(view.definition.layout.slots_reading(span));
                }
                let Some(partial) = partial else { continue };
                // The rows are no less stored. A query that needs them fails as it would without the view.
                if let Err(error) =
                    partial.map_err(Into::into).and_then(|partial| view.add(&partial))
                {
                    tracing::warn!("{} could not take some rows: {error}", view.definition);
                    view.store
                        .get_mut()
                        .mark_missing(view.definition.layout.slots_reading(run.span()));
                }
            }
            timeline.advance(
                run.span(),
                wall_clock,
                definition.retention.unwrap_or(Duration::from_micros(i64::MAX)),
            );
            if definition.keeps_rows(raw_data_retained) {
                self.rows.push(definition, run);
            } else {
                timeline.not_retained = timeline.not_retained.hull(run.span());
            }
        }
        if count_groups(views) > groups_before {
            self.number_linked_groups();
        }
    }
}
