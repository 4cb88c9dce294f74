//! Power cuts, kills and a full disk at any operation of writes, checkpoints, compactions, replans,
//! refreshes and recovery itself. What was acknowledged stays, once, and the rest is whole or absent.
//!
//! `PANEWISE_SEEDS=20 cargo test --test core crashes` tries more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use panewise_engine::{Batch, Disk, Engine, Leaf, ManualClock, Settings, WriteRequest};
use panewise_model::*;
use panewise_sql::{Database, Dialect, Limits, Session, expressions};
use parking_lot::Mutex;
use rand::prelude::*;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::disk::Model;
use crate::rig::{NOW, rows, sorted};

/// In each of four tests.
const CRASHES: usize = 250;
const SCRAPE: Duration = Duration::from_secs(10);
const SAMPLES_A_WRITE: i64 = 24;
const PODS: i64 = 6;
const TOTALS: &str = "SELECT id % 3 AS kind, sum(amount) AS total FROM orders GROUP BY 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Samples,
    Upsert,
    Update,
    Delete,
    Refresh,
    Checkpoint,
    Replan,
    Recovery,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Contents {
    /// Every sample is 1.
    samples: i64,
    orders: BTreeMap<i64, i64>,
    /// As of the last refresh.
    totals: BTreeMap<i64, i64>,
}

struct World {
    database: Option<Database>,
    disk: Arc<Mutex<Model>>,
    directory: TempDir,
    settings: Settings,
    runtime: Runtime,
    random: StdRng,
    contents: Contents,
}

fn sum_of_all() -> Aggregation {
    Aggregation {
        source: Source::Metric("m".into()),
        filter: Filter::default(),
        window: Window::trailing(Duration::from_mins(10 * 1440), Duration::ZERO),
        bucket: None,
        per_series: None,
        keys: Keys::by([]),
        measures: vec![Statistic::Sum.into()],
    }
}

fn panes(keys: Keys, minutes: i64) -> View {
    let layout = Layout::Panes { width: Duration::from_mins(minutes), closed: Closed::End };
    let Aggregation { source, filter, .. } = sum_of_all();
    View { source, filter, keys, layout, states: vec![StateKind::Sum.into()] }
}

impl World {
    fn new(seed: u64, raw_data_retained: bool, shards: usize) -> Self {
        let mut world = Self {
            database: None,
            disk: Arc::default(),
            directory: TempDir::new().unwrap(),
            settings: Settings { raw_data_retained, shards, ..Settings::default() },
            runtime: tokio::runtime::Builder::new_current_thread().build().unwrap(),
            random: StdRng::seed_from_u64(seed),
            contents: Contents::default(),
        };
        // The first start is cut short too.
        world.fail_from(12, usize::MAX);
        world.open();
        world.crash();
        world
            .sql("CREATE TABLE orders (id BIGINT, amount BIGINT) WITH (unique_key = 'id')")
            .unwrap();
        let view = format!("CREATE MATERIALIZED VIEW totals WITH (refresh = 'manual') AS {TOTALS}");
        world.sql(&view).unwrap();
        world.engine().set_views(&[panes(Keys::by([]), 1)]).unwrap();
        world
    }

    fn open(&mut self) -> bool {
        let (model, clock) = (Arc::clone(&self.disk), Arc::new(ManualClock::new(NOW)));
        let disk = Disk::witnessed_by(move |operation| model.lock().witness(operation));
        let engine =
            Engine::open_on(disk, self.directory.path(), self.settings, clock, expressions());
        let is_failing = !self.disk.lock().failing.is_empty();
        let engine = engine.inspect_err(|error| assert!(is_failing, "{error}")).ok();
        self.database = engine.map(|it| Database::new(Arc::new(it), Limits::default()).unwrap());
        self.database.is_some()
    }

    fn engine(&self) -> &Engine {
        self.database.as_ref().unwrap().engine()
    }

    fn sql(&self, sql: &str) -> Result<panewise_sql::Outcome, String> {
        let (database, session) =
            (self.database.as_ref().unwrap(), Session::new(Dialect::Postgres, NOW));
        self.runtime.block_on(database.execute(sql, &[], &session)).map_err(|it| it.to_string())
    }

    /// From one of the next `within` operations on, `count` of them fail.
    fn fail_from(&mut self, within: usize, count: usize) {
        let mut disk = self.disk.lock();
        let first = disk.operations + self.random.random_range(0..within);
        disk.failing = first..first.saturating_add(count);
    }

    /// Returns whether the recovery was cut short as well.
    fn crash(&mut self) -> bool {
        for attempt in 0.. {
            self.database = None;
            let mut disk = self.disk.lock();
            disk.assert_is_true_to(self.directory.path());
            // A kill leaves what is unsynced to a later power cut.
            if self.random.random_ratio(2, 3) {
                disk.cut_power(self.directory.path(), &mut self.random);
            }
            disk.failing = 0..0;
            drop(disk);
            if self.random.random_ratio(1, 8) {
                self.fail_from(3, usize::MAX);
            }
            if self.open() {
                self.disk.lock().failing = 0..0;
                return attempt > 0;
            }
        }
        unreachable!()
    }

