//! The running plan, which follows the data's statistics and the queries that were learned.

use std::collections::BTreeSet;
use std::sync::Arc;

use panewise_engine::{Engine, Feed, StorageError};
use panewise_model::{Duration, Source, Timestamp, View};
use panewise_planner::{Plan, PlanError, Query, Stages, Statistics};
use parking_lot::{Mutex, RwLock};

use crate::workload::Planned;

/// A figure that has grown or shrunk by this factor since the last plan calls for another.
const DRIFT: f64 = 2.0;
/// Figures that move by more between two looks, as they do while senders start, are waited out.
const UNSETTLED: f64 = 1.25;
/// How long a view that a change of workload displaces goes on answering, while its successor fills.
const LINGER: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub enum ReplanError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Where the data lies and the views are kept.
pub trait Site: Send + Sync {
    /// Adds what is known of these sources. It is asked every few seconds, so a probe must be cached.
    fn measure(&self, sources: &BTreeSet<&Source>, statistics: &mut Statistics);

    /// Makes the plan's views and the `lingering` ones those to keep, all at once.
    fn install(&self, plan: &Plan, lingering: &[View]) -> Result<(), StorageError>;

    /// The views that it kept before this start, which are worth keeping on.
    fn inherited_views(&self) -> Vec<View> {
        Vec::new()
    }
}

impl Site for Engine {
    fn measure(&self, sources: &BTreeSet<&Source>, statistics: &mut Statistics) {
        for source in sources {
            for name in source.metrics() {
                let measured = self.metric_statistics(name);
                statistics.metrics.statistics.extend(measured.map(|it| (name.clone(), it)));
            }
            if let Source::Table(name) = source {
                match self.table_statistics(name) {
                    Ok(measured) => statistics.tables.extend(measured.map(|it| (name.clone(), it))),
                    Err(error) => tracing::debug!("cannot measure {name}: {error}"),
                }
            }
        }
    }

    fn install(&self, plan: &Plan, lingering: &[View]) -> Result<(), StorageError> {
        let views = plan.views.iter().map(|planned| &planned.view).chain(lingering);
        let feeds = plan.views.iter().filter_map(|planned| {
            let id = planned.filled_from.as_ref()?;
            let from = plan.views.iter().find(|finer| finer.id == *id)?.view.clone();
            let reach = planned.reach_ms.map(Duration::from_millis);
            Some(Feed { view: planned.view.clone(), from, reach })
        });
        self.set_views_and_feeds(&Vec::from_iter(views.cloned()), &Vec::from_iter(feeds))
    }

    fn inherited_views(&self) -> Vec<View> {
        self.views()
    }
}

pub struct Replanner {
    site: Arc<dyn Site>,
    /// Held throughout a replan.
    basis: Mutex<Basis>,
    running: RwLock<(Arc<Planned>, Arc<Plan>)>,
}

/// What the running plan was made from.
#[derive(Default)]
struct Basis {
    learned: Vec<Query>,
    statistics: Statistics,
    last_measured: Statistics,
    /// The views of earlier plans, and until when they stay.
    lingering: Vec<(View, Timestamp)>,
}

impl Replanner {
    /// Gives the site its views: those for the data that it has, or else the file's own.
    pub fn start(
        site: Arc<dyn Site>,
        declared: Planned,
        learned: Vec<Query>,
    ) -> Result<Self, StorageError> {
        let declared = Arc::new(declared);
        let running = RwLock::new((Arc::clone(&declared), Arc::default()));
        let replanner = Self { site, basis: Mutex::default(), running };
        let mut basis = replanner.basis.lock();
        match replanner.change(&mut basis, Arc::clone(&declared), learned, Timestamp::MIN) {
            Ok(()) => {}
            Err(ReplanError::Storage(error)) => return Err(error),
            Err(ReplanError::Plan(error)) => {
                tracing::warn!("planning by the declared statistics, since by the data {error}");
                replanner.adopt(Arc::clone(&declared), Arc::new(declared.plan.clone()), &[])?;
            }
        }
        drop(basis);
        Ok(replanner)
    }

    pub fn declared(&self) -> Arc<Planned> {
        Arc::clone(&self.running.read().0)
    }

