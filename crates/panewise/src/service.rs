//! An open data directory with its plan: what every protocol answers from.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use miette::{IntoDiagnostic, WrapErr, ensure};
use panewise_engine::{Engine, SystemClock, TableError};
use panewise_promql::QueryCache;

use crate::replan::Replanner;
use crate::workload::{Declared, Planned, Tables};

const SAVED_WORKLOAD: &str = "last-workload.yaml";
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);
const ROUNDS_BETWEEN_MEASUREMENTS: u64 = 5;

#[derive(PartialEq, Eq)]
pub struct WorkloadText {
    pub file_name: String,
    pub text: String,
}

impl WorkloadText {
    pub fn read(path: &Path) -> miette::Result<Self> {
        let text = fs::read_to_string(path)
            .into_diagnostic()
            .wrap_err_with(|| format!("cannot read the workload {}", path.display()))?;
        Ok(Self { file_name: path.display().to_string(), text })
    }

    /// The one last given for the directory, or else the empty workload.
    fn saved(dir: &Path) -> miette::Result<Self> {
        let path = dir.join(SAVED_WORKLOAD);
        let exists = (path.try_exists().into_diagnostic())
            .wrap_err_with(|| format!("cannot look into {}", dir.display()))?;
        if exists {
            Self::read(&path)
        } else {
            Ok(Self { file_name: SAVED_WORKLOAD.to_owned(), text: String::new() })
        }
    }

    fn save(&self, dir: &Path) -> io::Result<()> {
        let staged = dir.join(SAVED_WORKLOAD).with_extension("new");
        let mut file = File::create(&staged)?;
        file.write_all(self.text.as_bytes())?;
        file.sync_all()?;
        fs::rename(staged, dir.join(SAVED_WORKLOAD))?;
        File::open(dir)?.sync_all()
    }
}

pub struct Service {
    pub engine: Arc<Engine>,
    #[cfg(feature = "sql")]
    pub database: Arc<panewise_sql::Database>,
    pub planned: Planned,
    pub replanner: Replanner,
    pub promql: QueryCache,
}

impl Service {
    /// Without a `given` workload the saved one holds, so that forgetting a flag neither shortens
    /// retention nor drops views.
    pub fn open(dir: &Path, given: Option<WorkloadText>) -> miette::Result<Arc<Self>> {
        let is_given = given.is_some();
        let workload = given.map_or_else(|| WorkloadText::saved(dir), Ok)?;
        let declared = Declared::read(&workload.file_name, &workload.text)?;

        let cannot = |what: &str| format!("cannot {what} the data directory {}", dir.display());
        let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
        created.into_diagnostic().wrap_err_with(|| cannot("create"))?;
        let (settings, clock) = (declared.settings(), Arc::new(SystemClock));
        #[cfg(feature = "sql")]
        let engine = Engine::open_with(dir, settings, clock, panewise_sql::expressions());
        #[cfg(not(feature = "sql"))]
        let engine = Engine::open(dir, settings, clock);
        let engine = Arc::new(engine.into_diagnostic().wrap_err_with(|| cannot("open"))?);
        let planned = declared.plan(engine.tables())?;

        // The directory is ours only from here on, now that the engine holds its lock.
        if is_given {
            workload
                .save(dir)
                .into_diagnostic()
                .wrap_err_with(|| cannot("save the workload in"))?;
        } else {
            let unchanged = WorkloadText::saved(dir)? == workload;
            ensure!(unchanged, "another process has just changed the saved workload: start again");
        }
        create_tables(&engine, &planned.tables)
            .into_diagnostic()
            .wrap_err_with(|| cannot("create tables in"))?;
        let replanner = Replanner::start(&engine, &planned)
            .into_diagnostic()
            .wrap_err_with(|| cannot("set up views in"))?;
        Ok(Arc::new(Self {
            #[cfg(feature = "sql")]
            database: Arc::new(
                panewise_sql::Database::new(Arc::clone(&engine), Default::default())
                    .into_diagnostic()?
                    .declaring(
                        planned
                            .strictest_first()
                            .into_iter()
                            .filter_map(crate::workload::sql_query)
                            .collect(),
                    ),
            ),
            engine,
            planned,
            replanner,
            promql: QueryCache::default(),
        }))
    }

    /// Runs the engine's upkeep until the other end of `running` is dropped.
    pub fn maintain(&self, running: &Receiver<()>) {
        let (mut failing, mut round) = (None, 0_u64);
        while running.recv_timeout(MAINTENANCE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            round += 1;
            let upkeep = || {
                if round.is_multiple_of(ROUNDS_BETWEEN_MEASUREMENTS)
                    && let Err(error) = self.replanner.follow_statistics()
                {
                    tracing::warn!("the plan stays, though the data has changed: {error}");
                }
                self.engine.maintain().and(panewise_promql::fill_derived_views(&self.engine))
            };
            let failure = match catch_unwind(AssertUnwindSafe(upkeep)) {
                Ok(outcome) => outcome.err().map(|error| error.to_string()),
                Err(_) => Some("it panicked".to_owned()),
            };
            // A full disk fails the same way each second, and is worth one line.
            if failure != failing {
                match &failure {
                    Some(cause) => tracing::error!("maintenance failed and is retried: {cause}"),
                    None => tracing::info!("maintenance works again"),
                }
                failing = failure;
            }
        }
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
