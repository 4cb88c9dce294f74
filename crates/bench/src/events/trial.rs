//! The steps that every side goes through: load the day, then refresh the panels.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use arrow::ipc::writer::StreamWriter;
use panewise::synthetic::{CREATE_EVENTS, EVENT_PANELS, EVENT_REFRESH, EventPanel, Events};
use panewise_model::Timestamp;

use super::Side;
use crate::client::Client;
use crate::system::System;

const INSERT_ROWS: u64 = 1_000_000;

/// Each panel's answer, in TabSeparated.
pub type Answers = Vec<String>;

#[derive(Default)]
pub struct Column {
    /// For each panel, the time of each timed request.
    pub times: [Vec<Duration>; EVENT_PANELS.len()],
    /// How many of the timed requests Panewise answered with the help of views.
    pub from_views: usize,
}

pub struct Trial {
    pub system: System,
    pub client: Client,
    pub events: Events,
    side: Side,
}

impl Trial {
    pub fn new(side: Side, system: System, events: Events) -> Result<Self> {
        let mut trial = Self { client: system.client(), system, events, side };
        trial.ask(CREATE_EVENTS)?;
        Ok(trial)
    }

    pub fn ask(&mut self, sql: &str) -> Result<String> {
        self.client.sql(sql)?.text().with_context(|| sql.to_owned())
    }

    /// The CPU-seconds that the system spends on `work`, and on the background work that it causes.
    pub fn cpu_seconds_of(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<f64> {
        let before = self.system.process.cpu_seconds()?;
        work(self)?;
        self.system.process.settle()?;
        Ok(self.system.process.cpu_seconds()? - before)
    }

    /// Returns the CPU-seconds that it took the system.
    pub fn load(&mut self, rows: u64) -> Result<f64> {
        self.cpu_seconds_of(|trial| trial.insert_day(rows))
    }

    pub fn insert_day(&mut self, rows: u64) -> Result<()> {
        eprintln!("{} (process {}): loading", self.side.name(), self.system.process.id());
        let mut sizes =
            (0..rows).step_by(INSERT_ROWS as usize).map(|at| INSERT_ROWS.min(rows - at));
        sizes.try_for_each(|size| self.insert(size as usize))
    }

    fn insert(&mut self, rows: usize) -> Result<()> {
        let batch = self.events.next_batch(rows)?;
        let body = Vec::with_capacity(batch.get_array_memory_size() + 4096);
        let mut writer = StreamWriter::try_new(body, &batch.schema())?;
        writer.write(&batch)?;
        self.insert_file("events", "ArrowStream", &writer.into_inner()?)
    }

    pub fn insert_file(&mut self, table: &str, format: &str, body: &[u8]) -> Result<()> {
        if self.side != Side::ClickHouse {
            return self.client.insert(&format!("INSERT INTO {table} FORMAT {format}"), body);
        }
        // Through a file, so that Python never handles the rows.
        fs::write(self.system.scratch_file(), body)?;
        self.insert_scratch_file(table, format).map(drop)
    }

    /// For ClickHouse alone. Returns the time that it took.
    pub fn insert_scratch_file(&mut self, table: &str, format: &str) -> Result<Duration> {
        let path = self.system.scratch_file();
        let path = path.display().to_string().replace('\\', r"\\").replace('\'', r"\'");
        let insert = format!("INSERT INTO {table} FROM INFILE '{path}' FORMAT {format}");
        let reply = self.client.sql(&insert)?;
        reply.successful().context(insert)?;
        Ok(reply.elapsed)
    }

    /// Asks for every panel up to the newest row.
    pub fn refresh(&mut self, sql: impl Query, column: &mut Column) -> Result<Answers> {
        let mut answers = Vec::new();
        for (panel, times) in EVENT_PANELS.iter().zip(&mut column.times) {
            let sql = sql(panel, self.events.newest());
            let reply = self.client.sql(&sql)?;
            times.push(reply.elapsed);
            column.from_views += usize::from(reply.route.as_ref().is_some_and(|r| r != "raw"));
            answers.push(reply.text().context(sql)?);
        }
        Ok(answers)
    }

    /// Refreshes once untimed, and then `rounds` times, each after a small insert. `check` gets the
    /// answers of the first refresh, and of the last.
    pub fn time(
        &mut self,
        rounds: u16,
        sql: impl Query,
        mut check: impl FnMut(&mut Self, Answers) -> Result<()>,
    ) -> Result<Column> {
        let mut answers = self.refresh(sql, &mut Column::default())?;
        check(self, answers.clone())?;
        let mut column = Column::default();
        for _ in 0..rounds {
            self.insert(self.events.due_by(self.events.newest() + EVENT_REFRESH).max(1))?;
            answers = self.refresh(sql, &mut column)?;
        }
        check(self, answers)?;
        Ok(column)
    }
}

/// The text of a panel that ends at a time.
pub trait Query: Fn(&EventPanel, Timestamp) -> String + Copy {}

impl<F: Fn(&EventPanel, Timestamp) -> String + Copy> Query for F {}