    pub fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.running.read().1)
    }

    /// Plans the declared and the `learned` queries for the data as it is now, and sets the views.
    ///
    /// The learned queries come most valuable first, and hold for later replans too. Those that
    /// would leave no valid plan are left out. After an error the earlier plan stays.
    pub fn replan(&self, learned: Vec<Query>, now: Timestamp) -> Result<(), ReplanError> {
        let mut basis = self.basis.lock();
        self.change(&mut basis, self.declared(), learned, now)
    }

    /// The same for another declared workload.
    pub fn redeclare(&self, declared: Planned, now: Timestamp) -> Result<(), ReplanError> {
        let mut basis = self.basis.lock();
        let learned = basis.learned.clone();
        self.change(&mut basis, Arc::new(declared), learned, now)
    }

    /// To be called every few seconds. Replans once the statistics have drifted and settled.
    pub fn follow_statistics(&self) -> Result<(), ReplanError> {
        let mut basis = self.basis.lock();
        let declared = self.declared();
        let measured = self.statistics(&declared, sources(&declared, &basis.learned));
        let earlier = std::mem::replace(&mut basis.last_measured, measured.clone());
        if measured.drift(&basis.statistics) < DRIFT || measured.drift(&earlier) > UNSETTLED {
            return Ok(());
        }
        // Even if there is no plan for them, so that the same figures are not tried again.
        basis.statistics = measured;
        let plan =
            plan(&declared, basis.learned.clone(), &basis.statistics, &self.running_views())?;
        Ok(self.adopt(declared, Arc::new(plan), &basis.lingering)?)
    }

    /// Lets go of the views that have lingered long enough.
    pub fn release(&self, now: Timestamp) -> Result<(), StorageError> {
        let mut basis = self.basis.lock();
        if basis.lingering.extract_if(.., |(_, until)| *until <= now).count() == 0 {
            return Ok(());
        }
        self.adopt(self.declared(), self.plan(), &basis.lingering)
    }

    /// The declared statistics, with the measured ones for each of these sources that has data.
    pub fn statistics(&self, declared: &Planned, sources: BTreeSet<&Source>) -> Statistics {
        let mut statistics = Statistics::from(&declared.workload);
        // A view that is the only copy outlives its plan, so another would only add to the cost.
        if declared.workload.deployment.raw_data_retained {
            self.site.measure(&sources, &mut statistics);
        }
        statistics
    }

    fn running_views(&self) -> Vec<View> {
        match self.plan().views.as_slice() {
            [] => self.site.inherited_views(),
            views => views.iter().map(|planned| planned.view.clone()).collect(),
        }
    }

    fn change(
        &self,
        basis: &mut Basis,
        declared: Arc<Planned>,
        learned: Vec<Query>,
        now: Timestamp,
    ) -> Result<(), ReplanError> {
        let statistics = self.statistics(&declared, sources(&declared, &learned));
        let plan = plan(&declared, learned.clone(), &statistics, &self.running_views())?;
        let outgoing = self.plan();
        let outgoing = outgoing.views.iter().map(|planned| (planned.view.clone(), now + LINGER));
        let mut lingering = Vec::from_iter(basis.lingering.iter().cloned().chain(outgoing));
        lingering.retain(|(view, _)| plan.views.iter().all(|planned| planned.view != *view));
        self.adopt(declared, Arc::new(plan), &lingering)?;
        *basis = Basis { learned, last_measured: statistics.clone(), statistics, lingering };
        Ok(())
    }

    fn adopt(
        &self,
        declared: Arc<Planned>,
        plan: Arc<Plan>,
        lingering: &[(View, Timestamp)],
    ) -> Result<(), StorageError> {
        let lingering = lingering.iter().map(|(view, _)| view);
        let lingering =
            lingering.filter(|view| plan.views.iter().all(|planned| planned.view != **view));
        self.site.install(&plan, &Vec::from_iter(lingering.cloned()))?;
        *self.running.write() = (declared, plan);
        Ok(())
    }
}

fn sources<'a>(declared: &'a Planned, learned: &'a [Query]) -> BTreeSet<&'a Source> {
    let leaves = declared.queries.iter().chain(learned).flat_map(|query| &query.leaves);
    leaves.map(|(leaf, _)| &leaf.source).collect()
}

fn plan(
    declared: &Planned,
    mut learned: Vec<Query>,
    statistics: &Statistics,
    running: &[View],
) -> Result<Plan, PlanError> {
    learned.retain(|query| declared.query(&query.name).is_none());
    loop {
        let queries = [&declared.queries[..], &learned].concat();
        match Stages::run(&queries, statistics, &declared.workload.deployment, running)
            .map(|it| it.plan())
        {
            // Without raw data, a query that repeats must have a view.
            Err(error) if !learned.is_empty() => {
                match learned.iter().position(|query| query.name == error.query()) {
                    Some(at_fault) => drop(learned.remove(at_fault)),
                    None => learned.truncate(learned.len() / 2),
                }
            }
            outcome => return outcome,
        }
    }
}
