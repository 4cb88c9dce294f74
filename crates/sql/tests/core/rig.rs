//! A database in a temporary directory, with a clock that moves only when it is told to.

use std::sync::Arc;

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use panewise_engine::{Engine, ManualClock, Settings};
use panewise_model::{Accuracy, Aggregation, Closed, Duration, Layout, State, Timestamp, View};
use panewise_sql::{
    Database, Dialect, Error, Limits, Outcome, Rows, Session, expressions, readers,
};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// 2024-03-11T00:00:00Z
pub const NOW: Timestamp = Timestamp::from_secs(1_710_115_200);

pub struct Rig {
    pub database: Database,
    pub session: Session,
    pub runtime: Runtime,
    pub directory: TempDir,
    clock: Arc<ManualClock>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Settings::default(), Limits::default())
    }

    pub fn without_raw_data() -> Self {
        Self::with(Settings { raw_data_retained: false, ..Settings::default() }, Limits::default())
    }

    pub fn with(settings: Settings, limits: Limits) -> Self {
        Self::open(TempDir::new().unwrap(), NOW, settings, limits)
    }

    fn open(directory: TempDir, now: Timestamp, settings: Settings, limits: Limits) -> Self {
        let (data, clock) = (directory.path().join("data"), Arc::new(ManualClock::new(now)));
        let engine = Engine::open_with(&data, settings, clock.clone(), expressions()).unwrap();
        Self {
            database: Database::new(Arc::new(engine), limits).unwrap(),
            session: Session::new(Dialect::Postgres, now),
            runtime: Runtime::new().unwrap(),
            directory,
            clock,
        }
    }

    /// Starts again, with the default settings and without a checkpoint.
    pub fn crash(self) -> Self {
        drop((self.database, self.runtime));
        Self::open(self.directory, self.session.now, Settings::default(), Limits::default())
    }

    /// Moves the clock, and does what a server does each second.
    pub fn pass_hours(&mut self, hours: i64) -> Result<(), Error> {
        self.session.now = self.session.now + Duration::from_mins(60 * hours);
        self.clock.set(self.session.now);
        let maintained = self.database.engine().maintain();
        self.runtime.block_on(self.database.refresh_due())?;
        maintained.map_err(|error| Error::Read(error.into()))
    }

    pub fn sorted(&self, sql: &str) -> Vec<String> {
        sorted(&self.query(sql))
    }

    /// No view can see through the limit.
    pub fn sorted_raw(&self, sql: &str) -> Vec<String> {
        self.sorted(&sql.replace("FROM orders", "FROM (SELECT * FROM orders LIMIT 1000) orders"))
    }

    pub fn try_run(&self, sql: &str) -> Result<Outcome, Error> {
        self.runtime.block_on(self.database.execute(sql, &[], &self.session))
    }

    pub fn run(&self, sql: &str) -> Outcome {
        self.try_run(sql).unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }

    pub fn query(&self, sql: &str) -> Rows {
        rows(self.run(sql))
    }

    /// Rows apart by `;`, and values by spaces.
    pub fn text(&self, sql: &str) -> String {
        text(&self.query(sql))
    }

    pub fn readers(&self, sql: &str, accuracy: Option<Accuracy>) -> Vec<Aggregation> {
        let tables = self.database.engine().tables();
        readers(sql, Dialect::Postgres, &tables, accuracy).unwrap_or_else(|e| panic!("{sql}\n{e}"))
    }

    /// Replaces the views by one for each reader of the queries.
    pub fn keep_views_for(&self, queries: &[&str], width: Duration) {
        let readers = queries.iter().flat_map(|sql| self.readers(sql, None));
        self.keep(&readers.map(|reader| view(&reader, width)).collect::<Vec<_>>());
    }

    pub fn keep(&self, views: &[View]) {
        self.database.engine().set_views(views).unwrap();
        self.database.engine().maintain().unwrap();
    }
}

/// With the widest panes up to `width` that fit its buckets.
pub fn view(reader: &Aggregation, width: Duration) -> View {
    let grid = reader.bucket.map(|bucket| bucket.boundaries());
    let width = grid.map_or(width, |grid| width.gcd(grid.step()).gcd(grid.phase()));
    let states = reader.measures.iter();
    let states =
        states.map(|measure| State { kind: measure.state(), input: measure.input.clone() });
    View {
        source: reader.source.clone(),
        filter: reader.filter.clone(),
        keys: reader.keys.clone(),
        layout: Layout::Panes { width, closed: Closed::Start },
        states: states.collect::<std::collections::BTreeSet<_>>().into_iter().collect(),
    }
}

pub fn rows(outcome: Outcome) -> Rows {
    match outcome {
        Outcome::Rows(rows) => rows,
        Outcome::Done { tag, rows: _ } => panic!("{tag} returns no rows"),
    }
}

/// Floats have six decimals at most, since the order of additions decides their last digits.
pub fn cells(rows: &Rows) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut cells = Vec::new();
    for batch in &rows.batches {
        cells.extend((0..batch.num_rows()).map(|row| {
            let cell = |column| {
                let formatter = ArrayFormatter::try_new(batch.column(column), &options).unwrap();
                let text = formatter.value(row).to_string();
                match text.parse::<f64>() {
                    Ok(float) if batch.column(column).data_type().is_floating() => {
                        ((float * 1e6 + 0.499).floor() / 1e6).to_string()
                    }
                    _ => text,
                }
            };
            (0..batch.num_columns()).map(cell).collect::<Vec<_>>()
        }));
    }
    cells
}

pub fn text(rows: &Rows) -> String {
    cells(rows).iter().map(|row| row.join(" ")).collect::<Vec<_>>().join("; ")
}

pub fn sorted(rows: &Rows) -> Vec<String> {
    let mut rows: Vec<_> = cells(rows).iter().map(|row| row.join(" ")).collect();
    rows.sort();
    rows
}
