//! Reads a window of sketches through stretches, so that the queries over one window merge its panes once.

use std::sync::Arc;

use panewise_model::{Span, StateKind};

use super::pieces::{Pieces, Run};
use crate::StorageError;
use crate::timeline::Timeline;
use crate::views::level::Page;
use crate::views::store::Store;
use crate::views::stretches::Stretch;
use crate::views::tile::Tile;

/// Fewer are merged as quickly by each read itself.
const FEWEST_PANES: i64 = 3;

/// A stretch that is still to be merged, and what from.
#[derive(Clone)]
pub struct Unmerged(Arc<Stretch>, Pieces);

impl Pieces {
    /// As [`Self::served`], for one window and for states that merge in any order.
    pub fn shared(window: Span, states: &[usize], store: &Store, timeline: &Timeline) -> Self {
        let mut pieces = Self::default();
        pieces.share(store, 0, Self::unexpired(window, store, timeline), states, timeline);
        pieces
    }

    /// Each tier is a stretch that is merged from that of the next tier and the panes at its ends.
    /// The first holds until the next insert, and the second, without the clock's pane, until the
    /// window slides. The others hold for longer, since they have only the panes of a wider level.
    fn share(
        &mut self,
        store: &Store,
        first_tier: usize,
        span: Span,
        states: &[usize],
        timeline: &Timeline,
    ) {
        let cover =
            |pieces: &mut Self, span| pieces.cover(store, store.levels.len(), span, 0, timeline);
        let inner = (first_tier..=store.levels.len()).find_map(|tier| {
            let grid = store.levels[tier.saturating_sub(1)].grid;
            let end = if tier == 0 {
                grid.point(grid.next_slot(timeline.data.end))
            } else {
                timeline.clock
            };
            let slots = grid.slots_within(span.intersect(Span::before(end)));
            let (is_long, inner) =
                (slots.end.saturating_sub(slots.start) >= FEWEST_PANES, grid.span(slots));
            (is_long && (first_tier == 0 || inner != span)).then_some((tier, inner))
        });
        let Some((tier, inner)) = inner.filter(|(_, inner)| store.holes(0, *inner).is_empty())
        else {
            return cover(self, span);
        };
        cover(self, Span::new(span.start, inner.start));
        match store.stretches.sight(inner, states) {
            None => self.share(store, tier + 1, inner, states, timeline),
            Some(stretch) => {
                let mut parts = Self::default();
                if stretch.merged.get().is_none() {
                    parts.share(store, tier + 1, inner, states, timeline);
                }
                self.unmerged = Some(Box::new(Unmerged(stretch, parts)));
            }
        }
        cover(self, Span::new(inner.end, span.end));
    }

    /// Makes its stretch one of its pages. Needs no lock.
    pub fn merge_stretch(&mut self, kinds: &[StateKind]) -> Result<(), StorageError> {
        let Some(Unmerged(stretch, mut parts)) = self.unmerged.take().map(|it| *it) else {
            return Ok(());
        };
        let merged = match stretch.merged.get() {
            Some(merged) => merged,
            None => {
                parts.merge_stretch(kinds)?;
                let mut tile = Tile::new(kinds, 1);
                for Run { page, slots, .. } in &parts.runs {
                    let Some(page) = page else { continue };
                    tile.reduce(
                        parts.pages[*page].tile(kinds)?,
                        slots.clone(),
                        stretch.states.iter().copied(),
                    );
                }
                stretch.merged.get_or_init(|| Arc::new(Page::of(tile)))
            }
        };
        let page = Some(self.page((usize::MAX, 0), merged));
        // First, since the small sketches of the ends are quicker to merge into a large one.
        self.runs.insert(0, Run { page, slots: 0..1, step: 0 });
        Ok(())
    }
}
