//! A view as a manifest holds it.

use std::sync::Arc;

use panewise_model::{Coverage, Labels, Span, Spans, View};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::writers::Writers;
use crate::StorageError;
use crate::disk::pack::Blob;
use crate::index::LabelIndex;
use crate::tables::changelog::Offset;
use crate::views::groups::Groups;
use crate::views::kept::KeptView;
use crate::views::level::{Level, Page};
use crate::views::recent::Recent;
use crate::views::store::Store;

#[derive(Serialize, Deserialize)]
pub struct ViewImage {
    definition: View,
    retired_with: Option<Span>,
    offset: Option<Offset>,
    behind: Spans,
    groups: Vec<Option<Labels>>,
    levels: Vec<(Coverage, Vec<PageImage>)>,
}

#[derive(Serialize, Deserialize)]
struct PageImage {
    number: i64,
    blob: Blob,
    #[serde(skip)]
    page: Arc<Page>,
}

impl ViewImage {
    pub fn of(view: &KeptView) -> Self {
        let level = |level: &Level| {
            let pages = level.pages.iter().map(|(number, page)| PageImage {
                number: *number,
                blob: page.saved.clone().unwrap_or_default(),
                page: Arc::clone(page),
            });
            (level.coverage.clone(), pages.collect())
        };
        let behind = view.store.read().behind.clone();
        Self {
            definition: view.definition.clone(),
            retired_with: view.retired_with,
            offset: view.offset,
            behind,
            groups: view.groups.index.slots().to_vec(),
            levels: view.store.read().levels.iter().map(level).collect(),
        }
    }

    pub fn blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        self.levels.iter_mut().flat_map(|(_, pages)| pages).map(|page| &mut page.blob)
    }

    pub fn save(&mut self, writers: &mut Writers<'_>) -> Result<(), StorageError> {
        let kinds = self.definition.kinds();
        for (_, pages) in &mut self.levels {
            let newest = pages.last().map(|page| page.number);
            for page in pages.iter_mut().filter(|page| !page.blob.is_saved()) {
                let writer = if Some(page.number) == newest {
                    &mut writers.open
                } else {
                    &mut writers.sealed
                };
                page.blob = writer.put(&page.page.tile(&kinds)?.encode())?;
            }
        }
        Ok(())
    }

    /// Tells the pages that no write has changed since where their copies are.
    pub fn hand_back(&self, view: &mut KeptView) {
        for (level, (_, pages)) in view.store.get_mut().levels.iter_mut().zip(&self.levels) {
            for saved in pages {
                if let Some(page) =
                    level.pages.get_mut(&saved.number).filter(|page| Arc::ptr_eq(page, &saved.page))
                {
                    Arc::make_mut(page).saved = Some(saved.blob.clone());
                }
            }
        }
    }

    /// A metric's view must then resolve its series.
    pub fn restore(self) -> KeptView {
        let mut store = Store::new(self.definition.layout, Span::EMPTY);
        for (level, (coverage, pages)) in store.levels.iter_mut().zip(self.levels) {
            // Which groups were dirty is not saved.
            coverage
                .holes(Span::ALL)
                .within(Span::ALL)
                .for_each(|hole| level.coverage.mark_missing(hole));
            level.pages = pages
                .into_iter()
                .map(|page| (page.number, Arc::new(Page::on_disk(page.blob))))
                .collect();
        }
        store.behind = self.behind;
        let groups = Groups::new(LabelIndex::from_slots(self.groups));
        KeptView {
            definition: self.definition,
            retired_with: self.retired_with,
            link: None,
            offset: self.offset,
            groups,
            recent: Recent::default(),
            store: RwLock::new(store),
        }
    }
}
