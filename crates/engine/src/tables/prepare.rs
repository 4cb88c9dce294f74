//! The part of an insert that needs no lock: its rows are checked, sorted and folded.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use panewise_model::{Span, Timestamp, View};

use super::expressions::Compiler;
use super::fold::{Chunk, Fold, Partial};
use super::identity::last_of_each_key;
use super::rows::PART_ROWS;
use super::run::Run;
use super::table::Table;
use crate::parallel::{self, Lane};
use crate::views::kept::KeptView;

/// What an insert needs to know of its table, so that it can be folded without the lock.
pub struct Target {
    compiler: Arc<Compiler>,
    /// Each with the time from which it leaves rows to a finer view or to the changelog, if it does.
    pub(super) views: Vec<(View, Option<Timestamp>)>,
}

/// An insert that has been checked, sorted and folded. All that is left is to merge it.
pub struct Prepared {
    pub(super) target: Target,
    /// Each piece's rows, and what they add to each view.
    pub(super) pieces: Vec<(Run, Vec<Addition>)>,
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
    let (mut pieces, mut rows) = (Vec::<Vec<_>>::new(), 0);
    for batch in batches {
        for start in (0..batch.num_rows()).step_by(PART_ROWS) {
            let slice = batch.slice(start, PART_ROWS.min(batch.num_rows() - start));
            let count = slice.num_rows();
            match pieces.last_mut() {
                Some(piece) if rows < PART_ROWS / 4 => {
                    piece.push(slice);
                    rows += count;
                }
                _ => {
                    pieces.push(vec![slice]);
                    rows = count;
                }
            }
        }
    }
    pieces
}

impl Table {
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
}
