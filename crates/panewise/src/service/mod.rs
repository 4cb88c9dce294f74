//! An open data directory with its plan: what every protocol answers from.

mod rounds;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_elastic::Elastic;
use panewise_engine::{Backup, Clock, Engine, StorageError, SystemClock, TableError};
use panewise_promql::{QueryCache, Spellings};
use parking_lot::Mutex;

use crate::activity::Activity;
use crate::learn::{Learner, Sighting};
use crate::reload::Watch;
use crate::replan::{Replanner, Site};
use crate::workload::Tables;
pub use crate::workload::WorkloadText;
use crate::{observers, saved};

pub struct Options {
    pub clock: Arc<dyn Clock>,
    pub learns: bool,
    /// The file of the given workload, to be reloaded when it is edited.
    pub watched: Option<PathBuf>,
    /// By default the engine itself.
    pub site: Option<Arc<dyn Site>>,
    pub activity: Arc<Activity>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Arc::new(SystemClock),
            learns: true,
            watched: None,
            site: None,
            activity: Arc::default(),
        }
    }
}

pub struct Service {
    pub engine: Arc<Engine>,
    #[cfg(feature = "sql")]
    pub database: Arc<panewise_sql::Database>,
    pub elastic: Elastic,
    pub replanner: Replanner,
    pub promql: QueryCache,
    pub spellings: Spellings,
    pub activity: Arc<Activity>,
    learner: Option<Arc<Learner>>,
    /// An origin fills views with finished values, so they hold no sketches.
    has_origin: bool,
    dir: PathBuf,
    /// Held throughout a reload.
    workload: Mutex<WorkloadText>,
    watch: Mutex<Option<Watch>>,
}

impl Service {
    /// Without a `given` workload the saved one holds, so that forgetting a flag neither shortens
    /// retention nor drops views.
    pub fn open(dir: &Path, given: Option<WorkloadText>) -> miette::Result<Arc<Self>> {
        Self::open_with(dir, given, Options::default())
    }

    pub fn open_with(
        dir: &Path,
        given: Option<WorkloadText>,
        options: Options,
    ) -> miette::Result<Arc<Self>> {
        let Options { clock, learns, watched, site, activity } = options;
        let is_given = given.is_some();
        let workload = given.map_or_else(|| WorkloadText::saved(dir), Ok)?;
        let declared = workload.declared()?;

        let cannot = |what: &str| format!("cannot {what} the data directory {}", dir.display());
        // Before the engine changes anything.
        panewise_engine::check_format(dir).into_diagnostic().wrap_err_with(|| cannot("open"))?;
        saved::read_in(dir, saved::REPLICAS)?;
        let settings = declared.settings();
        #[cfg(feature = "sql")]
        let sql = Some(panewise_sql::expressions());
        #[cfg(not(feature = "sql"))]
        let sql = None;
        let engine = Engine::open_with(dir, settings, clock, panewise_elastic::expressions(sql));
        let engine = Arc::new(engine.into_diagnostic().wrap_err_with(|| cannot("open"))?);
        let has_origin = site.is_some();
        let declared = if has_origin { declared.exact() } else { declared };
        let planned = declared.plan(engine.tables())?;

        // The directory is ours only from here on, now that the engine holds its lock.
        if is_given {
            workload.save(dir)?;
        } else {
            let unchanged = WorkloadText::saved(dir)? == workload;
            ensure!(unchanged, "another process has just changed the saved workload: start again");
        }
        create_tables(&engine, &planned.tables)
            .into_diagnostic()
            .wrap_err_with(|| cannot("create tables in"))?;
        let learner = learns
            .then(|| Arc::new(Learner::open(dir, &planned.workload.deployment, engine.now())));
        let learned = learner.as_ref().map(|learner| learner.learned()).unwrap_or_default();
        let replanner =
            Replanner::start(site.unwrap_or_else(|| Arc::clone(&engine) as _), planned, learned)
                .into_diagnostic()
                .wrap_err_with(|| cannot("set up views in"))?;
        let service = Self {
            #[cfg(feature = "sql")]
            database: Arc::new(observers::database(
                &engine,
                learner.clone(),
                Arc::clone(&activity),
            )?),
            elastic: observers::elastic(&engine, learner.clone(), Arc::clone(&activity)),
            activity,
            engine,
            replanner,
            promql: QueryCache::default(),
            spellings: Spellings::default(),
            learner,
            has_origin,
            dir: dir.to_owned(),
            watch: Mutex::new(watched.and_then(|path| Watch::new(&path, &workload))),
            workload: Mutex::new(workload),
        };
        service.declare_accuracy();
        Ok(Arc::new(service))
    }