    /// Returns what it would leave, and whether it was acknowledged.
    fn attempt(&mut self, work: Work) -> (Contents, bool) {
        let (mut after, number) = (self.contents.clone(), self.random.random_range(0..40));
        let is_done = match work {
            Work::Samples => {
                let (first, mut request) = (after.samples / PODS, WriteRequest::default());
                let start = NOW - Duration::from_mins(9 * 1440);
                let samples = (first..first + SAMPLES_A_WRITE).map(|at| (start + SCRAPE * at, 1.0));
                for pod in (0..PODS).map(|pod| (pod + first / 100).to_string()) {
                    let labels = Labels::from_pairs([(METRIC_NAME, "m"), ("pod", &*pod)]);
                    request.push(&labels, &Vec::from_iter(samples.clone()));
                }
                after.samples += PODS * SAMPLES_A_WRITE;
                self.engine().write(Batch::from_remote_write(request.finish()).unwrap()).is_ok()
            }
            Work::Upsert => {
                after.orders.extend((number..number + 9).map(|id| (id, number)));
                let values =
                    Vec::from_iter((number..number + 9).map(|id| format!("({id}, {number})")));
                self.sql(&format!("INSERT INTO orders VALUES {}", values.join(", "))).is_ok()
            }
            Work::Update => {
                after.orders.range_mut(number..).for_each(|(_, amount)| *amount += 1);
                self.sql(&format!("UPDATE orders SET amount = amount + 1 WHERE id >= {number}"))
                    .is_ok()
            }
            Work::Delete => {
                after.orders.retain(|id, _| id % 5 != number % 5);
                self.sql(&format!("DELETE FROM orders WHERE id % 5 = {}", number % 5)).is_ok()
            }
            Work::Refresh => {
                after.totals.clear();
                for (id, amount) in &after.orders {
                    *after.totals.entry(id % 3).or_default() += amount;
                }
                let mode = if number < 8 { "COMPLETE" } else { "INCREMENTAL" };
                self.sql(&format!("REFRESH MATERIALIZED VIEW totals {mode}")).is_ok()
            }
            Work::Checkpoint | Work::Recovery => self.engine().checkpoint().is_ok(),
            Work::Replan => {
                let views = [panes(Keys::by([]), 1), panes(Keys::Series, 1 + number % 3)];
                self.engine().set_views(&views).and_then(|()| self.engine().maintain()).is_ok()
            }
        };
        (after, is_done)
    }

    fn read(&self) -> Contents {
        let pairs = |sql| {
            let pair = |row: &String| {
                let (key, value) = row.split_once(' ').unwrap();
                (key.parse().unwrap(), value.parse().unwrap())
            };
            let all = sorted(&rows(self.sql(sql).unwrap()));
            let pairs = BTreeMap::<i64, i64>::from_iter(all.iter().map(pair));
            assert_eq!(pairs.len(), all.len(), "a row is doubled: {all:?}");
            pairs
        };
        let leaves = [Leaf { aggregation: &sum_of_all(), steps: Steps::at(NOW) }];
        let sum =
            || self.engine().read(&leaves, &[]).unwrap().answers[0].measures[0].iter().sum::<f64>();
        if self.settings.raw_data_retained {
            assert_eq!(panewise_engine::without_views(sum), sum());
        }
        let (orders, totals) = (pairs("SELECT * FROM orders"), pairs("SELECT * FROM totals"));
        Contents { samples: sum() as i64, orders, totals }
    }
}

fn survives(raw_data_retained: bool, shards: usize) {
    use Work::*;
    let seeds = std::env::var("PANEWISE_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let mut interrupted = BTreeSet::new();
    for seed in (0..seeds * 5).map(|seed| seed * 10 + shards as u64) {
        let (mut world, mut crashes) = (World::new(seed, raw_data_retained, shards), 0);
        while crashes < CRASHES / 5 {
            let works = [
                Samples, Samples, Samples, Upsert, Update, Delete, Refresh, Checkpoint, Checkpoint,
                Replan,
            ];
            let work = *works.choose(&mut world.random).unwrap();
            let operations = if matches!(work, Checkpoint | Replan) { 30 } else { 3 };
            let (crashes_now, is_full) =
                (world.random.random_ratio(1, 2), world.random.random_ratio(1, 4));
            if crashes_now || is_full {
                let count = if crashes_now { usize::MAX } else { world.random.random_range(1..4) };
                world.fail_from(operations, count);
            }
            let (after, is_acknowledged) = world.attempt(work);
            assert!(is_acknowledged || crashes_now || is_full, "seed {seed}: {work:?} failed");
            let allowed = match is_acknowledged {
                true => vec![after],
                false if crashes_now => vec![world.contents.clone(), after],
                false => vec![world.contents.clone()],
            };
            if crashes_now {
                interrupted.extend((!is_acknowledged).then_some(work));
                interrupted.extend(world.crash().then_some(Recovery));
                crashes += 1;
            } else {
                world.disk.lock().failing = 0..0;
            }
            world.contents = world.read();
            let found = &world.contents;
            assert!(
                allowed.contains(found),
                "seed {seed}, {work:?}: {found:?} is none of {allowed:?}"
            );
            // A refused record that could not be cut off comes back with a crash, until the next write.
            if is_full && !is_acknowledged && !crashes_now {
                let (after, is_acknowledged) = world.attempt(Upsert);
                assert!(is_acknowledged, "seed {seed}: there is room again after {work:?}");
                world.contents = after;
            }
        }
    }
    assert_eq!(interrupted.len(), 8, "{interrupted:?}");
}

#[test]
fn with_raw_data() {
    survives(true, 1);
}

#[test]
fn with_raw_data_in_shards() {
    survives(true, 3);
}

#[test]
fn without_raw_data() {
    survives(false, 2);
}

#[test]
fn without_raw_data_in_many_shards() {
    survives(false, 5);
}
