//! The running plan, which follows the data's statistics and the queries that were learned.

use std::collections::BTreeSet;
use std::sync::Arc;

use panewise_engine::{Engine, StorageError};
use panewise_model::Source;
use panewise_model::workload::Deployment;
use panewise_planner::{Plan, PlanError, Query, Statistics};
use parking_lot::{Mutex, RwLock};

use crate::workload::Planned;

/// A figure that has grown or shrunk by this factor since the last plan calls for another.
const DRIFT: f64 = 2.0;
/// Figures that move by more between two looks, as they do while senders start, are waited out.
const UNSETTLED: f64 = 1.25;

#[derive(Debug, thiserror::Error)]
pub enum ReplanError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

pub struct Replanner {
    engine: Arc<Engine>,
    deployment: Deployment,
    declared: Vec<Query>,
    declared_statistics: Statistics,
    /// Held throughout a replan.
    basis: Mutex<Basis>,
    plan: RwLock<Arc<Plan>>,
}

/// What the running plan was made from.
#[derive(Default)]
struct Basis {
    learned: Vec<Query>,
    statistics: Statistics,
    last_measured: Statistics,
}

impl Replanner {
    /// Gives the engine its views: those for the data that it has, or else the file's own.
    pub fn start(engine: &Arc<Engine>, planned: &Planned) -> Result<Self, StorageError> {
        let replanner = Self {
            engine: Arc::clone(engine),
            deployment: planned.workload.deployment.clone(),
            declared: planned.queries.clone(),
            declared_statistics: Statistics::from(&planned.workload),
            basis: Mutex::default(),
            plan: RwLock::default(),
        };
        match replanner.replan(Vec::new()) {
            Ok(_) => {}
            Err(ReplanError::Storage(error)) => return Err(error),
            Err(ReplanError::Plan(error)) => {
                tracing::warn!("planning by the declared statistics, since by the data {error}");
                replanner.adopt(planned.plan.clone())?;
            }
        }
        Ok(replanner)
    }

    pub fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.read())
    }

    /// Plans the declared and the `learned` queries for the data as it is now, and sets the views.
    ///
    /// All names must differ. The learned queries hold for later replans too. After an error the
    /// earlier plan and the earlier learned queries stay.
    pub fn replan(&self, learned: Vec<Query>) -> Result<Arc<Plan>, ReplanError> {
        let mut basis = self.basis.lock();
        let statistics = self.measure(&learned);
        self.plan_for(&learned, &statistics)?;
        *basis = Basis { learned, last_measured: statistics.clone(), statistics };
        Ok(self.plan())
    }

    /// To be called every few seconds. Replans once the statistics have drifted and settled.
    pub fn follow_statistics(&self) -> Result<(), ReplanError> {
        let mut basis = self.basis.lock();
        let measured = self.measure(&basis.learned);
        let earlier = std::mem::replace(&mut basis.last_measured, measured.clone());
        if measured.drift(&basis.statistics) < DRIFT || measured.drift(&earlier) > UNSETTLED {
            return Ok(());
        }
        // Even if there is no plan for them, so that the same figures are not tried again.
        basis.statistics = measured;
        self.plan_for(&basis.learned, &basis.statistics)
    }

    fn plan_for(&self, learned: &[Query], statistics: &Statistics) -> Result<(), ReplanError> {
        let queries = [&self.declared, learned].concat();
        let plan = panewise_planner::plan(&queries, statistics, &self.deployment)?;
        Ok(self.adopt(plan)?)
    }

    fn adopt(&self, plan: Plan) -> Result<(), StorageError> {
        let views: Vec<_> = plan.views.iter().map(|planned| planned.view.clone()).collect();
        self.engine.set_views(&views)?;
        *self.plan.write() = Arc::new(plan);
        Ok(())
    }

    /// The declared statistics, with the measured ones for each source that has data.
    fn measure(&self, learned: &[Query]) -> Statistics {
        let mut statistics = self.declared_statistics.clone();
        // A view that is the only copy outlives its plan, so another would only add to the cost.
        if !self.deployment.raw_data_retained {
            return statistics;
        }
        let leaves = self.declared.iter().chain(learned).flat_map(|query| &query.leaves);
        for source in leaves.map(|(leaf, _)| &leaf.source).collect::<BTreeSet<_>>() {
            for name in source.metrics() {
                let measured = self.engine.metric_statistics(name);
                statistics.metrics.statistics.extend(measured.map(|it| (name.clone(), it)));
            }
            if let Source::Table(name) = source {
                match self.engine.table_statistics(name) {
                    Ok(measured) => statistics.tables.extend(measured.map(|it| (name.clone(), it))),
                    Err(error) => tracing::debug!("cannot measure {name}: {error}"),
                }
            }
        }
        statistics
    }
}
