//! The origin as the place whose data is measured, and for which views are planned.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use panewise_engine::{Clock, StorageError, SystemClock};
use panewise_model::workload::MetricStatistics;
use panewise_model::{Duration, Source, Timestamp, View};
use panewise_origin::Prometheus;
use panewise_origin::tables::{System, Tables};
use panewise_planner::{Plan, Statistics};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::replan::Site;

const PROBE_HOLDS: Duration = Duration::from_mins(6 * 60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(1);

pub struct OriginSite {
    origin: Arc<Prometheus>,
    runtime: Handle,
    memory_budget: u64,
    probes: Mutex<Probes>,
}

struct Probes {
    /// With the time until which each holds.
    known: HashMap<String, (MetricStatistics, Timestamp)>,
    resumes: Timestamp,
}

impl OriginSite {
    pub fn new(origin: Arc<Prometheus>, runtime: Handle, memory_budget: u64) -> Self {
        let probes = Mutex::new(Probes { known: HashMap::new(), resumes: Timestamp::MIN });
        Self { origin, runtime, memory_budget, probes }
    }
}

impl Site for OriginSite {
    fn measure(&self, sources: &BTreeSet<&Source>, statistics: &mut Statistics) {
        let (Probes { known, resumes }, now) = (&mut *self.probes.lock(), SystemClock.now());
        known.retain(|_, (_, until)| now < *until);
        statistics.at_origin = true;
        for name in sources.iter().flat_map(|source| source.metrics()) {
            if !known.contains_key(name) && now >= *resumes && !self.origin.is_seldom_read(name) {
                // On the runtime, so that its shutdown ends the wait.
                let (origin, metric) = (Arc::clone(&self.origin), name.clone());
                let probe = self.runtime.spawn(async move { origin.probe(&metric).await });
                match futures::executor::block_on(probe) {
                    Ok(Ok(measured)) => {
                        drop(known.insert(name.clone(), (measured, now + PROBE_HOLDS)))
                    }
                    Ok(Err(error)) => {
                        tracing::warn!("cannot count the series of {name}: {error}");
                        *resumes = now + PAUSE_AFTER_FAILURE;
                    }
                    Err(_) => return,
                }
            }
            let measured = known.get(name).filter(|(measured, _)| measured.series != Some(0));
            statistics
                .metrics
                .statistics
                .extend(measured.map(|(it, _)| (name.clone(), it.clone())));
        }
    }

    /// The origin keeps the views of the plan before for itself, without upkeep.
    fn install(&self, plan: &Plan, _lingering: &[View]) -> Result<(), StorageError> {
        let views = plan.views.iter().map(|planned| planned.view.clone());
        self.origin.set_views(views.collect(), self.memory_budget);
        Ok(())
    }
}

/// An origin with tables takes from the plan which of a query's tests its view keeps as keys.
pub struct TableSite<S: System>(pub Arc<Tables<S>>);

impl<S: System> Site for TableSite<S> {
    fn measure(&self, sources: &BTreeSet<&Source>, statistics: &mut Statistics) {
        statistics.at_origin = true;
        for source in sources {
            if let Source::Table(name) = source {
                statistics.tables.extend(self.0.statistics(name).map(|it| (name.clone(), it)));
            }
        }
    }

    fn install(&self, plan: &Plan, _lingering: &[View]) -> Result<(), StorageError> {
        self.0.set_views(plan.views.iter().map(|planned| planned.view.clone()));
        Ok(())
    }
}
