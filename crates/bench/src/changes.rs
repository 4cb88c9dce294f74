//! The changes benchmark: refreshing a materialized view after a few updates, against PostgreSQL.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::client::Client;
use crate::postgres::Postgres;
use crate::programs::Programs;
use crate::report::{median_millis, print_target};
use crate::system::System;

const DAYS: u64 = 100;
const CHANGED_ROWS: u64 = 1_000;
const ROWS_IN_AN_INSERT: u64 = 1_000_000;
const TARGET: f64 = 100.0;

const TABLE: &str = "CREATE TABLE orders (order_id BIGINT NOT NULL, dt DATE NOT NULL, store INT, amount DECIMAL(12, 2))";
const QUERY: &str =
    "SELECT dt, store, count(*) AS n, sum(amount) AS total FROM orders GROUP BY dt, store";
const CONTENTS: &str = "SELECT dt, store, n, total FROM sales ORDER BY dt, store";

#[derive(clap::Args)]
pub struct Args {
    /// The table's rows. Panewise also runs with a tenth of them
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(100_000..))]
    rows: u64,
    /// Timed refreshes, each after 1,000 other rows were updated
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u64).range(1..=10))]
    rounds: u64,
}

/// One system with the table and the view.
trait Side {
    const TABLE_OPTIONS: &str;
    const VIEW_OPTIONS: &str;

    fn execute(&mut self, statement: &str) -> Result<Duration>;

    /// Lets it finish what loading has left to do.
    fn settle(&mut self) -> Result<()>;

    fn contents(&mut self) -> Result<Vec<String>>;
}

#[derive(Default)]
struct Trial {
    updates: Vec<Duration>,
    refreshes: Vec<Duration>,
    /// The view's, after each refresh.
    contents: Vec<Vec<String>>,
}

fn trial<S: Side>(side: &mut S, rows: u64, rounds: u64) -> Result<Trial> {
    side.execute(&format!("{TABLE} {}", S::TABLE_OPTIONS))?;
    for first in (0..rows).step_by(ROWS_IN_AN_INSERT as usize) {
        let (last, daily) = (rows.min(first + ROWS_IN_AN_INSERT) - 1, rows.div_ceil(DAYS));
        side.execute(&format!(
            "INSERT INTO orders SELECT n, to_timestamp(1704067200 + n / {daily} * 86400)::date,
             n * 31 % 97 % 10, n * 7919 % 100000 * 0.01
             FROM generate_series({first}::bigint, {last}::bigint) AS s (n)"
        ))?;
    }
    side.execute(&format!("CREATE MATERIALIZED VIEW sales {} AS {QUERY}", S::VIEW_OPTIONS))?;
    side.settle()?;
    let (mut trial, stride) = (Trial::default(), rows / CHANGED_ROWS);
    for round in 0..rounds {
        let update =
            format!("UPDATE orders SET amount = amount + 1 WHERE order_id % {stride} = {round}");
        trial.updates.push(side.execute(&update)?);
        trial.refreshes.push(side.execute("REFRESH MATERIALIZED VIEW sales")?);
        trial.contents.push(side.contents()?);
    }
    Ok(trial)
}

/// Without the zeros that end a decimal, which the systems print differently.
fn rows_of(text: &str) -> Vec<String> {
    let trimmed = |row: &str| match row.contains('.') {
        true => row.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => row.to_owned(),
    };
    text.lines().map(trimmed).collect()
}

impl Side for Postgres {
    const TABLE_OPTIONS: &str = "";
    const VIEW_OPTIONS: &str = "";

    fn execute(&mut self, statement: &str) -> Result<Duration> {
        Ok(self.run(statement)?.1)
    }

    fn settle(&mut self) -> Result<()> {
        self.tidy()
    }

    fn contents(&mut self) -> Result<Vec<String>> {
        Ok(rows_of(&self.run(CONTENTS)?.0))
    }
}

struct Ours {
    client: Client,
    system: System,
}

impl Side for Ours {
    const TABLE_OPTIONS: &str = "WITH (unique_key = 'order_id, dt', partition = '1 day')";
    const VIEW_OPTIONS: &str = "WITH (refresh = 'manual')";

    fn execute(&mut self, statement: &str) -> Result<Duration> {
        let reply = self.client.post("/panewise/v1/sql", "text/plain", statement.as_bytes())?;
        reply.successful().map(|_| reply.elapsed)
    }

    /// A restart puts all rows in files, whatever the table's size.
    fn settle(&mut self) -> Result<()> {
        self.system.restart_into("")?;
        self.client = self.system.client();
        Ok(())
    }

    fn contents(&mut self) -> Result<Vec<String>> {
        Ok(rows_of(&self.client.sql(CONTENTS)?.text()?))
    }
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let ours = |rows| {
        eprintln!("Panewise: {rows} rows");
        let system = System::panewise(programs, "")?;
        trial(&mut Ours { client: system.client(), system }, rows, args.rounds)
    };
    let (small, large) = (ours(args.rows / 10)?, ours(args.rows)?);
    eprintln!("PostgreSQL: {} rows", args.rows);
    let theirs = trial(&mut Postgres::start(programs)?, args.rows, args.rounds)?;
    for (found, expected) in large.contents.iter().zip(&theirs.contents) {
        let differing = found.iter().zip(expected).find(|(a, b)| a != b);
        ensure!(!found.is_empty() && found == expected, "the views differ: {differing:?}");
    }

    println!("{:<12}{:>12}{:>12}{:>12}", "Median ms", "rows", "update", "refresh");
    let trials = [
        ("PostgreSQL", args.rows, &theirs),
        ("Panewise", args.rows, &large),
        ("Panewise", args.rows / 10, &small),
    ];
    for (name, rows, trial) in trials {
        let [update, refresh] = [&trial.updates, &trial.refreshes].map(|it| median_millis(it));
        println!("{name:<12}{rows:>12}{update:>12.2}{refresh:>12.2}");
    }
    let [theirs, large, small] = [theirs, large, small].map(|it| median_millis(&it.refreshes));
    println!("\nThe views were equal after each refresh.");
    print_target("Refresh, Panewise against PostgreSQL", theirs / large, TARGET);
    println!(
        "Refresh of the table, against that of a tenth of it: {:.2} times as long",
        large / small
    );
    Ok(())
}