    /// Tells the learner, if there is one, of an answered query.
    pub fn observe(&self, sighting: Sighting<'_>) {
        observers::teach(self.learner.as_deref(), sighting);
    }

    pub fn learns(&self) -> bool {
        self.learner.is_some()
    }

    /// The text of each learned query, with its name in the plan.
    pub fn learned_texts(&self) -> Vec<(String, String)> {
        self.learner.as_ref().map(|learner| learner.texts(self.engine.now())).unwrap_or_default()
    }

    /// Plans for another workload from now on. After an error the running plan stays.
    pub fn reload(&self, edited: WorkloadText) -> miette::Result<()> {
        let mut workload = self.workload.lock();
        let declared = edited.declared()?;
        ensure!(
            declared.settings() == self.replanner.declared().settings(),
            "a change of `raw_data_retained`, `retention`, `lateness` or `memory_budget` needs a restart"
        );
        let declared = if self.has_origin { declared.exact() } else { declared };
        let planned = declared.plan(self.engine.tables())?;
        create_tables(&self.engine, &planned.tables).into_diagnostic()?;
        self.replanner.redeclare(planned, self.engine.now()).into_diagnostic()?;
        self.declare_accuracy();
        *workload = edited;
        if let Err(error) = workload.save(&self.dir) {
            tracing::error!("the edit holds only until the server stops: {error:#}");
        }
        Ok(())
    }

    /// The running workload with the learned queries added.
    pub fn export(&self) -> miette::Result<String> {
        let workload = self.workload.lock().clone();
        match &self.learner {
            Some(learner) => learner.export(&workload, self.engine.tables(), self.engine.now()),
            None => Ok(workload.text),
        }
    }

    /// All that was acknowledged or learned before the call, with the workload that it belongs to.
    pub fn backup(&self) -> Result<Backup, StorageError> {
        self.save_learned();
        let _no_reload = self.workload.lock();
        self.engine.backup(&saved::ALL)
    }

    fn save_learned(&self) {
        if let Some(learner) = &self.learner {
            learner.save(self.engine.now());
        }
    }

    /// A request for a declared query gets the accuracy that was declared for it.
    fn declare_accuracy(&self) {
        let planned = self.replanner.declared();
        let queries = planned.strictest_first();
        let promql = queries.iter().filter_map(|query| {
            let (varying, accuracy) = (&query.varying, query.accuracy.unwrap_or_default().0);
            Some(panewise_promql::Declared { text: query.promql.as_deref()?, varying, accuracy })
        });
        self.promql.declare(&promql.collect::<Vec<_>>());
        #[cfg(feature = "sql")]
        self.database.declare(queries.into_iter().filter_map(crate::workload::sql_query).collect());
    }
}

/// Creates the tables that are absent, and adds the columns that the others lack.
fn create_tables(engine: &Engine, tables: &Tables) -> Result<(), TableError> {
    tables.iter().try_for_each(|(name, wanted)| match engine.table(name) {
        None => engine.create_table(name, wanted.clone()),
        Some(stored) => {
            let mut added = wanted.schema.fields().iter().skip(stored.schema.fields().len());
            added.try_for_each(|column| engine.add_column(name, (**column).clone()))
        }
    })
}
