//! What the views hold and why a query is forwarded, for people to look at. It changes nothing.

use futures::future::BoxFuture;
use panewise_engine::ViewReport;
use panewise_model::{Span, Spans};

use super::tiles::Place;
use super::{Asked, Budget, Outcome, Query, System, Tables};
use crate::{Health, Standing, Tally};

/// A statement or a search that views could answer, now or later.
pub struct Observation<'a> {
    /// As it was sent; a search as `{"index": …, "body": …}`.
    pub text: &'a str,
    /// Its parts that views could answer; at least one.
    pub parts: &'a [Asked],
    pub is_served: bool,
    pub took: std::time::Duration,
    pub error_bound: Option<f64>,
}

pub type Observer = Box<dyn Fn(Observation<'_>) + Send + Sync>;

pub trait Probed {
    fn health(&self) -> impl Future<Output = Health> + Send;
}

/// The same for every kind of database.
pub trait Report: Send + Sync {
    fn tally(&self) -> &Tally;
    fn budget(&self) -> Budget;
    fn health(&self) -> BoxFuture<'_, Health>;
    fn view_reports(&self) -> Vec<ViewReport<Query>>;
    fn standing(&self, asked: &Asked) -> Standing;
}

impl<S: System> Tables<S> {
    /// The observer is called in the request's own task, and must be quick.
    pub fn observed_by(self, observer: impl Fn(Observation<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    pub(crate) fn observe(
        &self,
        text: &str,
        parts: &[Asked],
        outcome: Outcome,
        bound: Option<f64>,
    ) {
        if let (Some(observer), Outcome::Served(took) | Outcome::Forwarded(took)) =
            (&self.observer, outcome)
        {
            let is_served = matches!(outcome, Outcome::Served(_));
            let error_bound = bound.filter(|_| is_served);
            observer(Observation { text, parts, is_served, took, error_bound });
        }
    }
}

fn spans<'a>(places: impl IntoIterator<Item = &'a Place>) -> Spans {
    places.into_iter().map(|place| place.span()).collect()
}

impl<S: System + Probed> Report for Tables<S> {
    fn tally(&self) -> &Tally {
        &self.tally
    }

    fn budget(&self) -> Budget {
        self.budget
    }

    fn health(&self) -> BoxFuture<'_, Health> {
        Box::pin(self.system.health())
    }

    fn view_reports(&self) -> Vec<ViewReport<Query>> {
        let (views, now) = (self.views.lock(), self.now());
        let planned = views.iter().filter(|(_, view)| view.plan.is_some());
        let reports = planned.map(|(query, view)| {
            let held = view.tiles.held();
            let extent = held.keys().map(|place| place.span()).reduce(Span::hull);
            let fresh = extent.map(|extent| view.tiles.cover(extent, now)).unwrap_or_default();
            ViewReport {
                view: query.clone(),
                wanted: spans(&view.wanted_now(now)),
                complete: spans(&fresh),
                outdated: spans(held.keys()),
                is_kept_up: view.may_spend(now),
                groups: held.values().map(|tile| tile.rows.iter().count()).max().unwrap_or(0),
                memory_bytes: view.tiles.heap_bytes(),
            }
        });
        reports.collect()
    }

    fn standing(&self, asked: &Asked) -> Standing {
        let of = |query: &Query| self.with_view(query, |view| view.standing(self.now()));
        let shared = asked.shared.as_ref().and_then(|(query, _)| of(query));
        let standing = shared.filter(|it| *it == Standing::KeptUp).or_else(|| of(&asked.query));
        standing.unwrap_or(Standing::NotRepeating)
    }
}
