//! One table: its rows, its views, and how an insert reaches both.

use std::sync::Arc;

use indexmap::IndexSet;
use panewise_model::{Duration, Span, Timestamp};

use super::changelog::Changelog;
use super::expressions::Compiler;
use super::prepare::Prepared;
use super::rows::Rows;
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
        let SourceState { timeline, views, order: _, watches: _ } = &mut self.source;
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
